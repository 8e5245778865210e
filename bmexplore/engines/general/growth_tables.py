"""Building the tables along which a single cluster grows. See kernel_tables.py."""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.general.arrays import group_by, joined, starts
from bmexplore.engines.general.kernel_tables import (
    CELL_GROUP,
    LINKS_PER_BLOCK,
    CellTables,
    LinkTables,
)
from bmexplore.engines.general.tables import unit_tables
from bmexplore.engines.thresholds import thresholds
from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup

#: All sites get lists of one length if that adds no more than this factor to the lists.
_MOST_FILLING = 1.2
_FIELDS_OF_UNIT_GROUP = (
    "first_unit",
    "width",
    "shift",
    "n_kinds",
    "column_bits",
    "thresholds_start",
)


def are_plain_links(group: UnitGroup) -> bool:
    """Return whether the units are Swendsen-Wang bonds on links or on fields."""
    return group.by_parity and group.cells.shape[1] <= 2


def link_tables(machine: CompiledMachine) -> LinkTables:
    """Return the plain bonds of a machine, each seen from all its sites but the ghost."""
    groups = [group for group in machine.unit_groups if are_plain_links(group)]
    wants_opposite, own_thresholds = [], []
    for group in groups:
        # A broken link is never bonded, so the lower threshold is that of the satisfied link.
        by_parity = thresholds(group.probabilities)[..., 0]  # (kind, parity)
        wants_opposite.append(by_parity.argmin(axis=1).astype(np.uint32)[group.kinds])
        own_thresholds.append(by_parity.min(axis=1)[group.kinds])
    return listed_links(groups, wants_opposite, own_thresholds, machine.n_spins)


def listed_links(
    groups: Sequence[UnitGroup], marks: Sequence[Array], numbers: Sequence[Array], n_spins: int
) -> LinkTables:
    """Sort plain bonds into a list for each site.

    Each group has the lowest bits of `others` in `marks`, and its `thresholds` in `numbers`. Both
    are broadcast to the shape (end of the link, link).
    """
    sites, others, link_thresholds = [], [], []
    for group, mark, threshold in zip(groups, marks, numbers, strict=True):
        ends = group.cells.T.astype(np.uint32)
        ghosts = np.full_like(ends, n_spins)
        sites.append(ends)
        others.append(2 * (ends[::-1] if len(ends) == 2 else ghosts) + mark)
        link_thresholds.append(np.broadcast_to(threshold, ends.shape))
    real_thresholds = joined(link_thresholds, np.uint32)
    are_equal = (real_thresholds == real_thresholds[:1]).all()
    degrees = np.bincount(joined(sites, np.uint32), minlength=n_spins)
    lengths = degrees + -degrees % LINKS_PER_BLOCK
    has_common_length = lengths.max() <= _MOST_FILLING * lengths.mean()
    if has_common_length:
        lengths[:] = lengths.max()
    fillers = np.repeat(np.arange(n_spins), lengths - degrees)
    start, order = group_by(joined([*sites, fillers], np.uint32), n_spins)
    all_thresholds = joined([real_thresholds, np.zeros_like(fillers)], np.uint32)
    return LinkTables(
        start=start,
        common_length=int(lengths[0]) if has_common_length else 0,
        others=joined([*others, 2 * fillers], np.uint32)[order],
        thresholds=all_thresholds[:1].copy() if are_equal else all_thresholds[order],
    )


def cell_tables(machine: CompiledMachine) -> CellTables:
    """Return the units of a machine that are not plain bonds on links or fields.

    The units of layers come first in a machine, so they keep the numbers by which terms name them
    as parents.
    """
    unit_groups = [group for group in machine.unit_groups if not are_plain_links(group)]
    units = unit_tables(unit_groups, antithetic=0.0)
    groups = np.zeros(len(unit_groups), CELL_GROUP)
    for field in _FIELDS_OF_UNIT_GROUP:
        groups[field] = units.groups[field]
    start = np.empty((len(groups), machine.n_spins + 1), np.uint32)
    slots: list[Array] = []
    sites: list[Array] = []
    partners: list[Array] = []
    for index, group in enumerate(unit_groups):
        n_units, width = group.cells.shape
        may_tie_ghost = any(outcome.ties.held for outcome in group.outcomes)
        position_bits = (width + may_tie_ghost - 1).bit_length()
        groups["position_bits"][index] = position_bits
        own_start, order = group_by(group.cells.ravel(), machine.n_spins)
        start[index] = own_start + sum(map(len, slots))
        slots.append(((order // width) << position_bits) + order % width)
        sites.append(np.full((n_units, 2**position_bits), machine.n_spins, np.uint32))
        sites[-1][:, :width] = group.cells
        partners.append(_partners(group, 2**position_bits))
    groups["sites_start"] = starts(np.array([each.size for each in sites]))[:-1]
    groups["partners_start"] = starts(np.array([each.size for each in partners]))[:-1]
    return CellTables(
        groups=groups,
        start=start,
        slots=joined(slots, np.uint32),
        sites=joined(sites, np.uint32),
        partners=joined(partners, np.uint8),
        rows=units.rows,
        thresholds=units.thresholds,
    )


def _partners(group: UnitGroup, n_positions: int) -> Array:
    """Return the partner of each (outcome, position). An untied position is its own partner."""
    partners = np.tile(np.arange(n_positions), (len(group.outcomes), 1))
    for row, outcome in zip(partners, group.outcomes, strict=True):
        for tied in outcome.ties.free:
            row[list(tied)] = [*tied[1:], tied[0]]
        row[list(outcome.ties.held)] = group.cells.shape[1]
    return partners
