"""Bare columns as a square matrix, as `numpy.savetxt` or pandas's `to_csv` writes one."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.columns import as_integers_if_possible, parse_weights
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.formats.preamble import Preamble, counts_in, declared_convention, is_title
from bmexplore.model.formats.rows import Rows, is_number, split_rows
from bmexplore.model.listing import Listing
from bmexplore.model.matrices import listing_of_matrix


@dataclass(frozen=True, eq=False)
class MatrixCells:
    """The square of cells with which a text ends, and what stands above and before it."""

    cells: Array
    preamble: Preamble
    #: The names of the variables, if a header gives them.
    labels: list[Hashable] | None
    has_row_labels: bool


def read_text_matrix(file: ModelFile) -> Listing:
    """Return the listing of a square matrix. Its labels are from its header, or else from 0."""
    rows = split_rows(file.text)
    convention = settle_convention(file.convention, declared_convention(rows))
    matrix = find_matrix(rows)
    if matrix is None:
        raise _not_square(rows)
    body = rows.starting_at(matrix.preamble.n_rows)
    body.refuse(body.last_columns != body.last_columns[0], "it has an empty cell")
    values = parse_weights(body, matrix.cells, "it has an entry that is not a finite number")
    return listing_of_matrix(values, convention, matrix.labels, matrix.preamble.notes(rows))


def find_matrix(rows: Rows) -> MatrixCells | None:
    """Return the square table with which the rows end, or None if they are not laid out so.

    Titles, a count line `n` or `n n`, and a header of n names may stand above the table. If there
    is a header, each row may begin with its own name.
    """
    if len(rows) == 0:
        return None
    width = int(rows.lengths[-1])
    labelled = _find_square(rows, width - 1, has_row_labels=True)
    return labelled or _find_square(rows, width, has_row_labels=False)


def _find_square(rows: Rows, size: int, has_row_labels: bool) -> MatrixCells | None:
    first = len(rows) - size
    if size == 0 or first < 0 or (rows.lengths[first:] != rows.lengths[-1]).any():
        return None
    table = rows.starting_at(first).cells.reshape(size, -1)
    names = _header(rows[first - 1], size) if first > 0 else None
    if has_row_labels and names != table[:, 0].tolist():
        return None
    if not has_row_labels and names is not None and not _can_name_columns(rows[first - 1], size):
        names = None

    count_row = None
    for row in range(first if names is None else first - 1):
        if count_row is None and counts_in(rows, row) in ([size], [size, size]):
            count_row = row
        elif not is_title(rows, row):
            return None
    labels = None if names is None else as_integers_if_possible(np.array(names, object)).tolist()
    return MatrixCells(table[:, -size:], Preamble(first, count_row), labels, has_row_labels)


def _header(cells: list[str], size: int) -> list[str] | None:
    """Return the `size` different names in a row, which may begin with a word in the corner."""
    if len(cells) == size + 1 and not is_number(cells[0]):
        cells = cells[1:]
    return cells if len(cells) == len(set(cells)) == size else None


def _can_name_columns(cells: list[str], size: int) -> bool:
    """Return whether a row is `size` words, or the numbers 0, 1, ... or 1, 2, ... in order."""
    if len(cells) != size:
        return False
    if not any(is_number(cell) for cell in cells):
        return True
    numbers = [str(number) for number in range(size + 1)]
    return size > 1 and cells in (numbers[:-1], numbers[1:])


def _not_square(rows: Rows) -> InputError:
    """Return the error that best says why the rows are no matrix."""
    data_rows = [row for row in range(len(rows)) if is_number(rows[row][-1])]
    if data_rows and counts_in(rows, data_rows[0]) and rows.lengths[-1] > 2:
        count_row = data_rows.pop(0)
        if (rows.lengths[data_rows] == len(data_rows)).all():
            return rows.fault(count_row, f"it disagrees with the {len(data_rows):,} rows below")
    if not data_rows:
        return InputError("it holds no rows of numbers")
    width = rows.lengths[data_rows[0]]
    for row in range(data_rows[0], len(rows)):
        if rows.lengths[row] != width:
            return rows.fault(
                row,
                f"it has {rows.lengths[row]:,} cells, and the first row has {width:,}; "
                "write every entry of the matrix, zeros included",
            )
    n_rows = len(rows) - data_rows[0]
    if n_rows == width:
        return rows.fault(data_rows[0] - 1, "it is neither a title nor a row of the matrix")
    return InputError(f"the matrix must be square, and it has {n_rows:,} rows of {width:,} cells")
