"""The decorators that compile kernels, and the cache on disk that keeps the compiled code."""

import functools
import hashlib
import inspect
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import binding
from numba.core import codegen, event
from numpy.typing import NDArray

from bmexplore.errors import InputError

if numba.config.DISABLE_JIT:
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but bmexplore's kernels run only when they are compiled; "
        "unset NUMBA_DISABLE_JIT"
    )

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting, which would dominate inner loops, is off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
# A function that Python never calls compiles faster without the wrappers for such calls.
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_CACHED_NOTICE = "compiling kernels that have not been used before; later runs will reuse them"
_UNCACHED_NOTICE = (
    "compiling kernels, and again in every process, because no cache folder is writable; "
    "set NUMBA_CACHE_DIR to a writable folder to keep them"
)


class _CompileNotice(event.Listener):
    """Tells the user, once in a process, why there is a wait.

    numba reports the start of each compilation. It reports nothing for a kernel that it loads from
    the cache.
    """

    def __init__(self) -> None:
        #: Whether the notice has been given, by this process or by the one that started it.
        self.given = False
        #: What to say when each kernel is compiled. Other people's functions are not listed.
        self.message_for: dict[Any, str] = {}

    def on_start(self, started: Any) -> None:
        message = self.message_for.get(started.data["dispatcher"])
        if message is not None and not self.given:
            self.given = True
            logging.getLogger(__name__).warning(message)

    def on_end(self, ended: Any) -> None:
        pass


NOTICE = _CompileNotice()
event.register("numba:compile", NOTICE)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and cache it on disk if any folder is writable."""
    # numba names its cache files after the function, so the label goes into the function's name.
    function.__qualname__ += "_" + _cache_label(Path(inspect.getfile(function)).parent)
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
        NOTICE.message_for[compiled] = _CACHED_NOTICE
    except RuntimeError:  # This is how numba says that it found no folder for its cache.
        compiled = numba.njit(**_OPTIONS)(function)
        NOTICE.message_for[compiled] = _UNCACHED_NOTICE
    return compiled


def helper(function: _Function) -> _Function:
    """Compile a pass that only compiled code calls."""
    # A helper would otherwise inherit `forceinline` from its caller. All the passes would then
    # become one function, whose loops compete for the CPU's registers.
    return numba.njit(forceinline=False, **_NO_WRAPPERS, **_OPTIONS)(function)


def inline(function: _Function) -> _Function:
    """Compile a helper into its callers, so that constant arguments unroll its loops."""
    return numba.njit(forceinline=True, **_NO_WRAPPERS, **_OPTIONS)(function)


def building_block(function: _Function) -> _Function:
    """Compile a public function, which a plugin may call from Python or from its own numba code."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def kernel_sources(folder: Path) -> list[Path]:
    """Return the files whose code a kernel in `folder` may use: the shared and the folder's own."""
    shared = sorted(Path(__file__).parent.glob("*.py"))
    return shared + sorted(folder.glob("kernel_*.py"))


@functools.cache
def _cache_label(folder: Path) -> str:
    """Return a label that changes whenever a kernel in `folder` would compile to other code.

    The label covers the sources, because numba does not notice when a helper in another file
    changes. It covers the CPU, because numba numbers its files without a lock, so two kinds of
    cluster node that share a file name could load each other's code.
    """
    cpu_name, cpu_features = _target_cpu()
    digest = hashlib.sha256(f"{cpu_name} {cpu_features}".encode())
    for path in kernel_sources(folder):
        digest.update(path.read_bytes())
    plain_name = re.sub(r"\W", "_", cpu_name)
    return f"{plain_name}_{digest.hexdigest()[:12]}"


def _target_cpu() -> tuple[str, str]:
    """Return the name and the features of the CPU for which numba compiles."""
    name = numba.config.CPU_NAME
    if name is None:
        name = binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return name, features
