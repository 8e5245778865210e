"""Dividing a layer's share of a term among the layer's units.

A unit *covers* a term if the term lies in the unit's cell, and summing the unit out gives a
coefficient on the term's sites. The layer's share of each term is divided equally among the units
that cover it. A unit has only one weight W, so it cannot match each of its parts separately. It
matches their sum, and any mismatch on a single term stays in the remainder.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.activation import Activation, from_targets
from bmexplore.machine.cell_states import characters, positions_of
from bmexplore.machine.tabulate import FeatureTable
from bmexplore.machine.ties import normalised
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial, Terms, find_terms, number_rows

#: A unit reaches a subset of its cell if it has a coefficient there for some W and b. These values
#: have nothing special about them, so no coefficient vanishes by accident.
_GENERIC_WEIGHT = 2.39
_GENERIC_BIAS = -0.61

#: Which terms some units cover. For each subset of a cell's positions, it holds the index of the
#: term that each unit covers there, or −1 if that unit covers none.
_Coverage = dict[int, Array]


@dataclass(frozen=True, eq=False)
class SolvedUnits:
    """The units of one variant, sorted into kinds, with the tables of each kind.

    Attributes:
        kinds: The kind of each unit.
        patterns: The pattern of couplings of each kind, as numbered in the `FeatureTable`.
        activation: The tables of each kind.
    """

    kinds: Array
    patterns: Array
    activation: Activation


def reached_terms(tables: Sequence[FeatureTable], model: Model) -> list[str]:
    """Return the names of the terms of which a layer with these variants can take a share.

    The first name is the layer's default. Terms of higher order come first, except that terms
    whose couplings are all zero come last.
    """
    names = []
    for name, terms in model.terms.items():
        if any(_coverage(table, terms) for table in tables):
            names.append(name)

    def rank(name: str) -> tuple[bool, int]:
        terms = model.terms[name]
        all_zero = not terms.couplings.any()
        return all_zero, -terms.order

    return sorted(names, key=rank)


def solve_for_share(
    tables: Sequence[FeatureTable],
    biases: Sequence[Array],
    *,
    terms: Terms,
    share: float,
    remainder: Polynomial,
    presence: float,
) -> list[SolvedUnits]:
    """Return, for each variant, the units whose weights give the layer its share.

    Args:
        tables: The table of each variant.
        biases: For each variant, the bias of each unit.
        terms: The model's terms of which the layer takes a share.
        share: The fraction that the layer takes of what the remainder has on those terms.
        remainder: The fixed part of the remainder that earlier layers have left.
        presence: The probability that a given unit takes part in a step. It is below 1 where each
            cell draws one of several variants.
    """
    # The arrays over terms have one entry more, which the index −1 of "no term" selects.
    coefficients = np.append(remainder.couplings_on(terms.sites), 0.0)
    n_entries = len(coefficients)
    coverages = [_coverage(table, terms) for table in tables]

    # Count the units that cover each term in an average step.
    units_per_term = np.zeros(n_entries)
    for coverage in coverages:
        for indices in coverage.values():
            np.add.at(units_per_term, indices, float(presence))
    part_per_unit = np.abs(coefficients)
    part_per_unit *= share
    part_per_unit /= np.maximum(units_per_term, presence, out=units_per_term)
    sign_of_term = (coefficients > 0).astype(np.int8) - (coefficients < 0)

    return [
        _solve_variant(table, bias, coverage, sign_of_term, part_per_unit)
        for table, bias, coverage in zip(tables, biases, coverages, strict=True)
    ]


def covered_subsets(table: FeatureTable, terms: Terms) -> list[int]:
    """Return the subsets of a cell's positions on which some unit covers one of `terms`."""
    return list(_coverage(table, terms))


def _coverage(table: FeatureTable, terms: Terms) -> _Coverage:
    """Return which of `terms` the units cover. Subsets on which no unit covers any are left out."""
    softplus = np.logaddexp(0, _GENERIC_WEIGHT * normalised(table.values) + _GENERIC_BIAS)
    reaches = np.abs(softplus @ characters(table.width)) > 1e-9  # (pattern, subset)
    coverage = {}
    for subset in np.flatnonzero(reaches.any(axis=0)).tolist():
        if subset.bit_count() != terms.order:
            continue
        indices = find_terms(terms, table.cells, positions_of(subset))
        if not reaches[:, subset].all():
            indices[~reaches[table.patterns, subset]] = -1
        if indices.max() >= 0:
            coverage[subset] = indices
    return coverage


def _solve_variant(
    table: FeatureTable, biases: Array, coverage: _Coverage, sign_of_term: Array, parts: Array
) -> SolvedUnits:
    """Solve one variant. For each term, `parts` holds the magnitude that one unit takes."""
    subsets = list(coverage)
    signs = np.empty((len(subsets), len(table.cells)), np.int8)
    targets = np.zeros(len(table.cells))
    for row, indices in enumerate(coverage.values()):
        signs[row] = sign_of_term[indices]
        targets += parts[indices]

    # Units that would solve the same equation are of one kind, so W is solved once per kind.
    kinds, example_units = number_rows([table.patterns, targets, biases, *signs])
    patterns = table.patterns[example_units]

    # The projector adds up a polynomial's coefficients on the covered subsets, each with the sign
    # of its term. Terms of opposite signs therefore add up, and do not cancel.
    projector = signs[:, example_units].T @ characters(table.width)[subsets] / 2**table.width
    values = normalised(table.values)[patterns]
    activation = from_targets(values, projector, targets[example_units], biases[example_units])
    return SolvedUnits(kinds, patterns, activation)
