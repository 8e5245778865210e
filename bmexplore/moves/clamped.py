"""Running any move on the sites that are not clamped."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.clamping import Clamp, clamped_model, free_sites
from bmexplore.model.model import Model
from bmexplore.moves.diagnostic_calls import diagnostics_from, reset_diagnostics_of
from bmexplore.moves.diagnostics import Diagnostics
from bmexplore.moves.move import Move, Work, sweeps_per_step_of


class ClampedMove(Move):
    """A move of the whole model that runs `inner`, a move of the clamped model, on the free sites.

    A sweep is as many updates as there are free sites.
    """

    def __init__(self, inner: Move, free: Array, clamped: Array, clamped_spins: Array) -> None:
        self._inner = inner
        self._free = free
        self._clamped = clamped
        self._clamped_spins = clamped_spins
        self.cost = inner.cost
        self.sweeps_per_step = sweeps_per_step_of(inner)
        self.engine = inner.engine
        self.note = inner.note
        self.training_seconds = inner.training_seconds

    def start(self, rng: np.random.Generator) -> Any:
        return self._inner.start(rng)

    def forget(self, state: Any) -> None:
        self._inner.forget(state)

    def reset_diagnostics(self, state: Any) -> None:
        reset_diagnostics_of(self._inner, state)

    def diagnostics(self, states: Sequence[Any]) -> Diagnostics:
        return diagnostics_from(self._inner, states)

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        free_spins = spins[self._free]
        work = self._inner.advance(state, free_spins, steps)
        self._fill(spins, free_spins)
        return work

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        free_spins = spins[self._free]
        self._inner.burn(state, free_spins, steps)
        self._fill(spins, free_spins)

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        free_spins = spins[self._free]
        free_out = np.empty((len(out), len(free_spins)), np.int8)
        work = self._inner.record(state, free_spins, thin, free_out)
        self._fill(spins, free_spins)
        self._fill(out, free_out)
        return work

    def _fill(self, whole_states: Array, free_states: Array) -> None:
        whole_states[..., self._free] = free_states
        whole_states[..., self._clamped] = self._clamped_spins


def moves_of_chains(
    model: Model, build: Callable[[Model], Move], clamp: Clamp | None, chains: int
) -> list[Move]:
    """Return the move of each chain. Chains that are clamped alike, or not at all, share a move."""
    if clamp is None:
        return [build(model)] * chains
    free = free_sites(model, clamp.sites)
    move_of_spins: dict[bytes, Move] = {}
    for spins in clamp.spins:
        if spins.tobytes() not in move_of_spins:
            inner = build(clamped_model(model, clamp.sites, spins))
            move_of_spins[spins.tobytes()] = ClampedMove(inner, free, clamp.sites, spins)
    return [move_of_spins[spins.tobytes()] for spins in clamp.spins]
