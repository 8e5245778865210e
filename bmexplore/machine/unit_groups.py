"""Banks of units with known probabilities, and their integer tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.tabulate import Ties
from bmexplore.model.terms import number_rows

_MAX_ENTRIES = 2**24


class Outcome(NamedTuple):
    level: int  # 0 for a unit that is off; higher where more is frozen
    ties: Ties = Ties((), ())
    variant: int = 0


@dataclass(frozen=True, eq=False)
class UnitGroup:
    """Units on `cells`. Units of one kind have the same tables."""

    cells: Array
    kinds: Array
    outcomes: Sequence[Outcome]
    probabilities: Array  # (kind, local state, outcome)
    by_parity: bool = False  # the local state is the parity of the cell's spins


def bond_group(sites: Array, coefficients: Array) -> UnitGroup:
    """Generalised Swendsen-Wang: freeze a satisfied term with probability 1 − e^(−2|c|)."""
    kinds, first = number_rows([coefficients])
    height = 2 * np.maximum(coefficients[first, None] * [1, -1], 0)
    whole = tuple(range(sites.shape[1]))
    ties = Ties((), whole) if len(whole) % 2 else Ties((whole,), ())
    probabilities = np.stack([np.exp(-height), -np.expm1(-height)], axis=-1)
    return UnitGroup(sites, kinds, [Outcome(0), Outcome(1, ties)], probabilities, by_parity=True)


def transitions(unit_group: UnitGroup, antithetic: float) -> Array:
    """P(outcome | history, state), as (kind, history, state, outcome). Keeps P(outcome | state)."""
    gibbs = unit_group.probabilities
    if not antithetic:
        return gibbs[:, None]
    if gibbs.size * len(unit_group.outcomes) > _MAX_ENTRIES and len(unit_group.outcomes) > 4:
        raise NotApplicable("its units have too many outcomes and kinds to be antithetic")
    variants = np.array([outcome.variant for outcome in unit_group.outcomes])
    levels = np.array([outcome.level for outcome in unit_group.outcomes])
    # A change of variant is a Gibbs draw. Within one, the level's quantile u becomes 1 − u.
    alike = variants[:, None] == variants
    total, below, own = (
        gibbs @ (alike & relation).astype(float)
        for relation in (True, levels[:, None] < levels, levels[:, None] == levels)
    )
    above = gibbs @ (alike & (levels[:, None] > levels)).astype(float)
    rows = [gibbs]
    for last in range(len(levels)):
        low, high, size = (each[..., last, None] for each in (below, above, own))
        # The overlap of two intervals, in a form that keeps the digits of a tiny one.
        from_below = np.minimum(above + own - low, low + size - above)
        from_above = np.minimum(below + own - high, high + size - below)
        ends = np.where(low < high, from_below, from_above)
        overlap = np.minimum(np.minimum(own, size), ends).clip(0)
        weights = np.where(alike[last], overlap * (gibbs / np.maximum(own, 1e-300)), 0)
        norm = weights.sum(axis=-1, keepdims=True)
        mirrored = np.where(alike[last] & (norm > 0), total * weights / (norm + (norm == 0)), gibbs)
        rows.append((1 - antithetic) * gibbs + antithetic * mirrored)
    return np.stack(rows, axis=1)
