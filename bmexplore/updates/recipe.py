"""An algorithm spelt out as text: which cells, what is tied, and with what probability.

A reader can implement the algorithm from its recipe, without bmexplore.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.constraints import constraints_of, forbidden_in_cells
from bmexplore.machine.remainder import CompiledMachine, RuntimeTerms
from bmexplore.model.model import Model, negative_energy
from bmexplore.updates.embedded_recipe import colour_lines, embedded_lines, recolouring_of
from bmexplore.updates.machine_rule import MachineRule, machines_of
from bmexplore.updates.unit_text import bond_text, passed_down, sites_text, table_lines
from bmexplore.updates.update_rule import UpdateRule, describe_rule, details_of_rule, wrapped_rules

if TYPE_CHECKING:
    from bmexplore.updates.algorithm import Algorithm

_MOST_KINDS_SHOWN = 4
_NOTATION = (
    "How to read the tables: [+−++] gives the spins at a cell's positions 0, 1, 2, 3. An entry "
    "such as (01)(23)=0.4 means that, with probability 0.4, position 0 is tied to position 1 and "
    "position 2 to position 3. With the remaining probability, and in any state that is not "
    "listed, nothing is tied. Tied sites belong to one cluster. The position g is the ghost, a "
    "fixed extra spin whose cluster never flips."
)
#: The note on each of these settings ends the recipe of a rule that changes the setting.
_NOTES_ON_SETTINGS = {
    "antithetic": (
        "Antithetic draws, with the parameter a: with probability a, a hidden unit is not drawn "
        "afresh, but opposite to its last outcome. To draw it so, rank its outcomes by their "
        "number of ties, given the present spins. Draw u uniformly within the quantiles of the "
        "last outcome's rank, and take an outcome of the rank at the quantile 1 − u."
    ),
    "contrary": (
        "Contrary flips, with the parameter c: the clusters decide whether to flip in the order "
        "of their first sites. Each cluster looks at the site just before its own first site. "
        "With probability c it takes the opposite decision to that site, and otherwise the same "
        "decision."
    ),
}


def recipe(algorithm: "Algorithm", model: Model) -> list[str]:
    """Return lines that give the probabilities of a step, on this model at its temperature."""
    lines = []
    notes: list[str] = []
    for move_number, rule in enumerate(algorithm.moves, start=1):
        lines.append(f"Move {move_number}: {describe_rule(rule, model)}.")
        details = details_of_rule(rule, model)
        lines.extend(details)
        if details and not isinstance(rule, MachineRule):
            continue  # Such a rule has spelt out the rules that it wraps.
        for machine_rule in _machine_rules_in(rule):
            if machine_rule is not rule:
                lines.append(f"Within it, at the model's own T, the rule {machine_rule.name} has:")
            lines.extend(_machine_rule_lines(machine_rule, model))
            notes += [note for note in _notes(machine_rule) if note not in notes]
    return lines + notes


def _machine_rules_in(rule: UpdateRule) -> Iterator[MachineRule]:
    """Yield the rule if it describes a machine, and then such rules that it wraps."""
    if isinstance(rule, MachineRule):
        yield rule
    for wrapped in itertools.chain(*wrapped_rules(rule).values()):
        yield from _machine_rules_in(wrapped)


def _machine_rule_lines(rule: MachineRule, model: Model) -> Iterator[str]:
    colours = recolouring_of(rule, model)
    if colours is not None:
        yield from colour_lines(colours, model)
        return
    machines = machines_of(rule, model)
    for variant_number, machine in enumerate(machines, start=1):
        if len(machines) > 1:
            yield f"Variant {variant_number} of {len(machines)}:"
        yield from _machine_lines(machine, model)


def _notes(rule: MachineRule) -> Iterator[str]:
    yield _NOTATION
    changed_settings = rule.model_dump(exclude_defaults=True)
    for setting, note in _NOTES_ON_SETTINGS.items():
        if setting in changed_settings:
            yield note


def _machine_lines(machine: CompiledMachine, model: Model) -> Iterator[str]:
    if machine.reflections is not None:
        yield from embedded_lines(machine, model)
    else:
        for group_index in range(len(machine.unit_groups)):
            yield from _unit_group_lines(machine, group_index, model)
    for terms in machine.runtime_terms:
        yield _runtime_terms_line(terms, model)


def _unit_group_lines(machine: CompiledMachine, group_index: int, model: Model) -> Iterator[str]:
    """Describe the first few kinds of a unit group, each by way of its first unit."""
    group = machine.unit_groups[group_index]
    kinds, first_units, counts = np.unique(group.kinds, return_index=True, return_counts=True)
    n_shown = min(len(kinds), _MOST_KINDS_SHOWN)
    for index in range(n_shown):
        kind = kinds[index]
        unit = first_units[index]
        sites = group.cells[unit]
        example = f"such as the sites {sites_text(sites, model)}"
        if group.by_parity:
            yield f"  {counts[index]:,} bonds, {example}: {bond_text(group, kind)}."
        else:
            yield f"  {counts[index]:,} cells, {example}, with {_couplings_text(sites, model)}:"
            added = passed_down(machine, group_index, unit, kind)
            (is_forbidden,) = forbidden_in_cells(constraints_of(model), sites[None])
            if is_forbidden.any():
                yield f"    {is_forbidden.sum()} of the {len(is_forbidden)} states are forbidden."
            yield from table_lines(group, kind, is_forbidden, names_outcomes=bool(added))
            for outcome_number, changes in added.items():
                yield f"    h{outcome_number} adds {', '.join(changes)}"
    if len(kinds) > n_shown:
        yield f"  Likewise on {len(kinds) - n_shown:,} more kinds, with other couplings."


def _runtime_terms_line(terms: RuntimeTerms, model: Model) -> str:
    return (
        f"  {len(terms.sites):,} terms, such as c = {terms.constant[0]:.6g} on the sites "
        f"{sites_text(terms.sites[0], model)}, stay in log π with what is added to them; if "
        f"satisfied, each is tied with probability 1 − exp(−{2 * terms.bonded:.6g}·|c|)."
    )


def _couplings_text(sites: Array, model: Model) -> str:
    """Return the couplings inside a cell, as in "J01 = J23 = 1, J0123 = 0.2"."""
    names_by_value = defaultdict(list)
    for terms in negative_energy(model):
        for positions in itertools.combinations(range(len(sites)), terms.order):
            coupling = model.couplings(sites[None, positions])[0]
            if coupling != 0:
                name = "J" + "".join(str(position) for position in positions)
                names_by_value[f"{coupling:.6g}"].append(name)
    equations = [" = ".join([*names, value]) for value, names in names_by_value.items()]
    return ", ".join(equations) or "no terms"
