"""Random numbers: interleaved lanes of xoshiro256++ (Blackman and Vigna, 2021).

A stream makes a pool of numbers at a time, because the lanes then run in vector instructions.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, building_block, helper, inline

#: The number of independent generators in a stream.
LANES = 32
#: The number of 32-bit numbers in a stream's pool.
POOL = 4096
#: Draws are 31-bit integers, so that the thresholds for "never" and "always" both fit 32 bits.
ALWAYS = 2**31
#: A lane takes this many steps in a row, while its state is in the CPU's registers.
_STEPS = 4


class RandomStream(NamedTuple):
    """Fast random numbers for one chain, for use in compiled code.

    Make a stream with `RandomStream.seeded`, and draw from it with `random_uniform` and
    `random_index`. A stream is plain data, so a pickled or deep copy continues with the same
    numbers. Two threads must not share a stream.

    Attributes:
        lanes: The generators' states, as four rows of one 64-bit word per lane, flattened.
        pool: The 32-bit numbers that the generators have made ahead.
        used: One element, which counts the numbers of the pool that have been handed out.
    """

    lanes: Array
    pool: Array
    used: Array

    @classmethod
    def seeded(cls, rng: np.random.Generator) -> "RandomStream":
        """Make a new stream.

        Args:
            rng: The generator from which the seed is drawn, such as the one given to `Move.start`.

        Returns:
            A stream that is independent of later draws from `rng`.
        """
        lanes = rng.integers(0, 2**64, 4 * LANES, np.uint64)
        return cls(lanes, pool=np.zeros(POOL, np.uint32), used=np.array([POOL]))


@inline
def _rotate(word: Any, bits: int) -> Any:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@helper
def refill(lanes: Array, pool: Array) -> None:
    """Fill the pool with new numbers, and advance the lanes."""
    words = pool.view(np.uint64)
    for block in range(len(words) // (_STEPS * LANES)):
        out = words[block * _STEPS * LANES :]
        # Lanes are independent, so the compiler turns this loop into vector instructions.
        for lane in range(LANES):
            s0 = lanes[lane]
            s1 = lanes[LANES + lane]
            s2 = lanes[2 * LANES + lane]
            s3 = lanes[3 * LANES + lane]
            for step in range(_STEPS):
                out[step * LANES + lane] = _rotate(s0 + s3, 23) + s0
                shifted = s1 << np.uint64(17)
                s2 ^= s0
                s3 ^= s1
                s1 ^= s2
                s0 ^= s3
                s2 ^= shifted
                s3 = _rotate(s3, 45)
            lanes[lane] = s0
            lanes[LANES + lane] = s1
            lanes[2 * LANES + lane] = s2
            lanes[3 * LANES + lane] = s3


@inline
def reserve(stream: RandomStream, count: int) -> int:
    """Return where the next `count` numbers start in the pool. `count` is at most POOL.

    The numbers stay in the pool only until the next call. Each has 32 bits, so a caller drops one
    bit before it compares a number with a threshold.
    """
    start = stream.used[0]
    if start + count > POOL:
        refill(stream.lanes, stream.pool)
        start = 0
    stream.used[0] = start + count
    return start


@inline
def reserve_words(stream: RandomStream, count: int) -> int:
    """Do as `reserve` does, for the pool seen as 64-bit words. `count` is below POOL / 2."""
    # One spare number lets the words start at an even place.
    return (reserve(stream, 2 * count + 1) + 1) // 2


@inline
def draw(stream: RandomStream) -> int:
    """Return one integer in [0, ALWAYS)."""
    return stream.pool[np.uintp(reserve(stream, 1))] >> 1


@building_block
def random_uniform(stream: RandomStream) -> float:
    """Draw a uniform random number, from Python or from a `numba.njit` function.

    Args:
        stream: The chain's stream, which advances.

    Returns:
        A multiple of 2^−53 that is at least 0 and below 1.
    """
    start = reserve(stream, 2)
    high_bits = np.int64(stream.pool[np.uintp(start)]) >> 5
    low_bits = np.int64(stream.pool[np.uintp(start + 1)]) >> 6
    return (high_bits * 2**26 + low_bits) / 2.0**53


@building_block
def random_index(stream: RandomStream, count: int) -> int:
    """Draw one of `count` equally likely indices, from Python or from a `numba.njit` function.

    Args:
        stream: The chain's stream, which advances.
        count: The number of choices, at least 1.

    Returns:
        An integer from 0 to `count` − 1. Its probability is 1/`count` to within 2^−52.
    """
    return int(random_uniform(stream) * count)
