"""The tables that the kernels of the general engine read."""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.general.arrays import group_by_site, joined, starts
from bmexplore.engines.thresholds import thresholds
from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.kernels.tables import BANK, EdgeTables, TermTables, UnitTables
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup, transitions
from bmexplore.model.terms import find_terms

MAX_OUTCOMES = 255


def unit_tables(unit_groups: Sequence[UnitGroup], antithetic: float) -> UnitTables:
    header = np.zeros(len(unit_groups), BANK)
    parts: dict[str, list[Array]] = {name: [] for name in UnitTables._fields}
    for index, unit_group in enumerate(unit_groups):
        count, width = unit_group.cells.shape
        if len(unit_group.outcomes) > MAX_OUTCOMES:
            raise NotApplicable(
                f"a unit has {len(unit_group.outcomes)} outcomes; the limit is {MAX_OUTCOMES}"
            )
        table = thresholds(transitions(unit_group, antithetic))
        tied = [outcome.ties.edges(width) for outcome in unit_group.outcomes]
        edges = sorted({edge for each in tied for edge in each})
        at = {name: sum(map(len, arrays)) for name, arrays in parts.items()}
        header[index] = (
            *(at["rows"], count, width, not unit_group.by_parity),
            *(len(table), table.shape[2], len(unit_group.outcomes)),
            *(at["sites"], at["thresholds"], at["ties"], at["edges"], at["edges"] + len(edges)),
        )
        parts["sites"].append(unit_group.cells.T.ravel())
        parts["rows"].append(unit_group.kinds * table.shape[1] * table.shape[2])
        parts["thresholds"].append(table.ravel())
        parts["ties"].append(np.array([sum(1 << edges.index(e) for e in each) for each in tied]))
        parts["edges"].append(np.array(edges).reshape(-1, 2))
    return UnitTables(
        header,
        joined(parts["sites"], np.uint32),
        joined(parts["rows"], np.uint32),
        joined(parts["thresholds"], np.uint32),
        joined(parts["ties"], np.int64),
        joined(parts["edges"], np.int64).reshape(-1, 2),
    )


def edge_tables(units: UnitTables, n_spins: int) -> EdgeTables:
    links, edges = [], []
    for unit_group in units.unit_groups:
        count, width = unit_group["count"], unit_group["width"]
        sites = units.sites[unit_group["sites"] :][: count * width].reshape(width, count)
        columns, own = [*sites, np.full(count, n_spins)], unit_group["first"] + np.arange(count)
        for bit, (a, b) in enumerate(units.edges[unit_group["edges"] : unit_group["edges_end"]]):
            for end, other in [(a, b)] if b == width else [(a, b), (b, a)]:
                if width == 2 and not unit_group["shift"]:
                    links.append(
                        (columns[end], columns[other], unit_group["thresholds"] + units.rows[own])
                    )
                else:
                    edges.append((columns[end], columns[other], own, np.full(count, bit)))
    bank_of_unit = np.repeat(
        np.arange(len(units.unit_groups), dtype=np.uint16), units.unit_groups["count"]
    )
    return EdgeTables._make(
        [*_by_site(links, 3, n_spins), *_by_site(edges, 4, n_spins), bank_of_unit]
    )


def _by_site(parts: Sequence[tuple[Array, ...]], width: int, n_spins: int) -> list[Array]:
    """Each site's start, then the other columns sorted by the first."""
    ends, *columns = (joined((part[j] for part in parts), np.uint32) for j in range(width))
    start, order = group_by_site(ends, n_spins)
    return [start, *(column[order] for column in columns)]


def term_tables(machine: CompiledMachine) -> TermTables:
    varying, live = machine.varying_terms, machine.runtime_terms
    children, parents, rows, changes = [], [], [], []
    first_term = row = 0
    for terms in varying:
        for part in machine.varying:
            if part.sites.shape[1] == terms.order:
                children.append(first_term + find_terms(terms, part.sites))
                first_unit = sum(
                    len(unit_group.cells) for unit_group in machine.unit_groups[: part.unit_group]
                )
                parents.append(first_unit + np.arange(len(part.sites)))
                rows.append(row + part.kinds * part.changes.shape[1])
                changes.append(part.changes)
                row += part.changes.size
        first_term += len(terms.sites)
    orders = joined((np.full(*part.sites.shape) for part in live), np.int64)
    sites = joined((part.sites for part in live), np.uint32)
    parent_start, by_child = group_by_site(joined(children, np.uint32), len(orders))
    site_start, by_site = group_by_site(sites, machine.n_spins)
    return TermTables(
        varying=first_term,
        start=starts(orders),
        sites=sites,
        constant=joined((part.constant for part in live), float),
        bonded=joined((np.full(len(part.sites), part.bonded) for part in live), float),
        parent_start=parent_start,
        parent_unit=joined(parents, np.uint32)[by_child],
        parent_row=joined(rows, np.uint32)[by_child],
        changes=joined(changes, float),
        site_start=site_start,
        site_terms=np.repeat(np.arange(len(orders), dtype=np.uint32), orders)[by_site],
    )
