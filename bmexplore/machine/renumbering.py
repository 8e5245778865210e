"""The same machine in the numbering and the gauge of a layout.

A layout puts the sites of each cell in a new order, and reverses some of their spins. A unit's
table must follow both changes. Units that then have equal tables become one kind again, which is
what the lattice engine needs.
"""

import dataclasses
from collections.abc import Iterator, Sequence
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
#: A change this small beside the largest is what rounding has left of a zero.
_ROUNDING = 1e-14
#: A machine keeps its own numbering if the tables of one unit group would have more entries.
_MAX_ENTRIES = 2**23


class _Cases(NamedTuple):
    """A group's units, in cases: sets with one old kind, new order of positions and gauge."""

    cells: Array
    #: For each new unit, the index of the old unit and its case.
    old_units: Array
    case_of_unit: Array
    #: For each case, an example among the new units.
    examples: Array
    outcomes: list[Outcome]
    #: The new index of each old outcome, shaped (case, old outcome).
    new_outcomes: Array
    #: The probabilities, shaped (case, new local state, old outcome).
    tables: Array

    def by_new_outcome(self, table: Array) -> Array:
        """Reorder the last axis of a table shaped (case, ..., old outcome)."""
        result = np.zeros((*table.shape[:-1], len(self.outcomes)))
        places = self.new_outcomes.reshape(len(table), *[1] * (table.ndim - 2), -1)
        np.put_along_axis(result, places, table, axis=-1)
        return result


def renumbered_machine(machine: CompiledMachine, layout: Layout) -> CompiledMachine | None:
    """Return the machine that acts on the layout's states, or None if its tables are too large."""
    groups = []
    varying: list[VaryingPart] = []
    for index, group in enumerate(machine.unit_groups):
        cases = _cases(group, layout)
        if cases is None:
            return None
        parts = [part for part in machine.varying if part.unit_group == index]
        new_group, is_kept = _renumbered_group(group, cases)
        groups.append(new_group)
        varying += _renumbered_parts(parts, cases, is_kept, layout)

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


def _cases(group: UnitGroup, layout: Layout) -> _Cases | None:
    """Return the group's cases, or None if their tables would be too large."""
    cells, old_units, positions = layout.arranged(group.cells)
    if group.by_parity:
        # A bond treats all its sites alike, so only the sign of their product matters.
        positions = np.broadcast_to(np.arange(cells.shape[1]), cells.shape)
        is_reversed = layout.sign_of_product(cells)[:, None] < 0
    else:
        is_reversed = layout.signs[cells] < 0
    case_of_unit, examples = number_rows([group.kinds[old_units], *positions.T, *is_reversed.T])
    positions, is_reversed = positions[examples], is_reversed[examples]

    most_entries = max(_MAX_ENTRIES, group.probabilities.size)
    if len(examples) * group.probabilities[0].size > most_entries:
        return None

    n_bits = is_reversed.shape[1]
    is_down = (np.arange(2**n_bits)[:, None] >> np.arange(n_bits)) & 1  # (state, position)
    was_down = is_down ^ is_reversed[:, None]  # (case, state, position)
    old_states = (was_down << positions[:, None, :n_bits]).sum(axis=2)

    tables = group.probabilities[group.kinds[old_units[examples], None], old_states]

    labels = _standard_labels(group.outcomes, tables)
    order_of_case, firsts = number_rows([*positions.T, *labels.T])
    outcomes, new_outcomes = _moved_outcomes(group.outcomes, positions[firsts], labels[firsts])
    if tables[..., 0].size * len(outcomes) > most_entries:
        return None
    new_outcomes = new_outcomes[order_of_case]
    return _Cases(cells, old_units, case_of_unit, examples, outcomes, new_outcomes, tables)


def _standard_labels(outcomes: Sequence[Outcome], tables: Array) -> Array:
    """For each case and outcome, return the outcome whose label (variant and level) it takes.

    Rotating a cell may exchange its variants, and a gauge may exchange "on" and "off" in a unit
    that ties nothing. These labels change no draw, not even an antithetic one. So they come in
    an order that depends only on the probabilities, and cases that differ only in labels merge.
    """
    n_cases, n_states, n_outcomes = tables.shape
    n_variants = outcomes[-1].variant + 1
    size = n_outcomes // n_variants
    names = [(each.variant, each.level) for each in outcomes]
    if names != [
        (variant, each.level) for variant in range(n_variants) for each in outcomes[:size]
    ]:
        return np.broadcast_to(np.arange(n_outcomes), (n_cases, n_outcomes))

    # Two columns of a table that differ will differ in their product with a random vector.
    keys = np.einsum("cso,s->co", tables, np.random.default_rng(0).random(n_states))
    keys = keys.reshape(n_cases, n_variants, size)
    new_variants = _ranks(np.square(keys).sum(axis=2))
    ties_nothing = all(each.ties == outcomes[0].ties for each in outcomes)
    new_places = _ranks(keys) if size == 2 and ties_nothing else np.arange(size)
    return (new_variants[..., None] * size + new_places).reshape(n_cases, n_outcomes)


def _ranks(keys: Array) -> Array:
    """Return each key's place in the sorted order along the last axis, without rounding errors."""
    return np.argsort(np.argsort(keys.round(10), kind="stable"))


def _moved_outcomes(
    outcomes: Sequence[Outcome], orders: Array, labels: Array
) -> tuple[list[Outcome], Array]:
    """Return the outcomes in all these orders of positions, and the index of each old one there."""
    new_positions = np.argsort(orders, axis=1).tolist()
    index_of: dict[Outcome, int] = {}
    indices = np.empty((len(orders), len(outcomes)), int)
    # The new outcomes keep the order of their labels, so the first still ties nothing.
    old_indices = np.argsort(labels, axis=1).tolist()
    for index, label in enumerate(outcomes):
        for order, new_position in enumerate(new_positions):
            old_index = old_indices[order][index]
            moved = label._replace(ties=_moved_ties(outcomes[old_index].ties, new_position))
            indices[order, old_index] = index_of.setdefault(moved, len(index_of))
    return list(index_of), indices


def _moved_ties(ties: Ties, new_position: list[int]) -> Ties:
    def moved(group: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(new_position[position] for position in group))

    return Ties(tuple(sorted(moved(group) for group in ties.free)), moved(ties.held))


def _renumbered_group(group: UnitGroup, cases: _Cases) -> tuple[UnitGroup, Array]:
    """Return the new group, and a mask of those among the cases' outcomes that it has kept."""
    tables = cases.by_new_outcome(cases.tables)
    # A unit group always has its first outcome, which ties nothing, and needs at least one more.
    is_kept = tables.max(axis=(0, 1)) > 0
    is_kept[0] = True
    if not is_kept[1:].any():
        is_kept[-1] = True
    outcomes = [outcome for outcome, kept in zip(cases.outcomes, is_kept, strict=True) if kept]
    kind_of_case, tables = _distinct(tables[..., is_kept])
    kinds = kind_of_case[cases.case_of_unit]
    return UnitGroup(cases.cells, kinds, outcomes, tables, group.by_parity), is_kept


def _renumbered_parts(
    parts: Sequence[VaryingPart], cases: _Cases, is_kept: Array, layout: Layout
) -> Iterator[VaryingPart]:
    """Yield the varying parts of one group, each again on the same positions of every cell."""
    old_examples = cases.old_units[cases.examples]
    for order in sorted({part.sites.shape[1] for part in parts}):
        alike = [part for part in parts if part.sites.shape[1] == order]
        # These arrays have the axes (part, unit or case, ...).
        sites = layout.new_sites[np.array([part.sites[cases.old_units] for part in alike])]
        changes = np.array([part.changes[part.kinds[old_examples]] for part in alike])
        of_examples = sites[:, cases.examples]
        changes = changes * layout.signs[of_examples].prod(axis=2, keepdims=True)
        changes[np.abs(changes) < _ROUNDING * np.abs(changes).max()] = 0
        positions = (of_examples[..., None] == cases.cells[cases.examples, None]).argmax(axis=-1)
        subsets = (1 << positions).sum(axis=2)
        for part_of_case in np.argsort(subsets, axis=0):
            own_sites = sites[part_of_case[cases.case_of_unit], np.arange(len(cases.cells))]
            own_changes = changes[part_of_case, np.arange(len(part_of_case))]
            kind_of_case, own_changes = _distinct(cases.by_new_outcome(own_changes)[:, is_kept])
            kinds = kind_of_case[cases.case_of_unit]
            yield VaryingPart(own_sites, alike[0].unit_group, kinds, own_changes)


def _distinct(tables: Array) -> tuple[Array, Array]:
    """Number the tables that differ by more than rounding, and return one table per number."""
    fractions, exponents = np.frexp(tables.reshape(len(tables), -1))
    # Adding 0 turns −0 into +0, whose bytes differ.
    rounded = np.ldexp(np.round(np.ldexp(fractions, _SIGNIFICANT_BITS)), exponents) + 0.0
    rounded = np.ascontiguousarray(rounded)
    whole_rows = rounded.view(np.dtype((np.void, rounded[0].nbytes))).ravel()
    # In the order of first appearance, the tables of a glass are read one after another.
    numbers, firsts = number_rows([np.unique(whole_rows, return_inverse=True)[1]])
    return numbers, tables[firsts]
