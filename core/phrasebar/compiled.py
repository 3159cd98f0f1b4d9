"""How hot loops are compiled. Kernels check no bounds: their callers do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes arrays."""
    return _compile(function)


def _compile(function: Function, **options: bool) -> Function:
    from numba import njit  # slow to import, and commands such as `status` have no kernels

    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", **options)(function))
