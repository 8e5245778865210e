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

#: A growing cluster reads links in blocks of this many, which spares most of the work of a loop.
LINKS_PER_BLOCK = 4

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
        ("column_bits", np.int64),  # A row of thresholds has 2^column_bits entries.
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
    #: Per group: a row of thresholds for each (kind, history, local state), which `pick_outcome`
    #: reads. History 0 is a Gibbs draw. An antithetic machine has history 1 + o for a unit whose
    #: last outcome was o.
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
    #: Per site: the list of its links that do not vary. They are the usual case, and get a faster
    #: loop. Each has its other site, and the open part of its coefficient.
    link_start: Array
    link_other: Array
    link_open: Array
    #: Per site: the list of the other terms that hold it.
    site_start: Array
    site_terms: Array


class LinkTables(NamedTuple):
    """For growing one cluster: the plain bonds on links, and on fields as links to the ghost."""

    #: Per site: the list of its links. It is filled up to whole blocks with links to the site
    #: itself, which never lead out of a cluster.
    start: Array
    #: The length that all the lists have, or 0 if they differ. It spares a look-up in `start`.
    common_length: int
    #: Per entry: twice the other site, plus 1 if the link is satisfied by opposite spins.
    others: Array
    #: Per entry: a satisfied link is bonded if a draw reaches this threshold. If all the thresholds
    #: are equal then only one is stored, to spare the CPU's cache.
    thresholds: Array


#: A group of CellTables. The first fields are copied from its UNIT_GROUP record.
CELL_GROUP = np.dtype(
    [
        ("first_unit", np.int64),
        ("width", np.int64),
        ("shift", np.int64),
        ("n_kinds", np.int64),
        ("column_bits", np.int64),
        ("thresholds_start", np.int64),
        ("position_bits", np.int64),  # A unit has 2^position_bits slots.
        ("sites_start", np.int64),
        ("partners_start", np.int64),
    ]
)


class CellTables(NamedTuple):
    """For growing one cluster: all the units that LinkTables does not hold.

    A slot is one position in the cell of one unit. Within a group it has the number
    `unit * 2^position_bits + position`. If a unit may tie the ghost, that has the position `width`.
    """

    #: One CELL_GROUP record per group.
    groups: Array
    #: Per group and site: the list of the slots that hold the site. `start` has a row per group.
    start: Array
    slots: Array
    #: Per group and slot: its site.
    sites: Array
    #: Per group, outcome and position: the position of its partner. The positions that an outcome
    #: ties together form a ring of partners, so each site has to pass the cluster on only once.
    partners: Array
    #: As in UnitTables.
    rows: Array
    thresholds: Array
