"""Spins as a plane of bits: bit i % 64 of word i // 64 is set where spin i is down."""

from typing import Any

import numpy as np

from bmexplore.engines.lattice.kernel_vectors import load_signs, store_signs
from bmexplore.kernels.intrinsics import keep_scalar, popcount
from bmexplore.kernels.jit import Array, inline

ZERO = np.uint64(0)
ONE = np.uint64(1)
TOP_BIT = np.uint64(63)


@inline
def lowest_bit(word: Any) -> Any:
    """Return a word in which only the lowest set bit of `word` is set."""
    return word & (ZERO - word)


@inline
def lowest_place(word: Any) -> Any:
    """Return the place of the lowest set bit of a word that is not zero."""
    return np.uint64(popcount(~word & (word - ONE)))


@inline
def up_to_lowest_bit(word: Any) -> Any:
    """Return a word in which the lowest set bit of `word` and all the bits below it are set."""
    return word ^ (word - ONE)


@inline
def without_lowest_bit(word: Any) -> Any:
    """Return `word` with its lowest set bit cleared."""
    return word & (word - ONE)


@inline
def straddle(low: Any, high: Any, offset: Any) -> Any:
    """Return the 64 bits that start at bit `offset` (0 to 63, unsigned) of two adjacent words."""
    # A shift by 64 is undefined, so `high` moves by 64 − offset in two steps.
    return (low >> offset) | ((high << ONE) << (TOP_BIT - offset))


@inline
def spread_up(seeds: Any, through: Any) -> Any:
    """Return each seed that is a bit of `through`, and the stretch of `through` above it."""
    # The carry of the addition runs up each unbroken stretch, and changes every bit on its way.
    return (((through + seeds) ^ through) | seeds) & through


@inline
def spread_down(seeds: Any, through: Any) -> Any:
    """Return each seed, and the unbroken stretch of `through` below it."""
    for step in (1, 2, 4, 8, 16, 32):
        seeds |= through & (seeds >> np.uint64(step))
        through &= through >> np.uint64(step)
    return seeds


@inline
def running_parity(toggles: Any) -> Any:
    """Return a word whose bit i is the parity of the bits 0 to i of `toggles`."""
    for step in (1, 2, 4, 8, 16, 32):
        toggles ^= toggles << np.uint64(step)
    return toggles


@inline
def pack(spins: Array, plane: Array) -> None:
    """Write int8 spins into a plane. The bits past the last site become zero."""
    whole_words = len(spins) >> 6
    for word in range(whole_words):
        keep_scalar()
        plane[word] = load_signs(spins, 64 * word)
    rest = spins[64 * whole_words :]
    if len(rest) > 0:
        bits = ZERO
        for place in range(len(rest)):
            bits |= np.uint64(rest[place] < 0) << np.uint64(place)
        plane[whole_words] = bits


@inline
def unpack(plane: Array, spins: Array) -> None:
    """Read int8 spins from a plane. This is the inverse of `pack`."""
    whole_words = len(spins) >> 6
    for word in range(whole_words):
        keep_scalar()
        store_signs(spins, 64 * word, plane[word])
    rest = spins[64 * whole_words :]
    if len(rest) > 0:
        bits = plane[whole_words]
        for place in range(len(rest)):
            rest[place] = -1 if (bits >> np.uint64(place)) & ONE else 1
