"""Spins as a plane of bits: bit i % 64 of word i // 64 is set where spin i is down."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from bmexplore.kernels.jit import Array, helper, inline

ZERO, ONE = np.uint64(0), np.uint64(1)
_LOW_BITS = np.uint64(0x0101010101010101)
_OWN_BITS = np.uint64(0x8040201008040201)


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits. The compiler emits one instruction where the machine has it."""
    return numba.int64(numba.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def choose(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """One of two words. The compiler is told that a branch here would be a coin toss."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return numba.uint64(numba.boolean, numba.uint64, numba.uint64), emit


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


@inline
def toggled(toggles: Any) -> Any:
    """Each bit is the parity of the toggles up to it."""
    for step in (1, 2, 4, 8, 16, 32):
        toggles ^= toggles << np.uint64(step)
    return toggles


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
            aligned[index] = source[index] * _LOW_BITS & _OWN_BITS
        for site in range(len(part)):
            part[site] = np.int8(-1) if staged[site] else np.int8(1)
