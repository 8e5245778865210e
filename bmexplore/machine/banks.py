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


class Outcome(NamedTuple):
    active: bool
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
    return Bank(sites, kinds, [Outcome(False), Outcome(True, ties)], probabilities, by_parity=True)


def transitions(bank: Bank, antithetic: float) -> Array:
    """P(outcome | history, state), as (kind, history, state, outcome). Keeps P(outcome | state)."""
    gibbs = bank.probabilities
    rows = [gibbs]
    variants = np.array([outcome.variant for outcome in bank.outcomes])
    active = np.array([outcome.active for outcome in bank.outcomes])
    for last in bank.outcomes if antithetic else []:
        # A change of variant is a Gibbs draw. Within one, h changes as often as it can.
        stay = (variants == last.variant) & (active == last.active)
        change = (variants == last.variant) & (active != last.active)
        p_stay, p_change = (gibbs[..., each].sum(-1, keepdims=True) for each in (stay, change))
        boost = (p_stay + p_change) / np.maximum(p_stay, p_change)
        rest = boost * np.maximum(p_stay - p_change, 0) / np.maximum(p_stay, 1e-300)
        factor = np.where(change, boost, np.where(stay, rest, 1))
        rows.append(gibbs * (1 - antithetic + antithetic * factor))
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
