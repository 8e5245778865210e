"""Moves: what update rules build and chains run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array

#: A step of single clusters is about this many sweeps, so that it resolves a τ of one sweep.
_SWEEPS_PER_STEP = 0.5
_PILOT_SWEEPS, _PILOT_SPINS, _PILOT_CLUSTERS = 10, 2**21, 8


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
    #: The CPU time that it took to learn, and a remark for its row of results.
    training_seconds: float = 0.0
    note: str = ""
    #: The engine that runs the move, as shown in the column `engine`.
    engine: str = "plugin"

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


class SiteSweep(Compiled):
    """A chain's state is a kernel that sweeps, and returns the flips."""

    _heat_bath: bool

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        flipped = state(spins, thin, out)
        sweeps = thin * len(out)
        return Work(sweeps, sweeps, sweeps if self._heat_bath else flipped / len(spins))


class ClusterSweep(Compiled):
    """A chain's state is scratch space with the flag `kept`, and a kernel that counts accepts."""

    def forget(self, state: Any) -> None:
        state[0].kept[0] = False

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        accepted = state[1](spins, thin, out)
        return Work(thin * len(out), thin * len(out), accepted)


class GrowingMove(Compiled):
    """A chain's state is a kernel that flips `_clusters` single clusters in a step.

    That number is fixed by a pilot run. To end a step once enough spins have flipped would favour
    the states that follow large clusters.
    """

    def _pilot(self, spins: Array, check: Callable[[float], None] = lambda size: None) -> None:
        """`check` is told the mean size of a cluster after each round, and may raise."""
        self._clusters = 1
        state, n_spins = self.start(np.random.default_rng(0)), len(spins)
        enough, count, sweeps = (
            min(_PILOT_SWEEPS, _PILOT_SPINS / n_spins),
            _PILOT_CLUSTERS // 2,
            0.0,
        )
        while sweeps < enough:
            count, sweeps = 2 * count, 0.0
            # In small pieces on a large model, since Ctrl-C waits for a kernel.
            piece = max(1, count // (1 + n_spins // 2**16))
            for done in range(0, count, piece):
                sweeps += self.advance(state, spins, min(piece, count - done)).sweeps
            if sweeps >= enough or count > 2 * _PILOT_CLUSTERS:
                check(sweeps * n_spins / count)
        self._clusters = max(1, int(_SWEEPS_PER_STEP * count / sweeps))
        self._usual_sweeps = self._clusters * sweeps / count

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        grown, proposed, accepted = state(spins, thin, out)
        steps = thin * len(out)
        return Work(grown / len(spins), steps, steps * accepted / max(proposed, 1))

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        """In a disordered start clusters are tiny, so go on until the usual work is done."""
        sweeps = self.advance(state, spins, steps).sweeps
        while sweeps < steps * self._usual_sweeps / 2:
            sweeps += self.advance(state, spins, steps).sweeps


class Schedule(Move):
    """A step is one step of each move, in turn."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self._moves, self.note = moves, "; ".join(move.note for move in moves if move.note)
        self.training_seconds = sum(move.training_seconds for move in moves)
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

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        _burn_growing(state, spins, steps)
        self.advance(state, spins, steps)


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

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        _burn_growing(state.parts, spins, steps)
        self.forget(state)
        self.advance(state, spins, steps)


@dataclass
class _Choice:
    rng: np.random.Generator
    parts: list[tuple[Move, Any]]
    last: int | None = None


def _burn_growing(parts: list[tuple[Move, Any]], spins: Array, steps: int) -> None:
    """Mere steps of single clusters would hardly change a disordered start."""
    for move, own in parts:
        if isinstance(move, GrowingMove):
            move.burn(own, spins, math.ceil(steps / len(parts)))


def _start(move: Move, rng: np.random.Generator) -> tuple[Move, Any]:
    return move, move.start(rng)
