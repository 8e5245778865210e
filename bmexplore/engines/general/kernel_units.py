"""Drawing hidden units, and reading the remainder that their outcomes leave."""

from typing import Any

import numpy as np

from bmexplore.engines.general.kernel_tables import TermTables
from bmexplore.kernels.decisions import decay
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, inline
from bmexplore.kernels.random import ALWAYS


@inline
def local_state(spins: Array, sites: Array, unit: int, n_units: int, width: int, shift: int) -> Any:
    """Return the number of a unit's local state. `sites` is (position, unit), flattened.

    With shift 1, bit j is set where the spin at position j is down. With shift 0 all these bits
    fall on bit 0, and add up to a parity.
    """
    state = 0
    for position in range(width):
        keep_scalar()
        site = sites[np.uintp(position * n_units + unit)]
        is_down = (spins[site] >> 1) & 1  # Bit 1 is set in −1 and not in +1.
        state ^= is_down << (position * shift)
    return state


@inline
def pick_outcome(thresholds: Array, row: int, n_outcomes: int, number: int) -> int:
    """Return the outcome for a random `number`: how many of the row's thresholds it reaches."""
    row_length = n_outcomes - 1
    outcome = 0
    for column in range(row_length):
        keep_scalar()
        outcome += number >= thresholds[np.uintp(row * row_length + column)]
    return outcome


@inline
def coefficient_of(terms: TermTables, outcomes: Array, term: Any) -> float:
    """Return a term's coefficient in log π, given the outcomes of its parent units."""
    total = terms.constant[term]
    for parent in range(terms.parent_start[term], terms.parent_start[term + 1]):
        keep_scalar()
        total += terms.changes[terms.parent_row[parent] + outcomes[terms.parent_unit[parent]]]
    return total


@inline
def spin_product(terms: TermTables, spins: Array, term: Any) -> int:
    """Return the product of a term's spins."""
    product = 1
    for entry in range(terms.start[term], terms.start[term + 1]):
        keep_scalar()
        product *= spins[terms.sites[entry]]
    return product


@inline
def draw_bond(strength: float, antithetic: float, was_on: bool, number: int) -> bool:
    """Return whether to freeze a term that adds `strength` to log π.

    The probability is 1 − e^(−2 strength), or 0 for a broken term. An `antithetic` draw makes a
    change from `was_on` more likely, in both directions by one factor, and so keeps that
    probability.
    """
    probability_off = decay(2 * max(strength, 0.0))
    if antithetic > 0:
        boost = 1 + antithetic * (1 / max(probability_off, 1 - probability_off) - 1)
        probability_off = probability_off * boost if was_on else 1 - (1 - probability_off) * boost
    return number >= ALWAYS * probability_off


@inline
def open_gain(
    terms: TermTables, coefficients: Array, spins: Array, labels: Array, site: int
) -> float:
    """Return a site's part of the change in log π if all the sites with its label flip.

    Only the open part of each term counts. A term changes sign if an odd number of its sites flip,
    and those sites share the change equally.
    """
    gain = 0.0
    for place in range(terms.site_start[site], terms.site_start[site + 1]):
        term = terms.site_terms[place]
        flipping = 0
        for entry in range(terms.start[term], terms.start[term + 1]):
            keep_scalar()
            flipping += labels[terms.sites[entry]] == labels[site]
        if flipping & 1:
            open_coefficient = (1 - terms.bonded[term]) * coefficients[term]
            gain -= 2 * open_coefficient * spin_product(terms, spins, term) / flipping
    return gain
