"""Spins as a plane of bits: bit i % 64 of word i // 64 is set where spin i is down."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from bmexplore.kernels.jit import Array, helper, inline

ZERO, ONE = np.uint64(0), np.uint64(1)
_LOW_BITS = np.uint64(0x0101010101010101)
#: For each byte of a plane, its eight int8 spins as one word.
_SPINS = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, -1, 1).astype(np.int8)
_SPREAD = _SPINS.view(np.uint64).ravel()


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits. The compiler emits one instruction where the machine has it."""
    return numba.int64(numba.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@inline
def straddle(low: Any, high: Any, offset: Any) -> Any:
    """The 64 bits that start at bit `offset` (0 to 63, unsigned) of `low`."""
    return (low >> offset) | ((high << ONE) << (np.uint64(63) - offset))


@inline
def spread_up(seeds: Any, through: Any) -> Any:
    """Each seed, a bit of `through`, and the unbroken stretch of `through` above it."""
    return (((through + seeds) ^ through) | seeds) & through


@inline
def spread_down(seeds: Any, through: Any) -> Any:
    """Each seed, and the unbroken stretch of `through` below it."""
    for step in (1, 2, 4, 8, 16, 32):
        seeds |= through & (seeds >> np.uint64(step))
        through &= through >> np.uint64(step)
    return seeds


@helper
def pack(spins: Array, plane: Array, aligned: Array) -> None:
    """Spins pass through the words `aligned`, since a row of states may start at any address."""
    octets, staged = plane.view(np.uint8), aligned.view(np.int8)
    for start in range(0, len(spins), len(staged)):
        part, target = spins[start : start + len(staged)], octets[start // 8 :]
        aligned[(len(part) - 1) // 8] = 0
        for site in range(len(part)):
            staged[site] = part[site]
        for index in range((len(part) + 7) // 8):
            word = (aligned[index] >> ONE) & _LOW_BITS
            word |= word >> np.uint64(7)
            word |= word >> np.uint64(14)
            target[index] = word | word >> np.uint64(28)


@helper
def unpack(plane: Array, spins: Array, aligned: Array) -> None:
    octets, staged = plane.view(np.uint8), aligned.view(np.int8)
    for start in range(0, len(spins), len(staged)):
        part, source = spins[start : start + len(staged)], octets[start // 8 :]
        for index in range((len(part) + 7) // 8):
            aligned[index] = _SPREAD[source[index]]
        for site in range(len(part)):
            part[site] = staged[site]
