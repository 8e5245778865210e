"""Moves that advance many chains faster together than one after another."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.kernels.spins import NOT_PLUS_OR_MINUS_ONE
from bmexplore.moves.move import Move, Work
from bmexplore.moves.spin_arrays import require_spin_array


class BatchedMove(Move):
    """A move that can advance a batch of chains in one call.

    A chain's path must not depend on the other chains of its batch, not even by rounding. Then
    `Chains` may form batches as it likes, and the results do not depend on the number of jobs.
    """

    def __init__(self, n_spins: int, cost: float) -> None:
        self.n_spins = n_spins
        self.cost = cost

    @abstractmethod
    def advance_batch(self, states: Sequence[Any], spins: Array, steps: int) -> Work:
        """Advance each row of `spins` in place with its own state. Return the work of all rows."""

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        require_spin_array(spins, self.n_spins)
        if (np.abs(spins) != 1).any():
            raise InputError(NOT_PLUS_OR_MINUS_ONE)
        return self.advance_batch([state], spins[None], steps)
