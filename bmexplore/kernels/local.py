"""Single-site updates, in a fixed order."""

import numpy as np

from bmexplore.kernels.jit import Array, helper, kernel, scalar
from bmexplore.kernels.random import ALWAYS, Stream, reserve, takes_flip
from bmexplore.kernels.tables import CHUNK, LocalTables

#: A change in log π below this is rounding error in a sum that is really zero.
TIE = 1e-12


@helper
def _sweep(tables: LocalTables, heat_bath: bool, stream: Stream, spins: Array) -> int:
    flipped = 0
    for start in range(0, len(spins), CHUNK):
        size = min(CHUNK, len(spins) - start)
        numbers = stream.pool[reserve(stream, size) :]
        for j in range(size):
            visit, number = np.uint32(start + j), numbers[j] >> 1
            site = tables.visits[visit]
            field = tables.field[site]
            for link in range(tables.link_start[visit], tables.link_start[visit + 1]):
                scalar()
                field += tables.link_coefficient[link] * spins[tables.link_other[link]]
            for term in range(tables.term_start[visit], tables.term_start[visit + 1]):
                scalar()
                product = 1
                for other in range(tables.other_start[term], tables.other_start[term + 1]):
                    scalar()
                    product *= spins[tables.others[other]]
                field += tables.term_coefficient[term] * product
            gain = -2 * field * spins[site]
            # In a fixed order, always taking a free flip traps the chain on rings and small tori.
            declined = (abs(gain) < TIE) & (number < ALWAYS // 2) & (not heat_bath)
            flip = takes_flip(gain, heat_bath, number) & (not declined)
            spins[site] *= 1 - 2 * flip
            flipped += flip
    return flipped


@kernel
def sweep_sites(
    tables: LocalTables, heat_bath: bool, stream: Stream, spins: Array, thin: int, out: Array
) -> int:
    """Fill each row of `out` with the spins after `thin` more sweeps. Returns the flips."""
    flipped = 0
    for row in range(len(out)):
        for _ in range(thin):
            flipped += _sweep(tables, heat_bath, stream, spins)
        for site in range(len(spins)):
            out[row, site] = spins[site]
    return flipped
