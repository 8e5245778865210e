import math

import numba
import numpy as np
import pytest

from bmexplore.engines.thresholds import thresholds
from bmexplore.kernels import decisions, random


@numba.njit
def refill(stream):
    random.refill(stream.lanes, stream.pool)


@numba.njit
def decay(x):
    return decisions.decay(x)


def xoshiro256pp(s):
    """The published recurrence, in Python's integers."""

    def rotate(x, k):
        return (x << k | x >> 64 - k) % 2**64

    while True:
        yield (rotate((s[0] + s[3]) % 2**64, 23) + s[0]) % 2**64
        t = (s[1] << 17) % 2**64
        s[2] ^= s[0]
        s[3] ^= s[1]
        s[1] ^= s[2]
        s[0] ^= s[3]
        s[2] ^= t
        s[3] = rotate(s[3], 45)


def test_every_lane_is_xoshiro256pp():
    stream = random.RandomStream.seeded(np.random.default_rng(1))
    lanes = stream.lanes.reshape(4, random.LANES)
    lanes[:, 0] = [1, 2, 3, 4]
    references = [xoshiro256pp(seed) for seed in lanes.T.tolist()]
    refill(stream)
    rows = stream.pool.view(np.uint64).reshape(-1, random.LANES)
    assert rows[:3, 0].tolist() == [41943041, 58720359, 3588806011781223]
    assert rows.tolist() == [[next(lane) for lane in references] for _ in rows]


def test_decay_is_the_exponential_and_never_zero():
    for x in np.linspace(0, 31.9, 5000):
        assert decay(x) == pytest.approx(math.exp(-x), rel=1e-13, abs=0)
    assert 0 < decay(1e300) < 1 / random.ALWAYS


def test_thresholds_keep_the_possible_possible_and_the_impossible_impossible():
    table = thresholds(np.array([[1, 1e-30], [1e-30, 1], [1, 0], [0, 1], [0.25, 0.75]]))
    assert table.ravel().tolist() == [2**31 - 1, 1, 2**31, 0, 2**29]
