"""Turning a feature's Python functions into tables over the states of a cell.

A feature sees only the spins and the couplings of its cell. Cells in which it sees the same
couplings are said to have the same *pattern*, and they share one table. On a uniform lattice the
feature is therefore called for the states of a single cell, however large the lattice is.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from bmexplore.errors import FaultyPlugin, NotApplicable, blaming
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import spins_of
from bmexplore.machine.features import Cell, Feature, Groups
from bmexplore.machine.ties import Ties, check_ties, normalised, ties_for_groups
from bmexplore.memory import require_memory
from bmexplore.model.model import MAX_CELL_WIDTH, Model, Positions, negative_energy
from bmexplore.model.terms import number_rows, site_table

#: The most calls of a feature that a table may need. There is one per state of each pattern.
MAX_CALLS = 200_000
#: Roughly the memory that solving a layer takes, for each site of each cell.
_BYTES_PER_SITE = 50


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """A feature's values and ties in every state of every cell.

    Attributes:
        cells: The sites, shaped (cell, position).
        patterns: The number of each cell's pattern of couplings.
        values: F, shaped (pattern, state).
        ties: For each way to tie a cell, the probability that an active unit chooses it, shaped
            (pattern, state). It is empty for a feature that passes down.
    """

    cells: Array
    patterns: Array
    values: Array
    ties: dict[Ties, Array]

    @property
    def width(self) -> int:
        """The number of sites in a cell."""
        return self.cells.shape[1]


def checked_cells(
    given: Array, model: Model, label: str, *, max_width: int, bytes_per_site: int
) -> Array:
    """Return a plugin's cells as a table of sites, once they are known to fit model and memory."""
    with blaming(label):
        cells = site_table(given, "its cells")
    width = cells.shape[1]
    if width > max_width:
        raise NotApplicable(f"{label} has cells of {width} sites; the limit is {max_width}")
    if len(cells) == 0 or cells.max() >= model.n_spins:
        raise FaultyPlugin(f"{label} must have cells, on sites below {model.n_spins}")
    require_memory(bytes_per_site * cells.size, label, "ask for a smaller model")
    return cells


def tabulate(feature: Feature, model: Model, label: str, *, freezes: bool) -> FeatureTable:
    """Return the table of a feature on a model, with checked ties if the feature `freezes`.

    `label` holds the words by which errors name the feature.
    """
    cells = checked_cells(
        feature.cells, model, label, max_width=MAX_CELL_WIDTH, bytes_per_site=_BYTES_PER_SITE
    )
    couplings = _couplings_in_cells(cells, model)
    tabulator = _Tabulator(feature, cells, couplings, label, freezes)
    with blaming(label):
        # Most features read only the signs of couplings, and then even a glass has few patterns.
        # So the first attempt tells cells apart by their signs alone.
        table = tabulator.table([column < 0 for column in couplings.values()])
        if tabulator.has_read_magnitudes:
            table = tabulator.table(list(couplings.values()))
    return table


def _couplings_in_cells(cells: Array, model: Model) -> dict[Positions, Array]:
    """Return J in every cell, for each set of positions on which some cell has a term."""
    couplings = {}
    for terms in negative_energy(model):
        for positions in itertools.combinations(range(cells.shape[1]), terms.order):
            column = negative_energy(model).couplings_on(cells, positions)
            if column.any():
                couplings[positions] = column
    return couplings


@dataclass
class _Tabulator:
    """Calls a feature's functions, and notes whether they read more of a coupling than its sign."""

    feature: Feature
    cells: Array
    couplings: dict[Positions, Array]
    label: str
    freezes: bool
    has_read_magnitudes: bool = False

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def table(self, columns: list[Array]) -> FeatureTable:
        """Return the table in which cells share a pattern if they agree in all `columns`."""
        if not columns:
            columns = [np.zeros(len(self.cells))]
        patterns, example_cells = number_rows(columns)
        n_patterns = len(example_cells)
        n_states = 2**self.width
        if n_patterns * n_states > MAX_CALLS:
            raise NotApplicable(
                f"{self.label} has {n_patterns:,} distinct cells; the limit is "
                f"{MAX_CALLS // n_states:,}"
            )

        values = np.empty((n_patterns, n_states))
        probability_of: dict[Ties, Array] = {}
        for pattern, row in enumerate(example_cells):
            cell_in_each_state = [self._cell(row, state) for state in range(n_states)]
            values[pattern] = [self._value(cell) for cell in cell_in_each_state]
            if not self.freezes:
                continue
            scaled = normalised(values[pattern])
            for state, cell in enumerate(cell_in_each_state):
                choices = self._choices_of_groups(cell)
                for groups in choices:
                    ties = ties_for_groups(groups, scaled, state, self.width, self.label)
                    if ties not in probability_of:
                        probability_of[ties] = np.zeros_like(values)
                    probability_of[ties][pattern, state] += 1 / len(choices)

        for ties, probability in probability_of.items():
            check_ties(ties, probability, values, self.width, self.label)
        return FeatureTable(self.cells, patterns, values, probability_of)

    def _cell(self, row: int, state: int) -> Cell:
        """Return the cell in this row of `cells`, in this state."""

        def coupling(positions: Sequence[int], sign_only: bool) -> float:
            if not sign_only:
                self.has_read_magnitudes = True
            column = self.couplings.get(tuple(sorted(positions)))
            return 0.0 if column is None else float(column[row])

        return Cell(spins_of(state, self.width), coupling)

    def _value(self, cell: Cell) -> float:
        value = self.feature.value(cell)
        if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
            raise FaultyPlugin(
                f"{self.label} must give a finite number, not {value!r} for the spins {tuple(cell)}"
            )
        return float(value)

    def _choices_of_groups(self, cell: Cell) -> Sequence[Groups]:
        """Return the equally likely lists of groups that an active unit may tie."""
        groups = self.feature.groups
        if groups is None:
            whole_cell = [range(self.width)]
            return [whole_cell]
        choices = groups(cell) if callable(groups) else [groups]
        if not choices:
            raise FaultyPlugin(
                f"{self.label} gives no choice of groups for the spins {tuple(cell)}"
            )
        return choices
