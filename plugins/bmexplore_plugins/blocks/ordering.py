"""Turning strips into blocks: the order in which their sites are summed out.

The *frontier* holds the sites that are not yet summed out but touch one that is. Each has a *slot*,
which is a bit in the index of the transfer matrix's table. There are only `width` slots, so a site
that finds none is left out of the block.
"""

import random
from collections.abc import Iterable
from typing import NamedTuple

from bmexplore_plugins.blocks.growth import Graph, Layer, StripGrower


class Elimination(NamedTuple):
    """The summing out of one site."""

    site: int
    slot: int
    #: Masks of the slots that are in use before and afterwards.
    before: int
    after: int
    #: The slot of each neighbour that is summed out later in the same block.
    neighbour_slots: dict[int, int]


Block = list[Elimination]


def partition(graph: Graph, width: int, rng: random.Random) -> list[Block]:
    """Return random blocks that together hold each site once."""
    seeds = list(range(len(graph)))
    rng.shuffle(seeds)
    free = set(seeds)
    grower = StripGrower(graph, free, width, rng)
    blocks = []
    for seed in seeds:
        while seed in free:
            block = _ordered(graph, grower.strip_near(seed), width)
            free.difference_update(elimination.site for elimination in block)
            blocks.append(block)
    return blocks


class _Frontier:
    """The slot of each site of the frontier, and a mask of all those slots."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.slot_of: dict[int, int] = {}
        self.mask = 0

    def admit(self, sites: Iterable[int]) -> None:
        """Give each site the lowest unused slot, for as long as there is one."""
        for site in sites:
            if len(self.slot_of) < self.width:
                lowest_unused = ~self.mask & (self.mask + 1)
                self.slot_of[site] = lowest_unused.bit_length() - 1
                self.mask |= lowest_unused

    def remove(self, site: int) -> int:
        """Free a site's slot, and return it."""
        slot = self.slot_of.pop(site)
        self.mask ^= 1 << slot
        return slot


def _ordered(graph: Graph, strip: list[Layer], width: int) -> Block:
    """Sum out one layer after another, always taking the site that needs the fewest new slots."""
    frontier = _Frontier(width)
    frontier.admit(strip[0])
    block = []
    for next_layer in [*strip[1:], {}]:
        layer = list(frontier.slot_of)
        waiting = set(next_layer)
        while layer:
            site = min(layer, key=lambda site: len(graph[site] & waiting))
            layer.remove(site)
            before = frontier.mask
            slot = frontier.remove(site)
            # After a layer's last site, the rest of the next layer must take its slots too.
            due = graph[site] & waiting if layer else waiting.copy()
            frontier.admit(other for other in next_layer if other in due)
            waiting -= due
            slots = {other: at for other, at in frontier.slot_of.items() if other in graph[site]}
            block.append(Elimination(site, slot, before, frontier.mask, slots))
    return block
