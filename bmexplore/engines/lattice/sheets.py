"""Finding the few patterns that a lattice's terms or cells repeat.

A set of sites is a Python integer, with bit i set for site i.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import count_before, find_patterns

MAX_PATTERNS = 64
#: For each distance, the sites that read the site so far ahead of them.
Reach = dict[int, int]


class Irregular(Exception):
    """This does not suit planes, and is left to the path for any graph."""


class Pattern(NamedTuple):
    kind: int
    offsets: tuple[int, ...]
    anchors: int


#: Rows of which at most one is anchored at any site. Patterns differ where a lattice wraps around.
Sheet = list[Pattern]


def find_sheets(sites: Array, kinds: Array, n_spins: int) -> list[Sheet]:
    """Each row is anchored at its first site, and the kth row with an anchor is on sheet k."""
    if kinds.max(initial=0) >= MAX_PATTERNS:
        raise Irregular
    table = np.empty((MAX_PATTERNS, 2 + sites.shape[1]), np.int64)
    masks = np.zeros((MAX_PATTERNS, -(-n_spins // 8)), np.uint8)
    rows = np.require(sites, np.uint32, ["C", "W"])
    count = find_patterns(
        rows, count_before(rows[:, 0], n_spins), kinds.astype(np.uint8), table, masks
    )
    if count < 0:
        raise Irregular
    sheets = defaultdict(list)
    for (sheet, kind, *offsets), mask in zip(table[:count].tolist(), masks, strict=False):
        sheets[sheet].append(Pattern(kind, tuple(offsets), int.from_bytes(mask, "little")))
    return list(sheets.values())


def moved(sites: int, offset: int) -> int:
    return sites << offset if offset >= 0 else sites >> -offset


def united(parts: Iterable[tuple[int, int]]) -> dict[int, int]:
    """The union of the sets that have the same key."""
    sets: dict[int, int] = defaultdict(int)
    for key, sites in parts:
        sets[key] |= sites
    return dict(sets)


def anchors(sheet: Iterable[Pattern]) -> int:
    return sum(pattern.anchors for pattern in sheet)


def reach(sheet: Sheet, position: int) -> Reach:
    """Where each anchor finds the site at this position of its row."""
    return united((pattern.offsets[position], pattern.anchors) for pattern in sheet)


def anchored_at(sheet: Sheet, position: int) -> list[Sheet]:
    """The same rows, anchored at another of their sites. At a boundary two may meet there."""
    sheets: list[Sheet] = []
    for kind, offsets, sites in sheet:
        shift = offsets[position]
        turned = Pattern(kind, tuple(offset - shift for offset in offsets), moved(sites, shift))
        if all(anchors(each) & turned.anchors for each in sheets):
            sheets.append([])
        next(each for each in sheets if not anchors(each) & turned.anchors).append(turned)
    return sheets


def as_words(sets: Iterable[int], n_spins: int) -> Array:
    """One row of 64-bit words for each set."""
    words = -(-n_spins // 64)
    data = bytearray().join(sites.to_bytes(8 * words, "little") for sites in sets)
    return np.frombuffer(data, np.uint64).reshape(-1, words)
