"""qbsolv's QUBO files: `c` comments, `p qubo TOPOLOGY VARIABLES LINEAR PAIRS`, and rows `i j w`.

A file that was converted from bqpjson also has the comments `c scale : s` and `c offset : o`. Its
energy is H = s · (o + Σ w x_i x_j).
"""

import re

import numpy as np

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.columns import to_floats
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.formats.preamble import Preamble, is_title
from bmexplore.model.formats.rows import Rows, is_number, split_rows
from bmexplore.model.formats.slips import refuse_slips
from bmexplore.model.formats.term_table import parse_term_table
from bmexplore.model.listing import Listing

_PROGRAM_LINE = re.compile(r"p qubo \S+ ([0-9]{1,12}) ([0-9]{1,12}) ([0-9]{1,12})")
#: A comment such as `c scale : 2`. A spreadsheet may have added separators and quotes.
_SETTING = re.compile(
    r'[\s,;"]*[c#][\s,;"]*(?P<name>scale|offset)\b[\s,;":=]*(?P<value>.*?)[\s,;"]*', re.IGNORECASE
)


def read_qbsolv(file: ModelFile) -> Listing:
    """Return the listing of a qbsolv file. A number that stands in no row is no variable."""
    rows = split_rows(file.text, c_is_comment=True)
    program_row, n_rows_above = _find_program_line(rows)
    counts = _PROGRAM_LINE.fullmatch(" ".join(rows.words(program_row)))
    if counts is None:
        raise rows.fault(program_row, "it should be `p qubo TOPOLOGY VARIABLES LINEAR PAIRS`")
    max_variables, stated_linear, stated_pairs = (int(count) for count in counts.groups())

    table = parse_term_table(rows.starting_at(n_rows_above))
    table.rows.refuse(table.orders > 2, "it should be `i j w`")
    if file.form is None:
        refuse_slips(table, has_preamble=True)
    labels = table.sites.labels
    parts = table.parts(table.sites.indices)
    n_linear = sum(int((part.sites[:, 0] == part.sites[:, -1]).sum()) for part in parts)
    n_pairs = len(table.rows) - n_linear
    if (n_linear, n_pairs) != (stated_linear, stated_pairs) or len(labels) > max_variables:
        raise rows.fault(
            program_row,
            f"its count disagrees with the {len(labels):,} variables, {n_linear:,} linear terms "
            f"and {n_pairs:,} pairs below",
        )
    convention = settle_convention(file.convention, declared="qubo")
    notes = Preamble(n_rows_above, count_row=program_row).notes(rows)
    listing = Listing(labels, parts, convention, _setting(rows, "offset", 0.0), notes)
    return listing.with_file_scale(_setting(rows, "scale", 1.0))


def _find_program_line(rows: Rows) -> tuple[int, int]:
    """Return the row of the `p` line, and the number of rows above the first term."""
    program_row = None
    for row in range(len(rows)):
        if program_row is None and rows.words(row)[:2] == ["p", "qubo"]:
            program_row = row
        elif not is_title(rows, row):
            if program_row is None:
                raise rows.fault(row, "only comments may stand above the `p qubo` line")
            return program_row, row
    raise InputError("it holds no terms; each row should be `i j w`")


def _setting(rows: Rows, name: str, default: float) -> float:
    """Return the number in the comment `c NAME : NUMBER`. A comment in words is just a comment."""
    values = set()
    for comment in rows.comments:
        match = _SETTING.fullmatch(comment)
        if match is None or match["name"].lower() != name:
            continue
        value = match["value"]
        if is_number(value):
            values.add(float(to_floats(np.array([value]))[0]))
        elif re.match(r"[-+−.]?([0-9]|nan|inf)", value):
            raise InputError(f"the comment {comment.strip()!r:.60} should give one finite number")
    if len(values) > 1:
        raise InputError(f"its comments give the {name} as both {min(values)} and {max(values)}")
    return values.pop() if values else default
