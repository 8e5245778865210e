"""Finding the few patterns that a lattice's terms or cells repeat.

Each term or cell is a row of sites, and is anchored at one of them, usually its first site. A
pattern is all the rows of one kind whose sites lie at the same offsets from their anchors. A
stencil is some patterns that share no anchor, so one bit per site can stand for one bit per row.

For example, the horizontal links of a periodic L × L lattice are one stencil with two patterns: the
offsets (0, 1), and (0, 1 − L) where the lattice wraps around.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_patterns import (
    TOO_MANY,
    PatternTable,
    count_earlier,
    find_patterns,
)
from bmexplore.engines.lattice.site_sets import SiteSet, shifted, united_by_key
from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import as_site_array
from bmexplore.model.reuse import reusable

#: A table of rows with more patterns than this is left to the general engine.
MAX_PATTERNS = 64


class Pattern(NamedTuple):
    """The rows of one kind whose sites lie at these offsets from these anchors."""

    kind: int
    offsets: tuple[int, ...]
    anchors: SiteSet


Stencil = list[Pattern]


def stencil_numbers(anchors: Array, n_spins: int) -> Array:
    """Return each row's stencil, given its anchor: the kth row with an anchor is in stencil k."""
    numbers = np.empty(len(anchors), np.uint8)
    count_earlier(as_site_array(anchors), np.zeros(n_spins, np.uint8), numbers)
    return numbers


def find_stencils(sites: Array, kinds: Array, n_spins: int) -> list[Stencil] | None:
    """Return the stencils of the rows of `sites`, or None if they have too many patterns."""
    if kinds.max(initial=0) >= MAX_PATTERNS:
        return None
    return _stencils_of_few_kinds(sites, kinds.astype(np.uint8), n_spins)


@reusable
def _stencils_of_few_kinds(sites: Array, kinds: Array, n_spins: int) -> list[Stencil] | None:
    table = PatternTable(
        stencil=np.empty(MAX_PATTERNS, np.int64),
        kind=np.empty(MAX_PATTERNS, np.int64),
        offsets=np.empty((MAX_PATTERNS, sites.shape[1]), np.int64),
        anchors=np.zeros((MAX_PATTERNS, (n_spins + 7) // 8), np.uint8),
    )
    rows = as_site_array(sites)
    numbers = stencil_numbers(rows[:, 0], n_spins)
    n_patterns = find_patterns(rows, numbers, kinds, table)
    if n_patterns == TOO_MANY:
        return None
    stencils: dict[int, Stencil] = defaultdict(list)
    for index in range(n_patterns):
        offsets = tuple(table.offsets[index].tolist())
        anchors = int.from_bytes(table.anchors[index], "little")
        stencils[table.stencil[index]].append(Pattern(int(table.kind[index]), offsets, anchors))
    return list(stencils.values())


def all_anchors(patterns: Iterable[Pattern]) -> SiteSet:
    """Return the anchors of these patterns of one stencil."""
    anchors = 0
    for pattern in patterns:
        anchors |= pattern.anchors
    return anchors


def anchors_by_kind(stencil: Stencil) -> dict[int, SiteSet]:
    """Return the anchors of the rows of each kind."""
    return united_by_key((pattern.kind, pattern.anchors) for pattern in stencil)


def anchors_by_offset(stencil: Stencil, position: int) -> dict[int, SiteSet]:
    """Return, for each offset, the anchors whose row has its site at `position` that far on."""
    return united_by_key((pattern.offsets[position], pattern.anchors) for pattern in stencil)


def anchored_at(stencil: Stencil, position: int) -> list[Stencil]:
    """Return the same rows, anchored at their site at `position`.

    At a boundary two rows may share that site, so the result may be several stencils.
    """
    stencils: list[Stencil] = []
    for pattern in stencil:
        shift = pattern.offsets[position]
        offsets = tuple(offset - shift for offset in pattern.offsets)
        moved = Pattern(pattern.kind, offsets, shifted(pattern.anchors, shift))
        with_room = [each for each in stencils if not all_anchors(each) & moved.anchors]
        if with_room:
            with_room[0].append(moved)
        else:
            stencils.append([moved])
    return stencils
