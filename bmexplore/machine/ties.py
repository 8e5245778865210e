"""What an active unit ties, and the check that its ties keep the update exact.

While a unit is on, the machine's weight has the factor e^(W·F). A cluster flip must leave that
factor alone, so the unit ties the sites of its cell in such a way that no flip can change F.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bmexplore.errors import BrokenTies, FaultyPlugin
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import spins_of, subset_of
from bmexplore.machine.features import Groups
from bmexplore.model.model import Positions

#: Two probabilities, or two normalised values of F, are equal if they differ by no more than this.
_TOLERANCE = 1e-12


class Ties(NamedTuple):
    """How an outcome ties the sites of a cell.

    Attributes:
        free: Groups of positions. The sites of a group are tied together, and may flip together.
        held: The positions that are tied to the ghost, and so cannot flip.
    """

    free: tuple[Positions, ...]
    held: Positions

    def edges(self, width: int) -> list[tuple[int, int]]:
        """Return pairs of positions that connect each group. The ghost is at position `width`."""
        ghost_group = (*self.held, width)
        edges: list[tuple[int, int]] = []
        for group in (*self.free, ghost_group):
            edges.extend(itertools.pairwise(group))
        return edges


def normalised(values: Array) -> Array:
    """Divide each table of F, shaped (..., state), by its largest magnitude.

    Tolerances that are applied to the result do not depend on the units of F.
    """
    largest = np.abs(values).max(axis=-1, keepdims=True)
    return values / np.where(largest > 0, largest, 1)


def ties_for_groups(groups: Groups, values: Array, state: int, width: int, label: str) -> Ties:
    """Return the ties that a feature's `groups` give in one state of a cell.

    A position that no group lists is a group of its own. A group is free if its flip keeps F,
    and is held by the ghost otherwise.

    Args:
        groups: The groups of positions that the feature asks for.
        values: The normalised F in every state.
        state: The state of the cell.
        width: The number of sites in the cell.
        label: The words by which an error names the feature.
    """
    listed = list(itertools.chain.from_iterable(groups))
    overlapping = len(set(listed)) < len(listed)
    if overlapping or not set(listed).issubset(range(width)):
        raise FaultyPlugin(
            f"{label}: the groups {groups} must not overlap, and hold positions 0 to {width - 1}"
        )
    partition = [tuple(sorted(group)) for group in groups if len(group) > 0]
    partition += [(position,) for position in range(width) if position not in listed]

    free = []
    held: list[int] = []
    for group in partition:
        flipped_state = state ^ subset_of(group)
        if _equal(values[flipped_state], values[state]):
            free.append(group)
        else:
            held.extend(group)
    return Ties(tuple(sorted(free)), tuple(sorted(held)))


def check_ties(ties: Ties, probability: Array, values: Array, width: int, label: str) -> None:
    """Raise BrokenTies, with an example, unless every flip that `ties` allows is exact.

    A flip is exact if it keeps both F and the probability of choosing these ties. It is enough to
    flip one free group at a time, since a chain of such flips reaches every combination.

    Args:
        ties: The ties to check.
        probability: The probability that an active unit chooses them, shaped (pattern, state).
        values: F, shaped (pattern, state).
        width: The number of sites in the cell.
        label: The words by which the error names the feature.
    """
    states = np.arange(2**width)
    scaled = normalised(values)
    for group in ties.free:
        flipped = states ^ subset_of(group)
        keeps_value = _equal(scaled[:, flipped], scaled)
        keeps_probability = _equal(probability[:, flipped], probability)
        broken = (probability > 0) & ~(keeps_value & keeps_probability)
        if not broken.any():
            continue
        pattern, state = np.argwhere(broken)[0].tolist()
        other = int(flipped[state])
        raise BrokenTies(
            f"{label}: the spins {spins_of(state, width)} have F = {values[pattern, state]:g} and "
            f"get the free groups {ties.free} with probability {probability[pattern, state]:.3g}, "
            f"but flipping {group} gives {spins_of(other, width)} with F = "
            f"{values[pattern, other]:g} and probability {probability[pattern, other]:.3g}; for "
            "an exact update, the flip of a group must change neither F nor that probability"
        )


def _equal(first: Array, second: Array) -> Array:
    return abs(first - second) <= _TOLERANCE
