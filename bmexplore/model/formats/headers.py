"""Header rows. Columns are read by position, so a header that says otherwise is refused."""

import re
import string
from collections.abc import Sequence

from bmexplore.errors import InputError
from bmexplore.model.formats.preamble import Preamble
from bmexplore.model.formats.rows import Rows

_WEIGHT_NAME = re.compile(
    r"""
    J | K | [JK]_?\{?[ijkl]+\}?
    | (?i: w | q | [wqh]_?\{?[ijkl]+\}?
         | weights? | couplings? | coeff(icient)?s? | bias(es)? | val(ue)? | strength | field )
    """,
    re.VERBOSE,
)
_FIELD_NAME = re.compile(r"h|h_?i|(?i:field)")
_ROW_NUMBER_NAME = re.compile(r"(?i:|index|idx|id|row|no\.?|unnamed: 0)")
_SITE_NAME = re.compile(
    r"""
    [a-z] _? [0-9]*
    | (site|spin|node|vertex|var|variable|qubit|unit|index|idx|id|label) [ _]? ([a-z]|[0-9]*)
    | source | target | src | dst | from | to | head | tail | first | second | third | fourth
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_site_name(name: str) -> bool:
    """Return whether a column with this name is likely to hold sites."""
    return _SITE_NAME.fullmatch(name) is not None


def is_weight_name(name: str) -> bool:
    """Return whether a column with this name is likely to hold weights."""
    return _WEIGHT_NAME.fullmatch(name) is not None or name == "h"


def column_names(rows: Rows, preamble: Preamble) -> list[str]:
    """Return the header's names if it has one for each column, and otherwise an empty list."""
    names = _names(rows, preamble)
    return names if len(names) == rows.last_columns[preamble.n_rows :].max() else []


def check_header(rows: Rows, preamble: Preamble) -> None:
    """Refuse a header by which the columns are not the sites and then one weight."""
    header = preamble.header_row
    if header is None:
        return
    body = rows.starting_at(preamble.n_rows)
    names = _names(rows, preamble)
    if len(names) > 1 and is_weight_name(names[-1]) and rows.separator is not None:
        cause = f"it has more cells than the header on line {rows.line_numbers[header]}"
        body.refuse(body.last_columns > len(names), cause)
    if not column_names(rows, preamble):
        return

    *site_names, last_name = names
    has_early_weight = any(_WEIGHT_NAME.fullmatch(name) for name in site_names)
    if has_early_weight and _FIELD_NAME.fullmatch(last_name):
        raise rows.fault(header, "give each field a row of its own, as `i i w`")
    if has_early_weight and not is_weight_name(last_name):
        raise rows.fault(header, "the weight must be the last column; remove any others")
    if _numbers_the_rows(names) and body.with_empty_cells(0)[0]:
        raise rows.fault(header, "the first column seems to number the rows; remove it")
    if len(site_names) > 2 and not _all_name_sites(site_names, last_name):
        raise rows.fault(header, _extra_column(len(site_names)))


def check_commented_header(body: Rows) -> None:
    """Refuse an extra column that a comment names, as in the `# i j J h` of `numpy.savetxt`."""
    width = body.lengths[0]
    if width < 4 or (body.lengths != width).any():
        return
    for comment in body.comments:
        names = re.findall(r"[^\s,;#%/]+", comment)
        is_header = len(names) == width and is_site_name(names[0]) and is_site_name(names[1])
        if is_header and not _all_name_sites(names[:-1], names[-1]):
            raise InputError(f"the comment {comment.strip()!r:.60}: {_extra_column(width - 1)}")


def _extra_column(order: int) -> str:
    return (
        f"each row would be a term of {order} sites, but the header seems to name an extra "
        "column; keep only the sites and one weight"
    )


def _names(rows: Rows, preamble: Preamble) -> list[str]:
    if preamble.header_row is None:
        return []
    names = rows.with_empty_cells(preamble.header_row)
    return names[: rows.last_columns[preamble.header_row]]


def _numbers_the_rows(names: Sequence[str]) -> bool:
    """Return whether the first column is an index, as pandas writes one."""
    if len(names) > 3:
        return _ROW_NUMBER_NAME.fullmatch(names[0]) is not None
    # With three columns, `row` and `id` could well name the first site of a pair.
    return len(names) == 3 and names[0].lower() in ("", "unnamed: 0")


def _all_name_sites(names: Sequence[str], last_name: str) -> bool:
    """Return whether three or more columns can all hold sites, to judge by their names."""
    if all(len(name) == 1 for name in names):
        letters = "".join(names)
        if letters in string.ascii_letters:  # As `i j k` and `I J K` are.
            return True
        return letters.islower() and is_weight_name(last_name)
    stems = [name[:-1] for name in names]
    if len(set(stems)) == 1:  # As in `s1 s2 s3` and `atom_a atom_b atom_c`.
        return True
    if [name.lower() for name in names[:3]] == ["first", "second", "third"]:
        return True
    begins_with_pair = stems[0] == stems[1] or is_site_name(names[0])
    has_early_weight = any(is_weight_name(name) for name in names)
    return is_weight_name(last_name) and not begins_with_pair and not has_early_weight
