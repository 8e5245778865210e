"""Compiling a layer of features into unit groups, and into what they take from log π."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError, NotApplicable, unknown
from bmexplore.kernels.jit import Array
from bmexplore.machine.activation import from_weights
from bmexplore.machine.cell_states import polynomial_coefficients
from bmexplore.machine.features import Member
from bmexplore.machine.layers import Layer, bias_of, draw_of, share_of
from bmexplore.machine.shares import SolvedUnits, reached_terms, solve_for_share
from bmexplore.machine.tabulate import FeatureTable
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial, number_rows


@dataclass(frozen=True, eq=False)
class CompiledUnits:
    """A unit group, together with its effect on the remainder.

    Attributes:
        group: The units, with their outcomes and probabilities.
        changes: The polynomial that a unit adds to the remainder, as coefficients shaped
            (kind, outcome, subset of the cell).
    """

    group: UnitGroup
    changes: Array


def layer_units(
    layer: Layer,
    member: Member,
    tables: Sequence[FeatureTable],
    model: Model,
    remainder: Polynomial,
) -> list[CompiledUnits]:
    """Return the units of a layer: a group for each variant, or one if cells draw their variants.

    Args:
        layer: The layer's settings.
        member: The member of the feature set that the layer selects.
        tables: The tables of the variants that are in use together.
        model: The model.
        remainder: The fixed part of the remainder that earlier layers have left.
    """
    draws_per_cell = draw_of(layer, member) == "cell" and len(tables) > 1
    bias = bias_of(layer, member)
    if member.passes_down and np.isinf(bias).any():
        raise NotApplicable("a layer whose member has passes_down set needs a finite bias")
    biases = _values_per_unit(bias, tables, "bias")

    if layer.weight is None:
        solutions = solve_for_share(
            tables,
            biases,
            terms=model.terms[term_to_share(layer, tables, model)],
            share=share_of(layer),
            remainder=remainder,
            presence=1 / len(tables) if draws_per_cell else 1,
        )
    else:
        if np.isneginf(bias).any():
            raise InputError("a layer that sets weight needs a bias above -inf")
        weights = _values_per_unit(layer.weight, tables, "weight")
        solutions = [
            _with_raw_weights(table, unit_weights, unit_biases)
            for table, unit_weights, unit_biases in zip(tables, weights, biases, strict=True)
        ]

    variants = [
        _compile_variant(table, solved, member.passes_down)
        for table, solved in zip(tables, solutions, strict=True)
    ]
    if draws_per_cell:
        return [_merge_variants(variants)]
    return variants


def _values_per_unit(
    value: float | tuple[float, ...], tables: Sequence[FeatureTable], name: str
) -> list[Array]:
    """Return an array for each variant, with a value for each of its units."""
    ends = np.cumsum([len(table.cells) for table in tables])
    n_units = ends[-1]
    if isinstance(value, tuple) and len(value) != n_units:
        raise NotApplicable(f"the layer has {n_units} units but {len(value)} values of {name}")
    # A single number is broadcast, so that it takes no memory on a large lattice.
    return np.split(np.broadcast_to(value, n_units), ends[:-1])


def term_to_share(layer: Layer, tables: Sequence[FeatureTable], model: Model) -> str:
    """Return the name of the term of which a layer with these variants takes a share."""
    reached = reached_terms(tables, model)
    if not reached:
        raise NotApplicable(
            "the feature reaches none of the model's terms, so the layer cannot take a share of "
            "one; set the layer's weight instead"
        )
    name = layer.term or reached[0]
    if name not in reached:
        raise NotApplicable(unknown("term for this feature on this model", name, reached))
    return name


def _with_raw_weights(table: FeatureTable, weights: Array, biases: Array) -> SolvedUnits:
    kinds, example_units = number_rows([table.patterns, weights, biases])
    patterns = table.patterns[example_units]
    activation = from_weights(table.values[patterns], weights[example_units], biases[example_units])
    return SolvedUnits(kinds, patterns, activation)


def _compile_variant(table: FeatureTable, solved: SolvedUnits, passes_down: bool) -> CompiledUnits:
    """List the outcomes of one variant's units, with their probabilities and changes.

    Whatever its outcome, a unit takes its softplus out of the remainder. An active unit also has
    the energy W·F. If the unit passes down, that energy goes into the remainder. Otherwise the
    unit's ties keep the energy constant, and the remainder need not hold it.
    """
    activation = solved.activation
    outcomes = [Outcome(level=0)]
    probabilities = [activation.off]
    changes = [-activation.softplus]

    if passes_down:
        outcomes.append(Outcome(level=1))
        probabilities.append(activation.on)
        changes.append(activation.energy - activation.softplus)

    for ties, probability_if_on in table.ties.items():
        probability = activation.on * probability_if_on[solved.patterns]
        if probability.any():
            outcomes.append(Outcome(level=1, ties=ties))
            probabilities.append(probability)
            changes.append(-activation.softplus)

    group = UnitGroup(table.cells, solved.kinds, outcomes, np.stack(probabilities, axis=-1))
    return CompiledUnits(group, polynomial_coefficients(np.stack(changes, axis=1), table.width))


def _merge_variants(variants: Sequence[CompiledUnits]) -> CompiledUnits:
    """Return one unit per cell, whose outcome says both which variant is drawn and its value."""
    cells = variants[0].group.cells
    if not all(np.array_equal(variant.group.cells, cells) for variant in variants):
        raise NotApplicable('draw = "cell" needs variants that sit on the same cells')
    kinds, example_units = number_rows(variant.group.kinds for variant in variants)

    outcomes: list[Outcome] = []
    probabilities = []
    changes = []
    for number, variant in enumerate(variants):
        kinds_in_variant = variant.group.kinds[example_units]
        outcomes.extend(outcome._replace(variant=number) for outcome in variant.group.outcomes)
        probabilities.append(variant.group.probabilities[kinds_in_variant] / len(variants))
        changes.append(variant.changes[kinds_in_variant])

    group = UnitGroup(cells, kinds, outcomes, np.concatenate(probabilities, axis=-1))
    return CompiledUnits(group, np.concatenate(changes, axis=1))
