"""Text as rows of cells, however it is separated."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.listing import MAX_TERMS

NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+−]?[0-9]+)?")
_COMMENT = re.compile(r"[ \t,;\"]*(#|%|//)")
_TRAILING_COMMENT = re.compile(r"(?<=[0-9])[ \t]+#([ \t].*|[^\s,;]*)$")
_QBSOLV = re.compile(r"^[ \t\"]*p[ \t,;]+qubo\b", re.MULTILINE)
_QBSOLV_COMMENT = re.compile(r"[ \t,;\"]*(#|%|//|c)")
_SPACED_NUMBERS = re.compile(r"(^|\t)[-+0-9.,]+ +[-+0-9.,]+ *(\t|$)")
_SAMPLE, _MAX_LINES = 200, MAX_TERMS + 10_000


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i is `cells[ends[i] - lengths[i] : ends[i]]`. Empty cells and rows are left out."""

    cells: Array
    ends: Array
    lengths: Array
    lines: Array  # the number of each row's line
    reach: Array  # each row's length with the empty cells before and within it
    separator: str | None
    source: Sequence[str]
    comments: Sequence[str]

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, row: int) -> list[str]:
        return self.cells[self.ends[row] - self.lengths[row] : self.ends[row]].tolist()

    def columns(self, row: int) -> list[str]:
        """A row with its empty cells."""
        return next(iter(_splitter(self.separator)([self.source[self.lines[row] - 1]])))

    def fault(self, row: int, cause: str) -> InputError:
        text = self.source[self.lines[row] - 1].strip()
        return InputError(f"line {self.lines[row]}, {text[:60]!r}: {cause}")


def split_rows(text: str) -> Rows:
    if text.count("\n") > _MAX_LINES:
        raise InputError(f"it has more lines than the limit of {MAX_TERMS:,} terms")
    lines, comments = text.split("\n"), []
    is_qbsolv = "qubo" in text and _QBSOLV.search(text)
    if is_qbsolv or any(mark in text for mark in ("#", "%", "//")):
        is_comment = (_QBSOLV_COMMENT if is_qbsolv else _COMMENT).match
        for index, line in enumerate(lines):
            if is_comment(line):
                comments.append(line)
                lines[index] = ""
            elif "#" in line:
                lines[index] = _TRAILING_COMMENT.sub("", line)
    separator = _separator(lines)
    cells: list[str] = []
    widths = []
    for row in _splitter(separator)(lines):
        cells += row
        widths.append(len(row))
    flat = np.array(cells, object)
    filled = np.flatnonzero(flat != "")
    line_of = np.repeat(np.arange(len(widths)), widths)[filled]
    used, lengths = np.unique(line_of, return_counts=True)
    ends = np.cumsum(lengths)
    reach = filled[ends - 1] + 1 - (np.cumsum(widths) - widths)[used]
    return Rows(flat[filled], ends, lengths, used + 1, reach, separator, lines, comments)


def _splitter(separator: str | None) -> Callable[[Iterable[str]], Iterable[list[str]]]:
    def split(lines: Iterable[str]) -> Iterable[list[str]]:
        for number, line in enumerate(lines, 1):
            if '"' not in line:
                yield [*map(str.strip, line.split(separator))] if separator else line.split()
                continue
            try:
                options = {"delimiter": separator or " ", "skipinitialspace": True}
                cells = next(csv.reader([line.strip(" ")], strict=True, **options))  # type: ignore[arg-type]
            except csv.Error as error:
                raise InputError(f"line {number} has broken quotes: {error}") from None
            yield [cell.strip() for cell in cells]

    return split


def _separator(lines: Sequence[str]) -> str | None:
    """The one that most rows have; None for spaces. A title must not decide it."""
    spread = [*lines[:: 1 + len(lines) // _SAMPLE], *lines[:_SAMPLE], *lines[-_SAMPLE:]]
    sample = [re.sub(r'"[^"]*"', "_", line).strip() for line in spread]
    sample = [line for line in sample if re.search(r"[0-9_][\s,;]*$", line)]

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(line)) for line in sample) > len(sample)

    def has_comma(line: str) -> bool:
        """Other than as the decimal point of a weight that follows a space, or in a label."""
        *sites, weight = line.split()
        spaced = sites and NUMBER.fullmatch(weight) and "," not in (sites[-1][-1], weight[0])
        decimal = "," not in weight or not any("," in site for site in sites)
        return "," in line and not (spaced and decimal)

    if mostly(lambda line: ";" in line):
        return ";"
    if mostly(lambda line: "\t" in line):
        # Only a label with a space in it tells tabs from any white space.
        mixed = any("\t" not in line or _SPACED_NUMBERS.search(line) for line in sample[-3:])
        return None if mixed or any(map(_SPACED_NUMBERS.search, sample)) else "\t"
    return "," if mostly(has_comma) else None
