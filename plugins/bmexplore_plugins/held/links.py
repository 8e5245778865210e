"""The links that a model's terms become when only two colour classes are free.

No term holds two sites of one class, so a term has at most two free sites. A term with one free
site links that site to a ghost, which never flips. Terms on the same free sites form one link.

All this depends only on the sites of the terms. So it is found once, and shared by all the
temperatures and couplings of a model.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from bmexplore import Model, NotApplicable, Terms, colour_classes
from bmexplore_plugins.kernel_move import Array, require_no_tables

#: With more classes than this, too few sites are free at a time to form clusters.
MAX_CLASSES = 12
#: The number of the ghost. A turn numbers its free sites from 1, as its *nodes*.
GHOST = 0

#: Each group of terms as its order and the bytes of its sites, which a cache can hold.
SitesKey = tuple[tuple[int, bytes], ...]


class Turn(NamedTuple):
    """The nodes and the links while one pair of classes is free."""

    #: For each node but the ghost, its site and its guide. The guide is an earlier neighbour, or
    #: the ghost if the node has none.
    nodes: Array
    #: For each link, its two nodes and the number of its terms.
    links: Array
    #: The terms of one link after another.
    terms: Array


class Structure(NamedTuple):
    """The arrays of one `Turn` after another, and the sites of the terms."""

    nodes: Array
    links: Array
    terms: Array
    #: For each turn and for the end, the first row of `nodes`, of `links` and of `terms`.
    starts: Array
    #: A row for each term. A shorter term is filled up with −1.
    term_sites: Array
    #: The colour class of each site.
    classes: Array


def active_terms(model: Model) -> list[tuple[Array, Array]]:
    """Return the sites and the couplings of each group of terms, without those that are zero."""
    groups = [(terms, terms.couplings != 0) for terms in model.terms.values()]
    return [(terms.sites[kept], terms.couplings[kept]) for terms, kept in groups if kept.any()]


def active_couplings(model: Model) -> Array:
    """Return the coupling of each row of `Structure.term_sites`."""
    return np.concatenate([couplings for _, couplings in active_terms(model)])


def sites_key(model: Model) -> SitesKey:
    """Return all that the structure depends on, or raise NotApplicable if there is none."""
    require_no_tables(model, "held clusters")
    if model.log_weight is not None:
        raise NotApplicable(
            "the model's opaque weight (its log_weight) may couple any sites, so no links can be "
            "found"
        )
    key = tuple((sites.shape[1], sites.tobytes()) for sites, _ in active_terms(model))
    if all(order < 3 for order, _ in key):
        raise NotApplicable("it splits up terms of three or more spins, and this model has none")
    return key


def structure_of(model: Model) -> Structure:
    """Return the turns of a model, or raise NotApplicable. The last few are remembered."""
    return structure_on(model.n_spins, sites_key(model))


@functools.lru_cache(maxsize=4)
def structure_on(n_spins: int, key: SitesKey) -> Structure:
    """Return the turns of a model whose terms have these sites, or raise NotApplicable."""
    tables = [np.frombuffer(sites, np.uint32).reshape(-1, order) for order, sites in key]
    terms = {str(number): Terms(table, 1.0) for number, table in enumerate(tables)}
    classes = colour_classes(Model(n_spins, 1.0, terms))
    if len(classes) > MAX_CLASSES:
        raise NotApplicable(
            f"the model's sites fall into {len(classes)} colour classes; the limit is {MAX_CLASSES}"
        )
    widest = max(order for order, _ in key)
    padding = [((0, 0), (0, widest - order)) for order, _ in key]
    term_sites = np.concatenate(
        [
            np.pad(table.astype(np.int32), widths, constant_values=-1)
            for table, widths in zip(tables, padding, strict=True)
        ]
    )
    turns = [
        _turn(n_spins, term_sites, np.concatenate(pair))
        for pair in itertools.combinations(classes, 2)
    ]
    lengths = [[0, 0, 0]] + [[len(array) for array in turn] for turn in turns]
    nodes, links, link_terms = (
        np.concatenate(arrays).astype(np.uint32, order="C") for arrays in zip(*turns, strict=True)
    )
    class_of_site = np.empty(n_spins, np.uint8)
    for number, sites in enumerate(classes):
        class_of_site[sites] = number
    starts = np.cumsum(lengths, axis=0)
    return Structure(nodes, links, link_terms, starts, term_sites, class_of_site)


def _turn(n_spins: int, term_sites: Array, free_sites: Array) -> Turn:
    order, guides = _breadth_first(_ends(n_spins, term_sites, free_sites), 1 + len(free_sites))
    sites = free_sites[order[1:] - 1]
    guides = np.argsort(order)[guides[order[1:]]]

    ends = _ends(n_spins, term_sites, sites)
    terms = np.flatnonzero(ends[:, 1] != GHOST)
    terms = terms[np.lexsort(ends[terms].T[::-1])]
    links, terms_per_link = np.unique(ends[terms], axis=0, return_counts=True)
    return Turn(np.column_stack([sites, guides]), np.column_stack([links, terms_per_link]), terms)


def _ends(n_spins: int, term_sites: Array, sites: Array) -> Array:
    """Return the two nodes of each term, the lower first, if `sites` are the nodes 1, 2, ..."""
    # There is one entry more, which the −1 that fills up a short term selects.
    node_of_site = np.full(n_spins + 1, GHOST)
    node_of_site[sites] = 1 + np.arange(len(sites))
    return np.sort(node_of_site[term_sites])[:, -2:]


def _breadth_first(ends: Array, n_nodes: int) -> tuple[Array, Array]:
    """Return the nodes in breadth-first order, and the node from which each was reached.

    The search begins at the ghost, which leads to one node of each connected part.
    """

    def graph_of(pairs: Array) -> sparse.csr_array:
        entries = (np.ones(len(pairs)), tuple(pairs.T.astype(np.int32)))
        return sparse.csr_array(entries, shape=(n_nodes, n_nodes))

    graph = graph_of(ends[ends[:, 0] != GHOST])
    _, part_of_node = connected_components(graph, directed=False)
    _, first_nodes = np.unique(part_of_node, return_index=True)
    graph += graph_of(np.column_stack([np.full(len(first_nodes), GHOST), first_nodes]))
    return breadth_first_order(graph, GHOST, directed=False)
