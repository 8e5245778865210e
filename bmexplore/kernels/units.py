"""Drawing hidden units, and reading the remainder that their outcomes leave."""

from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array, inline, scalar
from bmexplore.kernels.random import ALWAYS, decay
from bmexplore.kernels.tables import TermTables


@inline
def local_state(spins: Array, sites: Array, unit: int, count: int, width: int, shift: int) -> Any:
    """Bit j is set where the unit's site j is down; with shift 0 the bits add up to a parity."""
    state = 0
    for j in range(width):
        scalar()
        site = sites[np.uintp(j * count + unit)]
        state ^= ((spins[site] >> 1) & 1) << (j * shift)
    return state


@inline
def pick_outcome(thresholds: Array, row: int, outcomes: int, number: int) -> int:
    outcome = 0
    for j in range(outcomes - 1):
        scalar()
        outcome += number >= thresholds[np.uintp(row * (outcomes - 1) + j)]
    return outcome


@inline
def coefficient(terms: TermTables, outcomes: Array, term: Any) -> float:
    total = terms.constant[term]
    for j in range(terms.parent_start[term], terms.parent_start[term + 1]):
        scalar()
        total += terms.changes[terms.parent_row[j] + outcomes[terms.parent_unit[j]]]
    return total


@inline
def product(terms: TermTables, spins: Array, term: Any) -> int:
    value = 1
    for j in range(terms.start[term], terms.start[term + 1]):
        scalar()
        value *= spins[terms.sites[j]]
    return value


@inline
def draw_bond(strength: float, antithetic: float, was_on: bool, number: int) -> bool:
    """Freeze a term that adds `strength` to log π, with probability 1 − e^(−2 strength)."""
    off = decay(2 * max(strength, 0.0))
    if antithetic > 0:
        boost = 1 + antithetic * (1 / max(off, 1 - off) - 1)
        off = off * boost if was_on else 1 - (1 - off) * boost
    return number >= ALWAYS * off


@inline
def open_gain(
    terms: TermTables, coefficients: Array, spins: Array, labels: Array, site: int
) -> float:
    """This site's part of the change in the open remainder if all sites with its label flip."""
    gain = 0.0
    for entry in range(terms.site_start[site], terms.site_start[site + 1]):
        term = terms.site_terms[entry]
        inside = 0
        for j in range(terms.start[term], terms.start[term + 1]):
            scalar()
            inside += labels[terms.sites[j]] == labels[site]
        if inside & 1:
            weight = (1 - terms.bonded[term]) * coefficients[term]
            gain -= 2 * weight * product(terms, spins, term) / inside
    return gain
