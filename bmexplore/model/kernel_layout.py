"""Renumbering and gauging many states at once."""

import numpy as np

from bmexplore.kernels.jit import Array, kernel
from bmexplore.kernels.spins import require_plus_or_minus_one

_STATES_PER_BYTE = 8


@kernel
def rearrange_state(spins: Array, sources: Array, signs: Array, out: Array) -> None:
    """Set `out[i]` to `signs[i] * spins[sources[i]]`."""
    require_plus_or_minus_one(spins)
    for site in range(len(out)):
        out[site] = signs[site] * spins[sources[site]]


@kernel
def rearrange_states(
    states: Array, sources: Array, signs: Array, packed: Array, moved: Array, out: Array
) -> None:
    """Do as `rearrange_state` for each row. `out` may be `states` itself.

    Only the scattered reads are slow. So eight states are packed into one byte per site, and share
    those reads. `packed` and `moved` are scratch space with a byte per site.
    """
    n_sites = len(sources)
    for first_row in range(0, len(states), _STATES_PER_BYTE):
        n_rows = min(_STATES_PER_BYTE, len(states) - first_row)
        for site in range(n_sites):
            packed[site] = 0
        for bit in range(n_rows):
            spins = states[first_row + bit]
            mask = np.uint8(1 << bit)
            for site in range(n_sites):
                packed[site] |= mask if spins[site] < 0 else np.uint8(0)
        for site in range(n_sites):
            moved[site] = packed[sources[site]]
        for bit in range(n_rows):
            row = out[first_row + bit]
            mask = np.uint8(1 << bit)
            for site in range(n_sites):
                is_down = np.uint8(moved[site] & mask) != np.uint8(0)
                row[site] = np.int8(-signs[site]) if is_down else signs[site]
