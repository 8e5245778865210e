"""A single cluster: draw the ties, flood them from a random site, and flip what is flooded.

Many clusters are small. So, where it saves time, the units are at first drawn only in a window
around the site, and the other units only if the cluster comes near the window's edge.

The flood takes a word of 64 sites at a time. Words are numbered with the planes' margin. The
machine has no ties to the ghost, so every cluster flips.

A route joins each word to the words some fixed number below and above it. It carries all the ties
that span this number of words, so that each of those words is visited only once for all of them.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_bits import (
    ONE,
    TOP_BIT,
    ZERO,
    lowest_place,
)
from bmexplore.engines.lattice.kernel_circuit import (
    MARGIN,
    SPINS,
    CircuitScratch,
    CircuitTables,
    load_spins,
    run_on_words,
    save_last_spins,
    save_spins,
)
from bmexplore.engines.lattice.kernel_runs import whole_runs
from bmexplore.engines.lattice.kernel_ties import TieTables, clear_ties, lengthen_runs
from bmexplore.engines.lattice.kernel_vectors import VECTOR, highest_place, rotate_down, rotate_up
from bmexplore.kernels.decisions import cluster_count, random_site
from bmexplore.kernels.intrinsics import keep_scalar, popcount
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream
from bmexplore.kernels.spins import require_plus_or_minus_one

#: A word has 2^6 bits.
_SIX = np.uint64(6)
#: A route's ties are some of the TIE_HOP records. A rare route has a row in `Routes.ends`.
ROUTE = np.dtype([(name, np.uint64) for name in ("words_apart", "first_hop", "end_hop", "row")])
#: The ties of one plane at the bits `upper_bits` of a word. The rotation takes the bit of a tie's
#: lower site to that of its upper site.
TIE_HOP = np.dtype([("plane", np.uint64), ("rotation", np.int64), ("upper_bits", np.uint64)])


class Routes(NamedTuple):
    """How the flood gets from word to word."""

    common: Array  # ROUTE records, which are followed from every word
    rare: Array  # ROUTE records, such as those by which a lattice wraps around
    ends: Array  # for each rare route, the plane of the sites that it can tie
    rare_ends: Array  # the union of those planes
    hops: Array  # TIE_HOP records


class Window(NamedTuple):
    """The words around a cluster's first site in which the units are drawn first."""

    n_words: int  # whole vectors, and perhaps all of the lattice
    reach: int  # no unit ties a site that is more words than this from it, around the lattice


class FloodScratch(NamedTuple):
    """Scratch space for one cluster. It is all zero between clusters."""

    cluster: Array  # the plane of the sites whose ties have been followed
    pending: Array  # the plane of the cluster's other known sites
    waiting: Array  # a bit for each word of `pending`, which is set if that word is not zero


@inline
def _add_sites(flood: FloodScratch, word: Any, bits: Any) -> None:
    """Add some sites of a word to the cluster. A test for new sites would be a coin toss."""
    bits &= ~flood.cluster[word]
    flood.pending[word] |= bits
    flood.waiting[word >> _SIX] |= np.uint64(bits != ZERO) << (word & TOP_BIT)


@inline
def _follow(
    planes: Array, hops: Array, route: Any, flood: FloodScratch, word: Any, new: Any
) -> None:
    """Add the sites that a route ties to the `new` sites of a word, from below and from above."""
    # A word that would lie outside the planes is moved into a margin, where there are no ties.
    lower_word = word - min(route.words_apart, word)
    upper_word = min(word + route.words_apart, np.uint64(len(flood.cluster) - 1))
    below, above = ZERO, ZERO
    index = route.first_hop
    while index != route.end_hop:
        keep_scalar()
        hop = hops[index]
        plane = planes[hop.plane]
        below |= rotate_down(new & hop.upper_bits & plane[word], hop.rotation)
        above |= rotate_up(new, hop.rotation) & hop.upper_bits & plane[upper_word]
        index += ONE
    _add_sites(flood, lower_word, below)
    _add_sites(flood, upper_word, above)


@inline
def _visit(planes: Array, links: Array, routes: Routes, flood: FloodScratch, word: Any) -> None:
    """Follow all the ties of a word's pending sites."""
    # Ties of distance 1 spread the pending sites along their whole runs within the word.
    new = whole_runs(flood.pending[word], links[word])
    flood.cluster[word] |= new
    flood.pending[word] = ZERO
    for route in routes.common:
        _follow(planes, routes.hops, route, flood, word, new)
    if new & routes.rare_ends[word]:
        for route in routes.rare:
            if new & routes.ends[route.row, word]:
                _follow(planes, routes.hops, route, flood, word, new)


@inline
def _ride(planes: Array, links: Array, routes: Routes, flood: FloodScratch, is_up: bool) -> int:
    """Go once through all the words, up or down, and visit those that wait. Return the visits."""
    waiting = flood.waiting
    visits = 0
    for step in range(len(waiting)):
        block = np.uint64(step if is_up else len(waiting) - 1 - step)
        ahead = waiting[block]
        while ahead:
            place = lowest_place(ahead) if is_up else highest_place(ahead)
            waiting[block] ^= ONE << place
            _visit(planes, links, routes, flood, (block << _SIX) + place)
            visits += 1
            ahead = waiting[block] & (~ZERO << place if is_up else ~ZERO >> (TOP_BIT - place))
    return visits


@helper
def _flood(planes: Array, links: Array, routes: Routes, flood: FloodScratch) -> int:
    """Add all that the ties connect to the pending sites to the cluster. Return the visits.

    The flood goes through the waiting words in order, up and down in turn like a lift. So a word
    collects sites from a whole front before it is visited, which saves a quarter of the visits.
    """
    visits, earlier_visits = 0, -1
    while visits > earlier_visits:
        earlier_visits = visits
        visits += _ride(planes, links, routes, flood, True)
        visits += _ride(planes, links, routes, flood, False)
    return visits


@inline
def _reopen(flood: FloodScratch, first_word: int, end_word: int) -> bool:
    """Make the cluster's sites in some words pending again. Return whether there are any."""
    has_any = False
    for word in range(np.uint64(MARGIN + first_word), np.uint64(MARGIN + end_word)):
        bits = flood.cluster[word]
        if bits:
            flood.cluster[word] = ZERO
            _add_sites(flood, word, bits)
            has_any = True
    return has_any


@inline
def _grow(
    circuit: CircuitTables,
    ties: TieTables,
    routes: Routes,
    window: Window,
    stream: RandomStream,
    scratch: CircuitScratch,
    flood: FloodScratch,
    site: Any,
) -> tuple[int, int]:
    """Grow a site's cluster. Return the visits, and the number of words in which units were drawn.

    Given the spins the units are independent, so it does not matter when each is drawn.
    """
    planes, links = scratch.planes, scratch.planes[ties.planes[0].plane]
    zero, all_words = np.int64(0), circuit.masks.shape[1]
    centred = ((site >> 6) - window.n_words // 2) // VECTOR * VECTOR
    first = min(max(centred, 0), all_words - window.n_words)
    end = first + window.n_words
    clear_ties(ties, scratch)
    run_on_words(circuit, stream, scratch, zero, first, end)
    lengthen_runs(planes, ties, first, end)
    _add_sites(flood, np.uint64(MARGIN + (site >> 6)), ONE << np.uint64(site & 63))
    visits = _flood(planes, links, routes, flood)
    if window.n_words == all_words:
        return visits, all_words
    # Only the sites that are out of reach of the window's edges have met all their units. The end
    # of the lattice is such an edge too, and may lie within the last word.
    inner_first, inner_end = first + window.reach, min(end, scratch.n_words - 1) - window.reach
    if _reopen(flood, 0, inner_first) | _reopen(flood, inner_end, all_words):
        run_on_words(circuit, stream, scratch, zero, zero, first)
        run_on_words(circuit, stream, scratch, zero, end, all_words)
        lengthen_runs(planes, ties, zero, all_words)
        return visits + _flood(planes, links, routes, flood), all_words
    return visits, window.n_words


@inline
def _flip_and_clear(spins: Array, cluster: Array) -> int:
    """Flip the cluster in the plane `spins`, and clear it for the next. Return its size."""
    size = 0
    for word in range(len(spins)):
        size += popcount(cluster[word])
        spins[word] ^= cluster[word]
        cluster[word] = ZERO
    return size


@kernel
def flip_single_clusters(
    circuit: CircuitTables,
    ties: TieTables,
    routes: Routes,
    window: Window,
    clusters_per_step: int,
    stream: RandomStream,
    scratch: CircuitScratch,
    flood: FloodScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int, int]:
    """Fill each row of `out` with the spins after `thin` more steps.

    Returns the numbers of sites grown, of clusters grown, of visits and of words drawn.
    """
    require_plus_or_minus_one(spins)
    load_spins(scratch, spins)
    sites, clusters, visits, drawn = 0, 0, 0, 0
    for row in range(len(out)):
        for _ in range(cluster_count(stream, clusters_per_step, thin)):
            site = np.int64(random_site(stream, len(spins)))
            counts = _grow(circuit, ties, routes, window, stream, scratch, flood, site)
            sites += _flip_and_clear(scratch.planes[SPINS], flood.cluster)
            clusters += 1
            visits += counts[0]
            drawn += counts[1]
        save_spins(scratch, out[row])
    save_last_spins(scratch, spins, out)
    return sites, clusters, visits, drawn
