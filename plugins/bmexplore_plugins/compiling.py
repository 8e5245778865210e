"""The decorators that compile the kernels of the built-in plugins."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting, which would dominate inner loops, is off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
# A function that Python never calls compiles faster without the wrappers for such calls.
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def cached(function: _Function, **options: Any) -> _Function:
    """Compile a function with these options, and cache it on disk if any folder is writable."""
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # This is how numba says that it found no folder for its cache.
        return numba.njit(**options)(function)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and cache it."""
    return cached(function, **_OPTIONS)


def helper(function: _Function) -> _Function:
    """Compile a pass that only compiled code calls."""
    return numba.njit(forceinline=False, **_NO_WRAPPERS, **_OPTIONS)(function)


def inline(function: _Function) -> _Function:
    """Compile a small helper into its callers, which saves handing its arrays over."""
    return numba.njit(forceinline=True, **_NO_WRAPPERS, **_OPTIONS)(function)
