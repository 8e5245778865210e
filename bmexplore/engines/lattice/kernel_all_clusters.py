"""A step that decides every cluster: draw the ties, number the runs, join them, and flip.

The ties of distance 1 cut the sites into runs of consecutive sites. The union-find works on whole
runs, which are far fewer than the sites. The ghost is the run after the last.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_bits import (
    ONE,
    ZERO,
    running_parity,
    spread_up,
    straddle,
)
from bmexplore.engines.lattice.kernel_circuit import (
    MARGIN,
    SPINS,
    CircuitScratch,
    CircuitTables,
    load_spins,
    padded_words,
    run_circuit,
    save_last_spins,
    save_spins,
)
from bmexplore.engines.lattice.kernel_runs import deposit, list_runs, load_as_bits, store_as_bytes
from bmexplore.engines.lattice.kernel_ties import (
    TieTables,
    clear_ties,
    lengthen_runs,
    straighten_diagonals,
)
from bmexplore.kernels.intrinsics import keep_scalar, popcount, select
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream, draw
from bmexplore.kernels.spins import require_plus_or_minus_one
from bmexplore.kernels.union_find import join_clusters

#: Pairs of runs wait in a list of this length, so that finding and joining them are tight loops.
WAITING = 1024


class ClusterTables(NamedTuple):
    """Where the circuit leaves what the step needs."""

    ties: TieTables
    coins: int  # the plane of random bits that make a cluster's decision contrary
    kept_planes: Array  # the planes from which an antithetic draw goes on; otherwise none


class HiddenPlanes(NamedTuple):
    """The last draw of a chain's hidden units, from which an antithetic draw goes on."""

    is_current: Array  # one element: whether the draw still belongs to the chain's spins
    planes: Array  # a copy of each of the kept planes


class RunScratch(NamedTuple):
    """Scratch space for joining and flipping runs. `starts` and `before` are padded like planes."""

    starts: Array  # a plane that is set at the first site of each run
    before: Array  # per word: the number of the last run that starts before the word
    parent: Array  # per run: the forest of clusters
    flips: Array  # a first coin, then each run's decision, 0 or −1, then 64 spare places
    waiting: Array  # two rows: the upper and the lower runs of ties that wait to be joined
    first_ties: Array  # the same, for ties that are the first of their upper run


@inline
def _number_runs(tied_to_previous: Array, runs: RunScratch, n_spins: int) -> int:
    """Find the runs, and make each a cluster of its own. Return the number of runs."""
    starts = runs.starts
    last_word = len(tied_to_previous) - 2
    for word in range(1, last_word + 1):
        starts[word] = ~tied_to_previous[word]
    unused_bits = np.uint64(-n_spins & 63)
    starts[last_word] &= ~ZERO >> unused_bits
    n_runs = 0
    for word in range(last_word + 2):
        runs.before[word] = n_runs - 1
        n_runs += popcount(starts[word])
    for run in range(n_runs + 1):
        runs.parent[run] = run
    return n_runs


@helper
def _join_waiting(runs: RunScratch, n_first_ties: int, n_waiting: int) -> None:
    """Join the pairs of runs in both lists. The upper run of a first tie is still a root."""
    parent = runs.parent
    for index in range(n_first_ties):
        keep_scalar()
        parent[runs.first_ties[0, index]] = parent[runs.first_ties[1, index]]
    uppers, lowers = runs.waiting[0], runs.waiting[1]
    for index in range(n_waiting):
        join_clusters(parent, uppers[index], lowers[index])


@helper
def _join_runs(plane: Array, tie: Any, runs: RunScratch, ghost: int, is_first_plane: bool) -> None:
    """Join the runs that one plane ties. Each tie has an upper site and a lower site.

    `is_first_plane` says that no runs have been joined yet.
    """
    starts, waiting, first_ties = runs.starts, runs.waiting, runs.first_ties
    distance = tie.distance
    words_back, shift = -distance >> 6, np.uint64(-distance & 63)
    n_first_ties, n_waiting = 0, 0
    for word in range(1 + tie.first_word, 1 + tie.end_word):
        here, there = np.uintp(word), np.uintp(word + words_back)
        bits = plane[here]
        if bits == ZERO:
            continue
        # Line the starts at the lower sites up with those at the upper sites.
        upper_starts, upper_before = starts[here], runs.before[here]
        lower_starts, lower_before = ZERO, ghost
        if distance:
            lower_starts = straddle(starts[there], starts[there + ONE], shift)
            skipped_starts = starts[there] & ((ONE << shift) - ONE)
            lower_before = runs.before[there] + popcount(skipped_starts)
        # A tie adds nothing if an earlier tie of the word joins the same two runs.
        in_both_runs = ~(upper_starts | lower_starts)
        bits &= ~spread_up((bits << ONE) & in_both_runs, in_both_runs)
        if is_first_plane and distance:
            # Until its first tie an upper run is a root, so that tie needs no search. A run that
            # began in an earlier word may have had its first tie there, and is left out.
            inside_runs = ~upper_starts
            after_a_tie = spread_up(((bits << ONE) | ONE) & inside_runs, inside_runs)
            firsts = bits & ~after_a_tie
            bits ^= firsts
            list_runs(first_ties[0], n_first_ties, firsts, upper_starts, upper_before)
            list_runs(first_ties[1], n_first_ties, firsts, lower_starts, lower_before)
            n_first_ties += popcount(firsts)
        list_runs(waiting[0], n_waiting, bits, upper_starts, upper_before)
        list_runs(waiting[1], n_waiting, bits, lower_starts, lower_before)
        n_waiting += popcount(bits)
        if max(n_first_ties, n_waiting) > WAITING - 64:  # The next word's ties might not fit.
            _join_waiting(runs, n_first_ties, n_waiting)
            n_first_ties, n_waiting = 0, 0
    _join_waiting(runs, n_first_ties, n_waiting)


@helper
def _decide_runs(coins: Array, runs: RunScratch, n_runs: int, first_coin: int) -> None:
    """Give every cluster a decision that does not depend on the spins.

    Root number r takes the opposite decision to the run before it if bit r of `coins` is set. Any
    other run takes its parent's. Parents come first, so one pass decides all.
    """
    parent, flips = runs.parent, runs.flips[1:]
    # Until a run is decided its place holds its coin, which a root finds as its own parent's.
    for word in range((n_runs + 63) >> 6):
        keep_scalar()
        store_as_bytes(flips, 64 * word, coins[word])
    runs.flips[0] = -first_coin
    decision = ZERO - np.uint64(first_coin)
    for run in range(np.uint64(n_runs)):
        source = parent[run]
        decision = np.uint64(flips[source]) ^ select(source == run, decision, ZERO)
        flips[run] = decision


@helper
def _flip_runs(spins: Array, runs: RunScratch, ghost: int) -> None:
    """Flip the runs of the plane `spins` that have decided to flip."""
    parent, flips = runs.parent, runs.flips[1:]
    for word in range(1, len(spins) - 1):
        keep_scalar()
        # Bit k of these is the decision of the word's kth new run, and of the run before that.
        own = load_as_bits(flips, runs.before[word] + 1)
        previous = load_as_bits(runs.flips, runs.before[word] + 1)
        toggles = deposit(own ^ previous, runs.starts[word])  # where the decision changes
        spins[word] ^= running_parity(toggles ^ (previous & ONE))
    # If the ghost's cluster has flipped, flip everything, so that the ghost's cluster stays.
    if parent[ghost] != ghost and flips[parent[ghost]]:
        for word in range(len(spins)):
            spins[word] = ~spins[word]


@inline
def _copy_words(source: Array, target: Array) -> None:
    for word in range(len(source)):
        target[word] = source[word]


@kernel
def flip_all_clusters(
    circuit: CircuitTables,
    tables: ClusterTables,
    stream: RandomStream,
    hidden: HiddenPlanes,
    scratch: CircuitScratch,
    runs: RunScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more steps. Return the steps accepted.

    Bonds close the whole remainder here, so every step is accepted.
    """
    require_plus_or_minus_one(spins)
    planes, ties, kept_planes = scratch.planes, tables.ties.planes, tables.kept_planes
    padded = padded_words(scratch)
    spin_plane, coins = planes[SPINS][padded], planes[tables.coins][MARGIN:]
    is_antithetic = len(kept_planes) > 0
    load_spins(scratch, spins)
    for index in range(len(kept_planes)):
        _copy_words(hidden.planes[index], planes[kept_planes[index]][padded])
    for row in range(len(out)):
        for _ in range(thin):
            variant = np.int64(is_antithetic and hidden.is_current[0])
            clear_ties(tables.ties, scratch)
            run_circuit(circuit, stream, scratch, variant)
            hidden.is_current[0] = True
            lengthen_runs(planes, tables.ties, np.int64(0), scratch.n_words)
            straighten_diagonals(planes, tables.ties)
            ghost = _number_runs(planes[ties[0].plane][padded], runs, len(spins))
            for index in range(1, len(ties)):
                plane = planes[ties[index].plane][padded]
                _join_runs(plane, ties[index], runs, ghost, index == 1)
            _decide_runs(coins, runs, ghost, draw(stream) & 1)
            _flip_runs(spin_plane, runs, ghost)
        save_spins(scratch, out[row])
    save_last_spins(scratch, spins, out)
    for index in range(len(kept_planes)):
        _copy_words(planes[kept_planes[index]][padded], hidden.planes[index])
    return thin * len(out)
