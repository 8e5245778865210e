"""Schedules and mixtures, whose order of moves does not depend on the spins.

The order can therefore be drawn beforehand. If all the moves are compiled, one compiled call then
takes many steps. Otherwise Python takes them one by one. Both give the same chain, bit for bit.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.moves.composite import CompositeMove, CompositeState
from bmexplore.moves.kernel_steps import take_steps
from bmexplore.moves.move import Move, Work
from bmexplore.moves.packed_steps import PackableMove, PackedStep
from bmexplore.moves.spin_arrays import require_spin_array, require_spin_rows

#: For fewer steps than this, Python's loop is cheaper than the preparation of a compiled call.
_FEWEST_COMPILED_STEPS = 4
#: Ctrl-C has to wait for a compiled call. So it updates at most this many spins, or takes one step.
_SPINS_PER_CALL = 2**21
#: The nanoseconds that Python takes to call one part of a step.
_PRICE_OF_A_CALL = 8000.0


class _Turn(NamedTuple):
    """A part of each step. It is taken by one compiled move, or by one of a mixture's moves."""

    n_spins: int
    candidates: list[PackedStep]
    #: The state of the mixture that chooses among the candidates, if there is one.
    mixture_state: CompositeState | None = None

    def choices(self, steps: int) -> Array | int:
        """Return the candidate for each of the next steps, as `Mixture._step` would draw them."""
        if self.mixture_state is None:
            return 0
        choices = (self.mixture_state.rng.random(steps) * len(self.candidates)).astype(np.uint32)
        self.mixture_state.extra = int(choices[-1])
        return choices


def _turns_of(move: Move, state: Any) -> list[_Turn] | None:
    """Return the turns of a move's step, or None if compiled code cannot take them all."""
    if isinstance(move, PackableMove):
        step = move.packed_step(state)
        return None if step is None else [_Turn(move.n_spins, [step])]
    # A subclass may have its own way to take a step, so only these very classes count.
    if not isinstance(move, _Sequence) or type(move) not in (Schedule, Mixture):
        return None
    turns = []
    for part, part_state in zip(move.moves, state.parts, strict=True):
        own_turns = _turns_of(part, part_state)
        if own_turns is None:
            return None
        turns += own_turns
    if len({turn.n_spins for turn in turns}) > 1:
        return None
    if isinstance(move, Schedule):
        return turns
    if not all(isinstance(part, PackableMove) for part in move.moves):
        return None
    return [_Turn(turns[0].n_spins, [turn.candidates[0] for turn in turns], state)]


def _may_be_compiled(move: Move) -> bool:
    """Return False if the move has a part that only Python can call, such as a plugin's move."""
    if isinstance(move, _Sequence):
        return all(_may_be_compiled(part) for part in move.moves)
    return isinstance(move, PackableMove)


class _Sequence(CompositeMove):
    """The base of `Schedule` and `Mixture`, which takes their steps."""

    @abstractmethod
    def _step(self, state: CompositeState, spins: Array) -> Work:
        """Take one step in Python."""

    @abstractmethod
    def _forgetting_steps(self, order: Array, last_move: int | None) -> Array:
        """Say for each step in `order` whether its moves must first drop their hidden units."""

    def start(self, rng: np.random.Generator) -> CompositeState:
        state = super().start(rng)
        # This may compile, which must not be timed as a part of the first steps.
        turns = _turns_of(self, state)
        if turns is not None and not take_steps.signatures:  # type: ignore[attr-defined]
            spins = np.ones(turns[0].n_spins, np.int8)
            no_order, no_addresses = np.empty((0, 1), np.uint32), np.empty((0, 2), np.int64)
            no_flags = np.empty(0, bool)
            take_steps(no_addresses, no_order, no_flags, spins, spins[None], 0, 1, spins[None])
        return state

    def advance(self, state: CompositeState, spins: Array, steps: int) -> Work:
        turns = _turns_of(self, state) if steps >= _FEWEST_COMPILED_STEPS else None
        if turns is None:
            return sum((self._step(state, spins) for _ in range(steps)), Work())
        require_spin_array(spins, turns[0].n_spins)
        return self._record_compiled(turns, state, spins, steps, spins[None])

    def record(self, state: CompositeState, spins: Array, thin: int, out: Array) -> Work:
        turns = _turns_of(self, state) if thin * len(out) >= _FEWEST_COMPILED_STEPS else None
        if turns is None:
            return super().record(state, spins, thin, out)
        require_spin_array(spins, turns[0].n_spins)
        require_spin_rows(out, turns[0].n_spins)
        return self._record_compiled(turns, state, spins, thin, out)

    def _record_compiled(
        self, turns: list[_Turn], state: CompositeState, spins: Array, thin: int, out: Array
    ) -> Work:
        """Do as `record` does, in as few compiled calls as Ctrl-C allows."""
        packed_steps = [step for turn in turns for step in turn.candidates]
        addresses = np.array([step.addresses for step in packed_steps], np.int64)
        for step in packed_steps:
            step.start_counting()
        total = thin * len(out)
        # Kernels would copy the spins onto themselves byte by byte, so they get a row apart.
        spare_row = np.empty((1, len(spins)), np.int8)
        steps_per_call = max(1, _SPINS_PER_CALL // (len(spins) * len(turns)))
        for done in range(0, total, steps_per_call):
            last_move = state.extra
            order = _draw_order(turns, min(steps_per_call, total - done))
            forgets = self._forgetting_steps(order, last_move)
            take_steps(addresses, order, forgets, spins, spare_row, done, int(thin), out)
        return sum((step.work() for step in packed_steps), Work())


def _draw_order(turns: list[_Turn], steps: int) -> Array:
    """Return the move for each (step, turn). The moves are numbered through all the turns."""
    order = np.empty((steps, len(turns)), np.uint32)
    first_move = 0
    for column, turn in enumerate(turns):
        order[:, column] = first_move + turn.choices(steps)
        first_move += len(turn.candidates)
    return order


class Schedule(_Sequence):
    """A step is one step of each move, in turn."""

    def __init__(self, moves: Sequence[Move]) -> None:
        super().__init__(moves)
        if self.sweep_price is not None and not _may_be_compiled(self):
            self.sweep_price += _PRICE_OF_A_CALL * len(moves) / self.sweeps_per_step

    def forget(self, state: CompositeState) -> None:
        """Do nothing, since each move is told to forget before each of its steps."""

    def _step(self, state: CompositeState, spins: Array) -> Work:
        work = Work()
        for move, part in zip(self.moves, state.parts, strict=True):
            move.forget(part)
            work += move.advance(part, spins, 1)
        return work

    def _forgetting_steps(self, order: Array, last_move: int | None) -> Array:
        return np.ones(len(order), bool)


class Mixture(_Sequence):
    """A step is one step of a move that is chosen at random, whatever the spins.

    `state.extra` is the index of the move that took the last step, or None. That move alone may
    keep what it drew, because no other move has changed the spins since.
    """

    def __init__(self, moves: Sequence[Move]) -> None:
        super().__init__(moves)
        self.sweeps_per_step /= len(moves)

    def forget(self, state: CompositeState) -> None:
        state.extra = None

    def burn(self, state: CompositeState, spins: Array, steps: int) -> None:
        self.forget(state)
        super().burn(state, spins, steps)

    def _step(self, state: CompositeState, spins: Array) -> Work:
        index = int(state.rng.random() * len(self.moves))
        move = self.moves[index]
        part = state.parts[index]
        if index != state.extra:
            move.forget(part)
        state.extra = index
        return move.advance(part, spins, 1)

    def _forgetting_steps(self, order: Array, last_move: int | None) -> Array:
        moves = order[:, 0]
        forgets = np.empty(len(moves), bool)
        forgets[0] = int(moves[0]) != last_move
        forgets[1:] = moves[1:] != moves[:-1]
        return forgets
