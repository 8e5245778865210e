"""What stands above the rows of data: titles, a header row, a count line and a vartype."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.conventions import CONVENTION_OF_DIMOD_VARTYPE
from bmexplore.model.formats.columns import Sites
from bmexplore.model.formats.rows import Rows, is_number
from bmexplore.model.listing import require_few_variables

_COUNT = re.compile(r"[0-9]{1,12}")
_VARTYPE = re.compile(r"vartype\W+(\w+)", re.IGNORECASE)
#: This many cells below a row are searched for the row's labels.
_LOOKAHEAD = 10_000
#: A long text without any numbers is refused after this many rows, and not searched to its end.
_MAX_TITLES = 2000


@dataclass(frozen=True)
class Preamble:
    """The first `n_rows` rows of a text, which hold no data."""

    n_rows: int
    #: The row that states the counts, if there is one. All the other rows are titles.
    count_row: int | None

    @property
    def header_row(self) -> int | None:
        """The last title, which may name the columns."""
        titles = [row for row in range(self.n_rows) if row != self.count_row]
        return titles[-1] if titles else None

    def notes(self, rows: Rows) -> list[str]:
        """Return notes that tell the user the role of each line that holds no data."""
        notes = []
        for row in range(self.n_rows):
            role = "the counts" if row == self.count_row else "a title or header"
            notes.append(f"line {rows.line_numbers[row]} is {role}")
        if rows.comments:
            notes.append(f"comment lines: {len(rows.comments):,}")
        return notes


@dataclass(frozen=True, eq=False)
class Variables:
    """The labels of a file's variables, and the index among them of each site in the file."""

    labels: Sequence[Hashable]
    indices: Array
    notes: Sequence[str] = ()


def declared_convention(rows: Rows) -> str | None:
    """Return the convention of a comment such as `# vartype: SPIN`, as dimod writes it."""
    stated = set()
    for comment in rows.comments:
        match = _VARTYPE.search(comment)
        if match is not None:
            stated.add(match[1].upper())
    if not stated:
        return None
    if len(stated) > 1 or not stated.issubset(CONVENTION_OF_DIMOD_VARTYPE):
        raise InputError(f"its vartype must be SPIN or BINARY, not {' and '.join(sorted(stated))}")
    return CONVENTION_OF_DIMOD_VARTYPE[stated.pop()]


def is_title(rows: Rows, row: int) -> bool:
    """Return whether a row ends in no number, and is not a row of data with a broken weight."""
    if row >= _MAX_TITLES:
        return False
    *sites, last = rows[row]
    if is_number(last) or last.lower().lstrip("+-") in ("nan", "inf"):
        return False
    # A row of one cell may be data that is separated otherwise than the other rows.
    leading = sites or re.split(r"[\s,;]+", last)[:-1]
    if leading and all(is_number(cell) for cell in leading):
        return False
    return not occurs_below(rows, row, sites)


def occurs_below(rows: Rows, row: int, cells: Sequence[str]) -> bool:
    """Return whether any of `cells` also stands in the rows just below `row`."""
    below = rows.cells[rows.ends[row] : rows.ends[row] + _LOOKAHEAD]
    return not set(cells).isdisjoint(below)


def counts_in(rows: Rows, row: int) -> list[int]:
    """Return [n] or [n, m] if a row has the shape of a count line, and otherwise an empty list."""
    words = rows.words(row)
    if len(words) > 2 or not all(_COUNT.fullmatch(word) for word in words):
        return []
    has_rows_below = row + 1 < len(rows)
    return [int(word) for word in words] if int(words[0]) > 0 and has_rows_below else []


def counted_variables(rows: Rows, preamble: Preamble, sites: Sites, advice: str) -> Variables:
    """Check the count line, if there is one, and return the variables that it implies.

    The count n may include isolated variables, which stand in no row. The labels are then 1 to n,
    or 0 to n − 1 if the label 0 is used. `advice` ends the message if the counts disagree.
    """
    if preamble.count_row is None:
        return Variables(sites.labels, sites.indices)
    counts = counts_in(rows, preamble.count_row)
    n_stated = counts[0]
    n_used = len(sites.labels)
    n_rows = len(rows) - preamble.n_rows
    if len(counts) == 2:
        is_credible = counts[1] == n_rows
    else:
        # A lone number could also be the number of rows, or a title such as a year.
        is_credible = n_stated == n_used or (n_stated != n_rows and n_stated <= 2 * n_used)
    if is_credible and n_stated == n_used:
        return Variables(sites.labels, sites.indices)

    first = first_label(sites, n_stated)
    if not is_credible or first is None:
        raise rows.fault(
            preamble.count_row,
            f"as a count line it disagrees with the {n_used:,} variables and {n_rows:,} rows "
            f"below. {advice}",
        )
    require_few_variables(n_stated)
    labels = range(first, first + n_stated)
    indices = np.array(sites.labels)[sites.indices] - first
    note = f"{n_stated - n_used:,} of the variables {first} to {labels[-1]} appear in no row"
    return Variables(labels, indices, [note])


def first_label(sites: Sites, count: int) -> int | None:
    """Return 1 or 0 if `count` labels that start there include all the sites, and else None."""
    if not sites.are_integers:
        return None
    for first in (1, 0):
        numbered = range(first, first + count)
        if sites.labels[0] in numbered and sites.labels[-1] in numbered:
            return first
    return None
