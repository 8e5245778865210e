"""The remainder, which is log π less what the layers take, and the machine that closes it.

Because the remainder makes up whatever the layers leave, the machine's marginal is π for any W
and b. To *close* the remainder is to say how an update honours it. Bonds take a fraction of each
term. Whatever bonds leave is *open*, and the engine must weigh it when it flips clusters. A
constraint is never open: if no layer has taken it, it gets a unit of its own.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import sites_at
from bmexplore.machine.constraint_units import constraint_group
from bmexplore.machine.constraints import Constraints, constraints_of
from bmexplore.machine.reflections import Reflections
from bmexplore.machine.unit_groups import UnitGroup, bond_group
from bmexplore.machine.units import CompiledUnits
from bmexplore.model.layout import Layout
from bmexplore.model.model import EngineName, Model, layout_of, negative_energy
from bmexplore.model.terms import Polynomial, scaled, selected, stronger_than, strongest

#: A coefficient this small beside the model's largest is rounding error left by a share of 1.
_RELATIVE_ROUNDING = 1e-12


class VaryingPart(NamedTuple):
    """Terms of the remainder whose coefficients depend on the outcomes of one unit group.

    There is one term for each unit, on the same positions of each unit's cell.

    Attributes:
        sites: The sites of the terms, shaped (unit, site).
        unit_group: The index of the unit group in the machine.
        kinds: The kind of each unit.
        changes: What a unit adds to its term's coefficient, shaped (kind, outcome).
    """

    sites: Array
    unit_group: int
    kinds: Array
    changes: Array


class RuntimeTerms(NamedTuple):
    """Terms of one order that an engine reads as it runs, because they vary or are partly open.

    Attributes:
        sites: The sites of the terms, shaped (term, site).
        constant: The part of each term's coefficient that depends on no outcome.
        bonded: The fraction of each coefficient that bonds take. The rest is open.
    """

    sites: Array
    constant: Array
    bonded: float


@dataclass(frozen=True, eq=False)
class CompiledMachine:
    """Everything that an engine needs to run a machine.

    Attributes:
        n_spins: The number of spins in the model.
        unit_groups: The units of the layers, then those that close constraints, and then the bonds
            on terms that do not vary.
        runtime_terms: The terms that vary, in the order of `varying_terms`, followed by the fixed
            terms that are partly open.
        varying_terms: The distinct sets of sites in `varying`. Its couplings have no meaning.
        varying: What the outcomes of units add to the coefficients of those terms.
        preferred_engine: The engine that the model asks for, if any.
        layout: The model's layout, if it has one. The machine itself is in the model's numbering.
        reflections: The reflections of a model of many values, whose spins are embedded ones.
    """

    n_spins: int
    unit_groups: list[UnitGroup]
    runtime_terms: list[RuntimeTerms]
    varying_terms: Polynomial
    varying: tuple[VaryingPart, ...]
    preferred_engine: EngineName | None = None
    layout: Layout | None = None
    reflections: Reflections | None = None

    @property
    def all_bonded(self) -> bool:
        """Whether bonds leave nothing open, so that every cluster may flip freely."""
        return all(terms.bonded == 1 for terms in self.runtime_terms)

    @property
    def reads(self) -> int:
        """The number of spins and outcomes that one sweep reads."""
        spins_for_units = sum(group.cells.size for group in self.unit_groups)
        spins_for_terms = sum(terms.sites.size for terms in self.runtime_terms)
        outcomes = sum(len(part.sites) for part in self.varying)
        return spins_for_units + spins_for_terms + outcomes


@dataclass(frozen=True, eq=False)
class Remainder:
    """What some layers have left of log π.

    Attributes:
        n_spins: The number of spins in the model.
        negligible: A coefficient no larger than this is rounding error, and is dropped.
        fixed: The part of the remainder that is the same for all outcomes.
        unit_groups: The units of the layers so far.
        varying: The parts of the remainder that depend on the outcomes of those units.
        preferred_engine: The engine that the model asks for, if any.
        layout: The model's layout, if it has one.
        constraints: The model's constraints that no layer has taken.
    """

    n_spins: int
    negligible: float
    fixed: Polynomial
    unit_groups: tuple[UnitGroup, ...] = ()
    varying: tuple[VaryingPart, ...] = ()
    preferred_engine: EngineName | None = None
    layout: Layout | None = None
    constraints: tuple[Constraints, ...] = ()

    @classmethod
    def of(cls, model: Model) -> "Remainder":
        """Return the remainder before any layer, which is −βH."""
        parts = [scaled(terms, model.beta) for terms in negative_energy(model)]
        largest = max((strongest(terms) for terms in parts), default=0.0)
        return cls(
            n_spins=model.n_spins,
            negligible=_RELATIVE_ROUNDING * max(largest, 1.0),
            fixed=Polynomial(parts),
            preferred_engine=model.preferred_engine,
            layout=layout_of(model),
            constraints=constraints_of(model),
        )

    def after(self, layer: Sequence[CompiledUnits]) -> "Remainder":
        """Return what is left once one more layer has taken its part."""
        additions = []
        unit_groups = list(self.unit_groups)
        varying = list(self.varying)
        for units in layer:
            group = units.group
            group_index = len(unit_groups)
            unit_groups.append(group)
            # Subset 0 is the empty set. Its coefficient is a constant, which no flip changes.
            for subset in range(1, units.changes.shape[2]):
                changes = units.changes[..., subset]  # (kind, outcome)
                if np.abs(changes).max() <= self.negligible:
                    continue
                sites = sites_at(group.cells, subset)
                depends_on_outcome = np.ptp(changes, axis=1).max() > self.negligible
                if depends_on_outcome:
                    varying.append(VaryingPart(sites, group_index, group.kinds, changes))
                else:
                    additions.append((sites, _for_each_unit(changes[:, 0], group.kinds)))
        return dataclasses.replace(
            self,
            fixed=self.fixed.plus(additions),
            unit_groups=tuple(unit_groups),
            varying=tuple(varying),
        )

    def _varying_terms(self) -> Polynomial:
        """Return a term for each distinct set of sites in `varying`, with a positive coupling."""
        # Nearly always the fixed terms have the same sites, and an index with which to find them.
        orders = {part.sites.shape[1] for part in self.varying}
        zeros = Polynomial(scaled(terms, 0.0) for terms in self.fixed if terms.order in orders)
        counts = zeros.plus((part.sites, 1.0) for part in self.varying)
        return Polynomial(selected(terms, terms.couplings > 0) for terms in counts)

    def close(self, bonds: float, ghost: bool) -> CompiledMachine:
        """Return the machine in which bonds take the fraction `bonds` of each term that is left.

        A bond on an odd term ties its sites to the ghost. Without a `ghost`, odd terms stay open.
        """
        unit_groups = [*self.unit_groups, *map(constraint_group, self.constraints)]
        runtime_terms = []

        # The bonds on a term that varies have no fixed table, so the engine works them out.
        varying_terms = self._varying_terms()
        for terms in varying_terms:
            constant = self.fixed.couplings_on(terms.sites)
            bonded = bonded_fraction(terms.order, bonds, ghost)
            runtime_terms.append(RuntimeTerms(terms.sites, constant, bonded))

        for terms in self.fixed:
            keep = stronger_than(terms, self.negligible)
            if self.varying:
                keep &= varying_terms.couplings_on(terms.sites) == 0
            if not keep.any():
                continue
            kept = selected(terms, keep)
            bonded = bonded_fraction(terms.order, bonds, ghost)
            if bonded > 0:
                unit_groups.append(bond_group(kept.sites, scaled(kept, bonded).couplings))
            if bonded < 1:
                runtime_terms.append(RuntimeTerms(kept.sites, kept.couplings, bonded))

        return CompiledMachine(
            n_spins=self.n_spins,
            unit_groups=unit_groups,
            runtime_terms=runtime_terms,
            varying_terms=varying_terms,
            varying=self.varying,
            preferred_engine=self.preferred_engine,
            layout=self.layout,
        )


def _for_each_unit(by_kind: Array, kinds: Array) -> Array:
    """Return each unit's value. A single value is broadcast, and takes no memory."""
    return np.broadcast_to(by_kind, len(kinds)) if len(by_kind) == 1 else by_kind[kinds]


def bonded_fraction(order: int, bonds: float, ghost: bool) -> float:
    """Return the fraction that bonds take of a term of this order."""
    if order % 2 == 1 and not ghost:
        return 0.0
    return bonds
