"""Tables with a row of sites per term or cell: finding rows, and the patterns that they repeat."""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, inline, kernel, scalar

_ODD = np.uint64(0x9E3779B97F4A7C15)
_REPEAT = -2


@inline
def _bucket(rows: Array, index: int, width: int, buckets: int) -> Any:
    """The same in any order of the sites. Translates get neighbouring buckets, for the cache."""
    least, total = rows[index, 0], np.uint64(0)
    for j in range(width):
        scalar()
        least = min(least, rows[index, j])
    for j in range(width):
        scalar()
        mixed = np.uint64(rows[index, j] - least) * _ODD
        total += (mixed ^ mixed >> np.uint64(29)) * _ODD
    return ((total >> np.uint64(32)) + least) & np.uint64(buckets - 1)


@inline
def _pass(index: "RowIndex", wanted: Array, width: int, out: Array) -> None:
    """Look up each wanted row. Without `out`, enter it if it is new."""
    sites, heads, following = index
    for row in range(len(wanted)):
        bucket = _bucket(wanted, row, width, len(heads))
        found = heads[bucket]
        while found >= 0:
            shared = 0
            for i in range(width):
                for j in range(width):
                    scalar()
                    shared += wanted[row, i] == sites[np.uintp(found), j]
            if shared == width:
                break
            found = following[np.uintp(found)]
        if len(out):
            out[row] = found
        elif found >= 0:
            following[row] = _REPEAT - found
        else:
            following[row], heads[bucket] = heads[bucket], row


@kernel
def _match(index: "RowIndex", wanted: Array, out: Array) -> None:
    if wanted.shape[1] == 2:
        _pass(index, wanted, 2, out)
    else:
        _pass(index, wanted, wanted.shape[1], out)


class RowIndex(NamedTuple):
    """A hash table of the rows of `sites`, in which the order within a row does not matter."""

    sites: Array
    heads: Array
    following: Array

    @classmethod
    def of(cls, sites: Array) -> "RowIndex":
        heads = np.full(2 ** len(sites).bit_length(), -1, np.int32)
        index = cls(_plain(sites), heads, np.empty(len(sites), np.int32))
        _match(index, index.sites, np.empty(0, np.int32))
        return index

    def repeats(self) -> tuple[Array, Array]:
        """The rows that repeat an earlier one, and the first row that is like each."""
        rows = np.flatnonzero(self.following <= _REPEAT)
        return rows, _REPEAT - self.following[rows]

    def find(self, wanted: Array) -> Array:
        """The first row that is like each of these, or −1."""
        out = np.empty(len(wanted), np.int32)
        _match(self, _plain(wanted), out)
        return out


def _plain(sites: Array) -> Array:
    return np.require(sites, np.uint32, ["C", "W"])


@kernel
def _count_before(sites: Array, seen: Array, out: Array) -> None:
    for index in range(len(sites)):
        out[index] = seen[sites[index]]
        seen[sites[index]] = min(out[index] + 1, 255)


def count_before(sites: Array, n_spins: int) -> Array:
    """How often each entry's site has come before it, up to 255."""
    out = np.empty(len(sites), np.uint8)
    _count_before(_plain(sites), np.zeros(n_spins, np.uint8), out)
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
