"""A machine spelt out: which cells, what is frozen, and with what probability."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.tabulate import spins_of
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.model.model import Model, negative_energy
from bmexplore.updates.rules import Algorithm, MachineRule, described, machines_of

_KINDS_SHOWN = 4
_NOTATION = (
    "In the tables, [+−++] gives the spins at a cell's positions 0, 1, 2, 3, and (01)(23)=0.4 "
    "means that with probability 0.4 position 0 is tied to 1, and 2 to 3. What is not listed ties "
    "nothing. g is the ghost, whose cluster never flips. Ties join sites into clusters."
)
_SETTINGS = {
    "antithetic": "Antithetic, a: with probability a, a unit is not drawn afresh. Rank its "
    "outcomes by their number of ties, given the present spins; draw u uniformly within the "
    "quantiles of the last outcome's rank; and take an outcome of the rank at 1 − u.",
    "contrary": "Contrary, q: in the order of their first sites, each cluster takes with "
    "probability q the opposite decision, to flip or not, to the site before its first.",
}


def recipe(algorithm: Algorithm, model: Model) -> list[str]:
    """Lines that hold every probability of a step, on this model at its temperature."""
    lines, notes = [], []
    for number, rule in enumerate(algorithm.moves, 1):
        lines.append(f"Move {number}: {described(rule, model)}.")
        machines = machines_of(rule, model) if isinstance(rule, MachineRule) else []
        for index, machine in enumerate(machines, 1):
            lines += [f"Variant {index} of {len(machines)}:"] * (len(machines) > 1)
            lines += _machine(machine, model)
        changed = rule.model_dump(exclude_defaults=True)
        notes += [_NOTATION, *(v for k, v in _SETTINGS.items() if k in changed)] * bool(machines)
    return [*lines, *dict.fromkeys(notes)]


def _machine(machine: CompiledMachine, model: Model) -> Iterator[str]:
    for index, unit_group in enumerate(machine.unit_groups):
        kinds, first, counts = np.unique(unit_group.kinds, return_index=True, return_counts=True)
        for kind, row, count in zip(kinds[:_KINDS_SHOWN], first, counts, strict=False):
            sites = unit_group.cells[row]
            where = f"such as the sites {_sites(sites, model)}"
            if unit_group.by_parity:
                (sign,) = np.flatnonzero(unit_group.probabilities[kind, :, 1] > 0)[:1]
                yield (
                    f"  {count:,} bonds, {where}: if the product of the spins is {'+−'[sign]}1, "
                    f"tie {_ties(unit_group.outcomes[1])} with probability "
                    f"{unit_group.probabilities[kind, sign, 1]:.6g}."
                )
            else:
                yield f"  {count:,} cells, {where}, with {_couplings(sites, model)}:"
                yield from _table(unit_group, kind, _passed_down(machine, index, row))
        if len(kinds) > _KINDS_SHOWN:
            yield f"  Likewise on {len(kinds) - _KINDS_SHOWN:,} more kinds, with other couplings."
    for terms in machine.runtime_terms:
        yield (
            f"  {len(terms.sites):,} terms, such as c = {terms.constant[0]:.6g} on the sites "
            f"{_sites(terms.sites[0], model)}, stay in log π with what is added to them; if "
            f"satisfied, each is tied with probability 1 − exp(−{2 * terms.bonded:.6g}·|c|)."
        )


def _table(unit_group: UnitGroup, kind: int, added: dict[int, list[str]]) -> Iterator[str]:
    table, width = unit_group.probabilities[kind], unit_group.cells.shape[1]
    even = np.allclose(table, table[::-1], rtol=1e-9, atol=0)
    rows = defaultdict(list)
    for state in range(0, len(table), 1 + even):
        chances: dict[str, float] = defaultdict(float)
        for number, outcome in enumerate(unit_group.outcomes):
            chances[_ties(outcome) + f"h{number}" * bool(added)] += table[state, number]
        text = ", ".join(f"{name}={p:.6g}" for name, p in chances.items() if name and p > 1e-9)
        rows[text].append("".join("+−"[spin < 0] for spin in spins_of(state, width)))
    for text, states in rows.items():
        if text:
            yield f"    {'±' * even}{(' ' + '±' * even).join(f'[{s}]' for s in states)}: {text}"
    for number, changes in added.items():
        yield f"    h{number} adds {', '.join(changes)}"


def _passed_down(machine: CompiledMachine, unit_group: int, row: int) -> dict[int, list[str]]:
    cell, added = machine.unit_groups[unit_group].cells[row].tolist(), defaultdict(list)
    for part in (part for part in machine.varying if part.unit_group == unit_group):
        name = "".join(str(cell.index(site)) for site in part.sites[row])
        for number, change in enumerate(part.changes[part.kinds[row]]):
            added[number].append(f"{change.round(12) + 0:.6g} to c{name}")
    return added


def _ties(outcome: Outcome) -> str:
    groups = [*outcome.ties.free, (*outcome.ties.held, "g")]
    return "".join(f"({''.join(map(str, group))})" for group in groups if len(group) > 1)


def _sites(sites: Array, model: Model) -> str:
    return ", ".join(str(site if model.labels is None else model.labels[site]) for site in sites)


def _couplings(sites: Array, model: Model) -> str:
    names = defaultdict(list)
    for terms in negative_energy(model):
        for positions in itertools.combinations(range(len(sites)), terms.order):
            if coupling := model.couplings(sites[None, positions])[0]:
                names[f"{coupling:.6g}"].append("J" + "".join(map(str, positions)))
    return ", ".join(" = ".join([*each, value]) for value, each in names.items()) or "no terms"
