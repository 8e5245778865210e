"""Terms whose coefficients depend on the outcomes of parent units, as stencils."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bmexplore.engines.lattice.assembly import FALSE, Register
from bmexplore.engines.lattice.circuits import CircuitBuilder
from bmexplore.engines.lattice.site_sets import SiteSet
from bmexplore.engines.lattice.stencils import (
    Stencil,
    all_anchors,
    anchors_by_kind,
    anchors_by_offset,
    find_stencils,
    stencil_numbers,
)
from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine, VaryingPart
from bmexplore.model.terms import Terms, find_terms, number_rows

#: For each stencil of a unit group, the planes that hold its units' outcomes, top bit first.
OutcomePlanes = list[list[int]]
#: Terms with more possible coefficients than this are left to the general engine.
_MAX_COEFFICIENTS = 32


class _Parents(NamedTuple):
    """Parent units of one kind and one stencil. A term has at most one parent among them."""

    #: For each offset, the anchors of the terms whose parent is anchored that far on.
    children_by_offset: dict[int, SiteSet]
    #: The planes of the parents' outcomes, top bit first.
    planes: list[int]
    #: Per outcome: what it adds to the coefficient.
    changes: Array


@dataclass
class VaryingStencil:
    """One stencil of varying terms, with the units that set their coefficients."""

    #: The rows of all the varying terms of this order, of which the stencil holds some.
    sites: Array
    stencil: Stencil
    #: Per kind of term: the part of its coefficient that no outcome changes.
    constants: Array
    parents: list[_Parents] = field(default_factory=list)

    def coefficients(self, circuit: CircuitBuilder) -> dict[float, Register] | None:
        """Sort the terms into classes by their present coefficient. None if there are too many."""
        classes = {
            self.constants[kind]: circuit.constant(anchors)
            for kind, anchors in anchors_by_kind(self.stencil).items()
        }
        for parents in self.parents:
            changes = self._changes(circuit, parents)
            sums: dict[float, Register] = {}
            for coefficient, terms in classes.items():
                for change, changed_terms in changes:
                    both = circuit.select(changed_terms, terms)
                    total = coefficient + change
                    sums[total] = circuit.xor(sums.get(total, FALSE), both)
            classes = {total: terms for total, terms in sums.items() if terms != FALSE}
            if len(classes) > _MAX_COEFFICIENTS or circuit.is_too_long:
                return None
        return classes

    def _changes(self, circuit: CircuitBuilder, parents: _Parents) -> list[tuple[float, Register]]:
        """Return each change that these parents can make, with the terms that now get it."""
        values, value_of_outcome = np.unique(parents.changes, return_inverse=True)
        children = sum(parents.children_by_offset.values())
        bits = [circuit.gather(parents.children_by_offset, plane) for plane in parents.planes]
        # `look_up` leaves out the sites that read 0, so the values are numbered from 1.
        by_number = circuit.look_up([(1 + value_of_outcome, circuit.constant(children))], bits)
        changes = [(values[number - 1], terms) for number, terms in by_number.items()]
        without_parent = all_anchors(self.stencil) & ~children
        return [*changes, (0.0, circuit.constant(without_parent))]


def varying_stencils(
    machine: CompiledMachine, outcome_planes: Sequence[OutcomePlanes]
) -> list[VaryingStencil] | None:
    """Return the stencils of a machine's varying terms, or None if they have too many patterns.

    `outcome_planes` has an item for each of the machine's unit groups.
    """
    found = []
    for terms, live in zip(machine.varying_terms, machine.runtime_terms, strict=True):
        kinds, first_of_kind = number_rows([live.constant])
        stencils = find_stencils(terms.sites, kinds, machine.n_spins)
        if stencils is None:
            return None
        constants = live.constant[first_of_kind]
        varying = [VaryingStencil(terms.sites, stencil, constants) for stencil in stencils]
        for part in machine.varying:
            if part.sites.shape[1] != terms.order:
                continue
            parents = _find_parents(terms, part, machine, outcome_planes[part.unit_group])
            if parents is None:
                return None
            for child_stencil, each in parents:
                varying[child_stencil].parents.append(each)
        found += varying
    return found


def _find_parents(
    terms: Terms, part: VaryingPart, machine: CompiledMachine, planes: OutcomePlanes
) -> list[tuple[int, _Parents]] | None:
    """Sort the units of `part` into sets of parents, each with the number of its terms' stencil.

    Returns None if the pairs of a term and its parent have too many patterns.
    """
    children = find_terms(terms, part.sites)
    child_anchors = terms.sites[children, 0]
    child_stencils = stencil_numbers(terms.sites[:, 0], machine.n_spins)[children]
    parent_anchors = machine.unit_groups[part.unit_group].cells[:, 0]
    parent_stencils = stencil_numbers(parent_anchors, machine.n_spins)
    # Each pair of anchors is a row. Two rows are of one kind if they agree in these three columns.
    kinds, first_of_kind = number_rows([child_stencils, parent_stencils, part.kinds])
    pairs = np.stack([child_anchors, parent_anchors], axis=1)
    stencils = find_stencils(pairs, kinds, machine.n_spins)
    if stencils is None:
        return None
    found = []
    for stencil in stencils:
        for kind in anchors_by_kind(stencil):
            example = first_of_kind[kind]
            patterns = [pattern for pattern in stencil if pattern.kind == kind]
            parents = _Parents(
                children_by_offset=anchors_by_offset(patterns, position=1),
                planes=planes[parent_stencils[example]],
                changes=part.changes[part.kinds[example]],
            )
            found.append((int(child_stencils[example]), parents))
    return found
