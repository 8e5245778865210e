"""The base of the built-in plugins' moves whose steps all run in one kernel."""

import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from bmexplore import InputError, Model, Move, NotApplicable, RandomStream, Work
from bmexplore_plugins.compiling import inline

Array = NDArray[Any]

#: Scratch starts at a multiple of this many bytes, which is a line of the CPU's cache.
_ALIGNMENT = 64
#: Each thread has one scratch array for all its moves, so that the replicas of a tempering ladder
#: use the same part of the CPU's cache.
_OF_THREAD = threading.local()


class KernelMove(Move):
    """A move whose chains carry only a random stream. By default it never rejects.

    Args:
        n_spins: The number of sites.
        kernel: A compiled function of `(*tables, scratch, stream, spins, thin, out)` that does as
            `Move.record` does, and returns the number of sites that it updated. It returns −1
            instead, if a spin is not one of the `valid_spins`.
        tables: The kernel's first arguments, which never change.
        scratch_size: The least length of `scratch`, an array of float64 that carries nothing from
            one call to the next.
    """

    valid_spins = "+1 or -1"

    def __init__(
        self, n_spins: int, kernel: Any, tables: tuple[Any, ...], scratch_size: int
    ) -> None:
        self.n_spins = n_spins
        self._kernel = kernel
        self._tables = tables
        self._scratch_size = scratch_size
        self._compiled: Callable[..., int] | None = None

    def start(self, rng: np.random.Generator) -> RandomStream:
        self._compile()  # Compiling must not be timed as a part of the first step.
        return RandomStream.seeded(rng)

    def advance(self, state: RandomStream, spins: Array, steps: int) -> Work:
        self._require_spins(spins, dimensions=1)
        # The one row that the kernel fills is the array of spins itself.
        return self._run(state, spins, steps, spins[None])

    def record(self, state: RandomStream, spins: Array, thin: int, out: Array) -> Work:
        self._require_spins(spins, dimensions=1)
        self._require_spins(out, dimensions=2)
        return self._run(state, spins, thin, out)

    def _run(self, stream: RandomStream, spins: Array, thin: int, out: Array) -> Work:
        sites = self._call(stream, spins, thin, out)
        if sites < 0:
            raise InputError(f"a move's spins must all be {self.valid_spins}")
        steps = thin * len(out)
        return Work(sweeps=sites / self.n_spins, proposed=steps, accepted=steps)

    def _call(self, stream: RandomStream, spins: Array, thin: int, out: Array) -> Any:
        """Return what the kernel returns. A move that can reject makes its own `Work` of that."""
        if not isinstance(stream, RandomStream):
            raise InputError("this state was not made by this move")
        scratch = _scratch(self._scratch_size)
        return self._compile()(*self._tables, scratch, stream, spins, thin, out)

    def _compile(self) -> Callable[..., int]:
        """Return the kernel's machine code, which does not check the types of its arguments.

        On a small model, numba would take longer to work those types out than to make a sweep.
        """
        if self._compiled is None:
            stream = RandomStream.seeded(np.random.default_rng(0))
            spins = np.ones(1, np.int8)
            arguments = (*self._tables, _scratch(1), stream, spins, 1, spins[None])
            self._compiled = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._compiled

    def _require_spins(self, array: Array, dimensions: int) -> None:
        """Refuse an array that the kernel would misread or overrun."""
        is_int8 = isinstance(array, np.ndarray) and array.dtype == np.int8 and array.flags.carray
        if not (is_int8 and array.ndim == dimensions and array.shape[-1] == self.n_spins):
            raise InputError(
                f"spins must be contiguous, writable int8 arrays of {self.n_spins} sites"
            )


def require_no_tables(model: Model, method: str) -> None:
    """Raise NotApplicable if a model has many values or forbidden states."""
    if model.n_values > 2:
        raise NotApplicable(
            f"{method} are written for two values, and this model's sites take {model.n_values}"
        )
    if model.has_forbidden_states:
        raise NotApplicable(
            f"{method} see only the couplings, and would enter this model's forbidden states"
        )


@inline
def are_spins(spins: Array) -> bool:
    """Return whether each value is +1 or −1. The loop has no branch, so it is vectorised."""
    all_valid = True
    for site in range(len(spins)):
        all_valid &= (spins[site] == 1) | (spins[site] == -1)
    return all_valid


def _scratch(size: int) -> Array:
    """Return the calling thread's scratch array, made longer if it has fewer than `size` items."""
    if len(getattr(_OF_THREAD, "scratch", ())) < size:
        numbers = np.zeros(size + _ALIGNMENT)
        _OF_THREAD.scratch = numbers[-numbers.ctypes.data % _ALIGNMENT // numbers.itemsize :]
    return _OF_THREAD.scratch
