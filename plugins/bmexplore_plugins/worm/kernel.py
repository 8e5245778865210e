"""The compiled worm.

A face's word holds its kind in the high bits and its state in the low bits. An end of the worm
flips one leg as it enters a face and one as it leaves, so every face always has a possible state.
Only at the two ends do the legs of a link disagree. Both ends move, in turns, because the CPU can
then work on one move while it waits for the other.

A gate is a set of legs between which an end needs a decision: the rim of a hole, or the two legs
of a link on a winding. The sector holds the parity of the flips along each winding.

Indices are unsigned, because numba would check a signed index for being negative.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from bmexplore import RandomStream, random_index, random_uniform
from bmexplore_plugins.compiling import helper, inline, kernel
from bmexplore_plugins.kernel_move import are_spins
from bmexplore_plugins.worm.graph import Array

#: The columns of a row of `gates`: a leg, the first row and the size of its gate, and its windings.
LEG, FIRST, SIZE, WINDINGS = range(4)
#: The columns of a row of `tree`: a site, its parent or −1, and the face and side that join them.
SITE, PARENT, FACE, SIDE = range(4)
#: The turns of a worm, which repeat in this order. In each, one end crosses a face or a link.
HEAD_FACE, TAIL_FACE, HEAD_LINK, TAIL_LINK = range(4)


class Tables(NamedTuple):
    """All that the kernel knows about a model."""

    #: The sites round each face, and its word when all the spins are equal.
    sites: Array
    aligned_words: Array
    legs: Array
    #: For each leg, the leg that faces it, or −1 − its row in `gates`.
    across: Array
    gates: Array
    #: The flattened table of `exit_thresholds`.
    thresholds: Array
    tree: Array
    #: The weight of every sector that does not describe spins.
    winding_weight: float


@helper
def _read_faces(tables: Tables, spins: Array, words: Array) -> None:
    """Set the word of each face from the spins."""
    sites = tables.sites
    width = sites.shape[1]
    for face in range(len(words)):
        # The bit of value 2 is set in −1 and not in +1.
        downs = 0
        for position in range(width):
            downs |= (spins[sites[face, position]] & 2) << position
        next_downs = (downs >> 1) | ((downs & 2) << (width - 1))
        words[face] = tables.aligned_words[face] ^ ((downs ^ next_downs) >> 1)


@helper
def _write_spins(tables: Tables, stream: RandomStream, words: Array, spins: Array) -> None:
    """Set the spins from the faces, which must describe spins. Each root gets a random sign."""
    tree = tables.tree
    for row in range(len(tree)):
        site = uint64(tree[row, SITE])
        parent = tree[row, PARENT]
        if parent < 0:
            spins[site] = 1 if random_uniform(stream) < 0.5 else -1
        else:
            face = uint64(tree[row, FACE])
            differs = ((words[face] ^ tables.aligned_words[face]) >> tree[row, SIDE]) & 1
            spins[site] = spins[uint64(parent)] * (1 - 2 * differs)


@inline
def _next_in_pool(stream: RandomStream) -> Any:
    """Return the place of the next number in the stream's pool, which holds at least two more.

    Reading the pool takes a third of the time of `random_index`.
    """
    if stream.used[0] + 2 > len(stream.pool):
        random_uniform(stream)  # This refills the pool.
    return uint64(stream.used[0])


@inline
def _count_reached(draw: Any, thresholds: Array, first: Any) -> Any:
    """Return how many of three ascending thresholds a random integer reaches.

    The next move waits for this. A branch would often be mispredicted, and the compiler would turn
    a plain sum into vector instructions, which take twice as long to answer.
    """
    low = draw >= thresholds[first]
    middle = draw >= thresholds[first + uint64(1)]
    high = draw >= thresholds[first + uint64(2)]
    return uint64(middle) * uint64(2) + uint64(low ^ middle ^ high)


@inline
def _cross_face(thresholds: Array, words: Array, leg: Any, number: Any, shift: Any) -> Any:
    """Enter a face by a leg, choose an exit by a random number, flip both, and return the exit."""
    bits = uint64(shift)
    one = uint64(1)
    face = leg >> bits
    entrance = leg & ((one << bits) - one)
    word = uint64(words[face])
    row = ((word >> one) << (bits + bits)) + (entrance << bits)
    draw = np.uint32(number >> 1)
    side = _count_reached(draw, thresholds, row)
    if shift == 3:
        side += _count_reached(draw, thresholds, row + uint64(3))
    words[face] = word ^ (one << entrance) ^ (one << side)
    return (face << bits) + side


@inline
def _cross_link(tables: Tables, stream: RandomStream, leg: Any, sector: int) -> tuple[Any, int]:
    """Return the leg by which an end goes on after leaving by `leg`, and the new sector."""
    facing = tables.across[leg]
    if facing >= 0:
        return uint64(facing), sector
    gates = tables.gates
    row = -1 - facing
    other_row = gates[row, FIRST] + random_index(stream, gates[row, SIZE] - 1)
    if other_row >= row:
        other_row += 1
    new_sector = sector ^ gates[row, WINDINGS] ^ gates[other_row, WINDINGS]
    if sector == 0 and new_sector != 0 and random_uniform(stream) >= tables.winding_weight:
        return leg, sector
    return uint64(gates[other_row, LEG]), new_sector


@inline
def _walk(
    tables: Tables, stream: RandomStream, words: Array, head: Any, tail: Any, shift: Any
) -> tuple[Any, Any, int]:
    """Take turns from HEAD_FACE on, until the ends meet or a turn HEAD_LINK needs more care.

    Returns the legs of the two ends, and the number of moves. Nearly all the time is spent here, so
    this loop calls nothing and keeps few variables.
    """
    first = place = _next_in_pool(stream)
    last = uint64(len(stream.pool) - 2)
    while True:
        head = _cross_face(tables.thresholds, words, head, stream.pool[place], shift)
        place += uint64(1)
        if head == tail:
            break
        tail = _cross_face(tables.thresholds, words, tail, stream.pool[place], shift)
        place += uint64(1)
        if head == tail or place > last:
            break
        before_head = tables.across[head]
        before_tail = tables.across[tail]
        if before_head < 0 or before_tail < 0 or uint64(before_head) == tail:
            break
        head = uint64(before_head)
        tail = uint64(before_tail)
    stream.used[0] = place
    return head, tail, int(np.int64(place - first))


@inline
def _run_worm(
    tables: Tables, stream: RandomStream, words: Array, sector: int, most_moves: int, shift: Any
) -> tuple[int, int]:
    """Open a worm, and move its ends until they meet or have made more than `most_moves`.

    Returns the number of moves and the new sector.
    """
    choice = random_index(stream, 4 * len(tables.legs))
    head = tail = uint64(tables.legs[uint64(choice >> 2)])
    # A worm may close after any of the four turns, so its reverse must be able to begin with any.
    turn = choice & 3
    moves = 0
    while moves <= most_moves:
        if turn == HEAD_FACE:
            head, tail, walked = _walk(tables, stream, words, head, tail, shift)
            moves += walked
            if head == tail:
                break
        if turn == TAIL_FACE:
            number = stream.pool[_next_in_pool(stream)]
            stream.used[0] += 1
            tail = _cross_face(tables.thresholds, words, tail, number, shift)
            moves += 1
            if head == tail:
                break
        if turn != TAIL_LINK:
            head, sector = _cross_link(tables, stream, head, sector)
            if head == tail:
                break
        tail, sector = _cross_link(tables, stream, tail, sector)
        if head == tail:
            break
        turn = HEAD_FACE
    return moves, sector


@helper
def _run_worms(
    tables: Tables, stream: RandomStream, words: Array, closings: int, most_moves: int
) -> tuple[int, int]:
    """Run worms until `closings` of them have closed in sector 0, or until the moves run out.

    Returns the numbers of moves and of such closings.
    """
    moves = closed = 0
    sector: Any = np.int64(0)
    while closed < closings:
        moves_left = most_moves - moves
        # A constant shift, the logarithm of the stride, makes the inner loop much shorter.
        if tables.sites.shape[1] <= 4:
            walked, sector = _run_worm(tables, stream, words, sector, moves_left, np.int64(2))
        else:
            walked, sector = _run_worm(tables, stream, words, sector, moves_left, np.int64(3))
        moves += walked
        if moves > most_moves:
            break
        if sector == 0:
            closed += 1
    return moves, closed


@kernel
def take_steps(
    tables: Tables,
    closings: int,
    most_moves: int,
    scratch: Array,
    stream: RandomStream,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Take `thin` steps before filling each row of `out` with the spins.

    Returns the numbers of moves, of closings and of abandoned steps. The moves are −1, and nothing
    is done, if a spin is neither +1 nor −1.
    """
    if not are_spins(spins):
        return -1, 0, 0
    words = scratch.view(np.uint32)[: len(tables.aligned_words)]

    all_moves = all_closed = abandoned = 0
    faces_are_read = False
    for row in range(len(out)):
        for _ in range(thin):
            if not faces_are_read:
                _read_faces(tables, spins, words)
            moves, closed = _run_worms(tables, stream, words, closings, most_moves)
            all_moves += moves
            all_closed += closed
            faces_are_read = closed == closings
            if faces_are_read:
                _write_spins(tables, stream, words, spins)
            else:
                abandoned += 1
        kept = out[row]
        for site in range(len(spins)):
            kept[site] = spins[site]
    return all_moves, all_closed, abandoned
