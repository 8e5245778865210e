"""Spins as a plane of bits: bit i % 64 of word i // 64 is set where spin i is down."""

from typing import Any

import numpy as np

from bmexplore.kernels.intrinsics import popcount
from bmexplore.kernels.jit import Array, helper, inline

ZERO = np.uint64(0)
ONE = np.uint64(1)
TOP_BIT = np.uint64(63)
#: Bit 0 of each of a word's eight bytes.
_BIT_0_OF_EACH_BYTE = np.uint64(0x0101010101010101)
#: Bit j of byte j.
_BIT_J_OF_BYTE_J = np.uint64(0x8040201008040201)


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


@helper
def pack(spins: Array, plane: Array, staging: Array) -> None:
    """Write int8 spins into a plane, eight at a time.

    A row of spins may start at any address, so it cannot be read as words where it is. It passes
    piece by piece through the words `staging`.
    """
    plane_bytes = plane.view(np.uint8)
    staged_spins = staging.view(np.int8)
    for start in range(0, len(spins), len(staged_spins)):
        piece = spins[start : start + len(staged_spins)]
        target = plane_bytes[start // 8 :]
        staging[(len(piece) - 1) // 8] = 0  # The piece may not fill its last word.
        for site in range(len(piece)):
            staged_spins[site] = piece[site]
        for index in range((len(piece) + 7) // 8):
            # Bit 1 of a byte is set in −1 and not in +1. Three shifts bring the eight such bits
            # of a word together in its lowest byte, which is all that the assignment keeps.
            word = (staging[index] >> ONE) & _BIT_0_OF_EACH_BYTE
            word |= word >> np.uint64(7)
            word |= word >> np.uint64(14)
            word |= word >> np.uint64(28)
            target[index] = word


@helper
def unpack(plane: Array, spins: Array, staging: Array) -> None:
    """Read int8 spins from a plane. This is the inverse of `pack`."""
    plane_bytes = plane.view(np.uint8)
    staged_bits = staging.view(np.int8)
    for start in range(0, len(spins), len(staged_bits)):
        piece = spins[start : start + len(staged_bits)]
        source = plane_bytes[start // 8 :]
        for index in range((len(piece) + 7) // 8):
            # The product copies a byte into all eight bytes, of which each then keeps one bit.
            staging[index] = (source[index] * _BIT_0_OF_EACH_BYTE) & _BIT_J_OF_BYTE_J
        for site in range(len(piece)):
            piece[site] = np.int8(-1) if staged_bits[site] else np.int8(1)
