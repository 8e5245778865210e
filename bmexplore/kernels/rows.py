"""Finding rows in a table that has a row of sites for each term or cell."""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, inline, kernel

#: Multiplying by this odd number, 2^64 over the golden ratio, mixes the bits of a word.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NOT_FOUND = -1
_REPEAT = -2


class RowIndex(NamedTuple):
    """A hash table of the rows of `sites`, in which the order within a row does not matter."""

    sites: Array
    #: Per bucket: its first row, or _NOT_FOUND.
    heads: Array
    #: Per row: the next row in its bucket, or _NOT_FOUND. A row that repeats the earlier row r is
    #: in no bucket, and has _REPEAT − r here.
    following: Array

    @classmethod
    def of(cls, sites: Array) -> "RowIndex":
        """Return the index of a table whose rows each hold distinct sites."""
        buckets = 2 ** len(sites).bit_length()
        index = cls(
            sites=as_site_array(sites),
            heads=np.full(buckets, _NOT_FOUND, np.int32),
            following=np.empty(len(sites), np.int32),
        )
        _enter_rows(index)
        return index

    def repeats(self) -> tuple[Array, Array]:
        """Return the rows that repeat an earlier row, and for each the first row like it."""
        rows = np.flatnonzero(self.following <= _REPEAT)
        return rows, _REPEAT - self.following[rows]

    def find(self, wanted: Array) -> Array:
        """Return, for each row of `wanted`, the first row with the same sites, or −1."""
        found = np.empty(len(wanted), np.int32)
        _find_rows(self, as_site_array(wanted), found)
        return found


def as_site_array(sites: Array) -> Array:
    """Return `sites` as the one type of array for which kernels are compiled, copied if need be."""
    return np.require(sites, np.uint32, ["C_CONTIGUOUS", "WRITEABLE"])


@inline
def _bucket(index: RowIndex, rows: Array, row: int, width: int) -> Any:
    """Hash a row, in a way that does not depend on the order of its sites."""
    least = rows[row, 0]
    for position in range(width):
        keep_scalar()
        least = min(least, rows[row, position])
    # Only the distances from the least site are mixed. Translated rows then get neighbouring
    # buckets, which are likely to be in the CPU's cache.
    total = np.uint64(0)
    for position in range(width):
        keep_scalar()
        mixed = np.uint64(rows[row, position] - least) * _MIXER
        total += (mixed ^ (mixed >> np.uint64(29))) * _MIXER
    return ((total >> np.uint64(32)) + least) & np.uint64(len(index.heads) - 1)


@inline
def _search_bucket(index: RowIndex, bucket: Any, rows: Array, row: int, width: int) -> Any:
    """Return the row in the bucket that has the same sites as `rows[row]`, or _NOT_FOUND."""
    candidate = index.heads[bucket]
    while candidate >= 0:
        shared = 0
        for i in range(width):
            for j in range(width):
                keep_scalar()
                shared += rows[row, i] == index.sites[np.uintp(candidate), j]
        if shared == width:
            break
        candidate = index.following[np.uintp(candidate)]
    return candidate


@inline
def _enter_rows_of_width(index: RowIndex, width: int) -> None:
    for row in range(len(index.sites)):
        bucket = _bucket(index, index.sites, row, width)
        earlier = _search_bucket(index, bucket, index.sites, row, width)
        if earlier >= 0:
            index.following[row] = _REPEAT - earlier
        else:
            index.following[row] = index.heads[bucket]
            index.heads[bucket] = row


@inline
def _find_rows_of_width(index: RowIndex, wanted: Array, width: int, found: Array) -> None:
    for row in range(len(wanted)):
        bucket = _bucket(index, wanted, row, width)
        found[row] = _search_bucket(index, bucket, wanted, row, width)


@kernel
def _enter_rows(index: RowIndex) -> None:
    # Links are the usual case. Given the constant 2, the compiler unrolls the loops over a row.
    if index.sites.shape[1] == 2:
        _enter_rows_of_width(index, 2)
    else:
        _enter_rows_of_width(index, index.sites.shape[1])


@kernel
def _find_rows(index: RowIndex, wanted: Array, found: Array) -> None:
    if wanted.shape[1] == 2:
        _find_rows_of_width(index, wanted, 2, found)
    else:
        _find_rows_of_width(index, wanted, wanted.shape[1], found)
