"""Packings: sets of cells that share no link, such as the black squares of a checkerboard."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bmexplore.kernels.jit import Array
from bmexplore.kernels.packing import greedy_colours


def pack(links: Array) -> list[Array]:
    """Return packings that together hold every cell, each as a mask of the cells.

    `links` has a row for each cell, with the numbers of the cell's links. Every packing is full: no
    further cell could be added to it.
    """
    order = np.arange(len(links))
    colours = _colour_cells(links, order)
    # The cells around one link all need different colours.
    fewest_possible = np.bincount(links.ravel()).max()
    if colours.max() + 1 > fewest_possible:
        # Colouring outward from one cell finds a checkerboard, however its sites are numbered.
        outward_order = _breadth_first_order(links)
        outward_colours = _colour_cells(links, outward_order)
        if outward_colours.max() < colours.max():
            order = outward_order
            colours = outward_colours

    packings = []
    for colour in range(colours.max() + 1):
        # If the cells of this colour come first, they all get the colour 0, and so does every
        # later cell that still fits among them.
        has_colour = colours[order] == colour
        own_cells_first = np.concatenate([order[has_colour], order[~has_colour]])
        packings.append(_colour_cells(links, own_cells_first) == 0)
    return packings


def _colour_cells(links: Array, order: Array) -> Array:
    """Give each cell, taken in `order`, the lowest colour that no cell on its links has yet."""
    n_cells, links_per_cell = links.shape
    row_starts = np.arange(n_cells + 1) * links_per_cell
    colours = np.empty(n_cells, np.int64)
    colours[order] = greedy_colours(row_starts, links[order].ravel())
    return colours


def _breadth_first_order(links: Array) -> Array:
    """Return the cells in the order of their distance from the first cell of their component."""
    # The nodes of the graph are the cells, then the links, and last a root.
    n_cells, links_per_cell = links.shape
    root = n_cells + links.max() + 1
    cell_nodes = np.repeat(np.arange(n_cells), links_per_cell)
    edges = np.stack([cell_nodes, n_cells + links.ravel()])
    _, components = csgraph.connected_components(_graph(edges, root + 1), directed=False)

    # The root is joined to one cell of each component, so that one search reaches all cells.
    _, first_cells = np.unique(components[:n_cells], return_index=True)
    root_edges = np.stack([np.full(len(first_cells), root), first_cells])
    rooted = _graph(np.hstack([edges, root_edges]), root + 1)
    nodes = csgraph.breadth_first_order(rooted, root, directed=False, return_predecessors=False)
    return nodes[nodes < n_cells]


def _graph(edges: Array, n_nodes: int) -> sparse.csr_array:
    """Return the adjacency matrix of `edges`, which has a column of two nodes for each edge."""
    ones = np.ones(edges.shape[1])
    return sparse.csr_array((ones, edges.astype(np.int32)), shape=(n_nodes, n_nodes))
