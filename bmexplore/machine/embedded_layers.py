"""Layers on a model of many values, which are solved as layers on spins.

A cell meets only a limited number of distinct problems, one for each kind of cell, reflection and
pattern of orbits. A small model of spins holds one separate *example* cell for each. The layer is
solved there, and each unit looks its example up as it runs.

A cell can know only the tables that lie inside it. So a layer's share of a row of a table is split
evenly among the cells that hold the row, together with the fields that the row gives its sites.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import RowIndex
from bmexplore.machine.cell_graphs import MAX_WIDTH, compile_graphs
from bmexplore.machine.cell_states import sites_at, subset_of
from bmexplore.machine.embedding import (
    EmbeddedTables,
    Embedding,
    example_cells,
    forbidden_states,
    placed,
    require_few_entries,
    rounded,
)
from bmexplore.machine.features import Feature, Member
from bmexplore.machine.layers import Layer, draw_of, exponent_of, feature_label, share_of
from bmexplore.machine.shares import covered_subsets
from bmexplore.machine.tabulate import FeatureTable, tabulate
from bmexplore.machine.unit_groups import UnitGroup
from bmexplore.machine.units import CompiledUnits, layer_units, term_to_share
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import Terms, number_rows

#: The most entries, over all kinds, reflections and patterns, in the problems of a layer's cells.
_MAX_ENTRIES = 2**23

#: Groups of embedded tables, by their names in the model.
Polynomials = Mapping[str, EmbeddedTables]


class _Placement(NamedTuple):
    """The rows of one group of tables that lie on one set of positions of some cells."""

    name: str
    #: The row that each cell holds there, or −1.
    rows: Array
    #: The position in the cell of each of the row's sites, shaped (cell, position in the row).
    positions: Array


class _Examples(NamedTuple):
    """The distinct problems of some cells."""

    cells: Array
    #: The kind of each cell, and the example of each (kind, reflection, pattern).
    kinds: Array
    numbers: Array
    #: For each polynomial that was asked for, its coefficients, shaped (example, subset).
    polynomials: list[Array]

    @property
    def example_cells(self) -> Array:
        """The sites of each example, in a model in which no two examples share a site."""
        return example_cells(len(self.polynomials[0]), self.cells.shape[1])

    def placed(self, group: UnitGroup) -> UnitGroup:
        """Return the units of the example cells as units on the real cells."""
        return placed(group, self.cells, self.kinds, self.numbers)


class _Shares:
    """Splits some coefficients of each row of the tables evenly among the row's placements."""

    def __init__(
        self, energies: Polynomials, subsets: Mapping[str, Array], placements: Sequence[_Placement]
    ) -> None:
        """`subsets` has a mask over the subsets of a row, for each group that is to be split."""
        self._energies = energies
        self._subsets = subsets
        self.counts = {name: np.zeros(len(energies[name].sites), int) for name in subsets}
        for placement in placements:
            np.add.at(self.counts[placement.name], placement.rows[placement.rows >= 0], 1)

    def per_placement(self) -> Polynomials:
        """Return what one placement of each row gets."""
        return {
            name: _scaled(self._energies[name], counts, mask=self._subsets[name], whole=0.0)
            for name, counts in self.counts.items()
        }

    def left(self, share: float) -> dict[str, EmbeddedTables]:
        """Return what is left of the tables if each placement takes this share of its part."""
        left = dict(self._energies)
        for name, counts in self.counts.items():
            mask = -share * self._subsets[name]
            left[name] = _scaled(left[name], np.minimum(counts, 1), mask=mask, whole=1.0)
        return left


def _scaled(tables: EmbeddedTables, counts: Array, *, mask: Array, whole: float) -> EmbeddedTables:
    """Multiply each row by `whole` + `mask`/count, or by `whole` alone where its count is 0."""
    kinds, examples = number_rows([tables.kinds, counts])
    fractions = (counts[examples] > 0) / np.maximum(counts[examples], 1)
    factors = whole + fractions[:, None] * mask
    entries = tables.entries[tables.kinds[examples]] * factors[:, None, None]
    return EmbeddedTables(tables.sites, kinds, entries)


def embedded_graph_units(
    layer: Layer,
    variants: Sequence[Array],
    embedding: Embedding,
    energies: Polynomials,
    constraints: Polynomials,
) -> tuple[list[UnitGroup], Polynomials, Polynomials]:
    """Return the units of a layer of cell graphs, and the energies and constraints that are left.

    Whatever the layer's share is, a cell takes the whole of each constraint that it holds.
    """
    # Odd terms and constraints may need the ghost, for which the widest cells have no room.
    has_room = all(cells.shape[1] < MAX_WIDTH for cells in variants)
    subsets = {
        name: has_room | (np.bitwise_count(np.arange(2**tables.width)) % 2 == 0)
        for name, tables in energies.items()
    }
    placements = [_placements(energies, cells) for cells in variants]
    shares = _Shares(energies, subsets, list(itertools.chain(*placements)))
    parts = shares.per_placement()
    held = [_placements(constraints if has_room else {}, cells) for cells in variants]
    all_subsets = {name: np.ones(2**tables.width, bool) for name, tables in constraints.items()}
    constraints_left = _Shares(constraints, all_subsets, list(itertools.chain(*held))).left(1.0)

    groups = []
    for cells, own_parts, own_constraints in zip(variants, placements, held, strict=True):
        sums = [(parts, own_parts), (constraints, own_constraints)]
        examples = _find_examples(cells, sums if own_constraints else sums[:1], embedding)
        columns = share_of(layer) * examples.polynomials[0].T
        taken = {subset: column for subset, column in enumerate(columns) if column.any()}
        is_forbidden = None
        if own_constraints:
            is_forbidden = forbidden_states(examples.polynomials[1], cells.shape[1])
        if taken or (is_forbidden is not None and is_forbidden.any()):
            units = compile_graphs(examples.example_cells, taken, is_forbidden, exponent_of(layer))
            groups.append(examples.placed(units.group))
    if not groups:
        raise NotApplicable("the layer's cells hold none of the model's tables")
    return groups, shares.left(share_of(layer)), constraints_left


def embedded_feature_units(
    layer: Layer,
    member: Member,
    variants: Sequence[tuple[Feature, FeatureTable]],
    embedding: Embedding,
    energies: Polynomials,
) -> tuple[list[CompiledUnits], Polynomials]:
    """Return the units of a layer of features, and what they leave of the `energies`.

    Each variant comes with its table on the embedding's outline. A unit's `changes` are whatever
    it takes beyond its share, and they have a row for each embedded kind.
    """
    if isinstance(layer.weight, tuple) or isinstance(layer.bias, tuple):
        raise NotApplicable("a W or a b for each unit needs a model of two values")
    placements: list[list[_Placement]] = [[] for _ in variants]
    subsets = {}
    if layer.weight is None:
        name = term_to_share(layer, [table for _, table in variants], embedding.outline)
        n_subsets = 2 ** energies[name].width
        subsets[name] = np.arange(n_subsets) == n_subsets - 1
        for own_placements, (_, table) in zip(placements, variants, strict=True):
            covered = covered_subsets(table, embedding.outline.terms[name])
            own_placements += _placements({name: energies[name]}, table.cells, covered)
    shares = _Shares(energies, subsets, list(itertools.chain(*placements)))
    parts = shares.per_placement()

    # Variants of which each cell draws one become a single unit, and are solved together.
    numbers = range(len(variants))
    teams = [list(numbers)] if draw_of(layer, member) == "cell" else [[each] for each in numbers]
    units = []
    for team in teams:
        cells = variants[team[0]][1].cells
        if not all(np.array_equal(variants[each][1].cells, cells) for each in team):
            raise NotApplicable('draw = "cell" needs variants that sit on the same cells')
        own_placements = [placement for each in team for placement in placements[each]]
        if own_placements or layer.weight is not None:
            whole = (embedding.energies, _placements(embedding.energies, cells))
            examples = _find_examples(cells, [whole, (parts, own_placements)], embedding)
            features = [variants[each][0] for each in team]
            units.append(_solve_examples(layer, member, features, examples, embedding.outline.beta))
    return units, shares.left(share_of(layer))


def _solve_examples(
    layer: Layer, member: Member, features: Sequence[Feature], examples: _Examples, beta: float
) -> CompiledUnits:
    """Solve one unit on each example. Its features see the couplings of the embedded problem."""
    whole, part = examples.polynomials
    cells = examples.example_cells
    seen = _model_of(cells, whole / beta, beta)
    tables = [
        tabulate(
            dataclasses.replace(feature, cells=cells),
            seen,
            feature_label(layer, member),
            freezes=not member.passes_down,
        )
        for feature in features
    ]
    if layer.weight is None and not part.any():
        # Earlier layers have left nothing, so W = 0 would be the solution.
        raise NotApplicable(
            "the layer takes a share of a term, but earlier layers have left nothing of that term"
        )
    shared = _model_of(cells, part, beta=1.0)
    any_term = layer.model_copy(update={"term": None})
    (units,) = layer_units(any_term, member, tables, shared, negative_energy(shared))

    # The share has been taken out of the tables, so the unit's changes put it back.
    kinds = units.group.kinds
    changes = units.changes[kinds] + share_of(layer) * part[:, None]
    by_example = dataclasses.replace(
        units.group, kinds=np.arange(len(cells)), probabilities=units.group.probabilities[kinds]
    )
    return CompiledUnits(examples.placed(by_example), changes)


def _model_of(cells: Array, couplings: Array, beta: float) -> Model:
    """Return the model of spins with these couplings, shaped (cell, subset), on separate cells."""
    subsets_by_order = defaultdict(list)
    for subset in np.flatnonzero(couplings.any(axis=0)).tolist():
        subsets_by_order[subset.bit_count()].append(subset)
    terms = {
        f"order-{order}": Terms(
            np.concatenate([sites_at(cells, subset) for subset in subsets]),
            couplings[:, subsets].T.ravel(),
        )
        for order, subsets in subsets_by_order.items()
    }
    return Model(cells.size, beta, terms)


def _placements(
    energies: Polynomials, cells: Array, subsets: Collection[int] | None = None
) -> list[_Placement]:
    """Find the rows of the tables that lie in the cells, perhaps only on some subsets of them."""
    placements = []
    for name, tables in energies.items():
        index = RowIndex.of(tables.sites)
        for positions in itertools.combinations(range(cells.shape[1]), tables.width):
            if subsets is not None and subset_of(positions) not in subsets:
                continue
            rows = index.find(cells[:, positions])
            if rows.max() >= 0:
                is_same_site = tables.sites[rows][:, :, None] == cells[:, None, :]
                in_cell = is_same_site.argmax(axis=2) * (rows >= 0)[:, None]
                placements.append(_Placement(name, rows, in_cell))
    return placements


def _find_examples(
    cells: Array, sums: Sequence[tuple[Polynomials, Sequence[_Placement]]], embedding: Embedding
) -> _Examples:
    """Sort the problems of some cells into examples, which differ in one of some polynomials.

    Each polynomial is the sum of some tables over their placements.
    """
    columns: list[Array] = [np.broadcast_to(0, len(cells))]
    for energies, placements in sums:
        for name, rows, positions in placements:
            columns += [np.where(rows >= 0, energies[name].kinds[rows], -1), *positions.T]
    kinds, first_cells = number_rows(columns)
    reflections = embedding.reflections
    width = cells.shape[1]
    require_few_entries(len(first_cells), width, reflections, "its cells", _MAX_ENTRIES)

    polynomials = []
    for energies, placements in sums:
        total = _cell_polynomials(first_cells, width, energies, placements, embedding)
        polynomials.append(rounded(total, embedding.negligible).reshape(-1, 2**width))
    numbers, first_problems = number_rows(np.hstack(polynomials).T)
    numbers = numbers.reshape(len(first_cells), len(reflections), -1)
    return _Examples(cells, kinds, numbers, [each[first_problems] for each in polynomials])


def _cell_polynomials(
    chosen: Array,
    width: int,
    energies: Polynomials,
    placements: Sequence[_Placement],
    embedding: Embedding,
) -> Array:
    """Return the coefficients in the `chosen` cells, shaped (cell, reflection, pattern, subset)."""
    reflections = embedding.reflections
    patterns = reflections.patterns(width)
    total = np.zeros((len(chosen), len(reflections), len(patterns), 2**width))
    for name, rows, positions in placements:
        tables = energies[name]
        holders = np.flatnonzero(rows[chosen] >= 0)
        kinds = tables.kinds[rows[chosen[holders]]]
        in_cell = positions[chosen[holders]]  # (holder, position in the row)
        own_patterns = reflections.number_patterns(patterns[:, in_cell]).T  # (holder, pattern)
        for subset in np.flatnonzero(tables.entries.any(axis=(0, 1, 2))).tolist():
            cell_subsets = (1 << in_cell) @ ((subset >> np.arange(tables.width)) & 1)
            coefficients = tables.entries[kinds[:, None], :, own_patterns, subset]
            total[holders, :, :, cell_subsets] += coefficients.transpose(0, 2, 1)
    return total
