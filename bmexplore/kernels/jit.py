"""The decorators that compile kernels."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
# Kernels allocate nothing, so reference counting, which would dominate inner loops, is off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _Notice(event.Listener):
    """Says, once in a process, why there is a wait. numba sends nothing for a cached kernel."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self.given = True
            logging.getLogger(__name__).warning("compiling kernels; each is done once per install")

    def on_end(self, ended: Any) -> None:
        pass


NOTICE = _Notice()
event.register("numba:compile", NOTICE)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and cache it on disk."""
    # numba does not notice when a helper in another file changes. It names its cache files
    # after the function, so the name carries a digest of all the kernels' source.
    function.__qualname__ += f"_{_DIGEST}"
    return numba.njit(cache=True, **_OPTIONS)(function)


def bind(function: Any, n_spins: int, *tables: Any) -> Callable[[Array, int, Array], Any]:
    """A kernel of `(*tables, spins, thin, out)` with its tables filled in.

    On a small model, numba takes longer to work out the tables' types than to make a sweep. So
    they are worked out once, and only what changes from call to call is checked.
    """
    types = (*map(numba.typeof, tables), numba.int8[::1], numba.int64, numba.int8[:, ::1])
    compiled = function.compile(types)

    def call(spins: Array, thin: int, out: Array) -> Any:
        shaped = spins.shape == out.shape[1:] == (n_spins,) and spins.dtype == out.dtype == np.int8
        if not (shaped and spins.flags.carray and out.flags.carray):
            raise TypeError(f"spins must be contiguous, writable int8 arrays of {n_spins} sites")
        return compiled(*tables, spins, thin, out)

    return call


def helper(function: _Function) -> _Function:
    """Compile a pass that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: _Function) -> _Function:
    """Compile a helper into its callers, so that constant arguments unroll its loops."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )


@intrinsic
def scalar(_: Any) -> Any:
    """`scalar()` emits no instruction, but keeps the loop around it from being vectorised.

    Vector gathers and the set-up of unrolled loops cost more than a loop over a few neighbours.
    """

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return numba.void(), emit
