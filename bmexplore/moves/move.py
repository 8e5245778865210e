"""The protocol of a move, and the record of the work that it does."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.moves.diagnostics import Diagnostics

#: Roughly, the time that compiled code takes for each spin that it reads.
_NANOSECONDS_PER_READ = 3.0


@dataclass(frozen=True, slots=True)
class Work:
    """The amount of work that some steps of a move did. You can add two records with `+`.

    Args:
        sweeps: The number of sites that the steps updated, divided by the model's number of sites.
        proposed: The number of proposals, in any unit.
        accepted: The number of accepted proposals. `accepted / proposed` is the acceptance.
    """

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
    """The base class of Monte Carlo updates, which change spins and keep the distribution π.

    A move does not change while it runs, so chains on several threads can share it. All that a
    chain carries besides its spins is in the chain's state, which `start` makes. The state of a
    built-in move is plain data: a pickled or deep copy of it continues bit for bit, with the same
    move or with one that is built again in the same way.

    A subclass must define `advance`. The other methods and all the attributes have defaults.

    Attributes:
        cost: A rough count of the spins that a sweep reads for each site. A search uses it to
            choose between updates that are otherwise equally good. The default is 10.
        sweep_price: An estimate of the nanoseconds that one sweep of the whole model takes, or
            None. Get it by counting operations and never from a clock. A search uses it to steer
            towards `fastest`, so it should be right to within a factor of about 1.5.
        sweeps_per_step: The number of sweeps that one step usually amounts to. The default is 1.
        training_seconds: The CPU time that it took to learn the move.
        note: A remark for the move's row of results.
        engine: The engine that runs the move, as shown in the column `engine`.
        needs_own_burn: Whether ordinary steps would hardly change a disordered start. An algorithm
            of several moves then calls this move's `burn` before the rest of the burn-in.
        has_slow_steps: Whether a step runs in Python, or makes many sweeps. `verify` then takes
            fewer steps.
    """

    cost: float = 10.0
    sweep_price: float | None = None
    sweeps_per_step: float = 1.0
    training_seconds: float = 0.0
    note: str = ""
    engine: str = "plugin"
    needs_own_burn: bool = False
    has_slow_steps: bool = False

    def start(self, rng: np.random.Generator) -> Any:
        """Make the state of one chain.

        Args:
            rng: The chain's own generator, from which all its random numbers must come.

        Returns:
            The state that the other methods are given. By default it is `rng` itself.
        """
        return rng

    @abstractmethod
    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        """Advance one chain by some steps, each of which keeps π.

        Args:
            state: The chain's state, from `start`. It is changed in place.
            spins: A contiguous int8 array with +1 or −1 for each site. It is changed in place.
                With more than two values, it holds each site's index in the model's `values`.
            steps: The number of steps.

        Returns:
            The work of all the steps.

        Raises:
            InputError: A built-in move was given spins of another type, shape or value.
        """

    def forget(self, state: Any) -> None:  # noqa: B027 (a move need not keep anything)
        """Drop whatever was drawn given the spins, because something else has changed them.

        Args:
            state: The chain's state, which is changed in place.
        """

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        """Take steps, and keep the spins at regular intervals.

        Args:
            state: The chain's state, as for `advance`.
            spins: The chain's spins, as for `advance`.
            thin: The number of steps before each row is filled.
            out: A contiguous int8 array shaped (row, site), whose rows are filled in turn.

        Returns:
            The work of all the steps.
        """
        work = Work()
        for row in out:
            work += self.advance(state, spins, thin)
            row[:] = spins
        return work

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        """Advance from a start that may be far from equilibrium. The steps need not keep π.

        Args:
            state: The chain's state, as for `advance`.
            spins: The chain's spins, as for `advance`.
            steps: The least number of steps to take.
        """
        self.advance(state, spins, steps)

    def reset_diagnostics(self, state: Any) -> None:  # noqa: B027 (a move need not count anything)
        """Clear whatever the state counts for `diagnostics`, because the measurements begin.

        Args:
            state: The chain's state, which is changed in place.
        """

    def diagnostics(self, states: Sequence[Any]) -> Diagnostics:
        """Judge the steps since `reset_diagnostics`. A run may ask several times as it grows.

        Args:
            states: The state of each chain of the run. They must not be changed.

        Returns:
            The move's judgement, which may deny the run the status `ok`. By default it is empty.
        """
        return Diagnostics()


def sweeps_per_step_of(move: Move) -> float:
    """Return the number of sweeps that one step of the move usually comes to."""
    return move.sweeps_per_step if _is_positive(move.sweeps_per_step) else Move.sweeps_per_step


def sweep_price_of(move: Move) -> float | None:
    """Return the move's `sweep_price`, or None if it has none."""
    return move.sweep_price if _is_positive(move.sweep_price) else None


def _is_positive(value: object) -> bool:
    # A plugin's move may use the name of such a number for an object of its own.
    return isinstance(value, Real) and 0 < float(value) < math.inf


def estimated_sweep_price(move: Move, n_spins: int) -> float:
    """Return the move's `sweep_price`. For a move that has none, guess it from its `cost`."""
    return sweep_price_of(move) or _NANOSECONDS_PER_READ * move.cost * n_spins


def engine_names(move: Move) -> list[str]:
    """Return the names of the engines that run a move."""
    # A plugin's move may use the attribute `engine` for an object of its own.
    if not isinstance(move.engine, str):
        return [Move.engine]
    return move.engine.split("+")
