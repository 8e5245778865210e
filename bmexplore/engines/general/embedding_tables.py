"""Building the tables by which the kernels embed spins in sites of many values."""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.general.arrays import joined
from bmexplore.engines.general.growth_tables import are_plain_links, listed_links
from bmexplore.engines.general.kernel_reflections import COIN, KIND_GROUP, EmbeddingTables
from bmexplore.engines.general.kernel_tables import LinkTables, TermTables
from bmexplore.engines.thresholds import thresholds
from bmexplore.kernels.jit import Array
from bmexplore.machine.reflections import Reflections
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup


def embedding_tables(
    reflections: Reflections, unit_groups: Sequence[UnitGroup], terms: TermTables, antithetic: float
) -> EmbeddingTables:
    """Return the tables for these unit groups, whose thresholds are `antithetic` or not."""
    groups = np.zeros(len(unit_groups), KIND_GROUP)
    tables = [_embedded_kinds(group) for group in unit_groups]
    first_entries = []
    entries_so_far = 0
    for number, (group, table) in enumerate(zip(unit_groups, tables, strict=True)):
        _, n_states, n_outcomes = group.probabilities.shape
        n_histories = 1 + n_outcomes if antithetic else 1
        groups[number] = (table.shape[2], n_histories * n_states, n_outcomes)
        first_entries.append(entries_so_far + group.kinds * table[0].size)
        entries_so_far += table.size

    symbols = np.arange(2 * COIN)
    # A symbol whose value does not exist is never read.
    values, coins = np.minimum(symbols % COIN, reflections.n_values - 1), symbols // COIN
    images = reflections.images[:, values]
    is_down = np.where(images == values, coins, _is_down(reflections)[:, values])
    return EmbeddingTables(
        n_orbits=reflections.n_orbits,
        codes=np.ascontiguousarray(2 * reflections.orbits[:, values] + is_down, np.uint8),
        images=np.ascontiguousarray(images + COIN * (1 - coins), np.uint8),
        exchanging=reflections.exchanging.astype(np.uint8),
        groups=groups,
        first_entry=joined(first_entries, np.uint32),
        kinds=joined(tables, np.uint32),
        first_parent_row=terms.parent_row,
    )


def embedded_links(machine: CompiledMachine, reflections: Reflections) -> tuple[LinkTables, Array]:
    """Return the plain bonds of a machine, and their thresholds. See `ReflectedGrowth`."""
    groups = [group for group in machine.unit_groups if are_plain_links(group)]
    first_entries = []
    tables: list[Array] = []
    for group in groups:
        forwards = _thresholds_by_values(group, reflections)
        views = [forwards]
        if group.cells.shape[1] == 2 and not np.array_equal(forwards, forwards.swapaxes(2, 3)):
            views.append(forwards.swapaxes(2, 3))
        # A link that looks the same from both its ends has one table for both.
        view_starts = sum(table.size for table in tables) + forwards.size * np.arange(len(views))
        first_entries.append(view_starts[:, None] + group.kinds * forwards[0].size)
        tables += views
    no_marks = [np.zeros(1, np.uint32)] * len(groups)
    return listed_links(groups, no_marks, first_entries, machine.n_spins), joined(tables, np.uint32)


def _thresholds_by_values(bonds: UnitGroup, reflections: Reflections) -> Array:
    """Return the thresholds of bonds, shaped (kind, reflection, first value, second value).

    A bond on one site has the ghost as its second site, whose value does not matter.
    """
    first_orbits, first_is_down = reflections.orbits[:, :, None], _is_down(reflections)[:, :, None]
    if bonds.cells.shape[1] == 2:
        patterns = first_orbits * reflections.n_orbits + first_orbits.swapaxes(1, 2)
        parities = first_is_down ^ first_is_down.swapaxes(1, 2)
    else:
        patterns, parities = first_orbits.repeat(reflections.n_values, axis=2), first_is_down
    numbers = np.arange(len(reflections))[:, None, None]
    kinds = _embedded_kinds(bonds)[:, numbers, patterns]
    return thresholds(bonds.probabilities)[kinds, parities, 0]


def _is_down(reflections: Reflections) -> Array:
    """Return 1 where a value has the spin −1, shaped (reflection, value). Fixed values get 0."""
    values_up = np.take_along_axis(reflections.members[..., 0], reflections.orbits, axis=1)
    return (values_up != np.arange(reflections.n_values)).astype(int)


def _embedded_kinds(group: UnitGroup) -> Array:
    assert group.embedded_kinds is not None
    return group.embedded_kinds
