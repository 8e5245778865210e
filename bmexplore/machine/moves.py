"""Moves: what update rules build and chains run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array


@dataclass(frozen=True, slots=True)
class Work:
    """What some steps did. `accepted / proposed` is their acceptance."""

    sweeps: float = 0.0
    proposed: float = 0.0
    accepted: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.sweeps + other.sweeps,
            self.proposed + other.proposed,
            self.accepted + other.accepted,
        )


class Move(ABC):
    """An update that keeps π. It is immutable: what a chain carries is in its state."""

    #: A rough price of a sweep, in spins read per site. It breaks ties in a search.
    cost: float = 10.0

    def start(self, rng: np.random.Generator) -> Any:
        """The state for one chain. By default, its generator."""
        return rng

    @abstractmethod
    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        """Advance `spins` (int8, ±1) in place."""

    def forget(self, state: Any) -> None:  # noqa: B027 (a move need not keep anything)
        """Something else has changed the spins: drop whatever was drawn given them."""

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        """Fill each row of `out` with the spins after `thin` more steps."""
        work = Work()
        for row in out:
            work += self.advance(state, spins, thin)
            row[:] = spins
        return work

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        """Advance at least this many steps from a start that may be far from equilibrium."""
        self.advance(state, spins, steps)


class Compiled(Move):
    """A move whose `record` is one call to a kernel."""

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        return self.record(state, spins, steps, spins[None])


class Schedule(Move):
    """A step is one step of each move, in turn."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self._moves = moves
        self.cost = sum(move.cost for move in moves) / len(moves)

    def start(self, rng: np.random.Generator) -> Any:
        return [*map(_start, self._moves, rng.spawn(len(self._moves)))]

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        work = Work()
        for _ in range(steps):
            for move, own in state:
                move.forget(own)
                work += move.advance(own, spins, 1)
        return work


class Mixture(Move):
    """A step is one step of a move chosen at random, whatever the spins."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self._moves = moves
        self.cost = sum(move.cost for move in moves) / len(moves)

    def start(self, rng: np.random.Generator) -> Any:
        return _Choice(rng, [*map(_start, self._moves, rng.spawn(len(self._moves)))])

    def forget(self, state: Any) -> None:
        state.last = None

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        work = Work()
        for _ in range(steps):
            choice = int(state.rng.random() * len(self._moves))
            move, own = state.parts[choice]
            if choice != state.last:
                move.forget(own)
            state.last = choice
            work += move.advance(own, spins, 1)
        return work


@dataclass
class _Choice:
    rng: np.random.Generator
    parts: list[tuple[Move, Any]]
    last: int | None = None


def _start(move: Move, rng: np.random.Generator) -> tuple[Move, Any]:
    return move, move.start(rng)
