"""Turning strips into blocks: the order in which their sites are summed out.

The *frontier* holds the sites that are not yet summed out but touch one that is. Each has a *slot*,
which is a bit in the index of the transfer matrix's table. There are only `width` slots, so a site
that finds none is left out of the block.

Forbidden states may let a set of sites change only together, and a strip never closes a ring. So a
model with such states also gets *patches*, which take whatever sites the slots allow.
"""

import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

from bmexplore_plugins.blocks.growth import Graph, Layer, StripGrower

#: A block has at most this many sites, and its tables have at most this many entries.
_MAX_SITES = 1024
_MAX_ENTRIES = 2**24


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


def strips(graph: Graph, width: int, n_values: int, rng: random.Random) -> list[Block]:
    """Return random strips that together hold each site once."""
    free = set(range(len(graph)))
    grower = StripGrower(graph, free, width, most_sites(width, n_values), rng)
    return _partition(free, rng, lambda seed: _ordered(graph, grower.strip_near(seed), width))


def patches(
    graph: Graph, constrained: Graph, width: int, n_values: int, rng: random.Random
) -> list[Block]:
    """Do as `strips` does, with patches. `constrained` joins the sites of each constraint."""
    free = set(range(len(graph)))

    def patch_from(seed: int) -> Block:
        """Always sum out the site that needs the fewest new slots."""
        frontier = _Frontier(width)
        frontier.admit([seed])
        # A neighbour that finds no slot is met too, and stays out of the block.
        met = {seed}
        block: Block = []
        while frontier.slot_of:
            site = min(frontier.slot_of, key=lambda site: len((graph[site] & free) - met))
            before = frontier.mask
            slot = frontier.remove(site)
            due = sorted((graph[site] & free) - met)
            met.update(due)
            rng.shuffle(due)
            due.sort(key=lambda other: constrained[other].isdisjoint([site, *frontier.slot_of]))
            room = most_sites(width, n_values) - len(block) - 1 - len(frontier.slot_of)
            frontier.admit(due[:room])
            block.append(frontier.elimination(site, slot, before, graph[site]))
        return block

    return _partition(free, rng, patch_from)


def most_sites(width: int, n_values: int) -> int:
    """Return the most sites that a block may have."""
    return min(_MAX_SITES, _MAX_ENTRIES // n_values**width)


def _partition(free: set[int], rng: random.Random, grow: Callable[[int], Block]) -> list[Block]:
    """Grow blocks near random sites, and take their sites from `free`, until none is left."""
    seeds = sorted(free)
    rng.shuffle(seeds)
    blocks = []
    for seed in seeds:
        while seed in free:
            block = grow(seed)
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

    def elimination(
        self, site: int, slot: int, before: int, neighbours: frozenset[int]
    ) -> Elimination:
        """Return the record of a site that was removed, once its neighbours are admitted."""
        slots = {other: at for other, at in self.slot_of.items() if other in neighbours}
        return Elimination(site, slot, before, self.mask, slots)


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
            block.append(frontier.elimination(site, slot, before, graph[site]))
    return block
