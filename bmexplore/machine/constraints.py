"""A two-valued model's constraints, and which of them lie inside some cells.

A constraint is a row of sites with some forbidden states. It stays in the remainder until a layer
of cell graphs takes it, or until `constraint_units` closes it.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import RowIndex
from bmexplore.model.model import Model
from bmexplore.model.terms import number_rows


class Constraints(NamedTuple):
    """Constraints of one width. No two rows hold the same set of sites.

    Attributes:
        sites: The sites, shaped (row, position).
        kinds: The kind of each row.
        is_forbidden: Shaped (kind, state). States are numbered as in `cell_states`.
    """

    sites: Array
    kinds: Array
    is_forbidden: Array

    def selected(self, rows: Array) -> "Constraints":
        """Return the rows that an index or a mask selects."""
        return Constraints(self.sites[rows], self.kinds[rows], self.is_forbidden)


def constraints_of(model: Model) -> tuple[Constraints, ...]:
    """Return the constraints of a two-valued model, without the rows that forbid nothing."""
    found = []
    for tables in model.tables.values():
        # A table lists spin down first, and its last position changes fastest. The states of a cell
        # list spin up first, and their first position changes fastest.
        by_last_position = np.isinf(tables.energies).transpose(0, *range(tables.width, 0, -1))
        is_forbidden = by_last_position.reshape(len(tables.energies), -1)[:, ::-1]
        constraints = Constraints(tables.sites, tables.kinds, is_forbidden)
        constraints = constraints.selected(is_forbidden.sum(axis=1)[tables.kinds] > 0)
        while len(constraints.sites) > 0:
            is_repeat = np.zeros(len(constraints.sites), bool)
            is_repeat[RowIndex.of(constraints.sites).repeats()[0]] = True
            found.append(constraints.selected(~is_repeat))
            constraints = constraints.selected(is_repeat)
    return tuple(found)


def is_flip_symmetric(is_forbidden: Array) -> Array:
    """Return for each table (..., state) whether a flip of all spins leaves it unchanged."""
    return (is_forbidden == is_forbidden[..., ::-1]).all(axis=-1)


def forbidden_in_cells(constraints: Sequence[Constraints], cells: Array) -> Array:
    """Return which states the constraints inside each cell forbid, shaped (cell, state)."""
    states = np.arange(2 ** cells.shape[1])
    is_forbidden = np.zeros((len(cells), len(states)), bool)
    for part in constraints:
        for holders, rows in _rows_in_cells(part, cells):
            # Where each site of a row lies in the cell that holds the row: (holder, position).
            places = (part.sites[rows, :, None] == cells[holders, None, :]).argmax(axis=2)
            cases, examples = number_rows([part.kinds[rows], *places.T])
            is_down = (states[:, None] >> places[examples, None, :]) & 1  # (case, state, position)
            own_states = is_down @ (1 << np.arange(places.shape[1]))
            by_case = part.is_forbidden[part.kinds[rows[examples], None], own_states]
            is_forbidden[holders] |= by_case[cases]
    return is_forbidden


def lie_in_cells(constraints: Constraints, cells: Array) -> Array:
    """Return for each row whether any of the cells holds all its sites."""
    is_inside = np.zeros(len(constraints.sites), bool)
    for _, rows in _rows_in_cells(constraints, cells):
        is_inside[rows] = True
    return is_inside


def _rows_in_cells(constraints: Constraints, cells: Array) -> Iterator[tuple[Array, Array]]:
    """For each subset of positions, yield the cells that have a row there, and those rows."""
    index = RowIndex.of(constraints.sites)
    for positions in itertools.combinations(range(cells.shape[1]), constraints.sites.shape[1]):
        rows = index.find(cells.take(positions, axis=1))
        holders = np.flatnonzero(rows >= 0)
        if len(holders) > 0:
            yield holders, rows[holders]
