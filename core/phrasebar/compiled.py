"""How hot loops are compiled. Kernels check no bounds: their callers do."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numpy.typing import NDArray

Array = NDArray[Any]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return _compile(function, _nrt=False, forceinline=True)


def entry_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that Python calls for each bar, always with arguments of the same types."""
    return entry_point(kernel(function))


def entry_point[Function: Callable[..., Any]](compiled: Function) -> Function:
    """Check only the first call's types: for nested tuples, that takes longer than a draw."""
    from numba import typeof

    dispatcher: Any = compiled
    entry: Any = None

    def call(*arguments: object) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(typeof, arguments)))
        return entry(*arguments)

    return cast(Function, call)


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that makes arrays."""
    return _compile(function)


def approximate_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function whose sums may be reordered for speed. No propensity may rest on one."""
    return _compile(function, fastmath=True)


def _compile[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    from numba import njit  # slow to import, and commands such as `status` have no kernels

    # numba names a cache file after its function, and would miss a change in a kernel that this
    # one calls.
    function.__qualname__ += f"_{_sources_digest(Path(inspect.getfile(function)).parent)}"
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", **options)(function))


@functools.cache
def _sources_digest(package: Path) -> str:
    """Covers all that a kernel may be compiled from: its own package, and the mathematics."""
    core = Path(__file__).parent
    folders = (package, core / "ngram", core / "policy")
    sources = [Path(__file__), *(path for f in folders for path in sorted(f.rglob("*.py")))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
