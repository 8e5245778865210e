"""Planes of ties, which a circuit draws and the two cluster kernels read.

There is one plane for each distance. Its bit i ties site i to site i − distance, or to the ghost if
the distance is 0. The first plane always has distance 1.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_circuit import (
    MARGIN,
    CircuitScratch,
)
from bmexplore.engines.lattice.kernel_vectors import VECTOR, load, load_shifted, store
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline

TIE_PLANE = np.dtype(
    [
        ("plane", np.int64),
        ("distance", np.int64),
        # The words that can hold a tie, counted without the plane's margin.
        ("first_word", np.int64),
        ("end_word", np.int64),
    ]
)
#: A ladder is two rows of sites, `distance` apart. Its rungs are a plane of common ties, and its
#: diagonals are the planes whose distance is one less and one more, or else a plane of zeros.
LADDER = np.dtype(
    [
        (name, np.int64)
        for name in ("rungs", "shorter", "longer", "distance", "first_word", "end_word")
    ]
)


class TieTables(NamedTuple):
    """Where a circuit leaves its ties."""

    planes: Array  # TIE_PLANE records
    ladders: Array  # LADDER records


@inline
def _tied_by_detour(left: Any, right: Any, from_left: Any, from_right: Any, opposite: Any) -> Any:
    """Return whether two adjacent corners of a square are tied by way of the other two corners.

    The arguments say whether the rungs, the diagonals from each corner and the far side are tied.
    """
    through_one = (left & from_right) | (right & from_left)
    return through_one | (opposite & (left | from_left) & (right | from_right))


@inline
def _close_side(
    planes: Array, links: Array, ladder: Any, first_word: int, end_word: int, is_upper: bool
) -> None:
    """Add the implied ties to one row of a ladder, where its upper row is in a range of words."""
    to_rungs = 0 if is_upper else ladder.distance
    to_opposite = -ladder.distance if is_upper else ladder.distance
    rungs, shorter, longer = planes[ladder.rungs], planes[ladder.shorter], planes[ladder.longer]
    start = MARGIN - (to_rungs >> 6)
    for word in range(start + first_word, start + end_word, VECTOR):
        keep_scalar()
        left, right = load_shifted(rungs, word, to_rungs - 1), load_shifted(rungs, word, to_rungs)
        from_left = load_shifted(shorter, word, to_rungs - 1)
        from_right = load_shifted(longer, word, to_rungs)
        if not is_upper:
            from_left, from_right = from_right, from_left
        opposite = load_shifted(links, word, to_opposite)
        implied = _tied_by_detour(left, right, from_left, from_right, opposite)
        store(links, word, load(links, word) | implied)


@helper
def lengthen_runs(planes: Array, ties: TieTables, first_word: Any, end_word: Any) -> None:
    """Tie consecutive sites that a square of a ladder connects anyway. No cluster changes.

    The cluster kernels work on whole runs of tied sites, and this leaves them a quarter fewer.
    """
    links = planes[ties.planes[0].plane]
    for ladder in ties.ladders:
        first, end = max(first_word, ladder.first_word), min(end_word, ladder.end_word)
        _close_side(planes, links, ladder, first, end, True)
        _close_side(planes, links, ladder, first, end, False)


@helper
def straighten_diagonals(planes: Array, ties: TieTables) -> None:
    """Replace each diagonal by a rung, if a run leads from its lower end to that rung's.

    No cluster changes. Many rungs join the same two runs, which costs nothing to find out.
    """
    links = planes[ties.planes[0].plane]
    for ladder in ties.ladders:
        if ladder.shorter == ladder.longer:  # Both are the plane of zeros.
            continue
        rungs, shorter, longer = planes[ladder.rungs], planes[ladder.shorter], planes[ladder.longer]
        for word in range(MARGIN + ladder.first_word, MARGIN + ladder.end_word, VECTOR):
            keep_scalar()
            # The longer diagonal goes down to the left of its upper site, the shorter to the right.
            to_left = load(longer, word) & load_shifted(links, word, -ladder.distance)
            to_right = load(shorter, word) & load_shifted(links, word, 1 - ladder.distance)
            store(rungs, word, load(rungs, word) | to_left | to_right)
            store(longer, word, load(longer, word) ^ to_left)
            store(shorter, word, load(shorter, word) ^ to_right)


@inline
def clear_ties(ties: TieTables, scratch: CircuitScratch) -> None:
    """Empty the planes of ties, which a circuit then fills as it draws the hidden units."""
    nothing = load(scratch.registers[0], 0)
    for tie in ties.planes:
        for word in range(MARGIN + tie.first_word, MARGIN + tie.end_word, VECTOR):
            keep_scalar()
            store(scratch.planes[tie.plane], word, nothing)
