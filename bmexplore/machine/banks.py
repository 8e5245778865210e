"""Banks of units with known probabilities, and their integer tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS
from bmexplore.kernels.tables import BANK, EdgeTables, UnitTables
from bmexplore.machine.arrays import group_by_site, joined
from bmexplore.machine.tabulate import Ties
from bmexplore.model.terms import number_rows

MAX_OUTCOMES = 255
_MAX_ENTRIES = 2**24


class Outcome(NamedTuple):
    level: int  # 0 for a unit that is off; higher where more is frozen
    ties: Ties = Ties((), ())
    variant: int = 0


@dataclass(frozen=True, eq=False)
class Bank:
    """Units on `cells`. Units of one kind have the same tables."""

    cells: Array
    kinds: Array
    outcomes: Sequence[Outcome]
    probabilities: Array  # (kind, local state, outcome)
    by_parity: bool = False  # the local state is the parity of the cell's spins


def bond_bank(sites: Array, coefficients: Array) -> Bank:
    """Generalised Swendsen-Wang: freeze a satisfied term with probability 1 − e^(−2|c|)."""
    kinds, first = number_rows([coefficients])
    height = 2 * np.maximum(coefficients[first, None] * [1, -1], 0)
    whole = tuple(range(sites.shape[1]))
    ties = Ties((), whole) if len(whole) % 2 else Ties((whole,), ())
    probabilities = np.stack([np.exp(-height), -np.expm1(-height)], axis=-1)
    return Bank(sites, kinds, [Outcome(0), Outcome(1, ties)], probabilities, by_parity=True)


def transitions(bank: Bank, antithetic: float) -> Array:
    """P(outcome | history, state), as (kind, history, state, outcome). Keeps P(outcome | state)."""
    gibbs = bank.probabilities
    if not antithetic:
        return gibbs[:, None]
    if gibbs.size * len(bank.outcomes) > _MAX_ENTRIES and len(bank.outcomes) > 4:
        raise NotApplicable("its units have too many outcomes and kinds to be antithetic")
    variants = np.array([outcome.variant for outcome in bank.outcomes])
    levels = np.array([outcome.level for outcome in bank.outcomes])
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


def thresholds(probabilities: Array) -> Array:
    """Cumulative integer thresholds. What is possible stays possible, and the reverse."""
    counts = np.maximum(np.rint(probabilities * ALWAYS), probabilities > 0).astype(np.int64)
    largest = np.arange(counts.shape[-1]) == counts.argmax(axis=-1)[..., None]
    counts += largest * (ALWAYS - counts.sum(axis=-1, keepdims=True))
    return counts.cumsum(axis=-1)[..., :-1].astype(np.uint32)


def unit_tables(banks: Sequence[Bank], antithetic: float) -> UnitTables:
    header = np.zeros(len(banks), BANK)
    parts: dict[str, list[Array]] = {name: [] for name in UnitTables._fields}
    for index, bank in enumerate(banks):
        count, width = bank.cells.shape
        if len(bank.outcomes) > MAX_OUTCOMES:
            raise NotApplicable(
                f"a unit has {len(bank.outcomes)} outcomes; the limit is {MAX_OUTCOMES}"
            )
        table = thresholds(transitions(bank, antithetic))
        tied = [outcome.ties.edges(width) for outcome in bank.outcomes]
        edges = sorted({edge for each in tied for edge in each})
        at = {name: sum(map(len, arrays)) for name, arrays in parts.items()}
        header[index] = (
            *(at["rows"], count, width, not bank.by_parity),
            *(len(table), table.shape[2], len(bank.outcomes)),
            *(at["sites"], at["thresholds"], at["ties"], at["edges"], at["edges"] + len(edges)),
        )
        parts["sites"].append(bank.cells.T.ravel())
        parts["rows"].append(bank.kinds * table.shape[1] * table.shape[2])
        parts["thresholds"].append(table.ravel())
        parts["ties"].append(np.array([sum(1 << edges.index(e) for e in each) for each in tied]))
        parts["edges"].append(np.array(edges).reshape(-1, 2))
    return UnitTables(
        header,
        joined(parts["sites"], np.uint32),
        joined(parts["rows"], np.uint32),
        joined(parts["thresholds"], np.uint32),
        joined(parts["ties"], np.int64),
        joined(parts["edges"], np.int64).reshape(-1, 2),
    )


def edge_tables(units: UnitTables, n_spins: int) -> EdgeTables:
    links, edges = [], []
    for bank in units.banks:
        count, width = bank["count"], bank["width"]
        sites = units.sites[bank["sites"] :][: count * width].reshape(width, count)
        columns, own = [*sites, np.full(count, n_spins)], bank["first"] + np.arange(count)
        for bit, (a, b) in enumerate(units.edges[bank["edges"] : bank["edges_end"]]):
            for end, other in [(a, b)] if b == width else [(a, b), (b, a)]:
                if width == 2 and not bank["shift"]:
                    links.append(
                        (columns[end], columns[other], bank["thresholds"] + units.rows[own])
                    )
                else:
                    edges.append((columns[end], columns[other], own, np.full(count, bit)))
    bank_of_unit = np.repeat(np.arange(len(units.banks), dtype=np.uint16), units.banks["count"])
    return EdgeTables._make(
        [*_by_site(links, 3, n_spins), *_by_site(edges, 4, n_spins), bank_of_unit]
    )


def _by_site(parts: Sequence[tuple[Array, ...]], width: int, n_spins: int) -> list[Array]:
    """Each site's start, then the other columns sorted by the first."""
    ends, *columns = (joined((part[j] for part in parts), np.uint32) for j in range(width))
    start, order = group_by_site(ends, n_spins)
    return [start, *(column[order] for column in columns)]
