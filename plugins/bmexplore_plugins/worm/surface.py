"""Joining faces into a closed surface, and finding the loops that wind round it.

A leg is one face's copy of one of its sides. Two legs that face each other make a link. A leg that
faces no other lies on the rim of a hole, such as the outside of an open lattice. A pair term that
no face holds gets a face with two sides, which lies between holes.

Link variables describe spins if their product is +1 round every face, every hole, and a few more
loops, the windings. A tree of the sites and a tree of the faces leave one link over for each of
these loops (Eppstein, 2003).
"""

import itertools
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from bmexplore_plugins.worm.graph import Array, distinct, ends_of, pair_keys, row_numbers

#: The search for holes gives up after this many visits for each leg, beside a fixed number.
_VISITS_PER_LEG = 10
_FIXED_VISITS = 10_000


class NoSurface(Exception):
    """Some faces miss a term, or make a surface with too many windings."""


class Shares(NamedTuple):
    """The terms that some faces hold at the same positions, and each face's share of its term."""

    positions: tuple[int, ...]
    faces: Array
    fractions: Array


class Tree(NamedTuple):
    """A spanning forest of the sites. Each site comes after its parent."""

    sites: Array
    #: The parent of each of `sites`, or −1 for a root.
    parents: Array
    #: A leg that joins each of `sites` to its parent.
    legs: Array


@dataclass(frozen=True, eq=False)
class Surface:
    """Faces and their neighbours. Side j of face f is the leg `stride` · f + j."""

    #: The sites of each face in their order round it. A short row is filled with its first site.
    sites: Array
    n_sides: Array
    stride: int
    shares: list[Shares]
    #: All the legs, since not every number is one.
    legs: Array
    #: The two legs of each link that borders two faces.
    links: Array
    #: The legs round each hole.
    holes: list[Array]
    tree: Tree
    n_windings: int
    #: For each leg, bit i says whether winding i passes along it.
    windings: Array


def join_faces(
    tables: list[Array], terms: dict[int, Array], n_spins: int, most_windings: int
) -> Surface:
    """Join faces, of which no more than two may share a side.

    Args:
        tables: Tables of faces, with the sites of a face in each row.
        terms: The sites of the model's terms, for each order.
        n_spins: The number of sites in the model.
        most_windings: The most windings that the surface may have.

    Raises:
        NoSurface: If the faces will not do for a worm.
    """
    tables = [table for table in tables if len(table) > 0]
    tables.append(_pairs_outside(tables, terms))
    sites, n_sides = _in_one_table(tables)
    keys = pair_keys(sites, np.roll(sites, -1, axis=1))
    is_side = np.arange(sites.shape[1]) < n_sides[:, None]
    site_order, parents = _breadth_first(distinct(keys[is_side]), n_spins)

    # Neighbouring faces get nearby numbers, so that a worm finds them in the CPU's cache.
    site_rank = np.argsort(site_order)
    by_rank = np.argsort(site_rank[sites].min(axis=1), kind="stable")
    sites, n_sides, keys, is_side = (each[by_rank] for each in (sites, n_sides, keys, is_side))
    stride = 4 if sites.shape[1] <= 4 else 8
    faces, sides = np.nonzero(is_side)
    legs = stride * faces + sides
    key_of_leg = np.zeros(stride * len(sites), np.int64)
    key_of_leg[legs] = keys[is_side]

    by_key = legs[np.argsort(key_of_leg[legs], kind="stable")]
    neighbours = np.column_stack([by_key[:-1], by_key[1:]])
    is_link = np.diff(key_of_leg[by_key]) == 0
    is_link &= neighbours[:, 0] // stride != neighbours[:, 1] // stride
    links = neighbours[is_link]
    rim = legs[~np.isin(legs, links)]
    # Rims that belong to real faces come first, since their holes are the least ambiguous.
    rim = rim[np.argsort(n_sides[rim // stride] == 2, kind="stable")]
    holes = _holes(rim, key_of_leg, _VISITS_PER_LEG * len(legs) + _FIXED_VISITS)

    # Each link is known by one leg, and joins two faces or a face and a hole.
    link_legs = np.concatenate([links[:, 0], *holes])
    hole_numbers = [np.full(len(hole), len(sites) + index) for index, hole in enumerate(holes)]
    far_sides = np.concatenate([links[:, 1] // stride, *hole_numbers])
    link_keys = key_of_leg[link_legs]
    link_to_parent = _links_to_parents(link_keys, parents)
    by_depth = np.argsort(-sum(site_rank[end] for end in ends_of(link_keys)), kind="stable")
    off_tree = by_depth[~np.isin(by_depth, link_to_parent[parents >= 0])]
    left_over = off_tree[_left_by_tree(link_legs[off_tree] // stride, far_sides[off_tree])]
    if len(left_over) > most_windings:
        raise NoSurface

    leg_to_parent = link_legs[link_to_parent]
    windings = np.zeros(len(key_of_leg), np.int32)
    for bit, link in enumerate(left_over):
        windings[link_legs[link]] ^= 1 << bit
        for site in ends_of(link_keys[link]):
            while parents[site] >= 0:
                windings[leg_to_parent[site]] ^= 1 << bit
                site = parents[site]
    tree = Tree(site_order, parents[site_order], leg_to_parent[site_order])
    shares = _shares(sites, n_sides)
    return Surface(
        sites, n_sides, stride, shares, legs, links, holes, tree, len(left_over), windings
    )


def _set_numbers(rows: Array) -> Array:
    """Return a number for each even row of sites. Rows that are the same set share a number."""
    rows = np.sort(rows, axis=1)
    return row_numbers(pair_keys(rows[:, ::2], rows[:, 1::2]).T)


def _pairs_outside(tables: list[Array], terms: dict[int, Array]) -> Array:
    """Return the pair terms that lie in no face. Raise NoSurface if a larger term lies in none."""
    outside = {}
    for order, term_sites in terms.items():
        if len(term_sites) == 0:
            outside[order] = term_sites
            continue
        rows = [term_sites]
        for table in tables:
            for positions in itertools.combinations(range(table.shape[1]), order):
                rows.append(table[:, positions])
        of_terms, of_faces = np.split(_set_numbers(np.vstack(rows)), [len(term_sites)])
        outside[order] = term_sites[~np.isin(of_terms, of_faces)]
        if order > 2 and len(outside[order]) > 0:
            raise NoSurface
    return np.unique(np.sort(outside[2]), axis=0)


def _in_one_table(tables: list[Array]) -> tuple[Array, Array]:
    """Return the sites of all the faces in one table, and the number of sides of each."""
    width = max(3, *(table.shape[1] for table in tables))
    filled = [
        table[:, [*range(table.shape[1]), *[0] * (width - table.shape[1])]] for table in tables
    ]
    n_sides = [np.full(len(table), table.shape[1]) for table in tables]
    return np.vstack(filled).astype(np.int64), np.concatenate(n_sides)


def _shares(sites: Array, n_sides: Array) -> list[Shares]:
    """Share out every even set of sites equally among the faces that hold it."""
    shares: list[Shares] = []
    for order in range(2, sites.shape[1] + 1, 2):
        subsets = list(itertools.combinations(range(sites.shape[1]), order))
        holders = [np.flatnonzero(n_sides > positions[-1]) for positions in subsets]
        rows = [sites[faces][:, each] for each, faces in zip(subsets, holders, strict=True)]
        numbers = _set_numbers(np.vstack(rows))
        fractions = 1 / np.bincount(numbers)[numbers]
        parts = np.split(fractions, np.cumsum([len(faces) for faces in holders])[:-1])
        shares += map(Shares, subsets, holders, parts)
    return shares


def _breadth_first(keys: Array, n_spins: int) -> tuple[Array, Array]:
    """Return the sites in the order of a breadth-first search, and each site's parent or −1."""
    lower, higher = ends_of(keys)
    _, components = csgraph.connected_components(_matrix(lower, higher, n_spins), directed=False)
    _, roots = np.unique(components, return_index=True)
    # One more site, which is linked to all the roots, lets one search cover the whole forest.
    above_roots = np.full(len(roots), n_spins)
    graph = _matrix(np.append(lower, roots), np.append(higher, above_roots), n_spins + 1)
    order, parents = csgraph.breadth_first_order(graph, n_spins, directed=False)
    parents[roots] = -1
    return order[1:], parents[:-1]


def _matrix(first: Array, second: Array, size: int) -> coo_array:
    """Return a graph as SciPy takes it. A link's weight is its place in the list, from 1."""
    ends = (first.astype(np.int32), second.astype(np.int32))
    return coo_array((np.arange(1.0, len(first) + 1), ends), (size, size)).tocsr()


def _links_to_parents(link_keys: Array, parents: Array) -> Array:
    """Return the number of a link from each site to its parent. For a root it means nothing."""
    by_key = np.argsort(link_keys, kind="stable")
    wanted = pair_keys(np.arange(len(parents)), np.maximum(parents, 0))
    return by_key.take(np.searchsorted(link_keys[by_key], wanted), mode="clip")


def _left_by_tree(first: Array, second: Array) -> Array:
    """Return the places of the links that a spanning forest omits, if it prefers early links."""
    _, kept = np.unique(pair_keys(first, second), return_index=True)
    kept.sort()
    size = 1 + int(max(first.max(initial=0), second.max(initial=0)))
    forest = csgraph.minimum_spanning_tree(_matrix(first[kept], second[kept], size))
    return np.delete(np.arange(len(first)), kept[forest.data.astype(np.int64) - 1])


def _holes(rim: Array, key_of_leg: Array, most_visits: int) -> list[Array]:
    """Split the legs that face no other leg into short cycles.

    An even number of these legs meet at each site, so every one of them lies on some cycle.
    """
    lower, higher = ends_of(key_of_leg[rim])
    unused = dict(zip(rim.tolist(), zip(lower.tolist(), higher.tolist(), strict=True), strict=True))
    legs_at: dict[int, dict[int, int]] = defaultdict(dict)  # site: {leg: the leg's other end}
    for leg, (site, other_site) in unused.items():
        legs_at[site][leg] = other_site
        legs_at[other_site][leg] = site

    holes = []
    for leg in rim.tolist():
        if leg not in unused:
            continue
        start, goal = unused[leg]
        hole, visits = _shortest_detour(legs_at, start, goal)
        most_visits -= visits
        if most_visits < 0:
            raise NoSurface
        # Without a detour, the hole lies between the two legs of a face with two sides.
        hole = (
            [leg, *hole] if hole else [each for each, end in legs_at[start].items() if end == goal]
        )
        for each in hole:
            for site in unused.pop(each):
                del legs_at[site][each]
        holes.append(np.array(hole))
    return holes


def _shortest_detour(
    legs_at: dict[int, dict[int, int]], start: int, goal: int
) -> tuple[list[int], int]:
    """Return the shortest path of two legs or more, if any, and the number of sites visited."""
    reached_by = {start: -1}
    queue = deque([start])
    while queue and goal not in reached_by:
        site = queue.popleft()
        for leg, neighbour in legs_at[site].items():
            if neighbour not in reached_by and (site, neighbour) != (start, goal):
                reached_by[neighbour] = leg
                queue.append(neighbour)
    path = []
    site = goal
    while reached_by.get(site, -1) >= 0:
        path.append(reached_by[site])
        site = legs_at[site][path[-1]]
    return path, len(reached_by)
