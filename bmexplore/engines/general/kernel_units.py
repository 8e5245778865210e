"""Drawing hidden units, and reading the remainder that their outcomes leave."""

from typing import Any

import numpy as np

from bmexplore.engines.general.kernel_tables import TermTables
from bmexplore.kernels.decisions import decay
from bmexplore.kernels.intrinsics import keep_scalar, select
from bmexplore.kernels.jit import Array, inline
from bmexplore.kernels.random import ALWAYS


@inline
def local_state(spins: Array, sites: Array, first: Any, stride: Any, width: int, shift: int) -> Any:
    """Return the number of a unit's local state. Its sites lie `stride` apart, from `first` on.

    With shift 1, bit j is set where the spin at position j is down. With shift 0 all these bits
    fall on bit 0, and add up to a parity.
    """
    state = 0
    for position in range(width):
        keep_scalar()
        site = sites[np.uintp(np.int64(first) + position * stride)]
        is_down = (spins[site] >> 1) & 1  # Bit 1 is set in −1 and not in +1.
        state ^= is_down << (position * shift)
    return state


@inline
def pick_outcome(thresholds: Array, row: int, column_bits: int, number: int) -> Any:
    """Return the outcome that a random `number` in [0, ALWAYS) picks from a row of thresholds.

    With two outcomes, a row is the one threshold that outcome 1 must reach. With more, a row is an
    alias table (see kernel_aliases.py), which also takes only one comparison.
    """
    if column_bits == 0:
        return np.int64(np.int64(number) >= thresholds[np.uintp(row)])
    low_bits = (1 << column_bits) - 1
    column = np.int64(number) & low_bits
    entry = np.int64(thresholds[np.uintp((row << column_bits) + column)])
    keeps_column = (np.int64(number) | low_bits) < entry
    return np.int64(select(keeps_column, np.uint64(column), np.uint64(entry & low_bits)))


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
    label = labels[site]
    field = 0.0
    for link in range(terms.link_start[site], terms.link_start[site + 1]):
        keep_scalar()
        other = terms.link_other[link]
        # The product with a truth value avoids a branch.
        field += terms.link_open[link] * (spins[other] * (labels[other] != label))
    gain = -2 * field * spins[site]
    for place in range(terms.site_start[site], terms.site_start[site + 1]):
        term = terms.site_terms[place]
        flipping = 0
        product = 1
        for entry in range(terms.start[term], terms.start[term + 1]):
            keep_scalar()
            flipping += labels[terms.sites[entry]] == label
            product *= spins[terms.sites[entry]]
        open_coefficient = (1 - terms.bonded[term]) * coefficients[term]
        gain -= 2 * (flipping & 1) * product * open_coefficient / flipping
    return gain
