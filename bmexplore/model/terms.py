"""Polynomials in spins, kept as tables with a row of sites for each term."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.kernels.measure import add_terms
from bmexplore.kernels.rows import RowIndex
from bmexplore.model.reuse import reusable

#: The most sites that one term may have.
MAX_ORDER = 32
#: A large temporary array needs fresh pages of memory, which cost more than the work on them. So
#: long tables are taken this many rows at a time.
_ROWS_AT_ONCE = 2**15


def number_rows(columns: Iterable[Array]) -> tuple[Array, Array]:
    """Number the distinct rows of a table, in the order in which they first appear.

    The table is given column by column, so that a caller never has to hold all of it. Returns the
    number of each row, and for each number the index of its first row.
    """
    n_rows = 0
    numbers: Array | None = None
    for column in columns:
        n_rows = len(column)
        if n_rows > 0 and (column.strides[0] == 0 or column.min() == column.max()):
            continue  # A constant column tells no rows apart.
        codes, values = pd.factorize(column)
        if numbers is None:
            numbers = codes
        else:
            numbers, _ = pd.factorize(numbers * len(values) + codes)
    if numbers is None:
        return np.broadcast_to(0, n_rows), np.zeros(1, int)
    # A number appears for the first time wherever the highest number so far goes up.
    highest_so_far = np.maximum.accumulate(numbers)
    return numbers, np.flatnonzero(np.diff(highest_so_far, prepend=-1))


def site_table(sites: ArrayLike, what: str) -> Array:
    """Check a table with a row of distinct sites per term or cell, and return it as uint32.

    `what` names the table in messages.
    """
    table = np.asarray(sites)
    if table.ndim != 2 or table.dtype.kind not in "iu" or not 0 < table.shape[1] <= MAX_ORDER:
        raise InputError(
            f"{what} must be integers shaped (count, 1 to {MAX_ORDER} sites), "
            f"not {table.dtype} shaped {table.shape}"
        )
    _check_sites(table, what)
    return np.ascontiguousarray(table, np.uint32)


@reusable
def _check_sites(table: Array, what: str) -> None:
    if table.min(initial=0) < 0:
        raise InputError(f"{what} hold the negative site {table.min()}")
    if table.max(initial=0) >= 2**31:
        raise InputError(f"{what} hold the site {table.max()}, past any model's size")
    for column, other_column in itertools.combinations(table.T, 2):
        repeats = column == other_column
        if repeats.any():
            raise InputError(f"{what} repeat a site in {table[repeats][0].tolist()}")


@reusable
def _repeated_rows(table: Array) -> tuple[Array, Array]:
    return RowIndex.of(table).repeats()


@dataclass(frozen=True, eq=False, init=False)
class Terms:
    """Terms of a Hamiltonian that all have the same number of spins, such as all the links.

    Each row of `sites` adds −J Π s to H, where J is the row's coupling and the product runs over
    the row's sites.

    Args:
        sites: Integers shaped (terms, order), with distinct sites in each row. Rows that hold the
            same sites, in any order, become one term with the sum of their couplings.
        couplings: One number for each row, or one number for all of them.

    Raises:
        InputError: If a row repeats a site, or a coupling is not finite.
    """

    sites: Array
    couplings: Array

    def __init__(self, sites: ArrayLike, couplings: ArrayLike) -> None:
        table = site_table(sites, "the sites of terms")
        values = np.array(couplings, float)
        if values.shape not in ((), (len(table),)) or not np.isfinite(values).all():
            raise InputError(f"couplings must be one finite number or {len(table)} of them")
        # Broadcasting stores a single coupling only once, which saves memory on a large lattice.
        values = np.broadcast_to(values, len(table))
        repeats, first_rows = _repeated_rows(table)
        if len(repeats) > 0:
            values = values + np.bincount(first_rows, values[repeats], minlength=len(table))
            table = np.delete(table, repeats, axis=0)
            values = np.delete(values, repeats)
        _set_fields(self, table, values)

    @property
    def order(self) -> int:
        """The number of sites in each term."""
        return self.sites.shape[1]

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex.of(self.sites)


def find_terms(terms: Terms, sites: Array, positions: Sequence[int] | None = None) -> Array:
    """Return the index in `terms` of each row of `sites`, or −1 where it is not among them.

    With `positions`, a row is only the sites at those positions.
    """
    if (sites.shape[1] if positions is None else len(positions)) != terms.order:
        return np.full(len(sites), -1)
    if positions is None and sites is terms.sites:
        return np.arange(len(sites), dtype=np.int32)
    if positions is None:
        return terms._index.find(sites)
    found = np.empty(len(sites), np.int32)
    for start in range(0, len(sites), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        found[rows] = terms._index.find(sites[rows].take(positions, axis=1))
    return found


def scaled(terms: Terms, factor: float) -> Terms:
    """Return the terms with every coupling multiplied by `factor`."""
    couplings = np.broadcast_to(factor * _stored_couplings(terms), len(terms.sites))
    return _with_couplings(terms, couplings)


def _with_couplings(terms: Terms, couplings: Array) -> Terms:
    """Return other couplings on the same sites, which keep their index if they have one."""
    changed = copy.copy(terms)
    _set_fields(changed, terms.sites, couplings)
    return changed


def selected(terms: Terms, keep: Array) -> Terms:
    """Return the terms for which the mask `keep` is true."""
    if keep.all():
        return terms
    return unchecked_terms(terms.sites[keep], terms.couplings[keep])


def strongest(terms: Terms) -> float:
    """Return the largest size of a coupling, or 0 if there are no terms."""
    couplings = _stored_couplings(terms)
    return float(max(couplings.max(initial=0), -couplings.min(initial=0)))


def stronger_than(terms: Terms, size: float) -> Array:
    """Return a mask of the terms whose coupling is larger in size than `size`."""
    mask = np.empty(len(terms.sites), bool)
    mask[:] = np.abs(_stored_couplings(terms)) > size
    return mask


def _stored_couplings(terms: Terms) -> Array:
    """Return the couplings, or just one of them if one number was broadcast to all terms."""
    is_broadcast = terms.couplings.strides[0] == 0
    return terms.couplings[:1] if is_broadcast else terms.couplings


def unchecked_terms(sites: Array, couplings: Array) -> Terms:
    """Make terms from arrays that have been checked before, because checking is slow."""
    terms = object.__new__(Terms)
    _set_fields(terms, sites, couplings)
    return terms


def _set_fields(terms: Terms, sites: Array, couplings: Array) -> None:
    """A frozen dataclass refuses plain assignment, even while it is being made."""
    object.__setattr__(terms, "sites", sites)
    object.__setattr__(terms, "couplings", couplings)


class Polynomial:
    """Σ coupling · Π s. Iterating over it gives one `Terms` per order, lowest order first."""

    def __init__(self, parts: Iterable[Terms]) -> None:
        by_order = defaultdict(list)
        for part in parts:
            by_order[part.order].append(part)
        self._terms = {order: _merged(by_order[order]) for order in sorted(by_order)}

    def __iter__(self) -> Iterator[Terms]:
        return iter(self._terms.values())

    def couplings_on(self, sites: Array, positions: Sequence[int] | None = None) -> Array:
        """Return the coupling of the term on each row of `sites`, or 0 where there is none.

        `positions` is as for `find_terms`. If all rows get one value, it may be broadcast.
        """
        terms = self._terms.get(sites.shape[1] if positions is None else len(positions))
        if terms is None:
            return np.broadcast_to(0.0, len(sites))
        rows = find_terms(terms, sites, positions)
        if rows.max(initial=-1) < 0:
            return np.broadcast_to(0.0, len(sites))
        stored = _stored_couplings(terms)
        if rows.min() >= 0 and stored.min() == stored.max():
            return np.broadcast_to(stored[0], len(sites))
        couplings = terms.couplings[rows]
        couplings[rows < 0] = 0
        return couplings

    def plus(self, additions: Iterable[tuple[Array, Array | float]]) -> "Polynomial":
        """Return this polynomial with more terms. Each addition is as the arguments of `Terms`."""
        parts = dict(self._terms)
        new_parts = []
        for sites, couplings in additions:
            terms = parts.get(sites.shape[1])
            # Adding to terms that are there already spares sorting out the repeats of all of them.
            if terms is not None and (rows := find_terms(terms, sites)).min(initial=0) >= 0:
                if terms is self._terms[terms.order]:
                    parts[terms.order] = terms = _with_couplings(terms, terms.couplings.copy())
                np.add.at(terms.couplings, rows, couplings)
            else:
                new_parts.append(Terms(sites, couplings))
        return Polynomial([*parts.values(), *new_parts])

    def evaluate(self, spins: Array) -> Array:
        """Return the value in each state. `spins` is contiguous int8, shaped (site, state)."""
        n_states = spins.shape[1]
        totals = np.zeros(n_states)
        scratch = np.empty(n_states, np.int8)
        for terms in self:
            # numba would compile the kernel again for a broadcast or read-only array.
            couplings = np.require(terms.couplings, float, ["C_CONTIGUOUS", "WRITEABLE"])
            add_terms(terms.sites, couplings, spins, scratch, totals)
        return totals


def _merged(parts: list[Terms]) -> Terms:
    if len(parts) == 1:
        return parts[0]
    return Terms(
        np.concatenate([part.sites for part in parts]),
        np.concatenate([part.couplings for part in parts]),
    )
