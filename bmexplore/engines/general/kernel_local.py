"""Single-site updates, in a fixed order."""

from typing import Any

import numpy as np

from bmexplore.engines.general.kernel_tables import CHUNK, LocalTables
from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN, takes_flip
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import ALWAYS, RandomStream, reserve
from bmexplore.kernels.spins import copy_spins, require_plus_or_minus_one


@inline
def _local_field(tables: LocalTables, spins: Array, visit: Any, site: Any) -> float:
    """Return the coefficient of the visited site's spin in log π, given all the other spins."""
    field = tables.field[site]
    for link in range(tables.link_start[visit], tables.link_start[visit + 1]):
        keep_scalar()
        field += tables.link_coefficient[link] * spins[tables.link_other[link]]
    for term in range(tables.term_start[visit], tables.term_start[visit + 1]):
        keep_scalar()
        product = 1
        for other in range(tables.other_start[term], tables.other_start[term + 1]):
            keep_scalar()
            product *= spins[tables.others[other]]
        field += tables.term_coefficient[term] * product
    return field


@helper
def _sweep(tables: LocalTables, heat_bath: bool, stream: RandomStream, spins: Array) -> int:
    """Update every site once, and return the number of flips. Each update keeps π."""
    flips = 0
    for start in range(0, len(spins), CHUNK):
        size = min(CHUNK, len(spins) - start)
        numbers = stream.pool[reserve(stream, size) :]
        for index in range(size):
            visit = np.uint32(start + index)
            number = numbers[index] >> 1
            site = tables.visits[visit]
            gain = -2 * _local_field(tables, spins, visit, site) * spins[site]
            # Metropolis declines half of the free flips. In a fixed order, always taking them
            # would trap the chain on rings and small tori.
            declined = (abs(gain) < NEGLIGIBLE_GAIN) & (number < ALWAYS // 2) & (not heat_bath)
            # `&` and the product below avoid branches, which the CPU could not predict.
            flip = takes_flip(gain, heat_bath, number) & (not declined)
            spins[site] *= 1 - 2 * flip
            flips += flip
    return flips


@kernel
def sweep_sites(
    tables: LocalTables, heat_bath: bool, stream: RandomStream, spins: Array, thin: int, out: Array
) -> int:
    """Fill each row of `out` with the spins after `thin` more sweeps. Return the flips."""
    require_plus_or_minus_one(spins)
    flips = 0
    for row in range(len(out)):
        for _ in range(thin):
            flips += _sweep(tables, heat_bath, stream, spins)
        copy_spins(spins, out, row)
    return flips
