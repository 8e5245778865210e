"""Layouts: a second numbering of a model's sites, and a gauge, in which the model runs faster.

Only the engines see a layout. Any numbering and any gauge give the same distribution, so a poor
layout can cost time, but never exactness.
"""

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bmexplore.kernels.jit import Array
from bmexplore.model.kernel_layout import rearrange_state, rearrange_states
from bmexplore.model.recognition import MAX_NEIGHBOURS, Grid, recognise
from bmexplore.model.reuse import reusable
from bmexplore.model.terms import Polynomial, Terms, unchecked_terms

#: A smaller model gains nothing from the lattice engine.
_FEWEST_SITES = 64
#: On a lattice, the sites of a term lie at no more than this many distances from its first site.
_MOST_OFFSETS = 32
#: The lattice engine needs few sizes of coupling. They are counted on the first terms only.
_MOST_SIZES = 16
_SAMPLED_TERMS = 256
#: Any other graph is renumbered only if it is too large for the CPU's cache, and only if that
#: brings the sites of its terms this many times closer.
_FEWEST_SITES_FOR_LOCALITY = 2**18
_LEAST_SHORTENING = 8


class SiteMap(NamedTuple):
    """Turns a state into the state whose site i has the spin `signs[i] * spins[sources[i]]`."""

    sources: Array  # uint32
    signs: Array  # int8

    def state(self, spins: Array, out: Array) -> Array:
        """Fill and return `out` for one state. `out` must be another array than `spins`."""
        rearrange_state(spins, self.sources, self.signs, out)
        return out

    def states(self, states: Array, out: Array) -> Array:
        """Fill and return `out` for states shaped (state, site). `out` may be `states` itself."""
        packed, moved = np.empty((2, len(self.sources)), np.uint8)
        rearrange_states(states, self.sources, self.signs, packed, moved, out)
        return out


class ArrangedRows(NamedTuple):
    """A table of terms or cells in the new numbering, with its rows and positions put in order."""

    sites: Array
    #: For each new row, the index of the old row.
    rows: Array
    #: For each new row and position, the position that the site had in the old row.
    positions: Array


class Layout:
    """New numbers for the sites, which run along the axes of a grid, and a sign for each spin.

    Args:
        grid: The model's sites, in their new order.
        signs: The gauge: +1 or −1 for each site, in the new order.

    Attributes:
        inward: Turns a state of the model into a state of the layout.
        outward: Turns it back.
    """

    def __init__(self, grid: Grid, signs: Array) -> None:
        self.grid = grid
        self.signs = signs.astype(np.int8)
        old_sites = grid.sites.ravel().astype(np.uint32)
        self.new_sites = np.empty_like(old_sites)
        self.new_sites[old_sites] = np.arange(len(old_sites))
        self.inward = SiteMap(old_sites, self.signs)
        self.outward = SiteMap(self.new_sites, self.signs[self.new_sites])

    def arranged(self, table: Array) -> ArrangedRows:
        """Renumber a table of sites, so that rows which are translates of each other look alike."""
        sites = self.new_sites[table]
        offsets = self._unwrapped_offsets(sites)
        positions = np.argsort(offsets, axis=1)
        sites = np.take_along_axis(sites, positions, axis=1)
        offsets = np.take_along_axis(offsets, positions, axis=1)
        shapes = offsets[:, 1:] - offsets[:, :1]
        rows = np.lexsort([sites[:, 0], *shapes.T[::-1]])
        return ArrangedRows(sites[rows], rows, positions[rows])

    def terms(self, terms: Terms) -> Terms:
        """Return the terms in the new numbering and gauge."""
        sites, rows, _ = self.arranged(terms.sites)
        return unchecked_terms(sites, terms.couplings[rows] * self.sign_of_product(sites))

    def polynomial(self, polynomial: Polynomial) -> Polynomial:
        """Return the polynomial in the new numbering and gauge."""
        return Polynomial(self.terms(terms) for terms in polynomial)

    def sign_of_product(self, new_sites: Array) -> Array:
        """Return the sign that the gauge gives to the product of the spins in each row."""
        return self.signs[new_sites].prod(axis=1)

    def _unwrapped_offsets(self, sites: Array) -> Array:
        """Return the step from a row's first site to each site, as one number free of wrapping."""
        shape = self.grid.sites.shape
        coordinates = np.unravel_index(sites, shape)
        offsets = np.zeros(sites.shape, np.int64)
        for along, length, wraps in zip(coordinates, shape, self.grid.is_periodic, strict=True):
            steps = along - along[:, :1]
            if wraps and length > 2:
                steps = (steps + length // 2) % length - length // 2
            # Steps may be negative, so each axis needs twice its length.
            offsets = offsets * 2 * length + steps
        return offsets


#: The layouts found so far, by the model's first `Terms`. Models of one Hamiltonian share their
#: terms, so a search recognises its lattice once and not in every trial.
_KNOWN: weakref.WeakKeyDictionary[Terms, tuple[Any, Layout | None]] = weakref.WeakKeyDictionary()


def find_layout(parts: Sequence[Terms], n_spins: int) -> Layout | None:
    """Return a layout for a model with these terms, or None if its own numbering is as good."""
    if n_spins < _FEWEST_SITES or not parts:
        return None
    key = (n_spins, [weakref.ref(terms) for terms in parts])
    known = _KNOWN.get(parts[0])
    if known is None or known[0] != key:
        known = _KNOWN[parts[0]] = (key, _new_layout(parts, n_spins))
    return known[1]


def _new_layout(parts: Sequence[Terms], n_spins: int) -> Layout | None:
    couplings = [terms for terms in parts if terms.order > 1 and len(terms.sites) > 0]
    n_pairs = sum(len(terms.sites) * terms.order * (terms.order - 1) for terms in couplings)
    # Several terms may hold the same pair of sites, hence the factor 2.
    if not 0 < n_pairs <= 2 * MAX_NEIGHBOURS * n_spins:
        return None
    if _is_in_order(couplings, n_spins):
        return None
    suits_lattice_engine = all(_has_few_sizes(terms) for terms in parts)
    layout = _lattice_layout(couplings, n_spins) if suits_lattice_engine else None
    return layout or _local_layout(couplings, n_spins)


def _lattice_layout(couplings: Sequence[Terms], n_spins: int) -> Layout | None:
    """Return the layout of the lattice that the terms form, or None if none is recognised."""
    grid = recognise(_graph(couplings, n_spins))
    if grid is None:
        return None
    renumbering = Layout(grid, np.ones(n_spins))
    renumbered = renumbering.polynomial(Polynomial(couplings))
    if not _is_in_order(renumbered, n_spins):
        return None
    links = [terms for terms in renumbered if terms.order == 2]
    return Layout(grid, _gauge(links[0], n_spins)) if links else renumbering


def _local_layout(couplings: Sequence[Terms], n_spins: int) -> Layout | None:
    """Return a numbering of a large graph that keeps neighbours close, if it has a much closer one.

    The order is that of Cuthill and McKee (1969), reversed.
    """
    if n_spins < _FEWEST_SITES_FOR_LOCALITY:
        return None
    tables = [terms.sites for terms in couplings]
    span = _mean_span(tables)
    if span < _FEWEST_SITES_FOR_LOCALITY / _LEAST_SHORTENING:
        return None
    order = csgraph.reverse_cuthill_mckee(_graph(couplings, n_spins), symmetric_mode=True)
    layout = Layout(Grid(order, is_periodic=(False,)), np.ones(n_spins))
    new_span = _mean_span([layout.new_sites[table] for table in tables])
    return layout if new_span < span / _LEAST_SHORTENING else None


def _mean_span(tables: Sequence[Array]) -> float:
    """Return the mean distance between the numbers of a row's first and last site."""
    spans = [np.abs(table[:, 0].astype(np.int64) - table[:, -1]) for table in tables]
    return float(np.concatenate(spans).mean())


def _has_few_sizes(terms: Terms) -> bool:
    return len(np.unique(np.abs(terms.couplings[:_SAMPLED_TERMS]))) <= _MOST_SIZES


def _is_in_order(parts: Iterable[Terms], n_spins: int) -> bool:
    """Return whether the terms repeat a few patterns of offsets, and run through the sites."""
    return all(_rows_are_in_order(terms.sites, n_spins) for terms in parts)


@reusable
def _rows_are_in_order(sites: Array, n_spins: int) -> bool:
    first, *others = sites.T
    if np.count_nonzero(first[1:] < first[:-1]) > len(first) / 3:
        return False
    for column in others:
        occurs = np.zeros(2 * n_spins, bool)
        occurs[column + np.uint32(n_spins) - first] = True
        if np.count_nonzero(occurs) > _MOST_OFFSETS:
            return False
    return True


def _graph(parts: Sequence[Terms], n_spins: int) -> sparse.csr_array:
    """Return a matrix with an entry for each two sites that share a term."""
    pairs = [
        terms.sites[:, positions]
        for terms in parts
        for positions in itertools.permutations(range(terms.order), 2)
    ]
    edges = np.concatenate(pairs).T.astype(np.int32)
    return sparse.csr_array((np.ones(edges.shape[1], bool), edges), shape=(n_spins, n_spins))


def _gauge(links: Terms, n_spins: int) -> Array:
    """Return the signs that make the couplings positive on a spanning tree of the links.

    The tree takes the strongest links, and among them the first rows, which run along x. So an
    unfrustrated model becomes a ferromagnet, and regular frustration gives periodic signs.
    """
    preferred_first = np.argsort(-np.abs(links.couplings), kind="stable")
    ends = links.sites[preferred_first].T.astype(np.int32)
    ranks = np.arange(1.0, len(preferred_first) + 1)
    tree = csgraph.minimum_spanning_tree(sparse.csr_array((ranks, ends), shape=(n_spins, n_spins)))
    in_tree = preferred_first[tree.data.astype(int) - 1]

    # Node i stands for site i with the sign +1, and node i + N for it with −1. The links of the
    # tree join the nodes that go together, and leave two components, which are opposite gauges.
    first, second = links.sites[in_tree].T.astype(np.int32)
    shift = np.where(links.couplings[in_tree] < 0, n_spins, 0).astype(np.int32)
    edges = np.hstack([[first, second + shift], [first + n_spins, second + n_spins - shift]])
    nodes = sparse.csr_array((np.ones(edges.shape[1]), edges), shape=(2 * n_spins, 2 * n_spins))
    _, component = csgraph.connected_components(nodes, directed=False)
    return np.where(component[:n_spins] < component[n_spins:], 1, -1)
