"""Random numbers: interleaved lanes of xoshiro256++ (Blackman and Vigna, 2021)."""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, helper, inline

LANES = 32
POOL = 4096
_STEPS = 4  # of a lane, while its state is in registers
#: Draws are 31-bit integers, so that the thresholds for "never" and "always" both fit 32 bits.
ALWAYS = 2**31

_DECAY_STEPS = 64
_DECAY_END = 32
_DECAY = np.exp(-np.arange(_DECAY_END * _DECAY_STEPS + 1) / _DECAY_STEPS)


class Stream(NamedTuple):
    """A chain's generator, and the pool of numbers that it has made ahead."""

    state: Array
    words: Array
    pool: Array  # the memory of `words`, as 32-bit halves
    used: Array


def new_stream(rng: np.random.Generator) -> Stream:
    words = np.empty(POOL // 2, np.uint64)
    state = rng.integers(0, 2**64, 4 * LANES, np.uint64)
    return Stream(state, words, words.view(np.uint32), np.array([POOL]))


@inline
def _rotate(x: Any, bits: int) -> Any:
    return (x << np.uint64(bits)) | (x >> np.uint64(64 - bits))


@helper
def fill(state: Array, words: Array) -> None:
    """Lanes are independent, so the compiler turns the loop over them into vector instructions."""
    for block in range(len(words) // (_STEPS * LANES)):
        out = words[block * _STEPS * LANES :]
        for lane in range(LANES):
            a, b = state[lane], state[LANES + lane]
            c, d = state[2 * LANES + lane], state[3 * LANES + lane]
            for step in range(_STEPS):
                out[step * LANES + lane] = _rotate(a + d, 23) + a
                c, d = c ^ a, d ^ b
                a, b, c, d = a ^ d, b ^ c, c ^ (b << np.uint64(17)), _rotate(d, 45)
            state[lane], state[LANES + lane] = a, b
            state[2 * LANES + lane], state[3 * LANES + lane] = c, d


@inline
def reserve(stream: Stream, count: int) -> int:
    """Where in the pool the next `count` (at most POOL) numbers start, until the next call."""
    start = stream.used[0]
    if start + count > POOL:
        fill(stream.state, stream.words)
        start = 0
    stream.used[0] = start + count
    return start


@inline
def reserve_words(stream: Stream, count: int) -> int:
    """The same for whole words, fewer than POOL / 2."""
    return (reserve(stream, 2 * count + 1) + 1) // 2


@inline
def draw(stream: Stream) -> int:
    """One integer in [0, ALWAYS)."""
    return stream.pool[np.uintp(reserve(stream, 1))] >> 1


@inline
def decay(x: float) -> float:
    """e^−x for x ≥ 0, within 1e-13, several times faster than the library's.

    It never returns 0, so `draw < ALWAYS * decay(x)` stays possible at any temperature.
    """
    x = min(x, _DECAY_END)
    step = np.uint32(x * _DECAY_STEPS)
    y = x - step / _DECAY_STEPS
    return _DECAY[step] * (1 - y * (1 - y * (1 / 2 - y * (1 / 6 - y * (1 / 24 - y * (1 / 120))))))


@inline
def takes_flip(gain: float, heat_bath: bool, number: int) -> bool:
    """Whether to take a flip that changes log π by `gain`, by heat bath or by Metropolis."""
    odds = decay(abs(gain))
    if heat_bath:
        return (number * (1 + odds) < ALWAYS * odds) == (gain < 0)
    return (gain >= 0) | (number < ALWAYS * odds)
