"""Matrix Market files, which scipy reads once their lines have been checked."""

import io
import re

import scipy.io

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.model_file import ModelFile, line_fault
from bmexplore.model.listing import Listing, require_few_terms, require_few_variables
from bmexplore.model.matrices import listing_of_matrix

_BANNER = re.compile(r"%+matrixmarket\s+matrix\s+(coordinate|array)\s+(\S+)\s+(\S+)")
_INDEX = r"[0-9]{1,12}"
_REAL = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


def read_matrix_market(file: ModelFile) -> Listing:
    """Return the listing of a real, integer or pattern matrix, with labels from 1."""
    convention = settle_convention(file.convention)
    lines: list[tuple[int, str]] = []
    for number, line in enumerate(file.text.split("\n"), 1):
        if line.strip() and (not lines or not line.lstrip().startswith("%")):
            lines.append((number, line.strip()))
    banner = lines[0][1].lower()
    layout, field, symmetry = _parse_banner(banner)
    if len(lines) == 1:
        raise InputError("it ends before the line that gives the size of the matrix")
    size = _check_size_line(*lines[1], layout, symmetry, n_entries=len(lines) - 2)
    _check_entries(lines[2:], layout, field)

    # Integers are read as reals, so that none can overflow. scipy does not take a leading plus.
    field_to_read = "pattern" if field == "pattern" else "real"
    body = "".join(f"{line}\n" for _, line in lines[1:]).replace("+", "")
    plain_text = f"%%MatrixMarket matrix {layout} {field_to_read} {symmetry}\n{body}"
    try:
        matrix = scipy.io.mmread(io.BytesIO(plain_text.encode()), spmatrix=False)
    except (ValueError, OverflowError) as error:
        cause = re.sub(r"^Line \d+: ", "", str(error))  # scipy has not seen the comment lines.
        raise InputError(f"its entries do not fit rows and columns 1 to {size}: {cause}") from None

    # scipy adds up repeated entries, which would double a pair that stands in both triangles.
    may_repeat = layout == "array" or (symmetry == "general" and field != "pattern")
    if not may_repeat and matrix.tocsr().nnz < matrix.nnz:
        raise InputError(
            f"it lists an entry twice, which a {field} {symmetry} matrix must not; "
            "a symmetric matrix lists only one triangle"
        )
    return listing_of_matrix(matrix, convention, labels=range(1, size + 1))


def _parse_banner(banner: str) -> tuple[str, str, str]:
    """Return the layout, the field and the symmetry that the first line states."""
    match = _BANNER.fullmatch(banner)
    if match is None:
        raise InputError(
            "its first line should be like `%%MatrixMarket matrix coordinate real symmetric`"
        )
    layout, field, symmetry = match.groups()
    if field not in ("real", "double", "integer", "unsigned-integer", "pattern"):
        raise InputError(f"its entries are {field}, and weights must be real, integer or pattern")
    if symmetry not in ("general", "symmetric"):
        raise InputError(f"it is {symmetry}, and a matrix of weights must be general or symmetric")
    if layout == "array" and field == "pattern":
        raise InputError("a pattern matrix must have the layout coordinate, not array")
    return layout, field, symmetry


def _check_size_line(number: int, line: str, layout: str, symmetry: str, n_entries: int) -> int:
    """Return the number of rows, once the line has been checked against the entries below it."""
    names = ["ROWS", "COLUMNS", "ENTRIES"] if layout == "coordinate" else ["ROWS", "COLUMNS"]
    words = line.split()
    if len(words) != len(names) or not all(re.fullmatch(_INDEX, word) for word in words):
        raise line_fault(number, line, f"it should be `{' '.join(names)}`")
    size = int(words[0])
    if size != int(words[1]) or size == 0:
        raise line_fault(number, line, "the matrix must be square, with at least one row")
    require_few_variables(size)
    if layout == "coordinate":
        expected = int(words[2])
    elif symmetry == "symmetric":
        expected = size * (size + 1) // 2
    else:
        expected = size**2
    require_few_terms(expected // 2)
    if n_entries != expected:
        cause = f"it asks for {expected:,} entries, one per line, and {n_entries:,} lines follow"
        raise line_fault(number, line, cause)
    return size


def _check_entries(lines: list[tuple[int, str]], layout: str, field: str) -> None:
    """scipy ignores whatever follows a number, so it would read `1,5` as 1 and `1D3` as 1."""
    if layout == "array":
        shape, pattern = "VALUE", _REAL
    elif field == "pattern":
        shape, pattern = "ROW COLUMN", rf"{_INDEX}[ \t]+{_INDEX}"
    else:
        shape, pattern = "ROW COLUMN VALUE", rf"{_INDEX}[ \t]+{_INDEX}[ \t]+{_REAL}"
    entry = re.compile(pattern)
    for number, line in lines:
        if entry.fullmatch(line) is None:
            raise line_fault(number, line, f"it should be `{shape}`, in plain finite numbers")
