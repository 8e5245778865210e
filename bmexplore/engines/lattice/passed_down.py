"""Terms whose coefficients depend on the outcomes of parent units, as sheets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bmexplore.engines.lattice.circuits import Circuit
from bmexplore.engines.lattice.sheets import Irregular, Reach, Sheet, find_sheets, united
from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import count_before
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.model.terms import Terms, find_terms, number_rows

#: For each sheet of a unit_group, the planes that hold its outcomes, top bit first.
Memory = list[list[int]]
_MAX_COEFFICIENTS = 32


class _Parents(NamedTuple):
    """At most one for each term of a sheet, all of one kind."""

    where: Reach
    planes: list[int]
    changes: Array  # per outcome


@dataclass
class VaryingSheet:
    sites: Array
    sheet: Sheet
    constants: Array  # per kind
    parents: list[_Parents] = field(default_factory=list)

    def coefficients(self, circuit: Circuit) -> dict[float, int]:
        """The registers of the terms that now have each coefficient."""
        kinds = united((pattern.kind, pattern.anchors) for pattern in self.sheet)
        classes = {self.constants[kind]: circuit.constant(sites) for kind, sites in kinds.items()}
        for where, planes, changes in self.parents:
            values, numbers = np.unique(np.append(changes, 0.0), return_inverse=True)
            present, bits = sum(where.values()), [circuit.gather(where, each) for each in planes]
            added = circuit.look_up([(1 + numbers[:-1], circuit.constant(present))], bits)
            steps = [(values[number - 1], sites) for number, sites in added.items()]
            steps.append((0.0, circuit.constant(sum(kinds.values()) & ~present)))
            sums: dict[float, int] = defaultdict(int)
            for value, sites in classes.items():
                for change, others in steps:
                    both = circuit.select(others, sites)
                    sums[value + change] = circuit.xor(sums[value + change], both)
            classes = {value: sites for value, sites in sums.items() if sites}
            if len(classes) > _MAX_COEFFICIENTS:
                raise Irregular
        return classes


def varying_sheets(machine: CompiledMachine, memories: Sequence[Memory]) -> Iterator[VaryingSheet]:
    for terms, live in zip(machine.varying_terms, machine.runtime_terms, strict=True):
        kinds, first = number_rows([live.constant])
        found = find_sheets(terms.sites, kinds, machine.n_spins)
        sheets = [VaryingSheet(terms.sites, sheet, live.constant[first]) for sheet in found]
        _add_parents(sheets, terms, machine, memories)
        yield from sheets


def _add_parents(
    sheets: list[VaryingSheet], terms: Terms, machine: CompiledMachine, memories: Sequence[Memory]
) -> None:
    term_sheets = count_before(terms.sites[:, 0], machine.n_spins)
    for part in machine.varying:
        if part.sites.shape[1] != terms.order:
            continue
        anchors, children = (
            machine.unit_groups[part.unit_group].cells[:, 0],
            find_terms(terms, part.sites),
        )
        roles = [term_sheets[children], count_before(anchors, machine.n_spins), part.kinds]
        kinds, first = number_rows(roles)
        pairs = np.stack([terms.sites[children, 0], anchors], axis=1)
        for found in find_sheets(pairs, kinds, machine.n_spins):
            for kind in dict.fromkeys(pattern.kind for pattern in found):
                sheet, parent_sheet, parent_kind = (role[first[kind]] for role in roles)
                where = united((p.offsets[1], p.anchors) for p in found if p.kind == kind)
                planes = memories[part.unit_group][parent_sheet]
                sheets[sheet].parents.append(_Parents(where, planes, part.changes[parent_kind]))
