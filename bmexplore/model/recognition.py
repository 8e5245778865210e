"""Recognising a lattice in a graph whose sites are numbered in any way.

No list of lattices is needed. A translation is a map of the sites that keeps the edges and moves
most sites to a neighbour. A few such maps are found around one site, and extended over the graph.
Those that commute become the axes, and the sites that they cannot take to each other make up the
unit cell. The lattice may be periodic, twisted or open along each axis.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bmexplore.kernels.jit import Array
from bmexplore.model.kernel_matching import (
    CONTRADICTION,
    FINISHED,
    MATCHED,
    UNMATCHED,
    Matching,
    match,
)

#: A graph in which a site has more neighbours than this is not looked at.
MAX_NEIGHBOURS = 32
_MAX_BASIS = 16
#: A map is first grown to this many sites, which tells a translation from a turn or a mirror.
_PATCH_SITES = 200
#: In a lattice, a few pairs of a site and its image fix a map. A graph that needs more than this
#: many pairs, or more than this many tries in all, is given up.
_MAX_SEEDS = 9
_MAX_TRIES = 4000
#: A map's nearness is the fraction of the sites that it moves to a neighbour. A translation has
#: at least this much.
_LEAST_NEARNESS = 0.45

_Seeds = list[tuple[int, int]]


class Grid(NamedTuple):
    """The sites of a lattice, laid out along its axes."""

    #: The sites, shaped (..., y, x, place in the unit cell).
    sites: Array
    #: For each axis of `sites`, whether the lattice wraps around.
    is_periodic: tuple[bool, ...]


class _NotRigid(Exception):
    """The images of a few sites do not fix those of the others."""


def recognise(graph: sparse.csr_array) -> Grid | None:
    """Return the lattice that a symmetric boolean matrix of edges forms, or None."""
    if np.diff(graph.indptr).max() > MAX_NEIGHBOURS:
        return None
    if csgraph.connected_components(graph, directed=False, return_labels=False) > 1:
        return None
    # On a large graph, all the later passes are faster if neighbours lie close in memory.
    order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    grid = _recognise_connected(graph[order][:, order])
    return None if grid is None else Grid(order[grid.sites], grid.is_periodic)


def _recognise_connected(graph: sparse.csr_array) -> Grid | None:
    root = _central_site(graph)
    grid = _grid(graph, root, _translations(graph, root))
    if grid is not None:
        return grid
    # On the honeycomb or the kagome lattice, the shortest translations lead two edges away.
    within_two = _without_loops(graph + graph @ graph)
    if np.diff(within_two.indptr).max() > MAX_NEIGHBOURS:
        return None
    return _grid(graph, root, _translations(within_two, root))


def _without_loops(graph: sparse.csr_array) -> sparse.csr_array:
    """Return the symmetric matrix without its diagonal."""
    upper = sparse.triu(graph, k=1, format="csr")
    return sparse.csr_array(upper + upper.T)


def _central_site(graph: sparse.csr_array) -> int:
    """Return a site that is as far as any from the open edges."""
    degrees = np.diff(graph.indptr)
    on_edge = np.flatnonzero(degrees < degrees.max())
    if len(on_edge) == 0:
        return 0
    return int(csgraph.dijkstra(graph, indices=on_edge, min_only=True).argmax())


class _MapSearch:
    """Finds the maps of one graph."""

    def __init__(self, graph: sparse.csr_array) -> None:
        n_sites = graph.shape[0]
        self._graph = graph
        self._tries = 0
        self._matching = Matching(
            start=graph.indptr.astype(np.int64),
            neighbours=graph.indices.astype(np.int32),
            most_neighbours=int(np.diff(graph.indptr).max()),
            tag=np.random.default_rng(0).integers(2**56, size=n_sites),
            image=np.full(n_sites, UNMATCHED, np.int32),
            source=np.full(n_sites, UNMATCHED, np.int32),
            mark=np.zeros(n_sites, np.int64),
            mark_as_image=np.zeros(n_sites, np.int64),
            matched=np.empty(n_sites, np.int32),
            queue=np.empty(n_sites, np.int32),
            is_queued=np.zeros(n_sites, bool),
            counts=np.zeros(3, np.int64),
        )

    def neighbours(self, site: int) -> Array:
        """Return the neighbours of a site."""
        start = self._matching.start
        return self._matching.neighbours[start[site] : start[site + 1]]

    def translation(self, site: int, image: int) -> tuple[float, Array] | None:
        """Return the nearness and the images of the translation that takes `site` to `image`."""
        best_nearness, best_seeds = _LEAST_NEARNESS, None
        for seeds in self._patches([(site, image)]):
            nearness = self._nearness()
            if nearness > best_nearness:
                best_nearness, best_seeds = nearness, seeds
            if nearness == 1:
                break
        if best_seeds is None:
            return None
        outcome = match(self._matching, np.array(best_seeds), self._graph.shape[0])
        nearness = self._nearness()
        if outcome == CONTRADICTION or nearness < _LEAST_NEARNESS:
            return None
        return nearness, self._matching.image.copy()

    def _patches(self, seeds: _Seeds) -> Iterator[_Seeds]:
        """Grow each map that has these seeds over a patch, and yield the seeds that fix it."""
        self._tries += 1
        if len(seeds) > _MAX_SEEDS or self._tries > _MAX_TRIES:
            raise _NotRigid
        matching = self._matching
        site = match(matching, np.array(seeds), _PATCH_SITES)
        if site == FINISHED:
            yield seeds
        elif site != CONTRADICTION:
            # The site's image touches the image of each of its matched neighbours.
            nearby = self.neighbours(matching.image[self.neighbours(site)].max())
            is_free = matching.source[nearby] == UNMATCHED
            images = nearby[is_free & (matching.mark_as_image[nearby] == matching.mark[site])]
            # A translation is likely to take the site to a neighbour, so those are tried first.
            around_site = set(self.neighbours(site).tolist())
            for image in sorted(images.tolist(), key=lambda image: image not in around_site):
                yield from self._patches([*seeds, (site, image)])

    def _nearness(self) -> float:
        """Return the part of the matched sites that the last map moves to a neighbour."""
        sites = self._matching.matched[: self._matching.counts[MATCHED]]
        images = self._matching.image[sites]
        if (sites == images).any():
            return 0.0
        return float(self._graph[sites, images].mean())


def _translations(graph: sparse.csr_array, root: int) -> list[Array]:
    """Return the maps that may be translations of `root` to a neighbour, the best axes first."""
    search = _MapSearch(graph)
    around_root = search.neighbours(root)
    ranked: list[tuple[tuple[float, ...], Array]] = []
    for target in around_root.tolist():
        if any(images[target] == root for _, images in ranked):
            continue  # The inverse of a known translation adds nothing.
        try:
            found = search.translation(root, target)
        except _NotRigid:
            return []
        if found is not None:
            nearness, images = found
            # A diagonal loses more sites at open edges than an axis, and shares fewer neighbours.
            lost_sites = int(np.count_nonzero(images == UNMATCHED))
            shared = len(np.intersect1d(around_root, search.neighbours(target)))
            ranked.append(((-round(nearness, 1), lost_sites, -shared), images))
    return [images for _, images in sorted(ranked, key=lambda item: item[0])]


def _commute(first: Array, second: Array) -> bool:
    """Return whether two maps commute wherever both orders are defined."""
    both = (first != UNMATCHED) & (second != UNMATCHED)
    one_way, other_way = first[second[both]], second[first[both]]
    return bool(((one_way == other_way) | (np.minimum(one_way, other_way) == UNMATCHED)).all())


def _sublattices(axes: list[Array]) -> Array:
    """Number the sets of sites that the translations take to each other."""
    n_sites = len(axes[0])
    sites = np.tile(np.arange(n_sites, dtype=np.int32), len(axes))
    images = np.concatenate(axes)
    edges = (sites[images != UNMATCHED], images[images != UNMATCHED])
    steps = sparse.csr_array((np.ones(len(edges[0]), bool), edges), shape=(n_sites, n_sites))
    return csgraph.connected_components(steps, directed=False)[1]


def _grid(graph: sparse.csr_array, root: int, translations: list[Array]) -> Grid | None:
    """Choose axes among the translations, and lay out the sites. None if they do not all fit."""
    n_sites = graph.shape[0]
    axes: list[Array] = []
    sublattice = np.arange(n_sites)
    for images in translations:
        leads_further = sublattice[images[root]] != sublattice[root]
        if leads_further and all(_commute(images, axis) for axis in axes):
            axes.append(images)
            sublattice = _sublattices(axes)
    if sublattice.max() >= _MAX_BASIS or not axes:
        return None

    # The unit cell lies along the path of the first translation, so that as many edges as possible
    # join two sites with successive numbers.
    distances = csgraph.dijkstra(graph, indices=[root, axes[0][root]], limit=_MAX_BASIS)
    nearest_first = np.lexsort([distances[0], distances.sum(axis=0)])
    _, first_of_each = np.unique(sublattice[nearest_first], return_index=True)
    sites = nearest_first[np.sort(first_of_each)]

    is_periodic = [bool((images != UNMATCHED).all()) for images in axes]
    for images, wraps in zip(axes, is_periodic, strict=True):
        if not wraps:
            sites = _moved_back_to_edge(sites, images)
    for images in axes:
        sites = _repeated(sites, images)
    if not np.array_equal(np.sort(sites, axis=None), np.arange(n_sites)):
        return None
    return Grid(sites, (*reversed(is_periodic), False))


def _moved_back_to_edge(sites: Array, images: Array) -> Array:
    """Apply the inverse of a translation to each site for as long as it is defined."""
    source = np.full(len(images), UNMATCHED)
    source[images[images != UNMATCHED]] = np.flatnonzero(images != UNMATCHED)
    moved = []
    for site in sites:
        earliest = site
        while source[earliest] not in (UNMATCHED, site):
            earliest = source[earliest]
        moved.append(earliest)
    return np.array(moved)


def _repeated(block: Array, images: Array) -> Array:
    """Stack a block of sites and its translated copies, up to an open edge or once around."""
    is_taken = np.zeros(len(images), bool)
    copies: list[Array] = []
    while not (copies and (block.min() == UNMATCHED or is_taken[block].any())):
        is_taken[block] = True
        copies.append(block)
        block = images[block]
    return np.stack(copies)
