"""The remainder: log π less what the layers take. With it, any machine is exact."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.tables import TermTables
from bmexplore.machine.arrays import group_by_site, joined, starts
from bmexplore.machine.banks import Bank, bond_bank
from bmexplore.machine.tabulate import positions_of
from bmexplore.machine.units import Units
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import Polynomial, Terms, find_terms, scaled, selected, strongest

#: A coefficient this small beside the model's largest is rounding error left by a share of 1.
_ROUNDING = 1e-12


class _Varying(NamedTuple):
    """A subset of a bank's cells on which the remainder depends on the outcome."""

    sites: Array
    bank: int
    kinds: Array
    changes: Array  # (kind, outcome)


@dataclass(frozen=True, eq=False)
class Remainder:
    """What is left after the units in `banks`: a fixed polynomial, and parts that vary."""

    n_spins: int
    negligible: float
    fixed: Polynomial
    banks: tuple[Bank, ...] = ()
    varying: tuple[_Varying, ...] = ()

    @classmethod
    def of(cls, model: Model) -> "Remainder":
        parts = [scaled(terms, model.beta) for terms in negative_energy(model)]
        largest = max(map(strongest, parts), default=0)
        return cls(model.n_spins, _ROUNDING * max(largest, 1.0), Polynomial(parts))

    def after(self, layer: list[Units]) -> "Remainder":
        parts, banks, varying = list(self.fixed), list(self.banks), list(self.varying)
        for units in layer:
            bank = units.bank
            for subset in range(1, units.changes.shape[2]):
                changes = units.changes[..., subset]
                if np.abs(changes).max() <= self.negligible:
                    continue
                sites = bank.cells.take(positions_of(subset), axis=1)
                if np.ptp(changes, axis=1).max() > self.negligible:
                    varying.append(_Varying(sites, len(banks), bank.kinds, changes))
                else:
                    parts.append(Terms(sites, changes[bank.kinds, 0]))
            banks.append(bank)
        return Remainder(self.n_spins, self.negligible, Polynomial(parts), (*banks,), (*varying,))

    def close(self, bonds: float, ghost: bool) -> "Closed":
        """Put bonds on a fraction of each term; on odd terms only if there is a `ghost`."""
        varying = Polynomial(Terms(part.sites, 1.0) for part in self.varying)
        live = [
            _Live(terms.sites, self.fixed.couplings_on(terms.sites), _fraction(terms, bonds, ghost))
            for terms in varying
        ]
        banks = list(self.banks)
        for terms in self.fixed:
            keep = (terms.couplings > self.negligible) | (terms.couplings < -self.negligible)
            if self.varying:
                keep &= varying.couplings_on(terms.sites) == 0
            fraction, kept = _fraction(terms, bonds, ghost), selected(terms, keep)
            if keep.any() and fraction > 0:
                banks.append(bond_bank(kept.sites, scaled(kept, fraction).couplings))
            if keep.any() and fraction < 1:
                live.append(_Live(kept.sites, kept.couplings, fraction))
        return Closed(self.n_spins, banks, live, varying, self.varying)


@dataclass(frozen=True, eq=False)
class Closed:
    """A whole machine: its units, bonds included, and the terms that a kernel must still read."""

    n_spins: int
    banks: list[Bank]
    live: list["_Live"]
    varying_terms: Polynomial
    varying: tuple[_Varying, ...]

    @property
    def all_bonded(self) -> bool:
        """Whether bonds leave nothing open."""
        return all(part.bonded == 1 for part in self.live)

    @property
    def reads(self) -> int:
        """The spins and outcomes that a sweep reads."""
        tables = [*(bank.cells for bank in self.banks), *(part.sites for part in self.live)]
        return sum(table.size for table in tables) + sum(len(part.sites) for part in self.varying)

    def term_tables(self) -> TermTables:
        varying, live = self.varying_terms, self.live
        children, parents, rows, changes = [], [], [], []
        first_term = row = 0
        for terms in varying:
            for part in self.varying:
                if part.sites.shape[1] == terms.order:
                    children.append(first_term + find_terms(terms, part.sites))
                    first_unit = sum(len(bank.cells) for bank in self.banks[: part.bank])
                    parents.append(first_unit + np.arange(len(part.sites)))
                    rows.append(row + part.kinds * part.changes.shape[1])
                    changes.append(part.changes)
                    row += part.changes.size
            first_term += len(terms.sites)
        orders = joined((np.full(*part.sites.shape) for part in live), np.int64)
        sites = joined((part.sites for part in live), np.uint32)
        parent_start, by_child = group_by_site(joined(children, np.uint32), len(orders))
        site_start, by_site = group_by_site(sites, self.n_spins)
        return TermTables(
            varying=first_term,
            start=starts(orders),
            sites=sites,
            constant=joined((part.constant for part in live), float),
            bonded=joined((np.full(len(part.sites), part.bonded) for part in live), float),
            parent_start=parent_start,
            parent_unit=joined(parents, np.uint32)[by_child],
            parent_row=joined(rows, np.uint32)[by_child],
            changes=joined(changes, float),
            site_start=site_start,
            site_terms=np.repeat(np.arange(len(orders), dtype=np.uint32), orders)[by_site],
        )


class _Live(NamedTuple):
    """Terms that the kernel must read: they vary, or bonds leave part of them open."""

    sites: Array
    constant: Array
    bonded: float


def _fraction(terms: Terms, bonds: float, ghost: bool) -> float:
    return bonds if ghost or terms.order % 2 == 0 else 0.0
