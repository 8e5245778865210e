"""Packings: sets of cells that share no link."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bmexplore.kernels.jit import Array
from bmexplore.kernels.packing import greedy_colours


def pack(links: Array) -> list[Array]:
    """Masks of cells, to none of which one could be added. Together they hold every cell.

    `links` has a row for each cell, of the numbers of its links.
    """
    order = np.arange(len(links))
    colours = _colours(links, order)
    if colours.max() >= np.bincount(links.ravel()).max():
        # Outward from one cell, a checkerboard is found however its sites are numbered.
        outward = _breadth_first(links)
        if (fewer := _colours(links, outward)).max() < colours.max():
            order, colours = outward, fewer
    return [
        _colours(links, order[np.argsort(colours[order] != colour, kind="stable")]) == 0
        for colour in range(colours.max() + 1)
    ]


def _colours(links: Array, order: Array) -> Array:
    colours = np.empty(len(links), np.int64)
    start = np.arange(len(links) + 1) * links.shape[1]
    colours[order] = greedy_colours(start, links[order].ravel())
    return colours


def _breadth_first(links: Array) -> Array:
    count, root = len(links), len(links) + links.max() + 1
    ends = np.stack([np.repeat(np.arange(count), links.shape[1]), count + links.ravel()])

    def graph(edges: Array) -> sparse.csr_array:
        return sparse.csr_array((np.ones(edges.shape[1]), edges.astype(np.int32)), (root + 1,) * 2)

    pieces = csgraph.connected_components(graph(ends), directed=False)[1][:count]
    firsts = np.unique(pieces, return_index=True)[1]
    rooted = graph(np.hstack([ends, [np.full(len(firsts), root), firsts]]))
    order = csgraph.breadth_first_order(rooted, root, directed=False, return_predecessors=False)
    return order[order < count]
