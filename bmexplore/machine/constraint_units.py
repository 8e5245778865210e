"""The units that close the constraints which no layer has taken.

Such a unit ties enough of a constraint's sites that no flip of clusters can reach a forbidden
state. It ties sites to the ghost if it must, whether or not the machine's bonds may.
"""

import itertools

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_graphs import MAX_WIDTH, graph_group
from bmexplore.machine.cell_states import subset_of
from bmexplore.machine.constraints import Constraints, is_flip_symmetric
from bmexplore.machine.layers import DEFAULT_EXPONENT
from bmexplore.machine.ties import Ties
from bmexplore.machine.unit_groups import Outcome, UnitGroup


def constraint_group(constraints: Constraints) -> UnitGroup:
    """Return a unit for each row: a cell graph, or a simpler unit where graphs cost too much."""
    used_kinds, kinds = np.unique(constraints.kinds, return_inverse=True)
    is_forbidden, merged = np.unique(
        constraints.is_forbidden[used_kinds], axis=0, return_inverse=True
    )
    kinds = merged.ravel()[kinds]
    needs_ghost = not is_flip_symmetric(is_forbidden).all()
    if constraints.sites.shape[1] + needs_ghost > MAX_WIDTH:
        return _small_flips(constraints.sites, kinds, is_forbidden, needs_ghost)
    log_weights = np.where(is_forbidden, -np.inf, 0.0)
    try:
        return graph_group(
            constraints.sites, kinds, log_weights, needs_ghost, DEFAULT_EXPONENT, joins_all=True
        )
    except NotApplicable:  # There are too many linear programmes.
        return _small_flips(constraints.sites, kinds, is_forbidden, needs_ghost)


def _small_flips(sites: Array, kinds: Array, is_forbidden: Array, needs_ghost: bool) -> UnitGroup:
    """Return units that let one site or one pair of sites flip, and tie all the other sites.

    Each flip between two allowed states has one probability, which is thus the same before and
    after the flip. With the probability that is left over, a unit ties all its sites.
    """
    positions = range(sites.shape[1])

    def outcome(flipping: tuple[int, ...]) -> Outcome:
        rest = tuple(position for position in positions if position not in flipping)
        free = (flipping,) if needs_ghost else (flipping, rest)
        ties = Ties(tuple(group for group in free if group), rest if needs_ghost else ())
        return Outcome(level=1 if flipping else 2, ties=ties)

    flips = [*itertools.combinations(positions, 1), *itertools.combinations(positions, 2)]
    is_allowed = ~is_forbidden
    flipped = np.arange(is_allowed.shape[1])[:, None] ^ [subset_of(flip) for flip in flips]
    can_flip = is_allowed[:, :, None] & is_allowed[:, flipped]  # (kind, state, flip)
    n_flips = can_flip.sum(axis=2, keepdims=True)
    most_flips = np.maximum(n_flips.max(axis=1, keepdims=True), 1)
    left_over = is_allowed[:, :, None] * (most_flips - n_flips)

    # A unit group always has a first outcome that ties nothing. Here it is never drawn.
    outcomes = [Outcome(level=0), *(outcome(flip) for flip in flips), outcome(())]
    counts = np.concatenate([np.zeros_like(n_flips), can_flip, left_over], axis=2)
    return UnitGroup(sites, kinds, outcomes, counts / most_flips)
