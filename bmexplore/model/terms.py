"""Polynomials in spins."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.kernels.measure import add_terms

MAX_ORDER = 32


def number_rows(columns: Iterable[Array]) -> tuple[Array, Array]:
    """Number the distinct rows by first appearance: each row's number, each number's first row."""
    numbers: Array | None = None
    for column in columns:
        codes, values = pd.factorize(column)
        numbers = codes if numbers is None else pd.factorize(numbers * len(values) + codes)[0]
    assert numbers is not None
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
    repeats = (np.diff(np.sort(table), axis=1) == 0).any(axis=1)
    if repeats.any():
        raise InputError(f"{what} repeat a site in {table[repeats][0].tolist()}")
    return np.ascontiguousarray(table, np.uint32)


@dataclass(frozen=True, eq=False, init=False)
class Terms:
    """Terms of one order. Each row of `sites` adds −coupling · Π s to H; repeats add up."""

    sites: Array
    couplings: Array

    def __init__(self, sites: ArrayLike, couplings: ArrayLike) -> None:
        table = np.sort(site_table(sites, "the sites of terms"))
        values = np.asarray(couplings, float)
        if values.shape not in ((), (len(table),)) or not np.isfinite(values).all():
            raise InputError(f"couplings must be one finite number or {len(table)} of them")
        numbers, first = number_rows(table.T)
        totals = np.bincount(numbers, np.broadcast_to(values, len(table)))
        object.__setattr__(self, "sites", table[first])
        object.__setattr__(self, "couplings", totals.astype(float))

    @property
    def order(self) -> int:
        return self.sites.shape[1]


def find_terms(terms: Terms, sites: Array) -> Array:
    """The index in `terms` of each row of `sites`, or −1."""
    if sites.shape[1] != terms.order:
        return np.full(len(sites), -1)
    count = len(terms.sites)
    numbers = number_rows(np.concatenate([terms.sites, np.sort(sites)]).T)[0][count:]
    return np.where(numbers < count, numbers, -1)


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
            add_terms(terms.sites, terms.couplings, spins, scratch, out)
        return out


def _merge(parts: list[Terms]) -> Terms:
    if len(parts) == 1:
        return parts[0]
    return Terms(
        np.concatenate([part.sites for part in parts]),
        np.concatenate([part.couplings for part in parts]),
    )
