"""From a layer's tabulated features to unit_groups of units, and to what they take from log π."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError, NotApplicable, unknown
from bmexplore.kernels.jit import Array
from bmexplore.machine import shares
from bmexplore.machine.features import Member
from bmexplore.machine.layers import Layer
from bmexplore.machine.tabulate import FeatureTable, characters, positions_of, unit_scaled
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial, find_terms, number_rows


@dataclass(frozen=True, eq=False)
class Units:
    """A unit_group, and the polynomial that each outcome adds to the remainder."""

    unit_group: UnitGroup
    changes: Array  # (kind, outcome, subset of the cell)


def reached_terms(tables: Sequence[FeatureTable], model: Model) -> list[str]:
    """The names of the terms on which a layer can take a share; the default is first."""
    names = [name for name in model.terms if any(_covered(table, model, name) for table in tables)]
    return sorted(names, key=lambda n: (not model.terms[n].couplings.any(), -model.terms[n].order))


def layer_units(
    layer: Layer, member: Member, tables: Sequence[FeatureTable], model: Model, left: Polynomial
) -> list[Units]:
    """The units of the variants in use. `left` is the fixed part of the remainder so far."""
    per_cell = (layer.draw or member.draw) == "cell" and len(tables) > 1
    bias = member.bias if layer.bias is None else layer.bias
    if member.passes_down and np.isinf(bias).any():
        raise NotApplicable("a layer that passes down needs a finite bias")
    biases = _per_unit(bias, tables, "bias")
    if layer.weight is None:
        solved = _by_shares(layer, tables, biases, model, left, 1 / len(tables) if per_cell else 1)
    elif np.isneginf(bias).any():
        raise InputError("a layer with a raw weight needs a bias above -inf")
    else:
        solved = []
        for table, w, b in zip(
            tables, _per_unit(layer.weight, tables, "weight"), biases, strict=True
        ):
            kinds, first = number_rows([table.shapes, w, b])
            values = table.values[table.shapes[first]]
            solved.append((kinds, first, shares.from_weights(values, w[first], b[first])))
    units = [
        _units(table, *solution, member.passes_down)
        for table, solution in zip(tables, solved, strict=True)
    ]
    return [_one_per_cell(units)] if per_cell else units


def _per_unit(
    value: float | tuple[float, ...], tables: Sequence[FeatureTable], name: str
) -> list[Array]:
    ends = np.cumsum([len(table.cells) for table in tables])
    if isinstance(value, tuple) and len(value) != ends[-1]:
        raise NotApplicable(f"the layer has {ends[-1]} units but {len(value)} values of {name}")
    return np.split(np.broadcast_to(value, ends[-1]), ends[:-1])


def _covered(table: FeatureTable, model: Model, name: str) -> dict[int, Array]:
    """For each subset that the units reach: the index of the named term there, or −1, per cell."""
    terms, width = model.terms[name], table.cells.shape[1]
    # A unit reaches a subset if it has a coefficient there for some W and b. These will do.
    reach = (
        np.abs(np.logaddexp(0, 2.39 * unit_scaled(table.values) - 0.61) @ characters(width)) > 1e-9
    )
    covered = {}
    for subset in np.flatnonzero(reach.any(axis=0)).tolist():
        if subset.bit_count() == terms.order:
            index = find_terms(terms, table.cells.take(positions_of(subset), axis=1))
            covered[subset] = np.where(reach[table.shapes, subset], index, -1)
    return {subset: index for subset, index in covered.items() if (index >= 0).any()}


def _by_shares(
    layer: Layer,
    tables: Sequence[FeatureTable],
    biases: list[Array],
    model: Model,
    left: Polynomial,
    presence: float,
) -> list[tuple[Array, Array, shares.Activation]]:
    """Each unit matches the sum, over the named terms that it covers, of its part of each."""
    reached = reached_terms(tables, model)
    if not reached:
        raise NotApplicable("the feature reaches none of the model's terms; give it a raw weight")
    name = layer.term or reached[0]
    if name not in reached:
        raise NotApplicable(unknown("term for this feature on this model", name, reached))
    # One entry more, for the index −1 of a subset that holds no such term.
    coefficients = np.append(left.couplings_on(model.terms[name].sites), 0.0)
    covered = [_covered(table, model, name) for table in tables]
    cover = np.zeros(len(coefficients))
    for each in covered:
        for index in each.values():
            cover += presence * np.bincount(index % len(cover), minlength=len(cover))
    share = 1.0 if layer.share is None else layer.share
    parts = share * np.abs(coefficients) / np.maximum(cover, presence)
    solved = []
    for table, each, bias in zip(tables, covered, biases, strict=True):
        signs = np.sign(coefficients[list(each.values())]).reshape(len(each), len(bias))
        targets = parts[list(each.values())].reshape(signs.shape).sum(axis=0)
        kinds, first = number_rows([table.shapes, targets, bias, *signs])
        hadamard = characters(table.cells.shape[1])
        probe = signs[:, first].T @ hadamard[list(each)] / len(hadamard)
        values = unit_scaled(table.values)[table.shapes[first]]
        solved.append(
            (kinds, first, shares.from_shares(values, probe, targets[first], bias[first]))
        )
    return solved


def _units(
    table: FeatureTable, kinds: Array, first: Array, unit: shares.Activation, passes_down: bool
) -> Units:
    outcomes, probabilities, changes = [Outcome(0)], [unit.off], [-unit.softplus]
    if passes_down:
        outcomes.append(Outcome(1))
        probabilities.append(unit.on)
        changes.append(unit.energy - unit.softplus)
    for ties, chance in table.ties.items():
        probability = unit.on * chance[table.shapes[first]]
        if probability.any():
            outcomes.append(Outcome(1, ties))
            probabilities.append(probability)
            changes.append(-unit.softplus)
    hadamard = characters(table.cells.shape[1])
    unit_group = UnitGroup(table.cells, kinds, outcomes, np.stack(probabilities, axis=-1))
    return Units(unit_group, np.stack(changes, axis=1) @ hadamard / len(hadamard))


def _one_per_cell(variants: list[Units]) -> Units:
    """One many-valued unit per cell, whose outcome holds the variant drawn and its h."""
    unit_groups = [units.unit_group for units in variants]
    if not all(
        np.array_equal(unit_group.cells, unit_groups[0].cells) for unit_group in unit_groups
    ):
        raise NotApplicable('draw = "cell" needs variants that sit on the same cells')
    kinds, first = number_rows(unit_group.kinds for unit_group in unit_groups)
    outcomes = [
        outcome._replace(variant=index)
        for index, unit_group in enumerate(unit_groups)
        for outcome in unit_group.outcomes
    ]
    probabilities = np.concatenate(
        [unit_group.probabilities[unit_group.kinds[first]] for unit_group in unit_groups], -1
    )
    changes = np.concatenate(
        [units.changes[units.unit_group.kinds[first]] for units in variants], 1
    )
    return Units(
        UnitGroup(unit_groups[0].cells, kinds, outcomes, probabilities / len(unit_groups)), changes
    )
