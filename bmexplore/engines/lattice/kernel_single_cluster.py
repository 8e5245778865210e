"""A single cluster: draw all the ties, flood them from a random site, and flip what is flooded.

The flood takes a word of 64 sites at a time. Words are numbered with the planes' padding. The
machine has no ties to the ghost, so every cluster flips.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_bits import (
    ONE,
    TOP_BIT,
    ZERO,
    spread_down,
    spread_up,
    straddle,
)
from bmexplore.engines.lattice.kernel_circuit import (
    SPINS,
    CircuitScratch,
    CircuitTables,
    load_spins,
    save_last_spins,
    save_spins,
)
from bmexplore.engines.lattice.kernel_ties import draw_ties
from bmexplore.kernels.decisions import cluster_count, random_site
from bmexplore.kernels.intrinsics import popcount
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream
from bmexplore.kernels.spins import require_plus_or_minus_one


class FloodScratch(NamedTuple):
    """Scratch space for one cluster. Both its planes are zero between clusters."""

    cluster: Array  # the plane of the cluster's sites
    pending: Array  # the plane of those whose ties have yet to be followed
    queue: Array  # a ring of the words with pending sites; its length is a power of two


@inline
def _place_in_queue(flood: FloodScratch, count: Any) -> Any:
    return count & np.uint64(len(flood.queue) - 1)


@inline
def _add_sites(flood: FloodScratch, n_queued: Any, word: Any, bits: Any) -> Any:
    """Add some sites of a word to the cluster. Return the new count of words queued so far."""
    bits &= ~flood.cluster[word]
    # The word is always written to the queue, which grows only if the word has new sites and is
    # not waiting already. A branch in its place would be a coin toss.
    flood.queue[_place_in_queue(flood, n_queued)] = word
    n_queued += np.uint64((bits != ZERO) & (flood.pending[word] == ZERO))
    flood.cluster[word] |= bits
    flood.pending[word] |= bits
    return n_queued


@inline
def _follow_down(
    flood: FloodScratch, n_queued: Any, plane: Array, tie: Any, word: Any, new: Any
) -> Any:
    """Add the sites that are tied to the `new` sites of a word from `tie.distance` below."""
    words_apart, shift = np.uintp(tie.distance >> 6), np.uint64(tie.distance & 63)
    if tie.first_word < np.int64(word) <= tie.end_word:
        tied = new & plane[word]
        # For a common tie, adding nothing is cheaper than a test that cannot be predicted.
        if tie.is_common or tied:
            lower_word = word - words_apart
            n_queued = _add_sites(flood, n_queued, lower_word, tied >> shift)
            if shift:
                spilled = straddle(ZERO, tied, shift)
                n_queued = _add_sites(flood, n_queued, lower_word - ONE, spilled)
    return n_queued


@inline
def _follow_up(
    flood: FloodScratch, n_queued: Any, plane: Array, tie: Any, word: Any, new: Any
) -> Any:
    """Add the sites that are tied to the `new` sites of a word from `tie.distance` above."""
    words_apart, shift = np.uintp(tie.distance >> 6), np.uint64(tie.distance & 63)
    upper_word = word + words_apart
    if tie.first_word <= np.int64(upper_word) <= tie.end_word:
        tied = (new << shift) & plane[upper_word]
        # A shift by 64 is undefined, so the bits move by 64 − shift in two steps.
        spilled = ((new >> ONE) >> (TOP_BIT - shift)) & plane[upper_word + ONE]
        if tie.is_common or (tied | spilled):
            n_queued = _add_sites(flood, n_queued, upper_word, tied)
            if shift:
                n_queued = _add_sites(flood, n_queued, upper_word + ONE, spilled)
    return n_queued


@helper
def _flood(planes: Array, ties: Array, flood: FloodScratch, site: Any) -> None:
    """Set `flood.cluster` at all the sites that the ties connect to `site`."""
    tied_to_previous = planes[ties[0].plane]
    n_queued = _add_sites(flood, ZERO, np.uintp(1 + (site >> 6)), ONE << np.uint64(site & 63))
    n_done = ZERO
    while n_done < n_queued:
        word = np.uintp(flood.queue[_place_in_queue(flood, n_done)])
        n_done += ONE
        # Ties of distance 1 spread the pending sites along their whole runs within the word.
        pending, links = flood.pending[word], tied_to_previous[word]
        new = spread_down(pending, links >> ONE) | spread_up((pending << ONE) & links, links)
        flood.cluster[word] |= new
        flood.pending[word] = ZERO
        # A run may go on in the top bit of the word before, or in bit 0 of the word after.
        in_word_before = (new & links) << TOP_BIT
        in_word_after = (new >> TOP_BIT) & tied_to_previous[word + ONE]
        if in_word_before | in_word_after:
            n_queued = _add_sites(flood, n_queued, word - ONE, in_word_before)
            n_queued = _add_sites(flood, n_queued, word + ONE, in_word_after)
        for index in range(1, len(ties)):
            tie = ties[index]
            plane = planes[np.uintp(tie.plane)]
            n_queued = _follow_down(flood, n_queued, plane, tie, word, new)
            n_queued = _follow_up(flood, n_queued, plane, tie, word, new)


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
    ties: Array,
    clusters_per_step: int,
    stream: RandomStream,
    scratch: CircuitScratch,
    flood: FloodScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Fill each row of `out` with the spins after `thin` more steps.

    Returns the numbers of sites grown, of clusters grown and of clusters flipped.
    """
    require_plus_or_minus_one(spins)
    load_spins(scratch, spins)
    sites = 0
    clusters = 0
    for row in range(len(out)):
        for _ in range(cluster_count(stream, clusters_per_step, thin)):
            draw_ties(circuit, ties, stream, scratch, np.int64(0))
            _flood(scratch.planes, ties, flood, np.int64(random_site(stream, len(spins))))
            sites += _flip_and_clear(scratch.planes[SPINS], flood.cluster)
            clusters += 1
        save_spins(scratch, out[row])
    save_last_spins(scratch, spins, out)
    return sites, clusters, clusters
