"""The remainder of a model of many values, and the machine that closes it.

Every coefficient depends on the reflection and on the orbits of some sites. A term that comes from
one row of one table gets an ordinary bond, whose kind is looked up as the move runs. Other terms
are sums, such as the field that a site gets from all its links. They become varying terms, and each
row that adds to them becomes a parent unit with a single outcome.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import RowIndex
from bmexplore.machine.cell_states import sites_at
from bmexplore.machine.constraint_units import constraint_group
from bmexplore.machine.constraints import Constraints
from bmexplore.machine.embedded_layers import (
    Polynomials,
    embedded_feature_units,
    embedded_graph_units,
)
from bmexplore.machine.embedding import (
    EmbeddedTables,
    Embedding,
    embedding_of,
    example_cells,
    forbidden_states,
    placed,
)
from bmexplore.machine.features import Member, has_graphs
from bmexplore.machine.layers import Layer
from bmexplore.machine.remainder import CompiledMachine, Remainder, VaryingPart, bonded_fraction
from bmexplore.machine.unit_groups import Outcome, UnitGroup, bond_group
from bmexplore.machine.units import CompiledUnits
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial, number_rows


@dataclass(frozen=True, eq=False)
class EmbeddedRemainder:
    """What some layers have left of log π, under each reflection.

    Attributes:
        embedding: The model's embedding.
        energies: What is left of each group of the model's tables.
        constraints: The model's constraints that no layer has taken.
        unit_groups: The units of the layers so far.
        varying: What those units add. The `changes` have a row for each embedded kind.
    """

    embedding: Embedding
    energies: Polynomials
    constraints: Polynomials
    unit_groups: tuple[UnitGroup, ...] = ()
    varying: tuple[VaryingPart, ...] = ()

    @classmethod
    def of(cls, model: Model) -> "EmbeddedRemainder":
        """Return the remainder before any layer, which is −βH."""
        embedding = embedding_of(model)
        return cls(embedding, embedding.energies, embedding.constraints)

    def after_layer(
        self, layer: Layer, member: Member, variants: Sequence[Any], tables: Sequence[Any]
    ) -> "EmbeddedRemainder":
        """Return what a layer leaves. `tables` are those of its `variants` on the outline."""
        if has_graphs(member):
            groups, left, constraints = embedded_graph_units(
                layer, tables, self.embedding, self.energies, self.constraints
            )
            return dataclasses.replace(self._with_groups(groups, left), constraints=constraints)
        pairs = list(zip(variants, tables, strict=True))
        units, left = embedded_feature_units(layer, member, pairs, self.embedding, self.energies)
        return self._with_units(units, left)

    def _with_groups(self, groups: Sequence[UnitGroup], left: Polynomials) -> "EmbeddedRemainder":
        """Return the remainder after units that take exactly what is missing from `left`."""
        return dataclasses.replace(self, energies=left, unit_groups=(*self.unit_groups, *groups))

    def _with_units(self, layer: Sequence[CompiledUnits], left: Polynomials) -> "EmbeddedRemainder":
        """Return the remainder after units that also add their `changes` to what is `left`."""
        varying = list(self.varying)
        for index, units in enumerate(layer, start=len(self.unit_groups)):
            no_kinds = np.broadcast_to(0, len(units.group.cells))
            for subset in self._subsets_in(units.changes):
                sites = sites_at(units.group.cells, subset)
                varying.append(VaryingPart(sites, index, no_kinds, units.changes[..., subset]))
        after = self._with_groups([units.group for units in layer], left)
        return dataclasses.replace(after, varying=tuple(varying))

    def close(self, bonds: float, ghost: bool) -> CompiledMachine:
        """Return the machine in which bonds take the fraction `bonds` of each term that is left."""
        groups = list(self._without_idle_rows(self.energies))
        varying_orders = self._varying_orders(groups, bonds, ghost)
        parents = []
        bond_groups = []
        for tables in groups:
            subsets = np.arange(2**tables.width)
            varies = np.isin(np.bitwise_count(subsets), list(varying_orders))
            if self._subsets_in(tables.entries * varies):
                parents.append(_as_parents(tables, tables.entries * varies))
            if not varies[-1] and subsets[-1] in self._subsets_in(tables.entries):
                bond_groups.append(_bonds_on(tables))
        constraints = [
            _constraint_units(tables) for tables in self._without_idle_rows(self.constraints)
        ]

        complete = self._with_units(parents, {})
        closed = Remainder(
            n_spins=self.embedding.outline.n_spins,
            negligible=self.embedding.negligible,
            fixed=Polynomial([]),
            unit_groups=(*complete.unit_groups, *constraints, *bond_groups),
            varying=complete.varying,
            preferred_engine="general",
        ).close(bonds, ghost)
        return dataclasses.replace(closed, reflections=self.embedding.reflections)

    def _subsets_in(self, coefficients: Array) -> list[int]:
        """Return the subsets, other than the empty one, that have any coefficient."""
        largest = np.abs(coefficients).reshape(-1, coefficients.shape[-1]).max(axis=0, initial=0)
        return (1 + np.flatnonzero(largest[1:] > self.embedding.negligible)).tolist()

    def _without_idle_rows(self, groups: Polynomials) -> Iterator[EmbeddedTables]:
        """Yield each group without the rows of which nothing is left, if it has any others."""
        for tables in groups.values():
            is_used = np.abs(tables.entries).max(axis=(1, 2, 3)) > self.embedding.negligible
            rows = is_used[tables.kinds]
            if is_used.all():
                yield tables
            elif rows.any():
                kinds = (np.cumsum(is_used) - 1)[tables.kinds[rows]]
                yield EmbeddedTables(tables.sites[rows], kinds, tables.entries[is_used])

    def _varying_orders(
        self, groups: Sequence[EmbeddedTables], bonds: float, ghost: bool
    ) -> set[int]:
        """Return the orders of the terms that may be sums, or that bonds leave partly open."""
        orders = {part.sites.shape[1] for part in self.varying}
        for tables in groups:
            orders |= {subset.bit_count() for subset in self._subsets_in(tables.entries[..., :-1])}
        for width in {tables.width for tables in groups}:
            sites = np.concatenate([tables.sites for tables in groups if tables.width == width])
            repeats, _ = RowIndex.of(sites).repeats()
            if len(repeats) > 0 or bonded_fraction(width, bonds, ghost) < 1:
                orders.add(width)
        return orders


def _distinct(entries: Array) -> tuple[Array, Array]:
    """Return the number of each (kind, reflection, pattern), and the entries of each number."""
    rows = entries.reshape(-1, entries.shape[-1])
    numbers, first_rows = number_rows(rows.T)
    return numbers.reshape(entries.shape[:-1]), rows[first_rows]


def _as_parents(tables: EmbeddedTables, coefficients: Array) -> CompiledUnits:
    """Return units with a single outcome, which only add these coefficients to the remainder."""
    numbers, distinct = _distinct(coefficients)
    certain = np.ones((len(distinct), 2**tables.width, 1))
    group = UnitGroup(
        tables.sites, tables.kinds, [Outcome(level=0)], certain, embedded_kinds=numbers
    )
    return CompiledUnits(group, distinct[:, None])


def _constraint_units(tables: EmbeddedTables) -> UnitGroup:
    """Return the units that keep every flip from reaching a state that these rows forbid."""
    numbers, indicators = _distinct(tables.entries)
    distinct = forbidden_states(indicators, tables.width)
    examples = example_cells(len(distinct), tables.width)
    group = constraint_group(Constraints(examples, np.arange(len(distinct)), distinct))
    return placed(group, tables.sites, tables.kinds, numbers)


def _bonds_on(tables: EmbeddedTables) -> UnitGroup:
    """Return Swendsen-Wang bonds for the term that has all the sites of each row."""
    coefficients = tables.entries[..., -1]
    numbers, distinct = _distinct(coefficients[..., None])
    bonds = bond_group(example_cells(len(distinct), tables.width), distinct[:, 0])
    return placed(bonds, tables.sites, tables.kinds, numbers)
