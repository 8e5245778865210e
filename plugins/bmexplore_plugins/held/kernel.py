"""Swendsen-Wang steps on links whose couplings depend on the spins that are held."""

import math
from typing import Any

import numpy as np

from bmexplore import RandomStream, find_root, join_clusters, random_uniform
from bmexplore_plugins.compiling import helper, inline, kernel
from bmexplore_plugins.held.links import GHOST, Structure
from bmexplore_plugins.kernel_move import Array, are_spins


@kernel
def take_turns(
    structure: Structure,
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
                _tie(links, terms, structure.term_sites, strengths, stream, spins, parent)
                _flip(nodes, parent, contrary, stream, flips, spins)
        for site in range(len(spins)):
            out[row, site] = spins[site]
    return len(out) * thin * len(structure.nodes)


@helper
def _tie(
    links: Array,
    terms: Array,
    term_sites: Array,
    strengths: Array,
    stream: RandomStream,
    spins: Array,
    parent: Array,
) -> None:
    """Tie each link with probability 1 − e^(−x), if breaking it would lower log π by x > 0."""
    # Most links of a uniform model have the same x, so the last probability is remembered.
    last_loss = probability = 0.0
    place = 0
    for link in range(len(links)):
        loss = 0.0
        end = place + links[link, 2]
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
