"""The same machine in the numbering and the gauge of a layout.

A layout puts the sites of each cell in a new order, and reverses some of their spins. A unit's
table must follow both changes. Units that then have equal tables become one kind again, which is
what the lattice engine needs.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine, RuntimeTerms, VaryingPart
from bmexplore.machine.ties import Ties
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.model.layout import Layout
from bmexplore.model.terms import number_rows

#: Two tables are one kind if they agree in this many bits, which leaves out only rounding errors.
_SIGNIFICANT_BITS = 42
#: A machine keeps its own numbering if the tables of one unit group would have more entries.
_MAX_ENTRIES = 2**23


class _Cases(NamedTuple):
    """A group's units, sorted by their old kind, their new order of positions and their gauge."""

    cells: Array
    #: For each new unit, the index of the old unit and its case.
    old_units: Array
    case_of_unit: Array
    #: For each case, an example among the new units.
    examples: Array
    outcomes: list[Outcome]
    #: The new index of each old outcome, shaped (case, old outcome).
    new_outcomes: Array
    #: The old local state that each new one stands for, shaped (case, state).
    old_states: Array

    def by_new_outcome(self, table: Array) -> Array:
        """Reorder the last axis of a table shaped (case, ..., old outcome)."""
        result = np.zeros((*table.shape[:-1], len(self.outcomes)))
        places = self.new_outcomes.reshape(len(table), *[1] * (table.ndim - 2), -1)
        np.put_along_axis(result, places, table, axis=-1)
        return result


def renumbered_machine(machine: CompiledMachine, layout: Layout) -> CompiledMachine | None:
    """Return the machine that acts on the layout's states, or None if its tables are too large."""
    groups = []
    varying = []
    for index, group in enumerate(machine.unit_groups):
        cases = _cases(group, layout)
        n_entries = cases.old_states.size * len(cases.outcomes)
        if n_entries > max(_MAX_ENTRIES, group.probabilities.size):
            return None
        parts = [part for part in machine.varying if part.unit_group == index]
        new_group, is_kept = _renumbered_group(group, cases)
        groups.append(new_group)
        varying += [_renumbered_part(part, cases, is_kept, layout) for part in parts]

    # Both kinds of table are put in order by their sites alone, so their rows still correspond.
    runtime_terms = []
    for terms in machine.runtime_terms:
        sites, rows, _ = layout.arranged(terms.sites)
        constant = terms.constant[rows] * layout.sign_of_product(sites)
        runtime_terms.append(RuntimeTerms(sites, constant, terms.bonded))
    return dataclasses.replace(
        machine,
        unit_groups=groups,
        runtime_terms=runtime_terms,
        varying_terms=layout.polynomial(machine.varying_terms),
        varying=tuple(varying),
        layout=None,
    )


def _cases(group: UnitGroup, layout: Layout) -> _Cases:
    cells, old_units, positions = layout.arranged(group.cells)
    if group.by_parity:
        # A bond treats all its sites alike, so only the sign of their product matters.
        positions = np.broadcast_to(np.arange(cells.shape[1]), cells.shape)
        is_reversed = layout.sign_of_product(cells)[:, None] < 0
    else:
        is_reversed = layout.signs[cells] < 0
    case_of_unit, examples = number_rows([group.kinds[old_units], *positions.T, *is_reversed.T])
    positions, is_reversed = positions[examples], is_reversed[examples]

    n_bits = is_reversed.shape[1]
    is_down = (np.arange(2**n_bits)[:, None] >> np.arange(n_bits)) & 1  # (state, position)
    was_down = is_down ^ is_reversed[:, None]  # (case, state, position)
    old_states = (was_down << positions[:, None, :n_bits]).sum(axis=2)

    order_of_case, example_cases = number_rows(positions.T)
    outcomes, new_outcomes = _moved_outcomes(group.outcomes, positions[example_cases])
    new_outcomes = new_outcomes[np.broadcast_to(order_of_case, len(examples))]
    return _Cases(cells, old_units, case_of_unit, examples, outcomes, new_outcomes, old_states)


def _moved_outcomes(outcomes: Sequence[Outcome], orders: Array) -> tuple[list[Outcome], Array]:
    """Return the outcomes in all these orders of positions, and the index of each old one there."""
    new_positions = np.argsort(orders, axis=1).tolist()
    index_of: dict[Outcome, int] = {}
    indices = np.empty((len(orders), len(outcomes)), int)
    for old_index, outcome in enumerate(outcomes):
        for order, new_position in enumerate(new_positions):
            moved = outcome._replace(ties=_moved_ties(outcome.ties, new_position))
            indices[order, old_index] = index_of.setdefault(moved, len(index_of))
    return list(index_of), indices


def _moved_ties(ties: Ties, new_position: list[int]) -> Ties:
    def moved(group: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(new_position[position] for position in group))

    return Ties(tuple(sorted(moved(group) for group in ties.free)), moved(ties.held))


def _renumbered_group(group: UnitGroup, cases: _Cases) -> tuple[UnitGroup, Array]:
    """Return the new group, and a mask of those among the cases' outcomes that it has kept."""
    old_kinds = group.kinds[cases.old_units[cases.examples]]
    tables = cases.by_new_outcome(group.probabilities[old_kinds[:, None], cases.old_states])
    # A unit group always has its first outcome, which ties nothing, and needs at least one more.
    is_kept = tables.max(axis=(0, 1)) > 0
    is_kept[0] = True
    if not is_kept[1:].any():
        is_kept[-1] = True
    outcomes = [outcome for outcome, kept in zip(cases.outcomes, is_kept, strict=True) if kept]
    kind_of_case, tables = _distinct(tables[..., is_kept])
    kinds = kind_of_case[cases.case_of_unit]
    return UnitGroup(cases.cells, kinds, outcomes, tables, group.by_parity), is_kept


def _renumbered_part(
    part: VaryingPart, cases: _Cases, is_kept: Array, layout: Layout
) -> VaryingPart:
    sites = layout.new_sites[part.sites[cases.old_units]]
    # The units of one case have the same kind, and the same gauge on these sites.
    signs = layout.sign_of_product(sites[cases.examples])
    changes = part.changes[part.kinds[cases.old_units[cases.examples]]] * signs[:, None]
    kind_of_case, changes = _distinct(cases.by_new_outcome(changes)[:, is_kept])
    return VaryingPart(sites, part.unit_group, kind_of_case[cases.case_of_unit], changes)


def _distinct(tables: Array) -> tuple[Array, Array]:
    """Number the tables that differ by more than rounding, and return one table per number."""
    fractions, exponents = np.frexp(tables.reshape(len(tables), -1))
    # Adding 0 turns −0 into +0, whose bytes differ.
    rounded = np.ldexp(np.round(np.ldexp(fractions, _SIGNIFICANT_BITS)), exponents) + 0.0
    rounded = np.ascontiguousarray(rounded)
    whole_rows = rounded.view(np.dtype((np.void, rounded[0].nbytes))).ravel()
    _, firsts, numbers = np.unique(whole_rows, return_index=True, return_inverse=True)
    return numbers, tables[firsts]
