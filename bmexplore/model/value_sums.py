"""The energy and the order parameter of many-valued states, shaped (state, site)."""

from collections.abc import Callable, Iterable

import numpy as np

from bmexplore.errors import FaultyPlugin
from bmexplore.kernels.jit import Array
from bmexplore.model.kernel_value_sums import add_table_entries, add_weights_by_value, count_values
from bmexplore.model.tables import Tables


def value_counts(states: Array, n_values: int) -> Array:
    """Return the number of sites that have each value, shaped (value, state).

    Raises:
        FaultyPlugin: If a site has none of the values. The other sums rely on this check.
    """
    counts = np.empty((n_values, len(states)), np.int32)
    count_values(np.ascontiguousarray(states), counts)
    if counts.sum() != states.size:
        wrong = states[(states < 0) | (states >= n_values)][0]
        raise FaultyPlugin(
            f"the move gave a site the value {wrong}; in this model a move sees the index of "
            f"each site's value, from 0 to {n_values - 1}"
        )
    return counts


def energy_function(groups: Iterable[Tables]) -> Callable[[Array], Array]:
    """Return a compiled function that gives the tables' part of H for each state."""
    passes = []
    for tables in groups:
        starts = (tables.kinds * tables.n_values**tables.width).astype(np.uint32)
        passes.append((tables.sites, starts, tables.energies.ravel(), tables.n_values))

    def energies(states: Array) -> Array:
        totals = np.zeros(len(states))
        for arguments in passes:
            add_table_entries(np.ascontiguousarray(states), *arguments, totals)
        return totals

    return energies


def weights_by_value(states: Array, weights: Array, n_values: int) -> Array:
    """Sum each row of `weights` over the sites of each value, shaped (value, row, state)."""
    totals = np.zeros((len(weights), len(states), n_values))
    for row, of_row in zip(weights, totals, strict=True):
        add_weights_by_value(np.ascontiguousarray(states), np.array(row, float), of_row)
    return np.moveaxis(totals, 2, 0)


def vector_sums(by_value: Array, vectors: Array) -> Array:
    """Return Σ_x by_value[x] vectors[x]. A first axis of components replaces that of the values."""
    # A plain loop adds in a fixed order, whereas a matrix product depends on the arrays' lengths.
    total = np.zeros((vectors.shape[1], *by_value.shape[1:]))
    for amounts, vector in zip(by_value, vectors, strict=True):
        total += np.multiply.outer(vector, amounts)
    return total


def overlaps(replicas: Array, vectors: Array) -> Array:
    """Return Σ v(x_i) · v(x'_i) / N for each pair of states, given as (replica, state, site)."""
    products = (vectors @ vectors.T).ravel()
    pairs_of_values = replicas[0].astype(np.uint8) * len(vectors) + replicas[1].astype(np.uint8)
    return products[pairs_of_values].mean(axis=1)
