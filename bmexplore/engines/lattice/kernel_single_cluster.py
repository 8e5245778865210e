"""A single cluster: draw all the ties, flood them from a random site, and flip what is flooded.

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
    spread_down,
    spread_up,
)
from bmexplore.engines.lattice.kernel_circuit import (
    MARGIN,
    SPINS,
    CircuitScratch,
    CircuitTables,
    load_spins,
    save_last_spins,
    save_spins,
)
from bmexplore.engines.lattice.kernel_ties import TieTables, draw_ties
from bmexplore.engines.lattice.kernel_vectors import highest_place, rotate_down, rotate_up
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
    planes: Array, hops: Array, route: Any, flood: FloodScratch, word: Any, new: Any, is_rare: bool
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
    if not is_rare or below | above:
        _add_sites(flood, lower_word, below)
        _add_sites(flood, upper_word, above)


@inline
def _visit(planes: Array, links: Array, routes: Routes, flood: FloodScratch, word: Any) -> None:
    """Follow all the ties of a word's pending sites."""
    # Ties of distance 1 spread the pending sites along their whole runs within the word.
    pending, tied = flood.pending[word], links[word]
    new = spread_down(pending, tied >> ONE) | spread_up((pending << ONE) & tied, tied)
    flood.cluster[word] |= new
    flood.pending[word] = ZERO
    for route in routes.common:
        _follow(planes, routes.hops, route, flood, word, new, False)
    if new & routes.rare_ends[word]:
        for route in routes.rare:
            if new & routes.ends[route.row, word]:
                _follow(planes, routes.hops, route, flood, word, new, True)


@helper
def _flood(planes: Array, links: Array, routes: Routes, flood: FloodScratch, site: Any) -> int:
    """Set `flood.cluster` at all the sites that the ties connect to `site`. Return the visits.

    The flood goes through the waiting words in order, up and down in turn like a lift. So a word
    collects sites from a whole front before it is visited, which saves a quarter of the visits.
    """
    waiting = flood.waiting
    _add_sites(flood, np.uint64(MARGIN + (site >> 6)), ONE << np.uint64(site & 63))
    is_going_up = True
    visits, earlier_visits = 0, -1
    while visits > earlier_visits:
        earlier_visits = visits
        for step in range(len(waiting)):
            block = np.uint64(step if is_going_up else len(waiting) - 1 - step)
            ahead = waiting[block]
            while ahead:
                visits += 1
                place = lowest_place(ahead) if is_going_up else highest_place(ahead)
                waiting[block] ^= ONE << place
                _visit(planes, links, routes, flood, (block << _SIX) + place)
                not_passed = ~ZERO << place if is_going_up else ~ZERO >> (TOP_BIT - place)
                ahead = waiting[block] & not_passed
        is_going_up = not is_going_up
    return visits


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
    clusters_per_step: int,
    stream: RandomStream,
    scratch: CircuitScratch,
    flood: FloodScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int, int]:
    """Fill each row of `out` with the spins after `thin` more steps.

    Returns the numbers of sites grown, of clusters grown, of clusters flipped and of words visited.
    """
    require_plus_or_minus_one(spins)
    load_spins(scratch, spins)
    links = scratch.planes[ties.planes[0].plane]
    sites = 0
    clusters = 0
    visits = 0
    for row in range(len(out)):
        for _ in range(cluster_count(stream, clusters_per_step, thin)):
            draw_ties(circuit, ties, stream, scratch, np.int64(0))
            site = np.int64(random_site(stream, len(spins)))
            visits += _flood(scratch.planes, links, routes, flood, site)
            sites += _flip_and_clear(scratch.planes[SPINS], flood.cluster)
            clusters += 1
        save_spins(scratch, out[row])
    save_last_spins(scratch, spins, out)
    return sites, clusters, clusters, visits
