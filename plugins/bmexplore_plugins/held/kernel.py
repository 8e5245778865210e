"""Cluster steps on links whose couplings depend on the spins that are held."""

import math
from typing import Any

import numpy as np

from bmexplore import RandomStream, find_root, join_clusters, random_uniform
from bmexplore_plugins.compiling import helper, inline, kernel
from bmexplore_plugins.held.cells import FIRST_CASE, FIRST_NODE, MAX_WIDTH, N_READS, Cells, Graphs
from bmexplore_plugins.held.links import GHOST, Structure
from bmexplore_plugins.kernel_move import Array, are_spins


@kernel
def take_turns(
    structure: Structure,
    cells: Cells,
    graphs: Graphs,
    strengths: Array,
    contrary: float,
    scratch: Array,
    stream: RandomStream,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` after `thin` steps, and return the number of sites that were free.

    A step takes each turn once. `strengths` holds 2βJ for each term, and `scratch` has room for
    one number more than there are sites.
    """
    if not are_spins(spins):
        return -1
    parent = scratch.view(np.int32)
    flips = parent[len(spins) + 1 :]
    starts = structure.starts
    for row in range(len(out)):
        for _ in range(thin):
            for turn in range(len(starts) - 1):
                nodes = structure.nodes[starts[turn, 0] : starts[turn + 1, 0]]
                links = structure.links[starts[turn, 1] : starts[turn + 1, 1]]
                terms = structure.terms[starts[turn, 2] : starts[turn + 1, 2]]
                for node in range(len(nodes) + 1):
                    parent[node] = node
                is_taken = cells.is_taken[starts[turn, 1] : starts[turn + 1, 1]]
                sites = structure.term_sites
                _tie_links(links, is_taken, terms, sites, strengths, stream, spins, parent)
                _tie_cells(cells, turn, graphs, sites, strengths, stream, spins, parent)
                _flip(nodes, parent, contrary, stream, flips, spins)
        for site in range(len(spins)):
            out[row, site] = spins[site]
    return len(out) * thin * len(structure.nodes)


@helper
def _tie_links(
    links: Array,
    is_taken: Array,
    terms: Array,
    term_sites: Array,
    strengths: Array,
    stream: RandomStream,
    spins: Array,
    parent: Array,
) -> None:
    """Tie each link with probability 1 − e^(−x), if breaking it would lower log π by x > 0.

    The links that cells take are left out.
    """
    # Most links of a uniform model have the same x, so the last probability is remembered.
    last_loss = probability = 0.0
    place = 0
    for link in range(len(links)):
        loss = 0.0
        end = place + links[link, 2]
        if is_taken[link]:
            place = end
        while place != end:
            loss += strengths[terms[place]] * _product(term_sites, terms[place], spins)
            place += 1
        if loss <= 0:
            continue
        if loss != last_loss:
            last_loss = loss
            probability = -math.expm1(-loss)
        if random_uniform(stream) < probability:
            join_clusters(parent, links[link, 0], links[link, 1])


@helper
def _tie_cells(
    cells: Cells,
    turn: int,
    graphs: Graphs,
    term_sites: Array,
    strengths: Array,
    stream: RandomStream,
    spins: Array,
    parent: Array,
) -> None:
    """Find the case of each cell of a turn, draw one of that case's graphs, and tie its groups."""
    rows, reads = cells.cells, cells.reads
    place = cells.starts[turn, 1]
    for cell in range(cells.starts[turn, 0], cells.starts[turn + 1, 0]):
        case = np.int64(rows[cell, FIRST_CASE])
        for _ in range(rows[cell, N_READS]):
            term = reads[place, 0]
            case += reads[place, 1] * (strengths[term] * _product(term_sites, term, spins) > 0)
            place += 1
        graph = graphs.starts[case]
        drawn = random_uniform(stream)
        while drawn >= graphs.cumulative[graph]:
            graph += 1
        for position in range(1, MAX_WIDTH):
            leader = graphs.leaders[graph, position]
            if leader != position:
                node, other = rows[cell, FIRST_NODE + position], rows[cell, FIRST_NODE + leader]
                join_clusters(parent, node, other)


@inline
def _product(term_sites: Array, term: Any, spins: Array) -> int:
    product = 1
    for position in range(term_sites.shape[1]):
        site = term_sites[term, position]
        if site < 0:
            break
        product *= spins[site]
    return product


@helper
def _flip(
    nodes: Array, parent: Array, contrary: float, stream: RandomStream, flips: Array, spins: Array
) -> None:
    """Flip clusters. With probability `contrary`, one does the opposite of its root's guide.

    The decisions depend only on the clusters, and a flip undoes itself, so any such rule is exact.
    """
    flips[GHOST] = 0
    for row in range(len(nodes)):
        node = row + 1
        # A root is its cluster's first node, so it decides before the others look.
        root = find_root(parent, node)
        if root == node:
            guide = nodes[row, 1]
            opposes = random_uniform(stream) < (0.5 if guide == GHOST else contrary)
            flips[node] = flips[guide] ^ opposes
        else:
            flips[node] = flips[root]
        spins[nodes[row, 0]] *= 1 - 2 * flips[node]
