"""The probabilities and ties of hidden units, as text for a recipe."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import spins_of
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.model.model import Model

_LEAST_PROBABILITY_SHOWN = 1e-9


def bond_text(bonds: UnitGroup, kind: int) -> str:
    """Say when a bond ties. Its outcome 1 ties, and can be drawn at only one of the parities."""
    if_positive, if_negative = bonds.probabilities[kind, :, 1]
    product = "+1" if if_positive > 0 else "−1"
    return (
        f"if the product of the spins is {product}, tie {_ties_text(bonds.outcomes[1])} "
        f"with probability {max(if_positive, if_negative):.6g}"
    )


def table_lines(
    group: UnitGroup, kind: int, is_forbidden: Array, names_outcomes: bool
) -> Iterator[str]:
    """List the probabilities of one kind. Allowed states that have the same ones share a line."""
    table = group.probabilities[kind] * ~is_forbidden[:, None]  # (state, outcome)
    width = group.cells.shape[1]

    # Reversing the order of the states flips all spins. If that changes nothing, show only the
    # states whose first spin is up, which have even numbers, and mark them with ±.
    if np.allclose(table, table[::-1], rtol=1e-9, atol=0):
        states = range(0, len(table), 2)
        mark = "±"
    else:
        states = range(len(table))
        mark = ""

    states_by_text = defaultdict(list)
    for state in states:
        text = _probabilities_text(group, table[state], names_outcomes)
        signs = "".join("+" if spin > 0 else "−" for spin in spins_of(state, width))
        states_by_text[text].append(f"{mark}[{signs}]")
    for text, state_names in states_by_text.items():
        if text:
            yield f"    {' '.join(state_names)}: {text}"


def _probabilities_text(group: UnitGroup, probabilities: Array, names_outcomes: bool) -> str:
    """Return text such as "(01)(23)=0.4, (0123)=0.1". Outcomes that read the same are summed."""
    totals: dict[str, float] = defaultdict(float)
    for number, outcome in enumerate(group.outcomes):
        name = _ties_text(outcome)
        if names_outcomes:
            name += f"h{number}"
        totals[name] += probabilities[number]
    entries = [
        f"{name}={total:.6g}"
        for name, total in totals.items()
        if name and total > _LEAST_PROBABILITY_SHOWN
    ]
    return ", ".join(entries)


def passed_down(
    machine: CompiledMachine, group_index: int, unit: int, kind: int
) -> dict[int, list[str]]:
    """For each outcome of a unit, list what it adds to coefficients, such as "0.5 to c01"."""
    cell = machine.unit_groups[group_index].cells[unit].tolist()
    changes_by_outcome = defaultdict(list)
    for part in machine.varying:
        if part.unit_group != group_index:
            continue
        positions = "".join(str(cell.index(site)) for site in part.sites[unit])
        for outcome_number, change in enumerate(part.changes[kind]):
            rounded = change.round(12) + 0.0  # Adding zero turns −0 into 0.
            changes_by_outcome[outcome_number].append(f"{rounded:.6g} to c{positions}")
    return changes_by_outcome


def _ties_text(outcome: Outcome) -> str:
    """Return text such as "(01)(23g)", which leaves out the sites that are tied to nothing."""
    ghost_group = (*outcome.ties.held, "g")
    text = ""
    for group in (*outcome.ties.free, ghost_group):
        if len(group) > 1:
            text += "(" + "".join(str(position) for position in group) + ")"
    return text


def sites_text(sites: Array, model: Model) -> str:
    """Return the names of some sites."""
    if model.labels is None:
        return ", ".join(str(site) for site in sites)
    return ", ".join(str(model.labels[site]) for site in sites)
