"""One step of a machine that flips all its clusters: draw, tie, label, flip."""

from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array, helper, inline, kernel, scalar
from bmexplore.kernels.random import ALWAYS, Stream, draw, reserve, takes_flip
from bmexplore.kernels.tables import (
    ACCEPT,
    CHUNK,
    HEAT_BATH,
    Forest,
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
def join(parent: Array, i: Any, j: Any) -> None:
    """Merge two clusters. Keeps parent[i] ≤ i, so that a root is its cluster's first site."""
    # Trees are shallow: two unconditional hops are cheaper than a mispredicted loop.
    a, b = parent[parent[i]], parent[parent[j]]
    while (parent[a] != a) | (parent[b] != b):
        parent[a], parent[b] = parent[parent[a]], parent[parent[b]]
        a, b = parent[a], parent[b]
    root = min(a, b)
    parent[max(a, b)] = root
    parent[i] = root
    parent[j] = root


@inline
def _draw_chunk(
    units: UnitTables,
    unit_group: Any,
    hidden: Hidden,
    spins: Array,
    start: int,
    size: int,
    history: int,
    width: int,
    shift: int,
    outcomes: int,
) -> None:
    numbers = hidden.stream.pool[reserve(hidden.stream, size) :]
    sites, thresholds = (
        units.sites[unit_group.sites + start :],
        units.thresholds[unit_group.thresholds :],
    )
    rows, values = (
        units.rows[unit_group.first + start :],
        hidden.outcomes[unit_group.first + start :],
    )
    count, stride = unit_group.count, history * unit_group.states
    for unit in range(size):
        state = local_state(spins, sites, unit, count, width, shift)
        row = rows[unit] + (1 + values[unit]) * stride + state
        values[unit] = pick_outcome(thresholds, row, outcomes, numbers[unit] >> 1)


@inline
def _draw_equal_links(
    units: UnitTables,
    unit_group: Any,
    hidden: Hidden,
    spins: Array,
    start: int,
    size: int,
    history: int,
) -> None:
    """Links of one kind have few thresholds, so the comparison needs no look-up and vectorises."""
    numbers, states = hidden.stream.pool[reserve(hidden.stream, size) :], hidden.states
    left, right = (
        units.sites[unit_group.sites + start :],
        units.sites[unit_group.sites + unit_group.count + start :],
    )
    values, table = (
        hidden.outcomes[unit_group.first + start :],
        units.thresholds[unit_group.thresholds :],
    )
    for unit in range(size):
        states[unit] = spins[left[unit]] ^ spins[right[unit]]
    even_off, odd_off = table[2 * history], table[2 * history + 1]
    even_on, odd_on = table[4 * history], table[4 * history + 1]
    for unit in range(size):
        off, on = (odd_off, odd_on) if states[unit] else (even_off, even_on)
        values[unit] = np.uint32(numbers[unit] >> 1) >= (on if values[unit] else off)


@helper
def _draw(
    units: UnitTables,
    unit_group: Any,
    hidden: Hidden,
    spins: Array,
    start: int,
    size: int,
    history: int,
) -> None:
    """Draw outcomes, keeping P(outcome | spins). The common shapes get unrolled copies."""
    width, shift, outcomes = unit_group.width, unit_group.shift, unit_group.outcomes
    if width == 2 and shift == 0 and unit_group.kinds == 1:
        _draw_equal_links(units, unit_group, hidden, spins, start, size, history)
    elif width == 2 and shift == 0:
        _draw_chunk(units, unit_group, hidden, spins, start, size, history, 2, 0, 2)
    elif width == 4 and shift == 1 and outcomes == 2:
        _draw_chunk(units, unit_group, hidden, spins, start, size, history, 4, 1, 2)
    elif width == 4 and shift == 1 and outcomes == 4:
        _draw_chunk(units, unit_group, hidden, spins, start, size, history, 4, 1, 4)
    else:
        _draw_chunk(units, unit_group, hidden, spins, start, size, history, width, shift, outcomes)


@helper
def _tie(units: UnitTables, unit_group: Any, values: Array, forest: Forest, start: int) -> None:
    """Join the sites that the outcomes tie together."""
    parent, chosen, ties = forest.parent, forest.chosen, units.ties[unit_group.ties :]
    ghost = np.uint32(len(parent) - 1)
    for edge in range(unit_group.edges, unit_group.edges_end):
        bit, found = edge - unit_group.edges, 0
        binary = unit_group.outcomes == 2  # then every edge is tied by outcome 1 alone
        for unit in range(len(values)):  # compacted without a branch, which would be a coin toss
            chosen[np.uintp(found)] = unit
            found += values[unit] if binary else (ties[values[unit]] >> bit) & 1
        left = units.sites[unit_group.sites + units.edges[edge, 0] * unit_group.count + start :]
        right = units.sites[unit_group.sites + units.edges[edge, 1] * unit_group.count + start :]
        if units.edges[edge, 1] == unit_group.width:
            for j in range(found):
                join(parent, left[chosen[j]], ghost)
        else:
            for j in range(found):
                join(parent, left[chosen[j]], right[chosen[j]])


@helper
def _bond_varying(
    terms: TermTables, hidden: Hidden, forest: Forest, spins: Array, antithetic: float
) -> None:
    """Draw and tie bonds on the terms whose coefficients the outcomes set."""
    parent, chosen = forest.parent, forest.chosen
    for start in range(0, terms.varying, CHUNK):
        size, found = min(CHUNK, terms.varying - start), 0
        numbers = hidden.stream.pool[reserve(hidden.stream, size) :]
        for j in range(size):
            term = np.uint32(start + j)
            value = coefficient(terms, hidden.outcomes, term)
            # A bond that was drawn for another coefficient is no sample of this one.
            keep = antithetic * (value == hidden.coefficients[term])
            strength = terms.bonded[term] * value * product(terms, spins, term)
            bond = draw_bond(strength, keep, hidden.bonds[term], numbers[j] >> 1)
            hidden.coefficients[term], hidden.bonds[term] = value, bond
            chosen[np.uintp(found)] = term
            found += bond
        for j in range(found):
            first, end = terms.start[chosen[j]], terms.start[chosen[j] + 1]
            for entry in range(first + 1, end):
                scalar()
                join(parent, terms.sites[first], terms.sites[entry])
            if (end - first) & 1:
                join(parent, terms.sites[first], np.uint32(len(spins)))


@helper
def _choose_flips(forest: Forest, stream: Stream, contrary: float) -> None:
    """Give every cluster a decision that does not depend on the spins."""
    parent, flips = forest.parent, forest.flips
    threshold = np.int64(contrary * ALWAYS)
    flips[0] = draw(stream) & 1
    for start in range(1, len(parent), CHUNK):
        size = min(CHUNK, len(parent) - start)
        numbers = stream.pool[reserve(stream, size) :]
        for j in range(size):
            site = np.uint32(start + j)
            # Parents come first, so one pass decides all. A root looks at the site before it.
            is_root = parent[site] == site
            source = np.uint32(parent[site] - is_root)
            flips[site] = flips[source] ^ (is_root & ((numbers[j] >> 1) < threshold))


@helper
def _gain_of_flips(terms: TermTables, coefficients: Array, spins: Array, flips: Array) -> float:
    gain = 0.0
    for term in range(len(coefficients)):
        odd = 0
        for j in range(terms.start[term], terms.start[term + 1]):
            scalar()
            odd ^= flips[terms.sites[j]] ^ flips[-1]
        weight = (1 - terms.bonded[term]) * coefficients[term]
        gain -= 2 * odd * weight * product(terms, spins, term)
    return gain


@helper
def _flip(spins: Array, flips: Array) -> None:
    """Decisions are read relative to the ghost's, so the ghost's cluster stays."""
    ghost = flips[-1]
    for site in range(len(spins)):
        spins[site] *= 1 - 2 * (flips[site] ^ ghost)


@helper
def _heat_bath(terms: TermTables, hidden: Hidden, forest: Forest, spins: Array) -> None:
    """Update cluster after cluster, in an order that does not depend on the spins."""
    labels, following, ghost = forest.parent, forest.following, len(spins)
    for site in range(ghost + 1):
        root = labels[labels[site]]
        labels[site] = root
        following[site] = ghost if root == site else following[root]
        if root != site:
            following[root] = site
    for first in range(ghost):
        if labels[first] != first or labels[ghost] == first:
            continue
        gain, site = 0.0, first
        while site != ghost:
            gain += open_gain(terms, hidden.coefficients, spins, labels, site)
            site = following[site]
        if takes_flip(gain, True, draw(hidden.stream)):
            site = first
            while site != ghost:
                spins[site] = -spins[site]
                site = following[site]


@kernel
def flip_all_clusters(
    units: UnitTables,
    terms: TermTables,
    closure: int,
    antithetic: float,
    contrary: float,
    hidden: Hidden,
    forest: Forest,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more steps. Returns steps accepted."""
    accepted = 0
    for row in range(len(out)):
        for _ in range(thin):
            history = int(hidden.kept[0] and antithetic > 0)
            for site in range(len(forest.parent)):
                forest.parent[site] = site
            for unit_group in units.unit_groups:
                for start in range(0, unit_group.count, CHUNK):
                    size = min(CHUNK, unit_group.count - start)
                    _draw(units, unit_group, hidden, spins, start, size, history)
                    values = hidden.outcomes[
                        unit_group.first + start : unit_group.first + start + size
                    ]
                    _tie(units, unit_group, values, forest, start)
            _bond_varying(terms, hidden, forest, spins, antithetic * history)
            hidden.kept[0] = True
            if closure == HEAT_BATH:
                _heat_bath(terms, hidden, forest, spins)
            else:
                _choose_flips(forest, hidden.stream, contrary)
                if closure == ACCEPT:
                    gain = _gain_of_flips(terms, hidden.coefficients, spins, forest.flips)
                    if not takes_flip(gain, False, draw(hidden.stream)):
                        continue
                _flip(spins, forest.flips)
            accepted += 1
        for site in range(len(spins)):
            out[row, site] = spins[site]
    return accepted
