"""Polynomials in spins."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.kernels.measure import add_terms
from bmexplore.kernels.rows import RowIndex

MAX_ORDER = 32


def number_rows(columns: Iterable[Array]) -> tuple[Array, Array]:
    """Number the distinct rows by first appearance: each row's number, each number's first row."""
    numbers: Array | None = None
    for column in columns:
        if len(column) and column.min() == column.max():
            continue
        codes, values = pd.factorize(column)
        numbers = codes if numbers is None else pd.factorize(numbers * len(values) + codes)[0]
    if numbers is None:
        return np.broadcast_to(0, len(column)), np.zeros(1, int)
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def site_table(sites: ArrayLike, what: str) -> Array:
    """Check a table with one row of distinct sites per term or cell."""
    table = np.asarray(sites)
    if table.ndim != 2 or table.dtype.kind not in "iu" or not 0 < table.shape[1] <= MAX_ORDER:
        raise InputError(
            f"{what} must be integers shaped (count, 1 to {MAX_ORDER} sites), "
            f"not {table.dtype} shaped {table.shape}"
        )
    if table.min(initial=0) < 0:
        raise InputError(f"{what} hold the negative site {table.min()}")
    if table.max(initial=0) >= 2**31:
        raise InputError(f"{what} hold the site {table.max()}, past any model's size")
    for a, b in itertools.combinations(table.T, 2):
        if (a == b).any():
            raise InputError(f"{what} repeat a site in {table[a == b][0].tolist()}")
    return np.ascontiguousarray(table, np.uint32)


@dataclass(frozen=True, eq=False, init=False)
class Terms:
    """Terms of one order. Each row of `sites` adds −coupling · Π s to H; repeats add up."""

    sites: Array
    couplings: Array

    def __init__(self, sites: ArrayLike, couplings: ArrayLike) -> None:
        table = site_table(sites, "the sites of terms")
        values = np.array(couplings, float)
        if values.shape not in ((), (len(table),)) or not np.isfinite(values).all():
            raise InputError(f"couplings must be one finite number or {len(table)} of them")
        values = np.broadcast_to(values, len(table))  # one number takes no room on a large lattice
        repeats, first = RowIndex.of(table).repeats()
        if len(repeats):
            values = values + np.bincount(first, values[repeats], len(table))
            table, values = np.delete(table, repeats, axis=0), np.delete(values, repeats)
        vars(self).update(sites=table, couplings=values)

    @property
    def order(self) -> int:
        return self.sites.shape[1]

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex.of(self.sites)


def find_terms(terms: Terms, sites: Array) -> Array:
    """The index in `terms` of each row of `sites`, or −1."""
    if sites.shape[1] != terms.order:
        return np.full(len(sites), -1)
    return np.arange(len(sites)) if sites is terms.sites else terms._index.find(sites)


def scaled(terms: Terms, factor: float) -> Terms:
    return _unchecked(terms.sites, np.broadcast_to(factor * _stored(terms), len(terms.sites)))


def selected(terms: Terms, keep: Array) -> Terms:
    return terms if keep.all() else _unchecked(terms.sites[keep], terms.couplings[keep])


def strongest(terms: Terms) -> float:
    return float(np.abs(_stored(terms)).max(initial=0))


def _stored(terms: Terms) -> Array:
    """The couplings, or the one number that stands for them all."""
    return terms.couplings[: None if terms.couplings.strides[0] else 1]


def _unchecked(sites: Array, couplings: Array) -> Terms:
    terms = object.__new__(Terms)
    vars(terms).update(sites=sites, couplings=couplings)
    return terms


class Polynomial:
    """Σ coupling · Π s, with one `Terms` per order."""

    def __init__(self, parts: Iterable[Terms]) -> None:
        by_order = defaultdict(list)
        for part in parts:
            by_order[part.order].append(part)
        self._terms = {order: _merge(by_order[order]) for order in sorted(by_order)}

    def __iter__(self) -> Iterator[Terms]:
        return iter(self._terms.values())

    def couplings_on(self, sites: Array) -> Array:
        """The coupling of the term on each row of `sites`; 0 where there is none."""
        terms = self._terms.get(sites.shape[1])
        if terms is None:
            return np.zeros(len(sites))
        return np.append(terms.couplings, 0.0)[find_terms(terms, sites)]

    def evaluate(self, spins: Array) -> Array:
        """The value in each state; `spins` is int8, shaped (site, state) and contiguous."""
        out, scratch = np.zeros(spins.shape[1]), np.empty(spins.shape[1], np.int8)
        for terms in self:
            add_terms(
                terms.sites, np.require(terms.couplings, float, ["C", "W"]), spins, scratch, out
            )
        return out


def _merge(parts: list[Terms]) -> Terms:
    if len(parts) == 1:
        return parts[0]
    return Terms(
        np.concatenate([part.sites for part in parts]),
        np.concatenate([part.couplings for part in parts]),
    )
