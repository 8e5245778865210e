"""Loops over all the rows or sites of a model, with which a circuit is prepared.

A row is the sites of one term or cell. stencils.py explains patterns, stencils and anchors.
"""

from typing import NamedTuple

import numpy as np

from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, inline, kernel
from bmexplore.kernels.packing import first_free_colour

#: `find_patterns` returns this if the rows have more patterns than its table has room for.
TOO_MANY = -1


class PatternTable(NamedTuple):
    """The patterns that have been found. Each array has a row for each pattern."""

    stencil: Array
    kind: Array
    offsets: Array  # of a row's sites from its first site
    anchors: Array  # bytes with one bit per site, set at the first sites of the pattern's rows


@kernel
def count_earlier(sites: Array, seen: Array, out: Array) -> None:
    """Fill `out` with how often each entry's site has come before it, up to 255.

    `seen` is scratch space with one byte for each site of the model, and must start as zeros.
    """
    for index in range(len(sites)):
        out[index] = seen[sites[index]]
        seen[sites[index]] = min(out[index] + 1, 255)


@inline
def _has_pattern(row: Array, stencil: int, kind: int, table: PatternTable, pattern: int) -> bool:
    same = (table.stencil[pattern] == stencil) & (table.kind[pattern] == kind)
    for position in range(len(row)):
        keep_scalar()
        same &= table.offsets[pattern, position] == row[position] - np.int64(row[0])
    return same


@inline
def _enter_pattern(row: Array, stencil: int, kind: int, table: PatternTable, pattern: int) -> None:
    table.stencil[pattern] = stencil
    table.kind[pattern] = kind
    for position in range(len(row)):
        keep_scalar()
        table.offsets[pattern, position] = row[position] - np.int64(row[0])


@kernel
def find_patterns(sites: Array, stencils: Array, kinds: Array, table: PatternTable) -> int:
    """Sort the rows of `sites` by their stencil, their kind and their offsets.

    Fills `table`, and returns the number of patterns or TOO_MANY.
    """
    n_patterns = 0
    pattern = 0
    for index in range(len(sites)):
        row, stencil, kind = sites[index], stencils[index], kinds[index]
        # The search starts at the last row's pattern, which is nearly always the right one.
        tries = 0
        while tries < n_patterns and not _has_pattern(row, stencil, kind, table, pattern):
            pattern = (pattern + 1) % n_patterns
            tries += 1
        if tries == n_patterns:
            if n_patterns == len(table.kind):
                return TOO_MANY
            pattern = n_patterns
            n_patterns += 1
            _enter_pattern(row, stencil, kind, table, pattern)
        anchor = np.int64(row[0])
        # Site i is bit i % 8 of byte i // 8.
        table.anchors[pattern, anchor >> 3] |= 1 << (anchor & 7)
    return n_patterns


@kernel
def colour_sites(distances: Array, masks: Array, colours: Array) -> None:
    """Give each site in turn the first colour that none of its earlier neighbours has.

    Where bit i of `masks[k]` is set, site i has the neighbour i − `distances[k]`.
    """
    for site in range(len(colours)):
        taken = 0  # one bit for each colour that a neighbour has
        for index in range(len(distances)):
            # Site i is bit i % 64 of word i // 64.
            has_neighbour = (masks[index, site >> 6] >> np.uint64(site & 63)) & np.uint64(1)
            if has_neighbour:
                taken |= 1 << colours[site - distances[index]]
        colours[site] = first_free_colour(taken)
