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
    has_attributes = len(last_row) > 2 and last_row[2].startswith("{")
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
        is_doubtful = not _has_sites_in_front(to_floats(matrix.cells.ravel()).reshape(size, size))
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


def _has_sites_in_front(square: Array) -> bool:
    """Return whether a square table is plausible as terms, as the three links of a triangle are."""
    size = len(square)
    sites = square[:, :-1]
    if size == 2 and are_natural_numbers(square):
        return True  # This is left to the check for edges.
    if not are_natural_numbers(sites):
        return False
    weights = square[:, -1]
    is_symmetric = (square == square.T).all()
    labels = np.unique(sites)
    if (weights != weights.round()).any():  # Only the last column has fractions.
        return True
    if size == 2:
        return labels.tolist() in ([0, 1], [1, 2])
    terms = [frozenset(row) for row in sites.tolist()]
    terms_differ = len(set(terms)) == size
    have_no_repeated_site = all(len(term) == size - 1 for term in terms)
    if terms_differ and have_no_repeated_site and len(labels) == size:
        # Each term leaves out one site. Only an adjacency matrix is as likely to look like this.
        return bool(square.diagonal().any()) or not is_symmetric
    is_triangular = not np.tril(square, -1).any() or not np.triu(square, 1).any()
    if is_triangular or is_symmetric:
        return False
    if not terms_differ or (size > 3 and not have_no_repeated_site):
        return False
    if len(np.unique(np.abs(weights))) == 1:  # The weights are all J, or ±J.
        return True
    share_sites = len(labels) <= size + 1
    sites_ascend = bool((np.diff(sites, axis=1) > 0).all())
    if are_consecutive(labels):
        return share_sites or sites_ascend
    return share_sites and sites_ascend


def refuse_other_tables(table: TermTable, names: Sequence[str]) -> None:
    """Refuse what looks like edges, clauses or pairs with extra columns. `names` is the header."""
    _refuse_fractions_as_sites(table)
    _refuse_tagged_rows(table)
    _refuse_clauses(table)
    order = table.orders[0]
    if (table.orders != order).any():
        return
    if order == 1 and not (names and is_weight_name(names[-1])):
        _refuse_edges(table)
    header_names_sites = bool(names) and all(is_site_name(name) for name in names[:-1])
    if order > 2 and not (header_names_sites and is_weight_name(names[-1])):
        refuse_extra_column(table)


def _refuse_fractions_as_sites(table: TermTable) -> None:
    texts = table.sites.texts
    if table.sites.are_integers:
        return
    is_number = matches(NUMBER, texts)
    is_fraction = is_number & np.array(["." in text or "," in text for text in texts])
    # Labels such as 1.1, 1.2 and 2.1 are fine, if all labels are so and the rows share them.
    uses = np.bincount(table.sites.text_indices)
    is_negative = np.array([text.startswith("-") for text in texts])
    if is_fraction.all() and not is_negative.any() and 2 * (uses > 1).sum() >= len(texts):
        return
    table.rows.refuse(
        table.rows_with(is_fraction),
        "a site is a fraction; the one weight must come last, and a matrix needs form matrix",
    )


def _refuse_tagged_rows(table: TermTable) -> None:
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
    if len(table.rows) < 2 or table.weights.any() or (table.rows.last_cells() != "0").any():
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
