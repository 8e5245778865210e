"""Wolff's single cluster for any machine: grow a cluster from a random site, then flip it.

A unit is drawn only when the cluster reaches it, at most once per cluster and before any flip. So
the cluster is the one that a draw of all the units would have given.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_tables import (
    CHUNK,
    HEAT_BATH,
    NOTHING_OPEN,
    EdgeTables,
    TermTables,
    UnitTables,
)
from bmexplore.engines.general.kernel_units import (
    coefficient_of,
    draw_bond,
    local_state,
    open_gain,
    pick_outcome,
    spin_product,
)
from bmexplore.kernels.decisions import cluster_count, random_site, takes_flip
from bmexplore.kernels.intrinsics import keep_scalar, select
from bmexplore.kernels.jit import Array, inline, kernel
from bmexplore.kernels.random import RandomStream, draw, reserve
from bmexplore.kernels.spins import copy_spins, require_plus_or_minus_one


class GrowthTables(NamedTuple):
    """All that is needed to grow and decide a cluster of one machine."""

    units: UnitTables
    terms: TermTables
    edges: EdgeTables
    closure: int


class GrowthScratch(NamedTuple):
    """Scratch space for one cluster.

    Clusters are numbered. A site, unit or term is marked with the number of the last cluster that
    reached it, so nothing has to be cleared between clusters.
    """

    cluster_number: Array  # one element
    members: Array  # the list of the cluster's sites
    site_marks: Array  # The last is the ghost's.
    unit_marks: Array
    term_marks: Array
    outcomes: Array  # per unit
    coefficients: Array  # per term of the remainder, given the outcomes


@inline
def _add_site(scratch: GrowthScratch, size: int, site: Any) -> int:
    """Add a site to the cluster unless it is a member already. Return the cluster's new size."""
    if scratch.site_marks[site] == scratch.cluster_number[0]:
        return size
    scratch.members[np.uintp(size)] = site
    scratch.site_marks[site] = scratch.cluster_number[0]
    return size + 1


@inline
def _ties_of_unit(
    tables: GrowthTables, stream: RandomStream, scratch: GrowthScratch, spins: Array, unit: int
) -> int:
    """Return the bits of the edges that a unit ties, and draw the unit first if need be."""
    units = tables.units
    group = units.groups[tables.edges.group_of_unit[unit]]
    if scratch.unit_marks[unit] != scratch.cluster_number[0]:
        scratch.unit_marks[unit] = scratch.cluster_number[0]
        place = group.sites_start + unit - group.first_unit
        state = local_state(spins, units.sites, place, group.n_units, group.width, group.shift)
        thresholds = units.thresholds[group.thresholds_start :]
        row = units.rows[unit] + state
        scratch.outcomes[unit] = pick_outcome(thresholds, row, group.n_outcomes, draw(stream))
    return units.ties[np.uintp(group.ties_start + scratch.outcomes[unit])]


@inline
def _follow_links(
    tables: GrowthTables,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    site: int,
    size: int,
) -> int:
    """Draw the plain bonds on a site's links. Return the cluster's new size.

    A link is read from both ends and needs no mark. By the time of the second reading both ends are
    in the cluster, so that draw has no effect.
    """
    edges = tables.edges
    marks = scratch.site_marks
    cluster = scratch.cluster_number[0]
    spin = spins[site]
    link = np.uintp(edges.link_start[site])
    end = edges.link_start[site + 1]
    while link < end:
        count: Any = min(np.int64(end) - np.int64(link), CHUNK)
        first = np.uintp(reserve(stream, count))
        for place in range(first, first + np.uintp(count)):
            keep_scalar()
            other = edges.link_other[link]
            row = np.uintp(edges.link_row[link] + (spin != spins[other]))
            is_bonded = (stream.pool[place] >> 1) >= tables.units.thresholds[row]
            joins = is_bonded & (marks[other] != cluster)
            # Every neighbour is written to the list, which grows only if the neighbour joins. A
            # branch in its place would be a coin toss.
            scratch.members[np.uintp(size)] = other
            marks[other] = select(joins, np.uint64(cluster), np.uint64(marks[other]))
            size += joins
            link += np.uintp(1)
    return size


@inline
def _follow_edges(
    tables: GrowthTables,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    site: int,
    size: int,
) -> int:
    """Add the sites that other units tie to this site. Return the cluster's new size."""
    edges = tables.edges
    for edge in range(edges.start[site], edges.start[site + 1]):
        if scratch.site_marks[edges.other[edge]] != scratch.cluster_number[0]:
            ties = _ties_of_unit(tables, stream, scratch, spins, edges.unit[edge])
            if (ties >> edges.bit[edge]) & 1:
                size = _add_site(scratch, size, edges.other[edge])
    return size


@inline
def _follow_varying_terms(
    tables: GrowthTables,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    site: int,
    size: int,
) -> int:
    """Draw the bonds on a site's varying terms. Return the cluster's new size."""
    terms = tables.terms
    for place in range(terms.site_start[site], terms.site_start[site + 1]):
        term = terms.site_terms[place]
        if term >= terms.n_varying or scratch.term_marks[term] == scratch.cluster_number[0]:
            continue
        scratch.term_marks[term] = scratch.cluster_number[0]
        # The parent units set the coefficient, so they must be drawn first.
        for parent in range(terms.parent_start[term], terms.parent_start[term + 1]):
            _ties_of_unit(tables, stream, scratch, spins, terms.parent_unit[parent])
        coefficient = coefficient_of(terms, scratch.outcomes, term)
        scratch.coefficients[term] = coefficient
        strength = terms.bonded[term] * coefficient * spin_product(terms, spins, term)
        if draw_bond(strength, 0.0, False, draw(stream)):
            for entry in range(terms.start[term], terms.start[term + 1]):
                keep_scalar()
                size = _add_site(scratch, size, terms.sites[entry])
            # A term of odd order is also tied to the ghost.
            if (terms.start[term + 1] - terms.start[term]) & 1:
                size = _add_site(scratch, size, np.uint32(len(spins)))
    return size


@inline
def _grow(tables: GrowthTables, stream: RandomStream, scratch: GrowthScratch, spins: Array) -> int:
    """Mark the cluster of a random site, and return its size. Growth stops at the ghost."""
    scratch.cluster_number[0] += 1
    cluster = scratch.cluster_number[0]
    ghost = len(spins)
    size = _add_site(scratch, 0, random_site(stream, len(spins)))
    done = 0
    while done < size and scratch.site_marks[ghost] != cluster:
        site = scratch.members[np.uintp(done)]
        done += 1
        size = _follow_links(tables, stream, scratch, spins, site, size)
        size = _follow_edges(tables, stream, scratch, spins, site, size)
        if tables.terms.n_varying:
            size = _follow_varying_terms(tables, stream, scratch, spins, site, size)
    return size


@inline
def _decide_and_flip(
    tables: GrowthTables, stream: RandomStream, scratch: GrowthScratch, spins: Array, size: int
) -> bool:
    """Flip the cluster or leave it, keeping P(spins | hidden units). Return whether it flipped."""
    marks = scratch.site_marks
    holds_ghost = marks[len(spins)] == scratch.cluster_number[0]
    if holds_ghost:
        return False
    members = scratch.members[:size]
    if tables.closure != NOTHING_OPEN:
        gain = 0.0
        for site in members:
            keep_scalar()
            gain += open_gain(tables.terms, scratch.coefficients, spins, marks, site)
        if not takes_flip(gain, tables.closure == HEAT_BATH, draw(stream)):
            return False
    for site in members:
        keep_scalar()
        spins[site] = -spins[site]
    return True


@kernel
def flip_single_clusters(
    tables: GrowthTables,
    clusters_per_step: int,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Fill each row of `out` with the spins after `thin` more steps.

    Returns the numbers of sites grown, of clusters grown and of clusters flipped.
    """
    require_plus_or_minus_one(spins)
    sites = 0
    clusters = 0
    flipped = 0
    for row in range(len(out)):
        for _ in range(cluster_count(stream, clusters_per_step, thin)):
            size = _grow(tables, stream, scratch, spins)
            sites += size
            clusters += 1
            flipped += _decide_and_flip(tables, stream, scratch, spins, size)
        copy_spins(spins, out, row)
    return sites, clusters, flipped
