"""Sorting things into classes whose members share nothing."""

import numpy as np

from bmexplore.kernels.jit import Array, kernel


@kernel
def _colour(start: Array, parts: Array, taken: Array, colours: Array) -> None:
    for thing in range(len(colours)):
        used = colour = 0
        for part in parts[start[thing] : start[thing + 1]]:
            used |= taken[part]
        while (used >> colour) & 1 and colour < 62:
            colour += 1
        colours[thing] = colour
        for part in parts[start[thing] : start[thing + 1]]:
            taken[part] |= 1 << colour


def greedy_colours(start: Array, parts: Array) -> Array:
    """Give each thing the first colour that none of its parts has, or else the last of 63."""
    colours, taken = (
        np.empty(len(start) - 1, np.int64),
        np.zeros(parts.max(initial=0) + 1, np.int64),
    )
    _colour(start.astype(np.int64), parts.astype(np.int64), taken, colours)
    return colours


@kernel
def colour_sites(distances: Array, masks: Array, colours: Array) -> None:
    """The same for sites, where bit i of a mask makes i and i − distance neighbours."""
    for site in range(len(colours)):
        used = colour = 0
        for index in range(len(distances)):
            if masks[index, site >> 6] >> np.uint64(site & 63) & np.uint64(1):
                used |= 1 << colours[site - distances[index]]
        while (used >> colour) & 1 and colour < 62:
            colour += 1
        colours[site] = colour
