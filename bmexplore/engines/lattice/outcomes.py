"""Writing the outcomes of a unit in the way that makes their circuit cheapest."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bmexplore.machine.ties import Ties
from bmexplore.machine.unit_groups import UnitGroup


def with_coin_tosses(group: UnitGroup) -> UnitGroup:
    """Renumber the outcomes, so that the low bits choose among those that a symmetry exchanges.

    A circuit draws an outcome bit by bit. Those low bits are then coin tosses, which cost a tenth
    of any other draw. Unused numbers repeat an outcome, with probability 0. The distribution of the
    ties is the same whether or not the outcomes that look alike really are symmetric.
    """
    alike = defaultdict(list)
    for number, outcome in enumerate(group.outcomes):
        over_states = np.sort(group.probabilities[..., number].round(12))
        if group.probabilities[..., number].any():
            shape = (len(outcome.ties.held), *sorted(map(len, outcome.ties.free)))
            alike[outcome.level, shape, over_states.tobytes()].append(number)
    sizes = {len(numbers) for numbers in alike.values()}
    width = max(sizes)
    if width == 1 or any(size.bit_count() > 1 for size in sizes):
        return group
    old_numbers, is_used = [], []
    for numbers in alike.values():
        old_numbers += numbers * (width // len(numbers))
        is_used += [place < len(numbers) for place in range(width)]
    return dataclasses.replace(
        group,
        outcomes=[group.outcomes[number] for number in old_numbers],
        probabilities=group.probabilities[..., old_numbers] * is_used,
    )


def cheapest_edges(ties: Ties, offsets: Sequence[int]) -> set[tuple[int, int]]:
    """Return pairs of positions that connect each group. The ghost comes after the last position.

    `offsets` are those of the cell's sites. Ties of distance 1 cost the cluster kernels least. The
    next choice is a distance that the cell repeats, since its ties share a plane.
    """

    def distance(edge: tuple[int, int]) -> int:
        return abs(offsets[edge[0]] - offsets[edge[1]])

    repeats = Counter(map(distance, itertools.combinations(range(len(offsets)), 2)))

    def rank(edge: tuple[int, int]) -> tuple[bool, int, int]:
        return distance(edge) != 1, -repeats[distance(edge)], distance(edge)

    edges = {(ties.held[-1], len(offsets))} if ties.held else set()
    for group in (*ties.free, ties.held):
        # This is Kruskal's algorithm. Positions that are connected so far have the same label.
        labels = {position: position for position in group}
        for left, right in sorted(itertools.combinations(sorted(group), 2), key=rank):
            kept, dropped = labels[left], labels[right]
            if kept != dropped:
                edges.add((left, right))
                labels = {each: kept if old == dropped else old for each, old in labels.items()}
    return edges
