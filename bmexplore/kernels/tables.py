"""What the kernels read and write. A unit is a hidden variable; its value is an outcome."""

from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import Stream

#: Units are drawn in chunks of this many, so that their scratch arrays stay in the L1 cache.
CHUNK = 1024

#: A unit_group is a run of units with the same number of sites and the same outcomes.
BANK = np.dtype(
    [
        ("first", np.int64),  # its first unit
        ("count", np.int64),
        ("width", np.int64),  # sites per unit
        ("shift", np.int64),  # 1: a local state is all the unit's spins; 0: only their parity
        ("kinds", np.int64),
        ("states", np.int64),
        ("outcomes", np.int64),
        ("sites", np.int64),  # this field and those below: where its part of that table starts
        ("thresholds", np.int64),
        ("ties", np.int64),
        ("edges", np.int64),
        ("edges_end", np.int64),
    ]
)


class UnitTables(NamedTuple):
    """All the units of a machine whose probabilities are known before the run."""

    unit_groups: Array
    sites: Array  # per unit_group: (width, count)
    rows: Array  # per unit: the first row of its kind in the unit_group's thresholds
    # Per group: (kind, history, local state, outcomes − 1), cumulative. History 0 is a Gibbs draw;
    # an antithetic machine has history 1 + o for a unit whose last outcome was o.
    thresholds: Array
    ties: Array  # per unit_group and outcome: one bit for each edge that it ties
    edges: Array  # per unit_group: pairs of positions in the cell; position `width` is the ghost


class TermTables(NamedTuple):
    """The terms of the remainder that need attention during the run.

    The first `varying` have coefficients that depend on the outcomes of parent units.
    """

    varying: int
    start: Array
    sites: Array
    constant: Array  # the part of the coefficient that no outcome changes
    bonded: Array  # the fraction of the coefficient that is closed by bonds
    parent_start: Array
    parent_unit: Array
    parent_row: Array  # `changes[parent_row + outcome]` is added to the coefficient
    changes: Array
    site_start: Array
    site_terms: Array


class EdgeTables(NamedTuple):
    """For growing one cluster: at each site, the edges that a unit may tie.

    Plain bonds on links, the usual case, get a loop of their own.
    """

    link_start: Array
    link_other: Array
    link_row: Array
    start: Array
    other: Array
    unit: Array
    bit: Array
    bank_of_unit: Array


class LocalTables(NamedTuple):
    """At each site, the terms that hold it. Links, the usual case, get a loop of their own.

    Entries are in the order of `visits`.
    """

    visits: Array
    field: Array
    link_start: Array
    link_other: Array
    link_coefficient: Array
    term_start: Array
    term_coefficient: Array
    other_start: Array
    others: Array


class Hidden(NamedTuple):
    """What a chain carries from step to step besides its spins."""

    stream: Stream
    kept: Array  # [whether the outcomes and bonds below still belong to the spins]
    outcomes: Array
    states: Array  # scratch: the local states of one chunk
    coefficients: Array  # of the remainder's terms, given the outcomes
    bonds: Array  # on the varying terms


class Forest(NamedTuple):
    """Scratch space for flipping all clusters. The ghost is the last site."""

    parent: Array
    flips: Array
    following: Array  # the next site of the same cluster
    chosen: Array


class Growth(NamedTuple):
    """Scratch space for one cluster. An item is current if its mark equals `clock[0]`."""

    clock: Array
    members: Array
    site_marks: Array
    unit_marks: Array
    term_marks: Array


#: How the part of the remainder that bonds leave open is closed.
NOTHING_OPEN, HEAT_BATH, ACCEPT = 0, 1, 2
