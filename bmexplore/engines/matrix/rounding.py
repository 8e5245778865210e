"""Making matrix products with spins exact."""

import math

import numpy as np

from bmexplore.kernels.jit import Array

#: A double holds every integer of up to this many bits.
_BITS_OF_DOUBLE = 53
#: Weights below this size are rounded as if they had it, so that the rounding cannot overflow.
_TINY_WEIGHT = 1e-100


def round_for_exact_sums(weights: Array) -> None:
    """Round the weights in place, so that any sum of ± a row or a column is exact.

    The order in which BLAS adds depends on the size of the batch and on its threads. With rounding
    errors, so would a chain's path. Here the weights become multiples of one power of two, which is
    just large enough that every partial sum fits a double. A weight changes by at most n · 2^−52 of
    the largest weight, where n is the longer side of the matrix.
    """
    largest_weight = max(weights.max(), -weights.min(), _TINY_WEIGHT)
    _, bits_of_largest_sum = math.frexp(largest_weight * max(weights.shape))
    unit = 2.0 ** (bits_of_largest_sum + 1 - _BITS_OF_DOUBLE)
    weights *= 1 / unit
    np.rint(weights, out=weights)
    weights *= unit
