"""Deciding single flips by comparing their costs with random allowances.

The cost of a flip is β ΔE. The flip is taken if its cost is below its allowance, which is −ln u
under Metropolis and ln((1 − u)/u) under a heat bath, for a uniform u. An allowance does not depend
on the spins, so a whole block of them is worked out ahead, in vector instructions.

Those are rough allowances, in single precision. A cost that comes within DOUBT of its rough
allowance is compared with the exact one, so the low precision never decides a flip.
"""

import math

import numpy as np

from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN
from bmexplore.kernels.jit import Array, helper, inline
from bmexplore.kernels.random import ALWAYS

#: Allowances are worked out for at most this many sites at once, so that they stay in the L1 cache.
BLOCK = 256
#: A rough allowance is nearer than this to the exact one.
DOUBT = 2e-5

_LN_2 = math.log(2)
_MANTISSA_BITS = 23
_BITS_OF_ROOT_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
_HALF, _ONE, _TWO, _TWO_THIRDS, _TWO_FIFTHS = np.array([1 / 2, 1, 2, 2 / 3, 2 / 5], np.float32)


@inline
def _rough_log(x: np.float32) -> np.float32:
    """Return ln x. Unlike the library's logarithm, this one can be vectorised."""
    # Write x as 2^exponent times a factor between 1/√2 and √2.
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS)
    factor = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    # The logarithm of the factor is 2 artanh y, whose series converges fast.
    y = (factor - _ONE) / (factor + _ONE)
    series = _TWO + y * y * (_TWO_THIRDS + y * y * _TWO_FIFTHS)
    return np.float32(exponent) * np.float32(_LN_2) + y * series


@inline
def _middle(part: int) -> np.float32:
    """Return ALWAYS times u, the middle of one of ALWAYS equal parts of the interval (0, 1)."""
    return np.float32(np.int32(part)) + _HALF


@helper
def fill_allowances(numbers: Array, heat_bath: bool, count: int, rough: Array) -> None:
    """Work out the rough allowances of the first `count` random numbers."""
    if heat_bath:
        for index in range(count):
            part = numbers[index] >> 1
            rough[index] = _rough_log(_middle(ALWAYS - 1 - part) / _middle(part))
    else:
        for index in range(count):
            rough[index] = -_rough_log(_middle(numbers[index] >> 1) * np.float32(1 / ALWAYS))


@helper
def exact_allowance(number: int, heat_bath: bool) -> float:
    """Return the allowance that belongs to a random number."""
    uniform = ((number >> 1) + 0.5) / ALWAYS
    return math.log((1 - uniform) / uniform) if heat_bath else -math.log(uniform)


@inline
def hurdle_of(cost: float, heat_bath: bool) -> float:
    """Return what the allowance must exceed: the cost, or the median allowance if the flip is free.

    A free flip thus has probability ½. Plain Metropolis takes every free flip, but in a fixed order
    of sites that would trap the chain on rings and small tori.
    """
    median_allowance = 0.0 if heat_bath else _LN_2
    return median_allowance if abs(cost) < NEGLIGIBLE_GAIN else cost
