"""Colouring: sorting items into classes whose members share no part.

An item may be a site whose parts are its terms, or a cell whose parts are its links. A set of
colours is a 64-bit integer with one bit per colour.
"""

from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, inline, kernel

#: An item gets this colour if all the colours before it are taken. Such items may share a part.
LAST_COLOUR = 62
_NONE = -1


@inline
def first_free_colour(taken: int) -> int:
    """Return the first colour that is not in the set `taken`, or else LAST_COLOUR."""
    colour = 0
    while (taken >> colour) & 1 and colour < LAST_COLOUR:
        colour += 1
    return colour


@kernel
def _colour_in_order(start: Array, parts: Array, colours_of_part: Array, colours: Array) -> None:
    for item in range(len(colours)):
        own_parts = parts[start[item] : start[item + 1]]
        taken = 0
        for part in own_parts:
            taken |= colours_of_part[part]
        colours[item] = first_free_colour(taken)
        for part in own_parts:
            colours_of_part[part] |= 1 << colours[item]


def greedy_colours(start: Array, parts: Array) -> Array:
    """Give each item in turn the first colour that none of its parts has, or else LAST_COLOUR.

    The parts of item i are `parts[start[i] : start[i + 1]]`. Returns each item's colour.
    """
    colours = np.empty(len(start) - 1, np.int64)
    colours_of_part = np.zeros(parts.max(initial=0) + 1, np.int64)
    _colour_in_order(start.astype(np.int64), parts.astype(np.int64), colours_of_part, colours)
    return colours


class _Waiting(NamedTuple):
    """The items without a colour, in one linked list for each number of colours around them."""

    first: Array  # per list
    before: Array  # per item
    after: Array  # per item
    list_of: Array  # per item: how many colours its neighbours have
    taken: Array  # per item: the set of those colours


@inline
def _enter(waiting: _Waiting, item: int) -> None:
    """Put an item at the front of its list."""
    old_first = waiting.first[waiting.list_of[item]]
    waiting.before[item] = _NONE
    waiting.after[item] = old_first
    if old_first != _NONE:
        waiting.before[old_first] = item
    waiting.first[waiting.list_of[item]] = item


@inline
def _leave(waiting: _Waiting, item: int) -> None:
    """Take an item out of its list."""
    before, after = waiting.before[item], waiting.after[item]
    if before == _NONE:
        waiting.first[waiting.list_of[item]] = after
    else:
        waiting.after[before] = after
    if after != _NONE:
        waiting.before[after] = before


@kernel
def _colour_by_saturation(
    start: Array, neighbours: Array, waiting: _Waiting, colours: Array
) -> None:
    for item in range(len(colours) - 1, -1, -1):
        _enter(waiting, item)
    for _ in range(len(colours)):
        most_colours = len(waiting.first) - 1
        while waiting.first[most_colours] == _NONE:
            most_colours -= 1
        item = waiting.first[most_colours]
        _leave(waiting, item)
        colour = first_free_colour(waiting.taken[item])
        colours[item] = colour
        for other in neighbours[start[item] : start[item + 1]]:
            if colours[other] == _NONE and not (waiting.taken[other] >> colour) & 1:
                _leave(waiting, other)
                waiting.taken[other] |= 1 << colour
                waiting.list_of[other] += 1
                _enter(waiting, other)


def saturation_colours(start: Array, neighbours: Array) -> Array:
    """Colour a graph, always taking next an item whose neighbours have the most colours.

    Unlike `greedy_colours`, this order finds the two colours of any bipartite graph and the three
    of a triangular lattice, however the items are numbered. The neighbours of item i are
    `neighbours[start[i] : start[i + 1]]`. Returns each item's colour, at most LAST_COLOUR.
    """
    count = len(start) - 1
    waiting = _Waiting(
        first=np.full(LAST_COLOUR + 2, _NONE),
        before=np.empty(count, np.int64),
        after=np.empty(count, np.int64),
        list_of=np.zeros(count, np.int64),
        taken=np.zeros(count, np.int64),
    )
    colours = np.full(count, _NONE)
    _colour_by_saturation(start.astype(np.int64), neighbours.astype(np.int64), waiting, colours)
    return colours
