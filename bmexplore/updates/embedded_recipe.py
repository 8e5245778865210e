"""The recipe of a machine on sites with many values."""

import itertools
import string
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bmexplore.engines.general.many_values import RecolouredClusters
from bmexplore.kernels.jit import Array
from bmexplore.machine.colours import ColourMachine
from bmexplore.machine.reflections import Reflections
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup
from bmexplore.model.model import Model, site_values
from bmexplore.updates.machine_rule import MachineRule, colours_of
from bmexplore.updates.unit_text import bond_text, passed_down, sites_text, table_lines
from bmexplore.updates.update_rule import build_move

_MOST_KINDS_SHOWN = 8
_MOST_TABLES_SHOWN = 256
_HOW_TO_REFLECT = (
    "  Each reflection sorts the values into orbits. In an orbit (x y), the value x has the spin + "
    "and y the spin −, and a flip exchanges them. In an orbit (x), the site gets a random spin and "
    "keeps its value. A word such as aab gives the orbits at a cell's positions, after the "
    "reflections under which the table below it holds. A step that updates all clusters draws one "
    "reflection uniformly. If it is antithetic, it keeps the last reflection with probability ½, "
    "and otherwise draws all units afresh. A single cluster draws one of the values that its seed "
    "does not have, and takes the first reflection that exchanges the two. If clusters take the "
    "reflections in turn, they use the numbers 1 to {n_in_turn}, whatever their seeds are."
)


def embedded_lines(machine: CompiledMachine, model: Model) -> Iterator[str]:
    """List the machine's reflections, and the probabilities of its units under each of them."""
    reflections = machine.reflections
    assert reflections is not None
    yield _HOW_TO_REFLECT.format(n_in_turn=reflections.n_in_turn)
    shown = site_values(model).shown
    for number, members in enumerate(reflections.members):
        orbits = []
        for orbit, pair in enumerate(members[: _n_orbits(reflections)[number]]):
            values = " ".join(str(shown[value]) for value in dict.fromkeys(pair.tolist()))
            orbits.append(f"{string.ascii_lowercase[orbit]} = ({values})")
        yield f"  Reflection {number + 1}: {', '.join(orbits)}."
    for group_index in range(len(machine.unit_groups)):
        yield from _group_lines(machine, reflections, group_index, model)


def _n_orbits(reflections: Reflections) -> Array:
    """Return the number of orbits of each reflection."""
    return reflections.orbits.max(axis=1) + 1


def _kinds_of(group: UnitGroup) -> list[tuple[int, int, int]]:
    """Return each kind of a group's units, with its first unit and its number of units."""
    return list(zip(*np.unique(group.kinds, return_index=True, return_counts=True), strict=True))


def _group_lines(
    machine: CompiledMachine, reflections: Reflections, group_index: int, model: Model
) -> Iterator[str]:
    """Describe the first few kinds of a unit group, each by way of its first unit."""
    group = machine.unit_groups[group_index]
    kinds = _kinds_of(group)
    for kind, unit, count in kinds[:_MOST_KINDS_SHOWN]:
        noun = "bonds" if group.by_parity else "cells"
        yield f"  {count:,} {noun}, such as the sites {sites_text(group.cells[unit], model)}:"
        cases = _cases(group, kind, reflections)
        for embedded_kind, words in itertools.islice(cases.items(), _MOST_TABLES_SHOWN):
            lines = list(_embedded_kind_lines(machine, group_index, unit, embedded_kind))
            if lines:
                yield f"    {words}:"
                yield from (f"  {line}" for line in lines)
        if len(cases) > _MOST_TABLES_SHOWN:
            yield f"    Likewise in {len(cases) - _MOST_TABLES_SHOWN:,} more cases."
    if len(kinds) > _MOST_KINDS_SHOWN:
        yield f"  Likewise on {len(kinds) - _MOST_KINDS_SHOWN:,} more kinds, with other tables."


def _cases(group: UnitGroup, kind: int, reflections: Reflections) -> dict[int, str]:
    """For each embedded kind, say where it holds, as in "1, 2: aab abb; 3: bba"."""
    assert group.embedded_kinds is not None
    patterns = reflections.patterns(group.cells.shape[1])
    words: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, n_orbits in enumerate(_n_orbits(reflections)):
        for pattern, embedded_kind in zip(
            patterns, group.embedded_kinds[kind, number], strict=True
        ):
            if pattern.max() < n_orbits:
                word = "".join(string.ascii_lowercase[orbit] for orbit in pattern)
                words[embedded_kind][number].append(word)

    cases = {}
    for embedded_kind, by_reflection in words.items():
        numbers_by_text = defaultdict(list)
        for number, own_words in by_reflection.items():
            numbers_by_text[" ".join(own_words)].append(str(number + 1))
        parts = [f"{', '.join(numbers)}: {text}" for text, numbers in numbers_by_text.items()]
        cases[embedded_kind] = "; ".join(parts)
    return cases


def _embedded_kind_lines(
    machine: CompiledMachine, group_index: int, unit: int, embedded_kind: int
) -> Iterator[str]:
    group = machine.unit_groups[group_index]
    if group.by_parity:
        if group.probabilities[embedded_kind, :, 1].any():
            yield f"    {bond_text(group, embedded_kind)}"
        return
    changes = passed_down(machine, group_index, unit, embedded_kind)
    is_forbidden = ~group.probabilities[embedded_kind].any(axis=1)
    if len(group.outcomes) > 1:
        yield from table_lines(group, embedded_kind, is_forbidden, names_outcomes=bool(changes))
    for outcome_number, added in changes.items():
        subject = f"h{outcome_number}" if len(group.outcomes) > 1 else "the cell"
        yield f"    {subject} adds {', '.join(added)}"


def recolouring_of(rule: MachineRule, model: Model) -> ColourMachine | None:
    """Return the machine of Potts colours if the rule's move gives clusters fresh colours."""
    colours = colours_of(rule, model)
    if colours is not None and isinstance(build_move(rule, model), RecolouredClusters):
        return colours
    return None


def colour_lines(machine: ColourMachine, model: Model) -> Iterator[str]:
    """Describe the bonds of a Potts model, and how its clusters take their colours."""
    for group in machine.bonds.unit_groups:
        kinds = _kinds_of(group)
        for kind, unit, count in kinds[:_MOST_KINDS_SHOWN]:
            yield (
                f"  {count:,} bonds, such as the sites {sites_text(group.cells[unit], model)}: if "
                f"the values are equal, tie (01) with probability "
                f"1 − exp(−βJ) = {group.probabilities[kind, 0, 1]:.6g}."
            )
        if len(kinds) > _MOST_KINDS_SHOWN:
            yield f"  Likewise on {len(kinds) - _MOST_KINDS_SHOWN:,} more kinds, with other J."
    if machine.has_field:
        yield "  Each cluster draws its value with the Boltzmann weight of its sites' own energies."
    else:
        yield (
            f"  Each cluster shifts its value cyclically among the {machine.n_values} values. "
            "Let c be the strength of the contrary flips. With probability "
            f"2(1 − c)/{machine.n_values}, a cluster takes the same shift as the site before its "
            "first site, and otherwise it takes one of the other shifts at random. Without "
            "contrary flips c is ½, and every value is equally likely."
        )
