"""The base of the moves that are made of other moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.moves.diagnostic_calls import diagnostics_from, reset_diagnostics_of
from bmexplore.moves.diagnostics import Diagnostics, joined_diagnostics
from bmexplore.moves.move import Move, engine_names, sweep_price_of, sweeps_per_step_of


@dataclass(eq=False)
class CompositeState:
    """One chain's state under a composite move."""

    #: The generator for the composite's own decisions.
    rng: np.random.Generator
    #: The state under each of the composite's moves, in their order.
    parts: list[Any]
    #: Whatever else the composite keeps from step to step.
    extra: Any = None


class CompositeMove(Move):
    """The base of a move that wraps other moves, as parallel tempering does.

    A subclass defines `advance`, in which `self.moves[i]` runs on the state `state.parts[i]`. It
    must call a move's `forget` whenever something else has changed the spins since that move's last
    step. It draws its own random numbers from `state.rng`, and may keep its own data, such as
    replicas, in `state.extra`.

    The attributes `cost`, `sweep_price`, `engine`, `note`, `training_seconds` and `needs_own_burn`
    are worked out from those of the wrapped moves. `sweeps_per_step` assumes that a step of the
    composite takes one step of each wrapped move.

    Args:
        moves: The moves to wrap, such as those that `Algorithm.build` returns.

    Raises:
        InputError: `moves` is not a sequence of one or more moves.
    """

    def __init__(self, moves: Sequence[Move]) -> None:
        is_list = isinstance(moves, Sequence) and len(moves) > 0
        if not (is_list and all(isinstance(move, Move) for move in moves)):
            raise InputError(f"a composite move needs a list of built moves, not {moves!r:.80}")
        self.moves = tuple(moves)
        self.cost = sum(move.cost for move in moves) / len(moves)
        self.sweeps_per_step = sum(sweeps_per_step_of(move) for move in moves)
        self.sweep_price = _mean_sweep_price(moves)
        self.training_seconds = sum(move.training_seconds for move in moves)
        if any(move.needs_own_burn for move in moves):
            self.needs_own_burn = True
        self.note = "; ".join(move.note for move in moves if move.note)
        engines = [name for move in moves for name in engine_names(move)]
        self.engine = "+".join(dict.fromkeys(engines))

    def start(self, rng: np.random.Generator) -> CompositeState:
        """Make the state of one chain, with an independent generator for each wrapped move.

        Args:
            rng: The chain's own generator.

        Returns:
            A record with the fields `rng`, `parts` and `extra`. `extra` starts as None.
        """
        generators = rng.spawn(len(self.moves))
        parts = [move.start(own) for move, own in zip(self.moves, generators, strict=True)]
        return CompositeState(rng, parts)

    def forget(self, state: CompositeState) -> None:
        """Tell every wrapped move that something else has changed the spins.

        Args:
            state: The chain's state, which is changed in place.
        """
        for move, part in zip(self.moves, state.parts, strict=True):
            move.forget(part)

    def burn(self, state: CompositeState, spins: Array, steps: int) -> None:
        """Call `burn` on each wrapped move that sets `needs_own_burn`, and then take the steps.

        Args:
            state: The chain's state, as for `advance`.
            spins: The chain's spins, as for `advance`.
            steps: The least number of steps to take.
        """
        steps_per_move = math.ceil(steps / len(self.moves))
        for move, part in zip(self.moves, state.parts, strict=True):
            if move.needs_own_burn:
                move.forget(part)
                move.burn(part, spins, steps_per_move)
                self.forget(state)
        self.advance(state, spins, steps)

    def reset_diagnostics(self, state: CompositeState) -> None:
        """Tell every wrapped move that the measurements begin.

        Args:
            state: The chain's state, which is changed in place.
        """
        for move, part in zip(self.moves, state.parts, strict=True):
            reset_diagnostics_of(move, part)

    def diagnostics(self, states: Sequence[CompositeState]) -> Diagnostics:
        """Collect the diagnostics of the wrapped moves.

        Args:
            states: The state of each chain of the run.

        Returns:
            All the moves' notes and curves, and the largest of their shortfalls.
        """
        parts = [
            diagnostics_from(move, [state.parts[index] for state in states])
            for index, move in enumerate(self.moves)
        ]
        return joined_diagnostics(parts)


def _mean_sweep_price(moves: Sequence[Move]) -> float | None:
    """Return the price of a sweep if the moves take equally many steps, or None if unknown."""
    price = 0.0
    for move in moves:
        own_price = sweep_price_of(move)
        if own_price is None:
            return None
        price += own_price * sweeps_per_step_of(move)
    return price / sum(sweeps_per_step_of(move) for move in moves)
