"""The matrix engine's local sweep."""

import math
from collections.abc import Sequence

import numpy as np

from bmexplore.engines.matrix.kernel_layer import update_layer
from bmexplore.engines.matrix.layers import TwoLayers
from bmexplore.engines.tasks import LocalSweepTask
from bmexplore.kernels.jit import Array
from bmexplore.moves import Work
from bmexplore.moves.batched import BatchedMove

#: A double holds every integer of up to this many bits.
_BITS_OF_DOUBLE = 53
#: Weights below this size are rounded as if they had it, so that the rounding cannot overflow.
_TINY_WEIGHT = 1e-100


class MatrixLocalSweep(BatchedMove):
    """Update the second layer and then the first, by heat bath or by Metropolis.

    Given one layer, the sites of the other are independent, and one matrix product gives their
    fields in all the chains of a batch. The first layer comes last, so that visible units that a
    user has just set decide the hidden units, as in contrastive divergence.

    A chain's state is its generator, from which each sweep draws one number for each site.
    """

    engine = "matrix"

    def __init__(self, task: LocalSweepTask, layers: TwoLayers) -> None:
        super().__init__(task.model.n_spins, task.cost)
        self._heat_bath = task.heat_bath
        self._first = slice(0, layers.n_first)
        self._second = slice(layers.n_first, self.n_spins)
        self._fields = layers.fields()
        self._weights = layers.weights()
        _round_for_exact_sums(self._weights)

    def advance_batch(
        self, states: Sequence[np.random.Generator], spins: Array, steps: int
    ) -> Work:
        first, second = self._first, self._second
        uniforms = np.empty(spins.shape)
        flips = 0
        for _ in range(steps):
            for rng, row in zip(states, uniforms, strict=True):
                rng.random(out=row)
            flips += self._update_layer(spins, second, first, self._weights, uniforms)
            flips += self._update_layer(spins, first, second, self._weights.T, uniforms)
        sweeps = steps * len(spins)
        return Work(sweeps, sweeps, sweeps if self._heat_bath else flips / self.n_spins)

    def _update_layer(
        self, spins: Array, layer: slice, other_layer: slice, weights: Array, uniforms: Array
    ) -> int:
        """Update one layer in every row of `spins`, and return the number of flips."""
        link_fields = spins[:, other_layer].astype(float) @ weights
        return update_layer(
            link_fields, self._fields, layer.start, self._heat_bath, uniforms, spins
        )


def _round_for_exact_sums(weights: Array) -> None:
    """Round the weights in place, so that any sum of ± a row or a column is exact.

    The order in which BLAS adds depends on the size of the batch and on its threads. With rounding
    errors, so would a chain's path. Here the weights become multiples of one power of two, which is
    just large enough that every partial sum fits a double. A weight changes by at most n · 2^−52 of
    the largest weight, where n is the size of the larger layer.
    """
    largest_weight = max(weights.max(), -weights.min(), _TINY_WEIGHT)
    _, bits_of_largest_sum = math.frexp(largest_weight * max(weights.shape))
    unit = 2.0 ** (bits_of_largest_sum + 1 - _BITS_OF_DOUBLE)
    weights *= 1 / unit
    np.rint(weights, out=weights)
    weights *= unit
