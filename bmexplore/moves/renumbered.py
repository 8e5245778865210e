"""Running a move in the numbering and the gauge of a layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.layout import Layout
from bmexplore.moves.batched import BatchedMove
from bmexplore.moves.move import Move, Work
from bmexplore.moves.spin_arrays import require_spin_array, require_spin_rows

#: Roughly, the nanoseconds per site that it takes to turn a recorded state back.
_PRICE_PER_SITE = 0.15


@dataclass(eq=False)
class RenumberedState:
    """One chain's state under a RenumberedMove.

    It is a record of its own, so that a stored state of a move that was not renumbered, whose
    hidden units are in another order, can never be taken for it.
    """

    renumbered: Any


class RenumberedMove(Move):
    """A move of the model that runs `inner`, a move on the states of the model's layout."""

    def __init__(self, inner: Move, layout: Layout) -> None:
        self.inner = inner
        self.layout = layout
        self._n_spins = len(layout.signs)
        self.cost = inner.cost
        self.engine = inner.engine
        self.note = inner.note
        self.sweeps_per_step = inner.sweeps_per_step
        self.needs_own_burn = inner.needs_own_burn
        if inner.sweep_price is not None:
            price_per_step = _PRICE_PER_SITE * self._n_spins
            self.sweep_price = inner.sweep_price + price_per_step / inner.sweeps_per_step

    def start(self, rng: np.random.Generator) -> RenumberedState:
        # This compiles the layout's kernels, which must not be timed as a part of the first step.
        spins = self._inward(np.ones(self._n_spins, np.int8))
        self.layout.outward.states(spins[None], out=spins[None])
        return RenumberedState(self.inner.start(rng))

    def forget(self, state: RenumberedState) -> None:
        self.inner.forget(state.renumbered)

    def advance(self, state: RenumberedState, spins: Array, steps: int) -> Work:
        inner_spins = self._inward(spins)
        work = self.inner.advance(state.renumbered, inner_spins, steps)
        self.layout.outward.state(inner_spins, out=spins)
        return work

    def burn(self, state: RenumberedState, spins: Array, steps: int) -> None:
        inner_spins = self._inward(spins)
        self.inner.burn(state.renumbered, inner_spins, steps)
        self.layout.outward.state(inner_spins, out=spins)

    def record(self, state: RenumberedState, spins: Array, thin: int, out: Array) -> Work:
        inner_spins = self._inward(spins)
        require_spin_rows(out, self._n_spins)
        work = self.inner.record(state.renumbered, inner_spins, thin, out)
        self.layout.outward.states(out, out=out)
        if len(out) > 0:
            spins[:] = out[-1]
        return work

    def _inward(self, spins: Array) -> Array:
        require_spin_array(spins, self._n_spins)
        return self.layout.inward.state(spins, out=np.empty_like(spins))


class _BatchedRenumberedMove(RenumberedMove, BatchedMove):
    """A RenumberedMove whose inner move advances chains in batches."""

    inner: BatchedMove

    def __init__(self, inner: BatchedMove, layout: Layout) -> None:
        super().__init__(inner, layout)
        self.chains_per_batch = inner.chains_per_batch

    def record_batch(
        self, states: Sequence[RenumberedState], spins: Array, thin: int, out: Array
    ) -> list[Work]:
        inner_spins = self.layout.inward.states(spins, out=np.empty_like(spins))
        inner_states = [state.renumbered for state in states]
        works = self.inner.record_batch(inner_states, inner_spins, thin, out)
        rows = out.reshape(-1, self._n_spins)
        self.layout.outward.states(rows, out=rows)
        self.layout.outward.states(inner_spins, out=spins)
        return works


def in_layout(inner: Move, layout: Layout) -> RenumberedMove:
    """Return the move of the model that runs `inner` on the states of the model's layout."""
    if isinstance(inner, BatchedMove):
        return _BatchedRenumberedMove(inner, layout)
    return RenumberedMove(inner, layout)


def combined(composite: Callable[[Sequence[Move]], Move], moves: Sequence[Move]) -> Move:
    """Return one move, or the `composite` of several.

    Moves that share a layout are combined inside it, so that no step turns the spins to and fro.
    """
    first = moves[0]
    if len(moves) == 1:
        return first
    if isinstance(first, RenumberedMove):
        inner_moves = [
            move.inner
            for move in moves
            if isinstance(move, RenumberedMove) and move.layout is first.layout
        ]
        if len(inner_moves) == len(moves):
            return in_layout(composite(inner_moves), first.layout)
    return composite(moves)
