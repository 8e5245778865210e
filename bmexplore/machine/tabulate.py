"""Features as tables over a cell's states, with the ties that keep them.

Bit j of a state is set where the spin at position j is down. A subset of positions is a bit mask
too, so that a Hadamard matrix turns a table into the coefficients of a polynomial.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import NamedTuple

import numpy as np

from bmexplore.errors import BrokenTies, FaultyPlugin, NotApplicable, blaming
from bmexplore.kernels.jit import Array
from bmexplore.machine.features import Cell, Feature, Groups
from bmexplore.memory import require_memory
from bmexplore.model.model import MAX_CELL_WIDTH, Model, Positions, negative_energy
from bmexplore.model.terms import number_rows, site_table

#: A feature is called once per state of each distinct cell, in Python.
MAX_CALLS = 200_000
_BYTES_PER_ENTRY = 50  # roughly, while a layer is solved


class Ties(NamedTuple):
    """A partition of a cell into groups that may flip and sites that the ghost holds."""

    free: tuple[Positions, ...]
    held: Positions

    def edges(self, width: int) -> list[tuple[int, int]]:
        groups = (*self.free, (*self.held, width))
        return [edge for group in groups for edge in itertools.pairwise(group)]


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """A feature's values and ties, once per shape: a class of cells that it cannot tell apart."""

    cells: Array
    shapes: Array  # per cell
    values: Array  # (shape, state)
    ties: dict[Ties, Array]  # the probability of these ties, (shape, state)


@cache
def characters(width: int) -> Array:
    """Π s over each subset in each state. The matrix is symmetric."""
    states = np.arange(2**width)
    return 1.0 - 2 * (np.bitwise_count(states[:, None] & states) & 1)


def positions_of(subset: int) -> Positions:
    return tuple(j for j in range(subset.bit_length()) if subset >> j & 1)


def spins_of(state: int, width: int) -> Positions:
    return tuple(1 - 2 * (state >> j & 1) for j in range(width))


def tabulate(feature: Feature, model: Model, label: str, freezes: bool) -> FeatureTable:
    with blaming(label):
        cells = site_table(feature.cells, "its cells")
    width = cells.shape[1]
    if width > MAX_CELL_WIDTH:
        raise NotApplicable(f"{label} has cells of {width} sites; the limit is {MAX_CELL_WIDTH}")
    if not len(cells) or cells.max() >= model.n_spins:
        raise FaultyPlugin(f"{label} must have cells, on sites below {model.n_spins}")
    require_memory(_BYTES_PER_ENTRY * cells.size, label, "ask for a smaller model")
    couplings = {
        positions: column
        for terms in negative_energy(model)
        for positions in itertools.combinations(range(width), terms.order)
        if (column := model.couplings(cells.take(positions, axis=1))).any()
    }
    # Most features read only the couplings' signs, and then even a glass has few shapes.
    reader = _Reader(feature, label, width, couplings, freezes)
    with blaming(label):
        table = reader.table(cells, [column < 0 for column in couplings.values()])
        return reader.table(cells, list(couplings.values())) if reader.read_magnitudes else table


@dataclass
class _Reader:
    feature: Feature
    label: str
    width: int
    couplings: dict[Positions, Array]
    freezes: bool
    read_magnitudes: bool = False

    def table(self, cells: Array, keys: list[Array]) -> FeatureTable:
        shapes, examples = number_rows(keys or [np.zeros(len(cells))])
        size = (len(examples), 2**self.width)
        if math.prod(size) > MAX_CALLS:
            raise NotApplicable(
                f"{self.label} meets {size[0]:,} distinct cells; "
                f"the limit is {MAX_CALLS // size[1]:,}"
            )
        values = np.empty(size)
        ties: dict[Ties, Array] = defaultdict(lambda: np.zeros(size))
        for shape, example in enumerate(examples):
            states = [self._cell(state, example) for state in range(size[1])]
            values[shape] = [self._value(cell) for cell in states]
            scaled = unit_scaled(values[shape])
            for state, cell in enumerate(states if self.freezes else []):
                choices = self._groups(cell)
                for groups in choices:
                    ties[self._ties(groups, scaled, state)][shape, state] += 1 / len(choices)
        for each, probability in ties.items():
            self._check(each, probability, values)
        return FeatureTable(cells, shapes, values, dict(ties))

    def _cell(self, state: int, example: int) -> Cell:
        def coupling(positions: Sequence[int], sign_only: bool) -> float:
            self.read_magnitudes |= not sign_only
            column = self.couplings.get(tuple(sorted(positions)))
            return 0.0 if column is None else float(column[example])

        return Cell(spins_of(state, self.width), coupling)

    def _value(self, cell: Cell) -> float:
        value = self.feature.value(cell)
        if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
            raise FaultyPlugin(
                f"{self.label} must give a finite number, not {value!r} for the spins {tuple(cell)}"
            )
        return float(value)

    def _groups(self, cell: Cell) -> Sequence[Groups]:
        groups = self.feature.groups
        if groups is None:
            return [[range(self.width)]]
        choices = groups(cell) if callable(groups) else [groups]
        if not choices:
            raise FaultyPlugin(
                f"{self.label} gives no choice of groups for the spins {tuple(cell)}"
            )
        return choices

    def _ties(self, groups: Groups, values: Array, state: int) -> Ties:
        listed = [position for group in groups for position in group]
        if len(set(listed)) < len(listed) or not set(listed) <= set(range(self.width)):
            raise FaultyPlugin(
                f"{self.label}: the groups {groups} must not overlap, "
                f"and hold positions 0 to {self.width - 1}"
            )
        parts = [tuple(sorted(group)) for group in groups if len(group)]
        parts += [(position,) for position in range(self.width) if position not in listed]
        free = [part for part in parts if _same(values[state ^ _mask(part)], values[state])]
        held = sorted(position for part in parts if part not in free for position in part)
        return Ties(tuple(sorted(free)), tuple(held))

    def _check(self, ties: Ties, probability: Array, values: Array) -> None:
        """Flips must keep F and the chance of these ties. One group at a time reaches them all."""
        states, scaled = np.arange(values.shape[1]), unit_scaled(values)
        for group in ties.free:
            flipped = states ^ _mask(group)
            wrong = ~(
                _same(scaled[:, flipped], scaled) & _same(probability[:, flipped], probability)
            )
            for shape, state in np.argwhere(wrong & (probability > 0)).tolist():
                other = int(flipped[state])
                raise BrokenTies(
                    f"{self.label}: the spins {spins_of(state, self.width)} have "
                    f"F = {values[shape, state]:g} and get the free groups {ties.free} with "
                    f"probability {probability[shape, state]:.3g}, but flipping {group} gives "
                    f"{spins_of(other, self.width)} with F = {values[shape, other]:g} and "
                    f"probability {probability[shape, other]:.3g}"
                )


def _mask(positions: Positions) -> int:
    return sum(1 << position for position in positions)


def unit_scaled(values: Array) -> Array:
    """Each table over its largest magnitude, so that tolerances do not depend on the units of F."""
    largest = np.abs(values).max(axis=-1, keepdims=True)
    return values / np.where(largest > 0, largest, 1)


def _same(a: Array, b: Array) -> Array:
    return abs(a - b) <= 1e-12
