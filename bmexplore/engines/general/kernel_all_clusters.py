"""A step that decides every cluster: draw and tie (see kernel_ties.py), then decide and flip.

A flip of whole clusters leaves the weight of the hidden units unchanged. So it keeps π as it is if
bonds close the whole remainder, and otherwise needs a heat bath or an acceptance test.
"""

from typing import NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_tables import (
    ACCEPT,
    CHUNK,
    HEAT_BATH,
    NOTHING_OPEN,
    TermTables,
    UnitTables,
)
from bmexplore.engines.general.kernel_ties import HiddenUnits, TieScratch, draw_and_tie
from bmexplore.engines.general.kernel_units import open_gain
from bmexplore.kernels.decisions import takes_flip
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import ALWAYS, RandomStream, draw, reserve
from bmexplore.kernels.spins import copy_spins, require_plus_or_minus_one


class StepSettings(NamedTuple):
    """How a step draws its units and decides its clusters. See `AllClustersTask`."""

    closure: int
    antithetic: float
    contrary: float


class FlipScratch(NamedTuple):
    """Scratch space for deciding the clusters."""

    flips: Array  # per site, with the ghost last: the decision of its cluster, 0 or 1
    following: Array  # per site: the next site of the same cluster, or the ghost at the end
    coefficients: Array  # per term of the remainder, given the outcomes


@helper
def _choose_flips(parent: Array, contrary: float, stream: RandomStream, flips: Array) -> None:
    """Give every cluster a decision that does not depend on the spins.

    A root takes, with probability `contrary`, the opposite decision to the site before it. Any
    other site takes its parent's. Parents come first, so one pass decides all.
    """
    # The numbers are unsigned. numba would compare them with a signed threshold as floats.
    threshold = np.uint64(contrary * ALWAYS)
    flips[0] = draw(stream) & 1
    for start in range(1, len(parent), CHUNK):
        size = min(CHUNK, len(parent) - start)
        numbers = stream.pool[reserve(stream, size) :]
        for index in range(size):
            site = np.uint32(start + index)
            # Arithmetic with `is_root` avoids a branch, which would be a coin toss.
            is_root = parent[site] == site
            source = np.uint32(parent[site] - is_root)
            is_contrary = is_root & (np.uint64(numbers[index] >> 1) < threshold)
            flips[site] = flips[source] ^ is_contrary


@helper
def _gain_of_flips(terms: TermTables, coefficients: Array, spins: Array, flips: Array) -> float:
    """Return what the flips would add to log π, through the open part of each term."""
    ghost_decision = flips[-1]
    gain = 0.0
    for term in range(len(coefficients)):
        # One pass over the term's sites finds both, which is faster than calling `spin_product`.
        changes_sign = 0
        product = 1
        for entry in range(terms.start[term], terms.start[term + 1]):
            keep_scalar()
            site = terms.sites[entry]
            changes_sign ^= flips[site] ^ ghost_decision
            product *= spins[site]
        open_coefficient = (1 - terms.bonded[term]) * coefficients[term]
        gain -= 2 * changes_sign * open_coefficient * product
    return gain


@helper
def _flip(spins: Array, flips: Array) -> None:
    """Flip the sites whose decision differs from the ghost's, so that the ghost's cluster stays."""
    ghost_decision = flips[-1]
    for site in range(len(spins)):
        spins[site] *= 1 - 2 * (flips[site] ^ ghost_decision)


@inline
def list_clusters(parent: Array, following: Array) -> None:
    """Make each site's parent its root, and link each cluster's sites in a list from the root."""
    ghost = len(parent) - 1
    for site in range(ghost + 1):
        root = parent[parent[site]]  # The parent comes earlier, so it already points to the root.
        parent[site] = root
        following[site] = ghost if root == site else following[root]
        if root != site:
            following[root] = site


@helper
def _heat_bath(
    terms: TermTables, labels: Array, stream: RandomStream, scratch: FlipScratch, spins: Array
) -> None:
    """Update cluster after cluster by heat bath, in an order that does not depend on the spins."""
    following = scratch.following
    ghost = len(spins)
    list_clusters(labels, following)
    for root in range(ghost):
        if labels[root] != root or labels[ghost] == root:
            continue
        gain = 0.0
        site = root
        while site != ghost:
            gain += open_gain(terms, scratch.coefficients, spins, labels, site)
            site = following[site]
        if takes_flip(gain, True, draw(stream)):
            site = root
            while site != ghost:
                spins[site] = -spins[site]
                site = following[site]


@inline
def _decide_and_flip(
    terms: TermTables,
    settings: StepSettings,
    parent: Array,
    stream: RandomStream,
    scratch: FlipScratch,
    spins: Array,
) -> bool:
    """Flip clusters, keeping P(spins | hidden units). Return whether the step was accepted."""
    if settings.closure == HEAT_BATH:
        _heat_bath(terms, parent, stream, scratch, spins)
        return True
    _choose_flips(parent, settings.contrary, stream, scratch.flips)
    if settings.closure == ACCEPT:
        gain = _gain_of_flips(terms, scratch.coefficients, spins, scratch.flips)
        if not takes_flip(gain, False, draw(stream)):
            return False
    _flip(spins, scratch.flips)
    return True


@kernel
def flip_all_clusters(
    units: UnitTables,
    terms: TermTables,
    settings: StepSettings,
    stream: RandomStream,
    hidden: HiddenUnits,
    tie_scratch: TieScratch,
    flip_scratch: FlipScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more steps. Return the steps accepted."""
    require_plus_or_minus_one(spins)
    accepted = 0
    for row in range(len(out)):
        for _ in range(thin):
            draw_and_tie(units, terms, settings.antithetic, stream, hidden, tie_scratch, spins)
            if settings.closure != NOTHING_OPEN:
                # The open parts are read with the coefficients that the outcomes have just set.
                for term in range(terms.n_varying):
                    flip_scratch.coefficients[term] = hidden.bond_coefficients[term]
            parent = tie_scratch.parent
            accepted += _decide_and_flip(terms, settings, parent, stream, flip_scratch, spins)
        copy_spins(spins, out, row)
    return accepted
