"""Unit groups: the tables from which an engine draws hidden units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.ties import Ties
from bmexplore.model.terms import number_rows

#: Antithetic tables grow as the square of the number of outcomes. They may pass this many entries
#: only if the units have few outcomes, when they are not much larger than the plain tables.
_MAX_ANTITHETIC_ENTRIES = 2**24
_FEW_OUTCOMES = 4


class Outcome(NamedTuple):
    """One value that a hidden unit can take.

    Attributes:
        level: The outcome's rank for antithetic draws. It is 0 for a unit that is off, and higher
            for outcomes that freeze more.
        ties: The sites that the unit ties when it has this outcome.
        variant: The variant that the outcome belongs to, if each cell draws its own variant.
    """

    level: int
    ties: Ties = Ties(free=(), held=())
    variant: int = 0


@dataclass(frozen=True, eq=False)
class UnitGroup:
    """Hidden units that have the same possible outcomes, one unit on each cell of a table.

    Attributes:
        cells: The sites of each unit, shaped (unit, position).
        kinds: The kind of each unit. Units of one kind have the same probabilities. If there is
            only one kind, this may be a broadcast array that takes no memory.
        outcomes: The values that a unit can take.
        probabilities: P(outcome | local state), shaped (kind, local state, outcome). They are all
            zero in a state that the unit forbids, in which it is never drawn.
        by_parity: If false, the local state is the state of the cell. If true, it is 0 where the
            product of the cell's spins is +1, and 1 where the product is −1.
        embedded_kinds: In a model of many values, the first axis of `probabilities` is not the
            unit's kind itself. It is looked up in this table, which is shaped (kind, reflection,
            pattern of orbits). See `embedding`.
    """

    cells: Array
    kinds: Array
    outcomes: Sequence[Outcome]
    probabilities: Array
    by_parity: bool = False
    embedded_kinds: Array | None = None


def bond_group(sites: Array, coefficients: Array) -> UnitGroup:
    """Return Swendsen-Wang bonds for the terms c · Π s of log π, which may have any order.

    A bond freezes a satisfied term with probability 1 − e^(−2|c|), and never freezes a broken term.
    """
    kinds, example_terms = number_rows([coefficients])
    product_of_spins = np.array([1, -1])
    # The gap is 2|c| where the term is satisfied and 0 where it is not: (kind, local state).
    gap = 2 * np.maximum(coefficients[example_terms, None] * product_of_spins, 0)
    probabilities = np.stack([np.exp(-gap), -np.expm1(-gap)], axis=-1)

    order = sites.shape[1]
    positions = tuple(range(order))
    # Flipping all the sites of an odd term would break the term, so the ghost must hold them.
    is_odd = order % 2 == 1
    ties = Ties(free=(), held=positions) if is_odd else Ties(free=(positions,), held=())
    outcomes = [Outcome(level=0), Outcome(level=1, ties=ties)]
    return UnitGroup(sites, kinds, outcomes, probabilities, by_parity=True)


def transitions(unit_group: UnitGroup, antithetic: float) -> Array:
    """Return P(outcome | history, local state), shaped (kind, history, local state, outcome).

    History 0 is a fresh draw, and history 1 + k is for a unit whose last outcome was k. Such a unit
    is mirrored with probability `antithetic`, and drawn afresh otherwise. Both moves keep
    P(outcome | local state). If `antithetic` is 0, the table has only history 0.
    """
    fresh = unit_group.probabilities
    if not antithetic:
        return fresh[:, None]
    n_outcomes = len(unit_group.outcomes)
    if fresh.size * n_outcomes > _MAX_ANTITHETIC_ENTRIES and n_outcomes > _FEW_OUTCOMES:
        raise NotApplicable(
            "the hidden units have too many outcomes and distinct cells to be drawn "
            "antithetically; set antithetic to 0"
        )

    mirror = _Mirror(unit_group)
    histories = [fresh]
    for last in range(n_outcomes):
        histories.append((1 - antithetic) * fresh + antithetic * mirror.after(last))
    return np.stack(histories, axis=1)


class _Mirror:
    """The antithetic move of a unit, which takes a low level to a high level and back.

    Lay the levels of one variant side by side on a line, each as long as its probability. Pick a
    random point in the interval of the last outcome's level, and reflect it about the middle of
    the line. The point lands in the new level, within which an outcome is drawn afresh. The choice
    of the variant is always a fresh draw.
    """

    def __init__(self, unit_group: UnitGroup) -> None:
        variants = np.array([outcome.variant for outcome in unit_group.outcomes])
        levels = np.array([outcome.level for outcome in unit_group.outcomes])
        self._fresh = unit_group.probabilities
        self._same_variant = variants[:, None] == variants

        # For each outcome, these hold the probability of its whole variant, and of the part of that
        # variant at a lower, an equal and a higher level. They are shaped like `_fresh`.
        self._whole = self._fresh @ self._same_variant.astype(float)
        self._below = self._sum_within_variant(levels[:, None] < levels)
        self._equal = self._sum_within_variant(levels[:, None] == levels)
        self._above = self._sum_within_variant(levels[:, None] > levels)

    def _sum_within_variant(self, counts_for: Array) -> Array:
        """For each outcome j, sum P(i) over the outcomes i of its variant with counts_for[i, j]."""
        return self._fresh @ (self._same_variant & counts_for).astype(float)

    def after(self, last: int) -> Array:
        """Return P(outcome) after the outcome `last`, shaped (kind, local state, outcome)."""
        in_variant = self._same_variant[last]
        fraction_of_level = self._fresh / np.maximum(self._equal, 1e-300)
        weights = np.where(in_variant, self._overlaps(last) * fraction_of_level, 0)

        # The weights are all 0 in a state in which the last level is impossible. Draw afresh there.
        total = weights.sum(axis=-1, keepdims=True)
        is_possible = total > 0
        mirrored = self._whole * weights / np.where(is_possible, total, 1)
        return np.where(in_variant & is_possible, mirrored, self._fresh)

    def _overlaps(self, last: int) -> Array:
        """Return how much the reflected interval of `last` overlaps each outcome's interval."""
        below, length, above = self._below, self._equal, self._above
        last_below = below[..., last, None]
        last_length = length[..., last, None]
        last_above = above[..., last, None]

        # Two intervals overlap by the least of their lengths and of the distances from the start
        # of each to the end of the other. These distances can be measured from either end of the
        # line. Use the end nearer to the last level, which keeps the digits of a tiny interval.
        from_bottom = np.minimum(above + length - last_below, last_below + last_length - above)
        from_top = np.minimum(below + length - last_above, last_above + last_length - below)
        distance = np.where(last_below < last_above, from_bottom, from_top)
        shorter_length = np.minimum(length, last_length)
        return np.minimum(shorter_length, distance).clip(min=0)
