"""Single rows that can be read as terms, but are more likely slips of the pen."""

import re

import numpy as np
import pandas as pd

from bmexplore.model.formats.columns import INTEGER, matches
from bmexplore.model.formats.rows import NUMBER
from bmexplore.model.formats.term_table import TermTable

_SEVERAL_INTEGERS = re.compile(r"[0-9]+([\s,;]+[0-9]+)+")


def refuse_slips(table: TermTable, has_preamble: bool) -> None:
    """Refuse a single row that is more likely a slip than a term."""
    _refuse_lost_weights(table)
    if table.sites.are_integers:
        return
    if matches(INTEGER, table.sites.texts).any():
        table.rows.refuse(
            table.rows_with(matches(_SEVERAL_INTEGERS, table.sites.texts)),
            "it uses a different separator from the other rows",
        )
    _refuse_remarks(table, has_preamble)


def _refuse_lost_weights(table: TermTable) -> None:
    """Refuse a short row that ends in the label of a site, such as `1 3` among rows `1 2 0.5`."""
    rows = table.rows
    is_short = table.orders < table.orders.max()
    if not is_short.any():
        return
    n_columns = rows.last_columns.max()
    ends_in_label = pd.Index(rows.last_cells()).isin(table.sites.texts)
    is_doubtful = is_short & ends_in_label & (rows.last_columns < n_columns)
    is_lone_exception = is_short.sum() == 1 and len(rows) >= 10
    if not is_lone_exception:
        # Short rows are normal in this file, so only an empty cell at the end is suspect.
        for row in np.flatnonzero(is_doubtful).tolist():
            is_doubtful[row] = len(rows.with_empty_cells(row)) >= n_columns
    rows.refuse(is_doubtful, "its weight may be missing; if not, write it with a decimal point")


def _refuse_remarks(table: TermTable, has_preamble: bool) -> None:
    """Refuse a first or last row, such as `total 5`, whose words occur nowhere else."""
    if len(table.rows) < 3:
        return
    is_word = ~matches(NUMBER, table.sites.texts)
    uses = np.bincount(table.sites.text_indices)
    has_word = table.rows_with(is_word)
    has_unique_word = table.rows_with(is_word & (uses == 1))
    words_are_rare = has_word.sum() <= 2 and (~has_word).sum() >= 2
    shares_no_site = ~table.rows_with(uses > 1)
    has_unique_order = np.bincount(table.orders)[table.orders] == 1

    is_at_an_end = np.zeros(len(table.rows), bool)
    is_at_an_end[0] = not has_preamble
    is_at_an_end[-1] = True
    stands_out = words_are_rare | (shares_no_site & has_unique_order)
    table.rows.refuse(
        is_at_an_end & has_unique_word & stands_out,
        "it could be a term or a remark; begin a remark with #",
    )
