"""Signs that bare columns are not the terms that they could be read as.

These checks only ever refuse. None of them chooses another reading, and `form=terms` skips them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.formats.columns import (
    INTEGER,
    are_consecutive,
    are_natural_numbers,
    matches,
    to_floats,
)
from bmexplore.model.formats.extra_columns import refuse_extra_column
from bmexplore.model.formats.headers import column_names, is_site_name, is_weight_name
from bmexplore.model.formats.preamble import Preamble, counts_in
from bmexplore.model.formats.rows import NUMBER, Rows
from bmexplore.model.formats.term_table import TermTable
from bmexplore.model.formats.text_matrix import find_matrix

#: Letters with which other programs begin their rows, as in `e 1 2` or `J 1 2 0.5`.
_ROW_TAGS = {"e", "a", "n", "v", "h", "J"}


def refuse_edges_between_names(rows: Rows) -> None:
    """Refuse rows such as `a b` and networkx's `1 2 {}`, which have no weight at their end."""
    if len(rows) == 0:
        return
    last_row = rows[len(rows) - 1]
    has_attributes = len(last_row) > 2 and last_row[2].startswith(("{}", "{'"))
    are_pairs = len(rows) > 1 and (rows.lengths == 2).all()
    if has_attributes or (are_pairs and not matches(NUMBER, rows.last_cells()).any()):
        raise InputError("it holds no terms, but looks like a list of edges; set form to edges")


def refuse_matrix(rows: Rows, preamble: Preamble) -> None:
    """Refuse a square table of numbers, unless its leading columns clearly hold sites."""
    matrix = find_matrix(rows)
    if matrix is None or not matches(NUMBER, pd.unique(matrix.cells.ravel())).all():
        return
    size = len(matrix.cells)
    if matrix.has_row_labels:
        is_doubtful = True
    elif size == 1 or _announces_terms(rows, preamble):
        is_doubtful = False
    else:
        square = to_floats(matrix.cells.ravel()).reshape(size, size)
        is_doubtful = not _is_plausible_as_terms(square)
    if is_doubtful:
        raise InputError("it looks like a matrix; if it is one, set form to matrix")


def _announces_terms(rows: Rows, preamble: Preamble) -> bool:
    """Return whether a header such as `i j w`, or a count line `n m`, stands above the rows."""
    names = column_names(rows, preamble)
    if names and is_weight_name(names[-1]) and is_site_name(names[0]):
        return True
    if preamble.count_row is None:
        return False
    counts = counts_in(rows, preamble.count_row)
    return len(counts) == 2 and counts[0] != counts[1]


def _is_plausible_as_terms(square: Array) -> bool:
    """Return whether a square table is more like terms than a matrix, as a triangle's links are."""
    size = len(square)
    sites = square[:, :-1]
    weights = square[:, -1]
    if size == 2 and are_natural_numbers(square):
        return True  # The check for edges refuses this table, and names both forms.
    if not are_natural_numbers(sites):
        return False
    if size > 2 and _is_complete_cell(sites) and square.diagonal().any():
        return True
    is_triangular = not np.tril(square, -1).any() or not np.triu(square, 1).any()
    is_symmetric = (square == square.T).all()
    if is_triangular or is_symmetric:
        return False
    only_weights_are_fractions = (weights != weights.round()).any()
    return bool(only_weights_are_fractions) or _are_plausible_integer_terms(sites, weights)


def _is_complete_cell(sites: Array) -> bool:
    """Return whether n rows are the n ways to leave out one of n sites, as a triangle's are."""
    terms = {frozenset(row) for row in sites.tolist()}
    size = len(sites)
    have_all_sites_but_one = all(len(term) == size - 1 for term in terms)
    return have_all_sites_but_one and len(terms) == size and len(np.unique(sites)) == size


def _are_plausible_integer_terms(sites: Array, weights: Array) -> bool:
    """Judge a square table of whole numbers by the habits with which people write terms."""
    size = len(sites)
    labels = np.unique(sites)
    if size == 2:
        return labels.tolist() in ([0, 1], [1, 2])
    terms = {frozenset(row) for row in sites.tolist()}
    repeat_a_term = len(terms) < size
    # Among pairs, `i i w` is a field. Longer terms have no reason to repeat a site.
    repeat_a_site = size > 3 and any(len(term) < size - 1 for term in terms)
    if repeat_a_term or repeat_a_site:
        return False
    if len(np.unique(np.abs(weights))) == 1:  # The weights are all J, or ±J.
        return True
    share_their_sites = len(labels) <= size + 1
    sites_ascend = bool((np.diff(sites, axis=1) > 0).all())
    habits = [share_their_sites, sites_ascend, are_consecutive(labels)]
    return sum(habits) >= 2


def refuse_other_tables(table: TermTable, names: Sequence[str]) -> None:
    """Refuse what looks like edges, clauses or pairs with extra columns. `names` is the header."""
    _refuse_fractions_as_sites(table)
    _refuse_tagged_rows(table)
    _refuse_clauses(table)
    order = table.orders[0]
    if (table.orders != order).any():
        return
    header_names_weight = len(names) > 0 and is_weight_name(names[-1])
    header_names_terms = header_names_weight and all(is_site_name(name) for name in names[:-1])
    if order == 1 and not header_names_weight:
        _refuse_edges(table)
    if order > 2 and not header_names_terms:
        refuse_extra_column(table)


def _refuse_fractions_as_sites(table: TermTable) -> None:
    texts = table.sites.texts
    if table.sites.are_integers:
        return
    is_number = matches(NUMBER, texts)
    is_fraction = is_number & np.array(["." in text or "," in text for text in texts])
    # Labels such as 1.1, 1.2 and 2.1 are fine, if all labels are so and the rows share them.
    is_shared = np.bincount(table.sites.text_indices) > 1
    has_negative_site = any(text.startswith("-") for text in texts)
    if is_fraction.all() and not has_negative_site and is_shared.mean() >= 0.5:
        return
    table.rows.refuse(
        table.rows_with(is_fraction),
        "a site is a fraction; the one weight must come last, and a matrix needs form matrix",
    )


def _refuse_tagged_rows(table: TermTable) -> None:
    """Refuse rows that are one of `_ROW_TAGS` and then numbers."""
    if table.sites.are_integers or table.orders.min() < 2:
        return
    rows = table.rows
    first_cells = set(rows.cells[rows.ends - rows.lengths])
    words = set(table.sites.texts[~matches(INTEGER, table.sites.texts)])
    if len(rows) > 1 and first_cells == words and words <= _ROW_TAGS:
        raise rows.fault(
            0, "every row begins with a letter, which would be a site; a DIMACS file needs a p line"
        )


def _refuse_clauses(table: TermTable) -> None:
    every_row_ends_in_zero = (table.rows.last_cells() == "0").all()
    if len(table.rows) < 2 or not every_row_ends_in_zero:
        return
    has_negation = any(text.startswith("-") for text in table.sites.texts)
    if has_negation or table.orders.max() > 2:
        raise InputError(
            "every row ends in 0, as clauses do; a formula needs its `p cnf` or `p wcnf` line"
        )


def _refuse_edges(table: TermTable) -> None:
    """Refuse two columns whose second could hold sites, and not fields."""
    second_column = table.rows.last_cells()
    if table.sites.are_integers:
        # `3 1.0` is a field, but numpy writes the edge (3, 1) as `3.0 1.0`.
        sites_are_plain = matches(INTEGER, table.sites.texts).all()
        is_spelt_alike = not sites_are_plain or matches(INTEGER, second_column).all()
        could_be_edges = is_spelt_alike and are_natural_numbers(table.weights)
    else:
        could_be_edges = pd.Index(second_column).isin(table.sites.texts).any()
    if could_be_edges:
        raise InputError(
            "it looks like edges without weights, and as terms it would be fields alone; "
            "if it lists edges, set form to edges, and if it is a matrix, to matrix"
        )
