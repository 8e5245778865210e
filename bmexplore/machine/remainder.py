"""The remainder: log π less what the layers take. With it, any machine is exact."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.tabulate import positions_of
from bmexplore.machine.unit_groups import UnitGroup, bond_group
from bmexplore.machine.units import Units
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import Polynomial, Terms, scaled, selected, strongest

#: A coefficient this small beside the model's largest is rounding error left by a share of 1.
_ROUNDING = 1e-12


class VaryingPart(NamedTuple):
    """A subset of a unit_group's cells on which the remainder depends on the outcome."""

    sites: Array
    unit_group: int
    kinds: Array
    changes: Array  # (kind, outcome)


@dataclass(frozen=True, eq=False)
class Remainder:
    """What is left after the units in `unit_groups`: a fixed polynomial, and parts that vary."""

    n_spins: int
    negligible: float
    fixed: Polynomial
    unit_groups: tuple[UnitGroup, ...] = ()
    varying: tuple[VaryingPart, ...] = ()
    preferred_engine: Literal["general", "lattice"] | None = None

    @classmethod
    def of(cls, model: Model) -> "Remainder":
        parts = [scaled(terms, model.beta) for terms in negative_energy(model)]
        largest = max(map(strongest, parts), default=0)
        negligible = _ROUNDING * max(largest, 1.0)
        return cls(
            model.n_spins, negligible, Polynomial(parts), preferred_engine=model.preferred_engine
        )

    def after(self, layer: list[Units]) -> "Remainder":
        parts, unit_groups, varying = list(self.fixed), list(self.unit_groups), list(self.varying)
        for units in layer:
            unit_group = units.unit_group
            for subset in range(1, units.changes.shape[2]):
                changes = units.changes[..., subset]
                if np.abs(changes).max() <= self.negligible:
                    continue
                sites = unit_group.cells.take(positions_of(subset), axis=1)
                if np.ptp(changes, axis=1).max() > self.negligible:
                    varying.append(VaryingPart(sites, len(unit_groups), unit_group.kinds, changes))
                else:
                    parts.append(Terms(sites, changes[unit_group.kinds, 0]))
            unit_groups.append(unit_group)
        return Remainder(
            self.n_spins,
            self.negligible,
            Polynomial(parts),
            (*unit_groups,),
            (*varying,),
            self.preferred_engine,
        )

    def close(self, bonds: float, ghost: bool) -> "CompiledMachine":
        """Put bonds on a fraction of each term; on odd terms only if there is a `ghost`."""
        varying = Polynomial(Terms(part.sites, 1.0) for part in self.varying)
        live = [
            RuntimeTerms(
                terms.sites, self.fixed.couplings_on(terms.sites), _fraction(terms, bonds, ghost)
            )
            for terms in varying
        ]
        unit_groups = list(self.unit_groups)
        for terms in self.fixed:
            keep = (terms.couplings > self.negligible) | (terms.couplings < -self.negligible)
            if self.varying:
                keep &= varying.couplings_on(terms.sites) == 0
            fraction, kept = _fraction(terms, bonds, ghost), selected(terms, keep)
            if keep.any() and fraction > 0:
                unit_groups.append(bond_group(kept.sites, scaled(kept, fraction).couplings))
            if keep.any() and fraction < 1:
                live.append(RuntimeTerms(kept.sites, kept.couplings, fraction))
        return CompiledMachine(
            self.n_spins, unit_groups, live, varying, self.varying, self.preferred_engine
        )


@dataclass(frozen=True, eq=False)
class CompiledMachine:
    """A whole machine: its units, bonds included, and the terms that a kernel must still read."""

    n_spins: int
    unit_groups: list[UnitGroup]
    runtime_terms: list["RuntimeTerms"]
    varying_terms: Polynomial
    varying: tuple[VaryingPart, ...]
    preferred_engine: Literal["general", "lattice"] | None = None

    @property
    def all_bonded(self) -> bool:
        """Whether bonds leave nothing open."""
        return all(part.bonded == 1 for part in self.runtime_terms)

    @property
    def reads(self) -> int:
        """The spins and outcomes that a sweep reads."""
        tables = [
            *(unit_group.cells for unit_group in self.unit_groups),
            *(part.sites for part in self.runtime_terms),
        ]
        return sum(table.size for table in tables) + sum(len(part.sites) for part in self.varying)


class RuntimeTerms(NamedTuple):
    """Terms that the kernel must read: they vary, or bonds leave part of them open."""

    sites: Array
    constant: Array
    bonded: float


def _fraction(terms: Terms, bonds: float, ghost: bool) -> float:
    return bonds if ghost or terms.order % 2 == 0 else 0.0
