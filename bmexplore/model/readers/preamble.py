"""What stands above a list of terms: titles, a header row, a count line, and declarations."""

import re
from dataclasses import dataclass, field

from bmexplore.errors import InputError
from bmexplore.model.objects import DECLARED_BY_VARTYPE
from bmexplore.model.readers.rows import NUMBER, Rows

_COUNT = re.compile(r"[0-9]{1,12}")
_VARTYPE = re.compile(r"vartype\W+(\w+)", re.IGNORECASE)
_WEIGHT = re.compile(r"J|K|(?i:w|q|weights?|couplings?|coeff(icient)?s?|bias(es)?|val(ue)?)")
_INDEX = re.compile(r"(?i:|index|idx|id|row|no\.?|unnamed: 0)")


@dataclass
class Preamble:
    """`start` is the first row of terms, and the others name rows."""

    start: int = 0
    titles: list[int] = field(default_factory=list)
    count_line: int | None = None
    program_line: int | None = None  # qbsolv's
    declared: str | None = None


def read_preamble(rows: Rows) -> Preamble:
    found = Preamble(declared=_declared(rows))
    while found.start < len(rows):
        row, cells = found.start, rows[found.start]
        words = " ".join(cells).split()
        if words[:2] == ["p", "qubo"] and found.program_line is None:
            if len(words) != 6 or not all(map(_COUNT.fullmatch, words[3:])):
                raise rows.fault(row, "it should be `p qubo TOPOLOGY VARIABLES LINEAR PAIRS`")
            found.program_line, found.declared = row, "qubo"
        elif not NUMBER.fullmatch(cells[-1]) and not _is_broken_term(rows, row):
            found.titles.append(row)
        elif found.count_line is found.program_line is None and _is_count_line(rows, row):
            found.count_line = row
        else:
            break
        found.start += 1
    if found.titles and found.start < len(rows):
        _check_header(rows, found.titles[-1], found.start)
    return found


def _declared(rows: Rows) -> str | None:
    if any(line.startswith("%%MatrixMarket") for line in rows.comments[:1]):
        raise InputError("it is a Matrix Market file; read it with scipy, and save it as .npz")
    stated = {match[1].upper() for line in rows.comments if (match := _VARTYPE.search(line))}
    if len(stated) > 1 or stated - set(DECLARED_BY_VARTYPE):
        raise InputError(f"its vartype must be SPIN or BINARY, not {' and '.join(sorted(stated))}")
    return DECLARED_BY_VARTYPE[stated.pop()] if stated else None


def _is_broken_term(rows: Rows, row: int) -> bool:
    """Whether a row that ends in no number begins like a term, and so is no title."""
    *sites, last = rows[row]
    if all(map(NUMBER.fullmatch, sites or re.split(r"[\s,;]+", last)[:-1] or [last])):
        return True
    below = rows.cells[rows.ends[row] : rows.ends[row] + 10_000]
    return last.lower().lstrip("+-") in ("nan", "inf") or bool({*sites} & {*below})


def _is_count_line(rows: Rows, row: int) -> bool:
    """`n m` could also be a field m on the site n. It is that only if it cannot be a count."""
    cells = " ".join(rows[row]).split()
    if len(cells) > 2 or not all(map(_COUNT.fullmatch, cells)) or row + 1 == len(rows):
        return False
    if len(cells) == 1 or not (rows.lengths[row + 1 :] == 2).any():
        return int(cells[0]) > 0
    is_site = rows.cells != ""
    is_site[: rows.ends[row]] = is_site[rows.ends - 1] = False
    labels = set(rows.cells[is_site])
    fits = int(cells[0]) == len(labels) or int(cells[1]) == len(rows) - row - 1
    return int(cells[0]) > 0 and (fits or cells[0] not in labels)


def _check_header(rows: Rows, header: int, first: int) -> None:
    """Columns are read by position, so a header that says otherwise must not be passed over."""
    names, values = rows.columns(header), rows.columns(first)
    while not names[-1]:
        names.pop()
    longest = rows.reach[first:].max()
    if len(names) != longest:
        if 1 < len(names) < longest and _WEIGHT.fullmatch(names[-1]) and rows.separator:
            raise rows.fault(
                first + int(rows.reach[first:].argmax()),
                f"it has more cells than the header on line {rows.lines[header]}",
            )
        return
    if not _WEIGHT.fullmatch(names[-1]) and any(map(_WEIGHT.fullmatch, names)):
        if names[-1] != "h":
            raise rows.fault(header, "the weight must be the last column")
        raise rows.fault(header, "give each field a row of its own, as `i i w`")
    if _INDEX.fullmatch(names[0]) and values[0] and len(names) > 3:
        raise rows.fault(header, "the first column seems to number the rows; remove it")
