"""Wolff's single cluster for any machine: units are drawn as the cluster reaches them."""

from typing import Any

import numpy as np

from bmexplore.kernels.bits import choose
from bmexplore.kernels.jit import Array, inline, kernel, scalar
from bmexplore.kernels.random import Stream, draw, reserve, takes_flip
from bmexplore.kernels.tables import (
    CHUNK,
    HEAT_BATH,
    NOTHING_OPEN,
    EdgeTables,
    Growth,
    Hidden,
    TermTables,
    UnitTables,
)
from bmexplore.kernels.units import (
    coefficient,
    draw_bond,
    local_state,
    open_gain,
    pick_outcome,
    product,
)


@inline
def random_site(stream: Stream, n_sites: int) -> Any:
    """Any choice that ignores the spins is exact, so the slight unevenness does no harm."""
    return np.uint32((np.int64(draw(stream)) * n_sites) >> 31)


@inline
def cluster_count(stream: Stream, clusters: int, steps: int) -> int:
    """Where all clusters are single sites, a fixed count would keep the product of the spins."""
    count = steps * clusters
    for _ in range(steps if clusters > 1 else 0):
        count += draw(stream) & 1
    return count


@inline
def _ties_of(
    units: UnitTables, edges: EdgeTables, hidden: Hidden, growth: Growth, spins: Array, unit: int
) -> int:
    """The edges that a unit ties. It is drawn at most once per cluster, before any flip."""
    unit_group = units.unit_groups[edges.bank_of_unit[unit]]
    if growth.unit_marks[unit] != growth.clock[0]:
        growth.unit_marks[unit] = growth.clock[0]
        index = unit_group.sites + unit - unit_group.first
        state = local_state(
            spins, units.sites, index, unit_group.count, unit_group.width, unit_group.shift
        )
        hidden.outcomes[unit] = pick_outcome(
            units.thresholds[unit_group.thresholds :],
            units.rows[unit] + state,
            unit_group.outcomes,
            draw(hidden.stream),
        )
    return units.ties[np.uintp(unit_group.ties + hidden.outcomes[unit])]


@inline
def _add(growth: Growth, size: int, site: Any) -> int:
    if growth.site_marks[site] == growth.clock[0]:
        return size
    growth.members[np.uintp(size)], growth.site_marks[site] = site, growth.clock[0]
    return size + 1


@inline
def _bond_varying(
    units: UnitTables,
    terms: TermTables,
    edges: EdgeTables,
    hidden: Hidden,
    growth: Growth,
    spins: Array,
    site: int,
    size: int,
) -> int:
    """Draw the bonds on this site's varying terms, and first the units that set them."""
    for entry in range(terms.site_start[site], terms.site_start[site + 1]):
        term = terms.site_terms[entry]
        if term >= terms.varying or growth.term_marks[term] == growth.clock[0]:
            continue
        growth.term_marks[term] = growth.clock[0]
        for j in range(terms.parent_start[term], terms.parent_start[term + 1]):
            _ties_of(units, edges, hidden, growth, spins, terms.parent_unit[j])
        hidden.coefficients[term] = coefficient(terms, hidden.outcomes, term)
        strength = terms.bonded[term] * hidden.coefficients[term] * product(terms, spins, term)
        if draw_bond(strength, 0.0, False, draw(hidden.stream)):
            for j in range(terms.start[term], terms.start[term + 1]):
                scalar()
                size = _add(growth, size, terms.sites[j])
            if (terms.start[term + 1] - terms.start[term]) & 1:
                size = _add(growth, size, np.uint32(len(spins)))
    return size


@inline
def _follow_links(
    units: UnitTables,
    edges: EdgeTables,
    hidden: Hidden,
    growth: Growth,
    spins: Array,
    site: int,
    size: int,
) -> int:
    """A link is read from both ends, but by the second both are in the cluster."""
    marks, clock, pool = growth.site_marks, growth.clock[0], hidden.stream.pool
    link, end, spin = np.uintp(edges.link_start[site]), edges.link_start[site + 1], spins[site]
    while link < end:
        count: Any = min(np.int64(end) - np.int64(link), CHUNK)
        first = np.uintp(reserve(hidden.stream, count))
        for number in range(first, first + np.uintp(count)):
            scalar()
            other = edges.link_other[link]
            row = np.uintp(edges.link_row[link] + (spin != spins[other]))
            new = ((pool[number] >> 1) >= units.thresholds[row]) & (marks[other] != clock)
            growth.members[np.uintp(size)] = other  # without a branch, which would be a coin toss
            marks[other] = choose(new, np.uint64(clock), np.uint64(marks[other]))
            size, link = size + new, link + np.uintp(1)
    return size


@inline
def _grow(
    units: UnitTables,
    terms: TermTables,
    edges: EdgeTables,
    hidden: Hidden,
    growth: Growth,
    spins: Array,
) -> int:
    """Mark the cluster of a random site and return its size. Stops if it meets the ghost."""
    growth.clock[0] += 1
    clock, ghost = growth.clock[0], len(spins)
    size, done = _add(growth, 0, random_site(hidden.stream, ghost)), 0
    while done < size and growth.site_marks[ghost] != clock:
        site = growth.members[np.uintp(done)]
        done += 1
        size = _follow_links(units, edges, hidden, growth, spins, site, size)
        for entry in range(edges.start[site], edges.start[site + 1]):
            if growth.site_marks[edges.other[entry]] != clock:
                ties = _ties_of(units, edges, hidden, growth, spins, edges.unit[entry])
                if (ties >> edges.bit[entry]) & 1:
                    size = _add(growth, size, edges.other[entry])
        if terms.varying:
            size = _bond_varying(units, terms, edges, hidden, growth, spins, site, size)
    return size


@kernel
def flip_single_clusters(
    units: UnitTables,
    terms: TermTables,
    edges: EdgeTables,
    closure: int,
    hidden: Hidden,
    growth: Growth,
    clusters: int,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Fill each row of `out` after `thin` more steps. Returns sites grown, clusters, and flips."""
    grown = proposed = accepted = 0
    for row in range(len(out)):
        count = cluster_count(hidden.stream, clusters, thin)
        proposed += count
        for _ in range(count):
            size = _grow(units, terms, edges, hidden, growth, spins)
            grown += size
            if growth.site_marks[len(spins)] == growth.clock[0]:
                continue
            members = growth.members[:size]
            if closure != NOTHING_OPEN:
                gain = 0.0
                for site in members:
                    scalar()
                    gain += open_gain(terms, hidden.coefficients, spins, growth.site_marks, site)
                if not takes_flip(gain, closure == HEAT_BATH, draw(hidden.stream)):
                    continue
            for site in members:
                scalar()
                spins[site] = -spins[site]
            accepted += 1
        for index in range(len(spins)):
            out[row, index] = spins[index]
    return grown, proposed, accepted
