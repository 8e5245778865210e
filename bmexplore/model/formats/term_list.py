"""Bare columns as terms: each row is some sites and then a weight. dimod's COO is of this form."""

from collections.abc import Iterator
from contextlib import contextmanager

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats import doubts
from bmexplore.model.formats.headers import check_commented_header, check_header, column_names
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.formats.preamble import (
    Preamble,
    counted_variables,
    counts_in,
    declared_convention,
    is_title,
)
from bmexplore.model.formats.rows import Rows, split_rows
from bmexplore.model.formats.slips import refuse_slips
from bmexplore.model.formats.term_table import TermTable, parse_term_table
from bmexplore.model.listing import Listing

_COUNT_ADVICE = "Correct or remove it; if it is a field, write it as `i i w`"


def read_term_list(file: ModelFile) -> Listing:
    """Return the listing of rows of terms.

    Almost any table can be read as some terms. Unless the user set `form`, a file is therefore
    refused if it is more likely to be something else.
    """
    is_trusted = file.form == "terms"
    rows = split_rows(file.text)
    declared = declared_convention(rows)
    preamble = _find_preamble(rows, is_trusted)
    if is_trusted:
        table = parse_term_table(rows.starting_at(preamble.n_rows))
    else:
        table = _parse_unless_doubtful(rows, preamble, declares_vartype=declared is not None)
    variables = counted_variables(rows, preamble, table.sites, _COUNT_ADVICE)
    return Listing(
        variables.labels,
        table.parts(variables.indices),
        settle_convention(file.convention, declared),
        notes=[*preamble.notes(rows), *variables.notes],
    )


def _parse_unless_doubtful(rows: Rows, preamble: Preamble, declares_vartype: bool) -> TermTable:
    doubts.refuse_edges_between_names(rows)
    if not declares_vartype:
        with _naming_form():
            doubts.refuse_matrix(rows, preamble)
    table = parse_term_table(rows.starting_at(preamble.n_rows))
    with _naming_form():
        check_header(rows, preamble)
        check_commented_header(table.rows)
        doubts.refuse_other_tables(table, column_names(rows, preamble))
        refuse_slips(table, has_preamble=preamble.n_rows > 0)
    return table


@contextmanager
def _naming_form() -> Iterator[None]:
    """Add to any refusal how the user can overrule it."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error}. If every row really is sites and then a weight, set form to terms"
        ) from None


def _find_preamble(rows: Rows, is_trusted: bool) -> Preamble:
    count_row = None
    for row in range(len(rows)):
        if is_title(rows, row):
            continue
        if count_row is not None or not _is_count_line(rows, row, is_trusted):
            return Preamble(row, count_row)
        count_row = row
    return Preamble(len(rows), count_row)


def _is_count_line(rows: Rows, row: int, is_trusted: bool) -> bool:
    """Return whether a row is the count line. `n m` could also be a field m on the site n."""
    counts = counts_in(rows, row)
    if len(counts) < 2:
        return len(counts) == 1
    below = rows.starting_at(row + 1)
    is_field = below.lengths == 2
    if not is_field.any():
        return True

    n_variables, n_rows = counts
    labels = set(below.leading_cells())
    counts_agree = n_rows == len(below) and n_variables >= len(labels)
    # Above nothing but fields, one more field is as likely as a count with isolated variables.
    is_ambiguous = counts_agree and n_variables > len(labels) and is_field.all()
    if is_trusted:
        return counts_agree and not is_ambiguous
    if is_ambiguous:
        raise rows.fault(
            row,
            "it could be a count line or a field; set form to terms if it is a field, "
            "and to edges if the rows below are edges",
        )
    # A count line that disagrees with the rows is refused later, so that it never becomes a field.
    return n_rows == len(below) or n_variables == len(labels) or str(n_variables) not in labels
