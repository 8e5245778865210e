"""The first half of a step that decides every cluster: draw the hidden units, and tie the sites.

Every draw keeps P(hidden units | spins). Afterwards the forest `parent` holds the clusters.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_tables import CHUNK, TermTables, UnitTables
from bmexplore.engines.general.kernel_units import (
    coefficient_of,
    draw_bond,
    local_state,
    pick_outcome,
    spin_product,
)
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline
from bmexplore.kernels.random import RandomStream, reserve
from bmexplore.kernels.union_find import join_clusters


class HiddenUnits(NamedTuple):
    """The last draw of a chain's hidden units, from which an antithetic draw goes on."""

    is_current: Array  # one element: whether the draw still belongs to the chain's spins
    outcomes: Array  # per unit
    bonds: Array  # per varying term: whether it is frozen
    bond_coefficients: Array  # per varying term: the coefficient for which its bond was drawn


class TieScratch(NamedTuple):
    """Scratch space for drawing and tying."""

    parent: Array  # the forest of clusters, with the ghost as its last site
    parities: Array  # per link of a chunk
    tied: Array  # the list of the units or terms of a chunk that tie their sites


class _Chunk(NamedTuple):
    """Some consecutive units of one group. Each array starts at the first of these units."""

    sites: Array  # Those at position p of the cells lie `p * n_units` further on.
    rows: Array
    outcomes: Array  # This array also ends with the chunk.


@inline
def _draw_units(
    chunk: _Chunk,
    group: Any,
    thresholds: Array,
    numbers: Array,
    spins: Array,
    history: int,
    width: int,
    shift: int,
    column_bits: int,
) -> None:
    """Draw each unit from the row of thresholds for its kind, last outcome and local state."""
    n_units, n_states = group.n_units, group.n_states
    for unit in range(len(chunk.outcomes)):
        if width == 2 and shift == 0:
            # This is the parity of two spins, and it also tells two Potts colours apart.
            left, right = chunk.sites[unit], chunk.sites[np.uintp(n_units + unit)]
            state = np.int64(spins[left] != spins[right])
        else:
            state = local_state(spins, chunk.sites, unit, n_units, width, shift)
        row = chunk.rows[unit] + state
        if history:
            row += (1 + chunk.outcomes[unit]) * n_states
        chunk.outcomes[unit] = pick_outcome(thresholds, row, column_bits, numbers[unit] >> 1)


@inline
def _draw_equal_links(
    chunk: _Chunk,
    group: Any,
    thresholds: Array,
    numbers: Array,
    spins: Array,
    history: int,
    parities: Array,
) -> None:
    """Draw bonds on links of one kind. Their four thresholds need no look-up, so it vectorises."""
    outcomes = chunk.outcomes
    left, right = chunk.sites, chunk.sites[group.n_units :]
    for unit in range(len(outcomes)):
        parities[unit] = spins[left[unit]] ^ spins[right[unit]]
    even_if_off, odd_if_off = thresholds[2 * history], thresholds[2 * history + 1]
    even_if_on, odd_if_on = thresholds[4 * history], thresholds[4 * history + 1]
    for unit in range(len(outcomes)):
        if parities[unit]:
            if_off, if_on = odd_if_off, odd_if_on
        else:
            if_off, if_on = even_if_off, even_if_on
        threshold = if_on if outcomes[unit] else if_off
        outcomes[unit] = np.uint32(numbers[unit] >> 1) >= threshold


@helper
def _draw_chunk(
    chunk: _Chunk,
    group: Any,
    thresholds: Array,
    numbers: Array,
    spins: Array,
    history: int,
    parities: Array,
) -> None:
    """Draw the chunk's outcomes. `history` is 1 for an antithetic draw and 0 for a fresh one."""
    width, shift, column_bits = group.width, group.shift, group.column_bits
    # The common shapes are passed as constants, so that each gets its own unrolled loop.
    if width == 2 and shift == 0 and group.n_kinds == 1:
        _draw_equal_links(chunk, group, thresholds, numbers, spins, history, parities)
    elif width == 2 and shift == 0:
        _draw_units(chunk, group, thresholds, numbers, spins, history, 2, 0, 0)
    elif width == 4 and shift == 1:
        _draw_units(chunk, group, thresholds, numbers, spins, history, 4, 1, column_bits)
    elif width == 6 and shift == 1:
        _draw_units(chunk, group, thresholds, numbers, spins, history, 6, 1, column_bits)
    else:
        _draw_units(chunk, group, thresholds, numbers, spins, history, width, shift, column_bits)


@helper
def _tie_chunk(units: UnitTables, group: Any, chunk: _Chunk, parent: Array, tied: Array) -> None:
    """Join the sites that the chunk's outcomes tie together, one edge of the cell at a time."""
    ghost = np.uint32(len(parent) - 1)
    outcomes = chunk.outcomes
    ties = units.ties[group.ties_start :]
    is_binary = group.n_outcomes == 2  # Then outcome 1 ties every edge, and outcome 0 none.
    for bit in range(group.edges_end - group.edges_start):
        # Every unit is written to the list, which grows only if the unit ties the edge. A branch
        # in its place would be a coin toss.
        n_tied = 0
        for unit in range(len(outcomes)):
            tied[np.uintp(n_tied)] = unit
            n_tied += outcomes[unit] if is_binary else (ties[outcomes[unit]] >> bit) & 1
        edge = units.edges[group.edges_start + bit]
        left = chunk.sites[edge.left * group.n_units :]
        right = chunk.sites[edge.right * group.n_units :]
        if edge.right == group.width:
            for index in range(n_tied):
                join_clusters(parent, left[tied[index]], ghost)
        else:
            for index in range(n_tied):
                join_clusters(parent, left[tied[index]], right[tied[index]])


@inline
def _tie_term(terms: TermTables, parent: Array, term: Any) -> None:
    """Join a frozen term's sites. A term of odd order is also tied to the ghost."""
    first, end = terms.start[term], terms.start[term + 1]
    for entry in range(first + 1, end):
        keep_scalar()
        join_clusters(parent, terms.sites[first], terms.sites[entry])
    if (end - first) & 1:
        join_clusters(parent, terms.sites[first], np.uint32(len(parent) - 1))


@helper
def _bond_varying_terms(
    terms: TermTables,
    antithetic: float,
    stream: RandomStream,
    hidden: HiddenUnits,
    scratch: TieScratch,
    spins: Array,
) -> None:
    """Draw and tie bonds on the terms whose coefficients the outcomes set."""
    for start in range(0, terms.n_varying, CHUNK):
        size = min(CHUNK, terms.n_varying - start)
        numbers = stream.pool[reserve(stream, size) :]
        n_tied = 0
        for index in range(size):
            term = np.uint32(start + index)
            coefficient = coefficient_of(terms, hidden.outcomes, term)
            # A bond that was drawn for another coefficient is no sample of this one, so it is
            # drawn afresh. The product with a truth value avoids a branch.
            own_antithetic = antithetic * (coefficient == hidden.bond_coefficients[term])
            strength = terms.bonded[term] * coefficient * spin_product(terms, spins, term)
            bond = draw_bond(strength, own_antithetic, hidden.bonds[term], numbers[index] >> 1)
            hidden.bonds[term] = bond
            hidden.bond_coefficients[term] = coefficient
            scratch.tied[np.uintp(n_tied)] = term
            n_tied += bond
        for index in range(n_tied):
            _tie_term(terms, scratch.parent, scratch.tied[index])


@inline
def draw_and_tie(
    units: UnitTables,
    terms: TermTables,
    antithetic: float,
    stream: RandomStream,
    hidden: HiddenUnits,
    scratch: TieScratch,
    spins: Array,
) -> None:
    """Draw all the hidden units given the spins, and leave their clusters in `scratch.parent`."""
    history = int(hidden.is_current[0] and antithetic > 0)
    for site in range(len(scratch.parent)):
        scratch.parent[site] = site
    for group in units.groups:
        thresholds = units.thresholds[group.thresholds_start :]
        for start in range(0, group.n_units, CHUNK):
            size = min(CHUNK, group.n_units - start)
            first = group.first_unit + start
            chunk = _Chunk(
                units.sites[group.sites_start + start :],
                units.rows[first:],
                hidden.outcomes[first : first + size],
            )
            numbers = stream.pool[reserve(stream, size) :]
            _draw_chunk(chunk, group, thresholds, numbers, spins, history, scratch.parities)
            _tie_chunk(units, group, chunk, scratch.parent, scratch.tied)
    _bond_varying_terms(terms, antithetic * history, stream, hidden, scratch, spins)
    hidden.is_current[0] = True
