"""The compiled worm.

A face's word holds its kind in the high bits and its state in the low bits. The head flips one leg
as it enters a face and one as it leaves, so every face always has a possible state. Only at the
head and at the tail do the two legs of a link disagree.

A gate is a set of legs between which the head needs a decision: the rim of a hole, or the two legs
of a link on a winding. The sector holds the parity of the flips along each winding.

Indices are unsigned, because numba would check a signed index for being negative.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import uint64

from bmexplore import RandomStream, random_index, random_uniform
from bmexplore_plugins.worm.exits import ALWAYS
from bmexplore_plugins.worm.graph import Array

#: The columns of a row of `gates`: a leg, the first row and the size of its gate, and its windings.
LEG, FIRST, SIZE, WINDINGS = range(4)
#: The columns of a row of `tree`: a site, its parent or −1, and the face and side that join them.
SITE, PARENT, FACE, SIDE = range(4)

# The kernel allocates nothing, so it can do without the reference counts that slow inner loops.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_pass = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def _cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function, and keep it on disk if any folder for that is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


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


@_pass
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


@_pass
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


@_inline
def _cross_face(tables: Tables, stream: RandomStream, words: Array, leg: Any, shift: int) -> Any:
    """Enter a face by a leg, draw an exit, flip both legs, and return the exit's leg."""
    bits = uint64(shift)
    one = uint64(1)
    face = leg >> bits
    entrance = leg & ((one << bits) - one)
    word = uint64(words[face])
    row = ((word >> one) << (bits + bits)) + (entrance << bits)
    draw = np.uint32(np.int64(random_uniform(stream) * ALWAYS))
    # Counting has no branch, which the CPU would mispredict at most moves.
    side = uint64(0)
    for column in range(3 if shift == 2 else 5):
        side += uint64(draw >= tables.thresholds[row + uint64(column)])
    words[face] = word ^ (one << entrance) ^ (one << side)
    return (face << bits) + side


@_inline
def _cross_link(tables: Tables, stream: RandomStream, leg: Any, sector: int) -> tuple[Any, int]:
    """Return the leg by which the head goes on after leaving by `leg`, and the new sector."""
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


@_inline
def _run_worms(
    tables: Tables, stream: RandomStream, words: Array, closings: int, most_moves: int, shift: int
) -> tuple[int, int]:
    """Run worms until `closings` of them have closed in sector 0, or until the moves run out.

    Returns the numbers of moves and of such closings.
    """
    moves = 0
    closed = 0
    sector = np.int64(0)
    while closed < closings:
        choice = random_index(stream, 2 * len(tables.legs))
        tail = uint64(tables.legs[uint64(choice >> 1)])
        leg = tail
        # The head starts inwards or outwards, because it may come back from either side.
        is_open = True
        if choice & 1:
            leg, sector = _cross_link(tables, stream, tail, sector)
            is_open = leg != tail
        while is_open:
            if moves == most_moves:
                return moves, closed
            moves += 1
            leg = _cross_face(tables, stream, words, leg, shift)
            if leg == tail:
                break
            leg, sector = _cross_link(tables, stream, leg, sector)
            is_open = leg != tail
        if sector == 0:
            closed += 1
    return moves, closed


@_cached
def take_steps(
    tables: Tables,
    stream: RandomStream,
    words: Array,
    spins: Array,
    closings: int,
    most_moves: int,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Take `thin` steps before filling each row of `out` with the spins.

    Returns the numbers of moves, of closings and of abandoned steps. The moves are −1, and nothing
    is done, if a spin is neither +1 nor −1.
    """
    strays = 0
    for site in range(len(spins)):
        strays |= (spins[site] + 1) & ~2
    if strays:
        return -1, 0, 0

    all_moves = all_closed = abandoned = 0
    faces_are_read = False
    for row in range(len(out)):
        for _ in range(thin):
            if not faces_are_read:
                _read_faces(tables, spins, words)
            # A constant shift lets the compiler unroll the draw of an exit.
            if tables.sites.shape[1] <= 4:
                moves, closed = _run_worms(tables, stream, words, closings, most_moves, np.int64(2))
            else:
                moves, closed = _run_worms(tables, stream, words, closings, most_moves, np.int64(3))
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
