"""Building the tables that the general engine's cluster kernels read. See kernel_tables.py."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmexplore.engines.general.arrays import group_by, joined, row_lengths, rows_by_site, starts
from bmexplore.engines.general.kernel_aliases import fill_alias_tables
from bmexplore.engines.general.kernel_tables import (
    EDGE,
    UNIT_GROUP,
    TermTables,
    UnitTables,
)
from bmexplore.engines.thresholds import thresholds
from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup, transitions
from bmexplore.model.terms import find_terms

#: An outcome is stored in one byte.
MAX_OUTCOMES = 255


class _GroupTables(NamedTuple):
    """One unit group's part of each array of UnitTables."""

    sites: Array
    rows: Array
    thresholds: Array  # (kind, history, local state, column)
    ties: Array
    edges: Array


def unit_tables(unit_groups: Sequence[UnitGroup], antithetic: float) -> UnitTables:
    """Return the tables of these units. Raises NotApplicable if a unit has too many outcomes."""
    parts = [_group_tables(group, antithetic) for group in unit_groups]

    def offsets(arrays: list[Array]) -> Array:
        return np.cumsum([0] + [array.size for array in arrays])

    groups = np.zeros(len(parts), UNIT_GROUP)
    groups["first_unit"] = offsets([part.rows for part in parts])[:-1]
    groups["n_units"] = [len(group.cells) for group in unit_groups]
    groups["width"] = [group.cells.shape[1] for group in unit_groups]
    groups["shift"] = [0 if group.by_parity else 1 for group in unit_groups]
    groups["n_kinds"] = [part.thresholds.shape[0] for part in parts]
    groups["n_states"] = [part.thresholds.shape[2] for part in parts]
    groups["n_outcomes"] = [len(group.outcomes) for group in unit_groups]
    groups["column_bits"] = [part.thresholds.shape[3].bit_length() - 1 for part in parts]
    groups["sites_start"] = offsets([part.sites for part in parts])[:-1]
    groups["thresholds_start"] = offsets([part.thresholds for part in parts])[:-1]
    groups["ties_start"] = offsets([part.ties for part in parts])[:-1]
    edge_offsets = offsets([part.edges for part in parts])
    groups["edges_start"] = edge_offsets[:-1]
    groups["edges_end"] = edge_offsets[1:]
    return UnitTables(
        groups=groups,
        sites=joined((part.sites for part in parts), np.uint32),
        rows=joined((part.rows for part in parts), np.uint32),
        thresholds=joined((part.thresholds for part in parts), np.uint32),
        ties=joined((part.ties for part in parts), np.int64),
        edges=joined((part.edges for part in parts), EDGE),
    )


def _group_tables(group: UnitGroup, antithetic: float) -> _GroupTables:
    if len(group.outcomes) > MAX_OUTCOMES:
        raise NotApplicable(
            f"a hidden unit has {len(group.outcomes)} outcomes; the limit is {MAX_OUTCOMES}"
        )
    table = thresholds(transitions(group, antithetic))
    if len(group.outcomes) > 2:
        table = alias_tables(table)
    elif len(group.outcomes) == 1:
        table = np.full((*table.shape[:-1], 1), ALWAYS, np.uint32)  # No draw reaches outcome 1.
    rows_per_kind = table.shape[1] * table.shape[2]
    edges_of_outcome = [outcome.ties.edges(group.cells.shape[1]) for outcome in group.outcomes]
    edges = sorted(set().union(*edges_of_outcome))
    bit_of_edge = {edge: 1 << index for index, edge in enumerate(edges)}
    ties = [sum(bit_of_edge[edge] for edge in tied) for tied in edges_of_outcome]
    return _GroupTables(
        sites=group.cells.T,
        rows=group.kinds * rows_per_kind,
        thresholds=table,
        ties=np.array(ties),
        edges=np.array(edges, EDGE),
    )


def alias_tables(cumulative: Array) -> Array:
    """Turn rows of cumulative thresholds into alias tables with the very same probabilities."""
    n_thresholds = cumulative.shape[-1]
    n_columns = 2 ** n_thresholds.bit_length()
    rows = np.ascontiguousarray(cumulative).reshape(-1, n_thresholds)
    tables = np.empty((len(rows), n_columns), np.uint32)
    fill_alias_tables(rows, np.empty((3, n_columns), np.int64), tables)
    return tables.reshape(*cumulative.shape[:-1], n_columns)


class _Parents(NamedTuple):
    """The units of one group, as the parents of one varying term each."""

    term: Array
    unit: Array
    row: Array
    changes: Array  # (kind, outcome)


def term_tables(machine: CompiledMachine) -> TermTables:
    """Return the tables of the terms that the kernels must read during the run."""
    live = machine.runtime_terms
    site_tables = [terms.sites for terms in live]
    orders = row_lengths(site_tables)
    parents = _parents(machine)
    parent_start, by_term = group_by(joined((each.term for each in parents), int), len(orders))
    n_varying = sum(len(terms.sites) for terms in machine.varying_terms)
    start = starts(orders)
    sites = joined(site_tables, np.uint32)
    constant = joined((terms.constant for terms in live), float)
    bonded = joined((np.full(len(terms.sites), terms.bonded) for terms in live), float)

    # Each site's terms are split into two lists: its links that do not vary, and the rest.
    all_start, all_terms = rows_by_site(site_tables, machine.n_spins)
    is_link = (orders[all_terms] == 2) & (all_terms >= n_varying)
    link_start = starts(is_link)[all_start]
    links = all_terms[is_link]
    own_sites = np.repeat(np.arange(machine.n_spins, dtype=np.uint32), np.diff(link_start))
    return TermTables(
        n_varying=n_varying,
        start=start,
        sites=sites,
        constant=constant,
        bonded=bonded,
        parent_start=parent_start,
        parent_unit=joined((each.unit for each in parents), np.uint32)[by_term],
        parent_row=joined((each.row for each in parents), np.uint32)[by_term],
        changes=joined((each.changes for each in parents), float),
        link_start=link_start,
        link_other=sites[start[links]] + sites[start[links] + 1] - own_sites,
        link_open=((1 - bonded) * constant)[links],
        site_start=all_start - link_start,
        site_terms=all_terms[~is_link],
    )


def _parents(machine: CompiledMachine) -> list[_Parents]:
    first_units = starts(np.array([len(group.cells) for group in machine.unit_groups]))
    parents = []
    first_term = 0
    first_row = 0
    for terms in machine.varying_terms:
        for part in machine.varying:
            if part.sites.shape[1] != terms.order:
                continue
            n_outcomes = part.changes.shape[1]
            parents.append(
                _Parents(
                    term=first_term + find_terms(terms, part.sites),
                    unit=first_units[part.unit_group] + np.arange(len(part.sites)),
                    row=first_row + part.kinds * n_outcomes,
                    changes=part.changes,
                )
            )
            first_row += part.changes.size
        first_term += len(terms.sites)
    return parents
