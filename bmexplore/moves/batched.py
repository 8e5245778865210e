"""Moves that advance many chains faster together than one after another."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from bmexplore.kernels.jit import Array
from bmexplore.moves.move import Move, Work


class BatchedMove(Move):
    """A move that can advance a batch of chains in one call.

    A chain's path must not depend on the other chains of its batch, not even by rounding, and must
    be the path that `advance` gives it. Then `Chains` may form batches as it likes, and the results
    do not depend on the number of jobs.

    A batch has a state and a row of `spins` for each chain. Its arrays are contiguous int8.
    """

    #: The most chains in a batch. It is even, so that a batch can hold whole pairs.
    chains_per_batch: int

    @abstractmethod
    def record_batch(
        self, states: Sequence[Any], spins: Array, thin: int, out: Array
    ) -> list[Work]:
        """Do as `record` does, with `out` shaped (chain, row, site). Return each chain's work."""

    def advance_batch(self, states: Sequence[Any], spins: Array, steps: int) -> None:
        """Advance each row of `spins` in place, with its own state."""
        self.record_batch(states, spins, steps, spins[:, None])
