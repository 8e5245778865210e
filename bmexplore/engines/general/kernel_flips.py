"""Deciding single flips by comparing their costs with random allowances.

The cost of a flip is β ΔE. The flip is taken if its cost is below its allowance, which is −ln u
under Metropolis and ln((1 − u)/u) under a heat bath, for a uniform u. An allowance does not depend
on the spins, so a whole block of them is worked out ahead, in vector instructions.
"""

import math

import numpy as np

from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN
from bmexplore.kernels.jit import Array, helper, inline
from bmexplore.kernels.random import RandomStream, reserve

#: Allowances are drawn for at most this many sites at once, so that they stay in the L1 cache.
BLOCK = 256

_LN_2 = math.log(2)
_MANTISSA_BITS = 52
_BITS_OF_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def _log(x: float) -> float:
    """Return ln x within 1e-12. Unlike the library's logarithm, this one can be vectorised."""
    # Write x as 2^exponent times a factor between 1/√2 and √2.
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    factor = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    # The logarithm of the factor is 2 artanh y, whose series converges fast.
    y = (factor - 1) / (factor + 1)
    y2 = y * y
    y4 = y2 * y2
    # The CPU can work on these parts of the series at the same time.
    first_part = (2 + y2 * (2 / 3)) + y4 * (2 / 5 + y2 * (2 / 7))
    second_part = (2 / 9 + y2 * (2 / 11)) + y4 * (2 / 13)
    series = first_part + (y4 * y4) * second_part
    return float(np.int32(exponent) * _LN_2 + y * series)


@inline
def _uniform(number: int) -> float:
    """Turn 32 random bits into the middle of one of 2^32 equal parts of the interval (0, 1)."""
    # Every CPU has a vector instruction that converts signed integers, but not unsigned ones.
    return float((np.int32(number) + (2.0**31 + 0.5)) * 2.0**-32)


@helper
def draw_allowances(stream: RandomStream, heat_bath: bool, count: int, allowances: Array) -> None:
    """Fill the first `count` allowances. Each flip then gets its probability to within 2^−32."""
    numbers = stream.pool[reserve(stream, count) :]
    if heat_bath:
        for index in range(count):
            uniform = _uniform(numbers[index])
            allowances[index] = _log((1 - uniform) / uniform)
    else:
        for index in range(count):
            allowances[index] = -_log(_uniform(numbers[index]))


@inline
def is_allowed(cost: float, allowance: float, heat_bath: bool) -> bool:
    """Decide a flip. A free flip must beat the median allowance, so it has probability ½.

    Plain Metropolis takes every free flip. In a fixed order of sites, that would trap the chain on
    rings and small tori.
    """
    median_allowance = 0.0 if heat_bath else _LN_2
    return (median_allowance if abs(cost) < NEGLIGIBLE_GAIN else cost) < allowance
