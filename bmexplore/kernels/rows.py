"""Tables with a row of sites per term or cell: finding rows, and the patterns that they repeat."""

from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array, inline, kernel, scalar

_ODD = np.uint64(0x9E3779B97F4A7C15)


@inline
def _bucket(row: Array, buckets: int) -> Any:
    """The same in any order of the sites. Translates get neighbouring buckets, for the cache."""
    least, total = row[0], np.uint64(0)
    for site in row:
        scalar()
        least = min(least, site)
    for site in row:
        scalar()
        mixed = np.uint64(site - least) * _ODD
        total += (mixed ^ mixed >> np.uint64(29)) * _ODD
    return ((total >> np.uint64(32)) + least) & np.uint64(buckets - 1)


@inline
def _look_up(sites: Array, following: Array, candidate: int, row: Array) -> int:
    while candidate >= 0:
        shared = 0
        for site in row:
            for other in sites[candidate]:
                scalar()
                shared += site == other
        if shared == len(row):
            break
        candidate = following[candidate]
    return candidate


@kernel
def _match(sites: Array, wanted: Array, heads: Array, following: Array, out: Array) -> int:
    repeats = 0
    for index in range(len(sites)):
        bucket = _bucket(sites[index], len(heads))
        if _look_up(sites, following, heads[bucket], sites[index]) < 0:
            following[index], heads[bucket] = heads[bucket], index
        else:
            repeats += 1
    for index in range(len(wanted)):
        bucket = _bucket(wanted[index], len(heads))
        out[index] = _look_up(sites, following, heads[bucket], wanted[index])
    return repeats


def match_rows(sites: Array, wanted: Array) -> tuple[Array, int]:
    """The first row of `sites` with the sites of each `wanted` row, or −1; and its repeats."""
    heads = np.full(2 ** len(sites).bit_length(), -1, np.int32)
    following, out = np.empty(len(sites), np.int32), np.empty(len(wanted), np.int32)
    sites, wanted = (np.require(each, np.uint32, ["C", "W"]) for each in (sites, wanted))
    return out, _match(sites, wanted, heads, following, out)


@kernel
def _count_before(sites: Array, seen: Array, out: Array) -> None:
    for index in range(len(sites)):
        out[index] = seen[sites[index]]
        seen[sites[index]] = min(out[index] + 1, 255)


def count_before(sites: Array, n_spins: int) -> Array:
    """How often each entry's site has come before it, up to 255."""
    out = np.empty(len(sites), np.uint8)
    _count_before(np.require(sites, np.uint32, ["C", "W"]), np.zeros(n_spins, np.uint8), out)
    return out


@kernel
def find_patterns(sites: Array, sheets: Array, kinds: Array, patterns: Array, masks: Array) -> int:
    """Sort rows into patterns: (sheet, kind, offsets from the first site).

    Each pattern's mask marks the first sites. Returns how many there are, or −1 if too many.
    """
    count = pattern = 0
    for index in range(len(sites)):
        first = np.int64(sites[index, 0])
        for tries in range(count + 1):
            if tries == count:
                if count == len(patterns):
                    return -1
                pattern, count = count, count + 1
                patterns[pattern, 0], patterns[pattern, 1] = sheets[index], kinds[index]
                for j in range(sites.shape[1]):
                    scalar()
                    patterns[pattern, 2 + j] = sites[index, j] - first
            same = (patterns[pattern, 0] == sheets[index]) & (patterns[pattern, 1] == kinds[index])
            for j in range(sites.shape[1]):
                scalar()
                same &= patterns[pattern, 2 + j] == sites[index, j] - first
            if same:
                break
            pattern = (pattern + 1) % count
        masks[pattern, first >> 3] |= 1 << (first & 7)
    return count
