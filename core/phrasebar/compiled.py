"""How hot loops are compiled. Kernels check no bounds: their callers do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return cast(
        Function,
        njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)(function),
    )


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes arrays."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
