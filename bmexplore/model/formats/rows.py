"""Text as rows of cells, whether spaces, tabs, commas or semicolons separate them."""

import csv
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.formats.model_file import line_fault
from bmexplore.model.listing import MAX_TERMS

#: A number as people write it, with a decimal point or comma, and a hyphen or a true minus sign.
NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+−]?[0-9]+)?")
#: A spreadsheet may put separators and quotes before the mark of a comment.
_COMMENT = re.compile(r"[ \t,;\"]*(#|%|//)")
_COMMENT_OR_C = re.compile(r"[ \t,;\"]*(#|%|//|c)")
_TRAILING_COMMENT = re.compile(r"(?<=[0-9])[ \t]+#([ \t].*|[^\s,;]*)$")
_QUOTED = re.compile(r'"[^"]*"')
#: A line that ends in a digit or in a quoted cell, which has been replaced by an underscore.
_ENDS_LIKE_DATA = re.compile(r"[0-9_][\s,;]*$")
_SPACED_NUMBERS = re.compile(r"(^|\t)[-+0-9.,]+ +[-+0-9.,]+ *(\t|$)")
_SAMPLE_LINES = 200
_MAX_LINES = MAX_TERMS + 10_000


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a text, without comments, blank lines and empty cells.

    The cells of all rows lie end to end in one array, so that a million rows need no Python loop.
    """

    cells: Array
    #: For each row, the position in `cells` just after its last cell.
    ends: Array
    #: For each row, its number of cells.
    lengths: Array
    #: For each row, the column of its last cell, counted from 1 with the empty cells included.
    last_columns: Array
    #: For each row, the number of its line, counted from 1.
    line_numbers: Array
    #: None stands for any white space.
    separator: str | None
    lines: Sequence[str]
    comments: Sequence[str]

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, row: int) -> list[str]:
        end = self.ends[row]
        return self.cells[end - self.lengths[row] : end].tolist()

    def words(self, row: int) -> list[str]:
        """Return a row's cells, split further at any spaces inside them."""
        return " ".join(self[row]).split()

    def with_empty_cells(self, row: int) -> list[str]:
        """Return a row's cells, the empty ones included."""
        line = self.lines[self.line_numbers[row] - 1]
        return next(_split_lines([line], self.separator))

    def starting_at(self, first: int) -> "Rows":
        """Return the rows from `first` onwards."""
        skipped_cells = self.ends[first - 1] if first > 0 else 0
        return dataclasses.replace(
            self,
            cells=self.cells[skipped_cells:],
            ends=self.ends[first:] - skipped_cells,
            lengths=self.lengths[first:],
            last_columns=self.last_columns[first:],
            line_numbers=self.line_numbers[first:],
        )

    def last_cells(self) -> Array:
        """Return the last cell of each row."""
        return self.cells[self.ends - 1]

    def leading_cells(self) -> Array:
        """Return all the cells but the last of each row, end to end."""
        return np.delete(self.cells, self.ends - 1)

    def fault(self, row: int, cause: str) -> InputError:
        """Return an error that quotes the line of a row."""
        number = self.line_numbers[row]
        return line_fault(number, self.lines[number - 1], cause)

    def refuse(self, is_wrong: Array, cause: str) -> None:
        """Raise an error for the first wrong row, if there is one.

        `is_wrong` has one truth value for each row, or a row of them for each row.
        """
        if is_wrong.any():
            raise self.fault(np.argwhere(is_wrong)[0, 0], cause)


def is_number(text: str) -> bool:
    """Return whether a cell is a finite number."""
    return NUMBER.fullmatch(text) is not None


def split_rows(text: str, c_is_comment: bool = False) -> Rows:
    """Return the rows of a text. `c_is_comment` says that a `c` also begins a comment line."""
    if text.count("\n") > _MAX_LINES:
        raise InputError(f"it has more lines than the limit of {MAX_TERMS:,} terms")
    lines = text.split("\n")
    comments: list[str] = []
    if c_is_comment:
        comments = _blank_out_comments(lines, _COMMENT_OR_C)
    elif any(mark in text for mark in ("#", "%", "//")):
        comments = _blank_out_comments(lines, _COMMENT)
    separator = _find_separator(lines)

    cell_list: list[str] = []
    line_widths = []
    for cells in _split_lines(lines, separator):
        cell_list += cells
        line_widths.append(len(cells))
    all_cells = np.array(cell_list, object)
    widths = np.array(line_widths)
    line_starts = np.cumsum(widths) - widths

    filled = np.flatnonzero(all_cells != "")
    line_of_cell = np.repeat(np.arange(len(widths)), widths)[filled]
    used_lines, lengths = np.unique(line_of_cell, return_counts=True)
    ends = np.cumsum(lengths)
    return Rows(
        cells=all_cells[filled],
        ends=ends,
        lengths=lengths,
        last_columns=filled[ends - 1] - line_starts[used_lines] + 1,
        line_numbers=used_lines + 1,
        separator=separator,
        lines=lines,
        comments=comments,
    )


def _blank_out_comments(lines: list[str], comment: re.Pattern[str]) -> list[str]:
    """Remove the comments from `lines`, in place, and return those that filled a whole line."""
    comments = []
    for index, line in enumerate(lines):
        if comment.match(line):
            comments.append(line)
            lines[index] = ""
        elif "#" in line:
            lines[index] = _TRAILING_COMMENT.sub("", line)
    return comments


def _split_lines(lines: Iterable[str], separator: str | None) -> Iterator[list[str]]:
    """Yield the cells of each line. Only a line with quotes needs the slower csv module."""
    for number, line in enumerate(lines, 1):
        if '"' in line:
            reader = csv.reader(
                [line.strip(" ")], delimiter=separator or " ", skipinitialspace=True, strict=True
            )
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(f"line {number} has broken quotes: {error}") from None
            yield [cell.strip() for cell in cells]
        elif separator is None:
            yield line.split()
        else:
            yield [cell.strip() for cell in line.split(separator)]


def _find_separator(lines: Sequence[str]) -> str | None:
    """Return the separator that most rows have, or None for white space."""
    sample = _sample_of_data(lines)

    def holds_for_most(test: Callable[[str], bool]) -> bool:
        return 2 * sum(test(line) for line in sample) > len(sample)

    if holds_for_most(lambda line: ";" in line):
        return ";"
    if holds_for_most(lambda line: "\t" in line):
        # Tabs differ from white space only in that a label may then hold a space. If spaces also
        # separate some cells, white space is the separator.
        last_lines_have_tabs = all("\t" in line for line in sample[-3:])
        has_spaced_numbers = any(_SPACED_NUMBERS.search(line) for line in sample)
        return "\t" if last_lines_have_tabs and not has_spaced_numbers else None
    return "," if holds_for_most(_has_separating_comma) else None


def _sample_of_data(lines: Sequence[str]) -> list[str]:
    """Return some lines from all over the text. Titles are left out, as they must not decide."""
    stride = 1 + len(lines) // _SAMPLE_LINES
    chosen = [*lines[::stride], *lines[:_SAMPLE_LINES], *lines[-_SAMPLE_LINES:]]
    unquoted = [_QUOTED.sub("_", line).strip() for line in chosen if line.strip()]
    data = [line for line in unquoted if _ENDS_LIKE_DATA.search(line)]
    return data or unquoted  # Edges between named vertices end in no number at all.


def _has_separating_comma(line: str) -> bool:
    """Return whether a line has a comma that is neither a decimal comma nor part of a label."""
    if "," not in line:
        return False
    *sites, weight = line.split()
    if not sites or not is_number(weight):
        return True
    if sites[-1].endswith(",") or weight.startswith(","):
        return True
    # The line is either like `a b 0,5` or like `0,1 0,2 0.5`, unless it has both kinds of comma.
    return "," in weight and any("," in site for site in sites)
