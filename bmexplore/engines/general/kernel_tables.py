"""The records that the general engine's kernels read.

A unit is a hidden variable, and its value is an outcome. The ghost is an extra site, numbered
`n_spins`, whose cluster never flips.

Lists of different lengths are stored end to end, beside an array whose name ends in `start`: list i
is the entries from `start[i]` up to `start[i + 1]`.
"""

from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array

#: Units are drawn in chunks of this many, so that their scratch arrays stay in the L1 cache.
CHUNK = 1024

# The closures: how a kernel deals with the part of the remainder that bonds leave open.
NOTHING_OPEN = 0
HEAT_BATH = 1
ACCEPT = 2

#: A unit group is a run of units with the same number of sites and the same outcomes.
UNIT_GROUP = np.dtype(
    [
        ("first_unit", np.int64),
        ("n_units", np.int64),
        ("width", np.int64),  # the number of sites of each unit
        ("shift", np.int64),  # 1 if a local state is all the unit's spins, 0 if only their parity
        ("n_kinds", np.int64),
        ("n_states", np.int64),  # the number of local states
        ("n_outcomes", np.int64),
        # The other fields say where the group's part of each array of UnitTables lies.
        ("sites_start", np.int64),
        ("thresholds_start", np.int64),
        ("ties_start", np.int64),
        ("edges_start", np.int64),
        ("edges_end", np.int64),
    ]
)

#: Two positions in a unit's cell that an outcome may tie. The position `width` is the ghost.
EDGE = np.dtype([("left", np.int64), ("right", np.int64)])


class UnitTables(NamedTuple):
    """All the units of a machine whose probabilities are known before the run."""

    #: One UNIT_GROUP record per group.
    groups: Array
    #: Per group: the sites of its units, shaped (position in the cell, unit).
    sites: Array
    #: Per unit: the first row of its kind in its group's thresholds.
    rows: Array
    #: Per group: a row of cumulative thresholds for each (kind, history, local state). History 0 is
    #: a Gibbs draw. An antithetic machine has history 1 + o for a unit whose last outcome was o.
    thresholds: Array
    #: Per group and outcome: one bit for each of the group's edges, set if the outcome ties it.
    ties: Array
    #: Per group: its EDGE records.
    edges: Array


class TermTables(NamedTuple):
    """The terms of the remainder that need attention during the run."""

    #: This many terms come first. Their coefficients depend on the outcomes of parent units.
    n_varying: int
    #: Per term: the list of its sites.
    start: Array
    sites: Array
    #: Per term: the part of its coefficient that no outcome changes.
    constant: Array
    #: Per term: the fraction of its coefficient that is closed by bonds.
    bonded: Array
    #: Per term: the list of its parents. Each adds `changes[parent_row + outcome]`.
    parent_start: Array
    parent_unit: Array
    parent_row: Array
    changes: Array
    #: Per site: the list of the terms that hold it.
    site_start: Array
    site_terms: Array


class EdgeTables(NamedTuple):
    """For growing one cluster: at each site, the edges that a unit may tie."""

    #: Per site: the list of its plain bonds on links. They are the usual case, and get a faster
    #: loop. Each has its other site, and the place of its two thresholds in UnitTables.
    link_start: Array
    link_other: Array
    link_row: Array
    #: Per site: the list of its other edges. Each has its other site, its unit, and its bit in
    #: `UnitTables.ties`.
    start: Array
    other: Array
    unit: Array
    bit: Array
    #: Per unit: the number of its group.
    group_of_unit: Array
