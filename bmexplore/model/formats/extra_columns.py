"""Telling terms of three or more sites from pairs with an extra column, when no header says.

Sites play the same part in every column of true terms. A column of couplings, years or row numbers
has values of another kind than the first two columns have.
"""

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.formats.columns import INTEGER, are_consecutive, are_natural_numbers, matches
from bmexplore.model.formats.rows import NUMBER
from bmexplore.model.formats.term_table import TermTable

_YEARS = (1800, 2100)
_UNIX_TIMES = (5e8, 5e9)


def refuse_extra_column(table: TermTable) -> None:
    """Refuse a table whose terms all have one order above two, if a column seems to be extra."""
    order = int(table.orders[0])
    position = _find_extra_column(table, order)
    if position is not None:
        raise InputError(
            f"each row would be a term of {order} sites, but column {position + 1} looks like an "
            "extra column; keep only the sites and one weight, or for a matrix set form to matrix"
        )


def _find_extra_column(table: TermTable, order: int) -> int | None:
    """Return the position, from 0, of the first column that seems to be extra."""
    columns = table.sites.indices.reshape(-1, order).T
    if _counts_the_rows(columns):
        return 0
    for position in range(2, order):
        if (
            _has_few_values(columns, position)
            or _repeats_a_site(columns, position)
            or _is_spelt_otherwise(table, position)
            or _has_another_range(table, columns, position)
        ):
            return position
    return order if _are_dates(table.weights) else None


def _counts_the_rows(columns: Array) -> bool:
    """Return whether the first column runs 0, 1, 2, ... beyond the sites of the other columns."""
    first = columns[0]
    is_counting = len(first) > 3 and first[0] <= 1 and (np.diff(first) == 1).all()
    return bool(is_counting and columns[1:].max() < first[-1])


def _has_few_values(columns: Array, position: int) -> bool:
    """Return whether a column has far fewer values than the first two, as one of ±J has."""
    n_values = max(len(np.unique(columns[position])), 2)
    return all(len(np.unique(column)) >= 3 * n_values for column in columns[:2])


def _repeats_a_site(columns: Array, position: int) -> bool:
    """Return whether a column repeats a site of its row, other than as padding.

    Padding repeats the site just before it, and a padded table has fields such as `i i i w`.
    """
    is_repeat = (columns[position] == columns[:position]).any(axis=0)
    has_padded_fields = (columns[0] == columns[1]).any()
    if has_padded_fields:
        is_repeat &= columns[position] != columns[position - 1]
    return bool(is_repeat.any())


def _is_spelt_otherwise(table: TermTable, position: int) -> bool:
    """Return whether a column has numbers beside names, or 1.0 beside 1."""
    sites = table.sites
    text_indices = sites.text_indices.reshape(len(table.rows), -1)
    if sites.are_integers:
        is_like_a_site = matches(INTEGER, sites.texts)[text_indices]
    else:
        is_like_a_site = ~matches(NUMBER, sites.texts)[text_indices]
    return bool(is_like_a_site[:, :2].all() and not is_like_a_site[:, position].any())


def _has_another_range(table: TermTable, columns: Array, position: int) -> bool:
    """Return whether a column's numbers lie mostly outside those of the other columns."""
    if not table.sites.are_integers:
        return False
    labels = np.array(table.sites.labels)
    has_negative_values = labels[columns[position].min()] < 0
    if are_consecutive(labels):
        # Gauge or ancilla spins have a range of their own too, but leave no gap.
        return bool(has_negative_values and labels[columns[:2].min()] >= 0)
    if has_negative_values:
        return True
    if len(np.intersect1d(columns[0], columns[1])) == 0:
        return False  # Each column may hold one sublattice.
    is_foreign = ~np.isin(np.unique(columns[position]), np.delete(columns, position, axis=0))
    return bool(is_foreign.all() or (is_foreign.sum() >= 5 and is_foreign.mean() > 0.6))


def _are_dates(weights: Array) -> bool:
    if not are_natural_numbers(weights):
        return False
    return any(
        low <= weights.min() and weights.max() <= high for low, high in (_YEARS, _UNIX_TIMES)
    )
