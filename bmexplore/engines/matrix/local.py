"""The matrix engine's local sweep."""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.matrix.kernel_layer import update_layer
from bmexplore.engines.matrix.layers import TwoLayers
from bmexplore.engines.matrix.rounding import round_for_exact_sums
from bmexplore.engines.tasks import LocalSweepTask
from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.kernels.spins import NOT_PLUS_OR_MINUS_ONE
from bmexplore.moves import Work
from bmexplore.moves.batched import BatchedMove
from bmexplore.moves.spin_arrays import require_spin_array


class MatrixLocalSweep(BatchedMove):
    """Update the second layer and then the first, by heat bath or by Metropolis.

    Given one layer, the sites of the other are independent, and one matrix product gives their
    fields in all the chains of a batch. The first layer comes last, so that visible units that a
    user has just set decide the hidden units, as in contrastive divergence.

    A chain's state is its generator, from which each sweep draws one number for each site.
    """

    engine = "matrix"
    chains_per_batch = 64  # More would not fit the CPU's cache.

    def __init__(self, task: LocalSweepTask, layers: TwoLayers) -> None:
        self.n_spins = task.model.n_spins
        self.cost = task.cost
        self._heat_bath = task.heat_bath
        self._first = slice(0, layers.n_first)
        self._second = slice(layers.n_first, self.n_spins)
        self._fields = layers.fields()
        self._weights = layers.weights()
        round_for_exact_sums(self._weights)

    def advance(self, state: np.random.Generator, spins: Array, steps: int) -> Work:
        require_spin_array(spins, self.n_spins)
        if (np.abs(spins) != 1).any():
            raise InputError(NOT_PLUS_OR_MINUS_ONE)
        return self.record_batch([state], spins[None], steps, spins[None, None])[0]

    def advance_batch(
        self, states: Sequence[np.random.Generator], spins: Array, steps: int
    ) -> None:
        self._sweep(states, spins, steps)

    def record_batch(
        self, states: Sequence[np.random.Generator], spins: Array, thin: int, out: Array
    ) -> list[Work]:
        flips = np.zeros(len(spins), np.int64)
        for row in range(out.shape[1]):
            flips += self._sweep(states, spins, thin)
            out[:, row] = spins
        steps = thin * out.shape[1]
        if self._heat_bath:
            return [Work(steps, steps, steps)] * len(spins)
        return [Work(steps, steps, own_flips / self.n_spins) for own_flips in flips.tolist()]

    def _sweep(self, states: Sequence[np.random.Generator], spins: Array, steps: int) -> Array:
        """Make `steps` sweeps in every row of `spins`, and return the flips of each row."""
        turns = [
            (self._second, self._first, self._weights),
            (self._first, self._second, self._weights.T),
        ]
        uniforms = np.empty(spins.shape)
        flips = np.zeros(len(spins), np.int64)
        for _ in range(steps):
            for rng, row in zip(states, uniforms, strict=True):
                rng.random(out=row)
            for layer, other_layer, weights in turns:
                link_fields = spins[:, other_layer].astype(float) @ weights
                update_layer(
                    link_fields, self._fields, layer.start, self._heat_bath, uniforms, spins, flips
                )
        return flips
