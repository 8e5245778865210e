"""Clusters on planes of ties, which a circuit has drawn.

`ties` has a row (plane, distance, first word, end, whether it is common) for each distance: bit i
of that plane ties site i to site i − distance, or to the ghost if the distance is 0. The first row
has distance 1, and cuts the sites into runs.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.bits import (
    ONE,
    ZERO,
    choose,
    popcount,
    spread_down,
    spread_up,
    straddle,
    toggled,
)
from bmexplore.kernels.circuit import SPINS, Board, Gates, load, run, save, save_last
from bmexplore.kernels.jit import Array, helper, inline, kernel, scalar
from bmexplore.kernels.multi_cluster import join
from bmexplore.kernels.random import draw
from bmexplore.kernels.single_cluster import cluster_count, random_site

_TOP = np.uint64(63)
#: Pairs of runs wait in a list of this length, so that finding and joining them are tight loops.
WAITING = 1024


class Runs(NamedTuple):
    """Scratch space for flipping all clusters. `starts` and `before` are padded like planes."""

    kept: Array  # [whether the hidden units on the board still belong to the spins]
    starts: Array  # set at the first site of each run
    before: Array  # per word: the number of the last run that starts before it
    parent: Array
    flips: Array
    waiting: Array


class Flood(NamedTuple):
    """Scratch space for one cluster. Its planes are zero between clusters."""

    cluster: Array
    pending: Array  # its sites whose ties have yet to be followed
    queue: Array  # the words that hold any; its length is a power of two


@helper
def _draw_ties(circuit: Gates, ties: Array, board: Board, variant: Any) -> None:
    for tie in ties:
        words = board.planes[tie[0], 1 + tie[2] : 1 + tie[3]]
        for word in range(len(words)):
            words[word] = ZERO
    run(circuit, board, variant)


@inline
def _number_runs(joined: Array, runs: Runs, n_spins: int) -> int:
    starts, before, count = runs.starts, runs.before, 0
    last = len(joined) - 2
    for word in range(1, last + 1):
        starts[word] = ~joined[word]
    starts[last] &= ~ZERO >> np.uint64(-n_spins & 63)
    for word in range(last + 2):
        before[word] = count - 1
        count += popcount(starts[word])
    for index in range(count + 1):
        runs.parent[index] = index
    return count


@helper
def _join_runs(plane: Array, tie: Array, runs: Runs, ghost: int, untouched: bool) -> None:
    """Join the runs that this plane ties. `untouched` says that none has been joined yet."""
    parent, starts, waiting, found = runs.parent, runs.starts, runs.waiting, 0
    back, offset = -tie[1] >> 6, np.uint64(-tie[1] & 63)
    for word in range(1 + tie[2], 1 + tie[3]):
        here, there = np.uintp(word), np.uintp(word + back)
        bits, upper, upper_base = plane[here], starts[here], runs.before[here]
        if bits == ZERO:
            continue
        lower, lower_base = ZERO, ghost
        if tie[1]:
            lower = straddle(starts[there], starts[there + ONE], offset)
            lower_base = runs.before[there] + popcount(starts[there] & ((ONE << offset) - ONE))
        # A tie adds nothing if the one before it joins the same two runs.
        bits &= ~(bits << ONE) | upper | lower
        if untouched and tie[1]:
            # Until its first tie a run is a root, and needs no search.
            first = bits & ~spread_up((bits << ONE | ONE) & ~upper, ~upper)
            bits ^= first
            while first:
                scalar()
                upto = first ^ (first - ONE)
                source = parent[np.uintp(lower_base + popcount(lower & upto))]
                parent[np.uintp(upper_base + popcount(upper & upto))] = source
                first &= first - ONE
        while bits:
            scalar()
            upto = bits ^ (bits - ONE)
            waiting[np.uintp(found), 0] = upper_base + popcount(upper & upto)
            waiting[np.uintp(found), 1] = lower_base + popcount(lower & upto)
            found += 1
            bits &= bits - ONE
        if found > WAITING - 64:
            found = _join_waiting(parent, waiting, found)
    _join_waiting(parent, waiting, found)


@helper
def _join_waiting(parent: Array, waiting: Array, found: int) -> int:
    for index in range(found):
        join(parent, waiting[index, 0], waiting[index, 1])
    return 0


@helper
def _flip_runs(spins: Array, coins: Array, runs: Runs, ghost: int, first: int) -> None:
    """A root takes the opposite decision to the run before it if its first site has a coin.

    Parents come first, so one pass decides all. A decision is a word of zeros or of ones.
    """
    parent, flips, index, last = runs.parent, runs.flips, ZERO, ZERO - np.uint64(first)
    for word in range(1, len(spins) - 1):
        left, coin, carried, toggles = runs.starts[word], coins[word], last, ZERO
        while left:
            scalar()
            lowest, source = left & (ZERO - left), parent[index]
            inherited, own = np.uint64(flips[source]), last ^ (ZERO - np.uint64(coin & lowest != 0))
            flip = choose(source == index, own, inherited)
            flips[index], toggles = flip, toggles | (lowest & (flip ^ last))
            index, last, left = index + ONE, flip, left ^ lowest
        spins[word] ^= toggled(toggles) ^ carried
    # Decisions are read relative to the ghost's, so the ghost's cluster stays.
    if parent[ghost] != ghost and flips[parent[ghost]]:
        for word in range(len(spins)):
            spins[word] = ~spins[word]


@kernel
def flip_all_on_planes(
    circuit: Gates,
    ties: Array,
    antithetic: bool,
    coins: int,
    board: Board,
    runs: Runs,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more steps. Returns steps accepted."""
    load(board, spins)
    for row in range(len(out)):
        for _ in range(thin):
            _draw_ties(circuit, ties, board, np.int64(antithetic and runs.kept[0]))
            runs.kept[0] = True
            ghost = _number_runs(board.planes[ties[0, 0]], runs, len(spins))
            for index in range(1, len(ties)):
                _join_runs(board.planes[ties[index, 0]], ties[index], runs, ghost, index == 1)
            _flip_runs(
                board.planes[SPINS], board.planes[coins], runs, ghost, draw(board.stream) & 1
            )
        save(board, out[row])
    save_last(board, spins, out)
    return thin * len(out)


@inline
def _reach(flood: Flood, tail: Any, word: Any, bits: Any) -> Any:
    """Add sites to the cluster, and queue their word unless it waits already."""
    bits &= ~flood.cluster[word]
    flood.queue[tail & np.uint64(len(flood.queue) - 1)] = word
    tail += np.uint64((bits != ZERO) & (flood.pending[word] == ZERO))
    flood.cluster[word] |= bits
    flood.pending[word] |= bits
    return tail


@helper
def _flood(planes: Array, ties: Array, flood: Flood, site: Any) -> None:
    """Follow the ties from a site, a word at a time."""
    joined, head = planes[ties[0, 0]], ZERO
    tail = _reach(flood, ZERO, np.uintp(1 + (site >> 6)), ONE << np.uint64(site & 63))
    while head < tail:
        word = np.uintp(flood.queue[head & np.uint64(len(flood.queue) - 1)])
        new, links = flood.pending[word], joined[word]
        new = spread_down(new, links >> ONE) | spread_up((new << ONE) & links, links)
        flood.cluster[word] |= new
        flood.pending[word], head = ZERO, head + ONE
        before, after = (new & links) << _TOP, (new >> _TOP) & joined[word + ONE]
        if before | after:
            tail = _reach(flood, _reach(flood, tail, word - ONE, before), word + ONE, after)
        for index in range(1, len(ties)):
            plane, first, end = planes[np.uintp(ties[index, 0])], ties[index, 2], ties[index, 3]
            apart, offset = np.uintp(ties[index, 1] >> 6), np.uint64(ties[index, 1] & 63)
            if first < np.int64(word) <= end:
                down = new & plane[word]
                if ties[index, 4] or down:
                    tail = _reach(flood, tail, word - apart, down >> offset)
                    if offset:
                        tail = _reach(flood, tail, word - apart - ONE, straddle(ZERO, down, offset))
            up = word + apart
            if first <= np.int64(up) <= end:
                low = (new << offset) & plane[up]
                high = (new >> ONE >> (_TOP - offset)) & plane[up + ONE]
                if ties[index, 4] or low | high:
                    tail = _reach(flood, tail, up, low)
                    if offset:
                        tail = _reach(flood, tail, up + ONE, high)


@kernel
def flip_one_on_planes(
    circuit: Gates,
    ties: Array,
    board: Board,
    flood: Flood,
    clusters: int,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Fill each row of `out` after `thin` more steps. Returns sites grown, clusters, and flips."""
    load(board, spins)
    plane, cluster, grown, flipped = board.planes[SPINS], flood.cluster, 0, 0
    for row in range(len(out)):
        for _ in range(cluster_count(board.stream, clusters, thin)):
            _draw_ties(circuit, ties, board, np.int64(0))
            _flood(board.planes, ties, flood, np.int64(random_site(board.stream, len(spins))))
            for word in range(len(plane)):
                grown += popcount(cluster[word])
                plane[word] ^= cluster[word]
                cluster[word] = ZERO
            flipped += 1
        save(board, out[row])
    save_last(board, spins, out)
    return grown, flipped, flipped
