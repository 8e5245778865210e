"""How the states of a cell, and subsets of its positions, are numbered.

Bit j of a state is set where the spin at position j is down, so state 0 has all spins up. A subset
of positions is a bit mask too. Thus `state ^ subset` is the state with those spins flipped.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Positions


def positions_of(subset: int) -> Positions:
    """Return the positions in a subset, in increasing order."""
    return tuple(position for position in range(subset.bit_length()) if (subset >> position) & 1)


def subset_of(positions: Iterable[int]) -> int:
    """Return the bit mask of some distinct positions."""
    return sum(1 << position for position in positions)


def spins_of(state: int, width: int) -> tuple[int, ...]:
    """Return the spins, ±1, of a cell of `width` sites in this state."""
    return tuple(-1 if (state >> position) & 1 else 1 for position in range(width))


def sites_at(cells: Array, subset: int) -> Array:
    """Return the sites that each cell has at the positions of a subset, one row per cell."""
    return cells.take(positions_of(subset), axis=1)


@cache
def characters(width: int) -> Array:
    """Return the product of the spins in each subset and each state, shaped (subset, state).

    This is a Hadamard matrix, and it is symmetric. A polynomial with the coefficients c, one for
    each subset, has the values `c @ characters(width)`, one for each state.
    """
    states = np.arange(2**width)
    spins_down = np.bitwise_count(states[:, None] & states)
    return 1.0 - 2 * (spins_down & 1)


def polynomial_coefficients(values: Array, width: int) -> Array:
    """Return the coefficients (..., subset) of the polynomials with the values (..., state)."""
    return values @ characters(width) / 2**width
