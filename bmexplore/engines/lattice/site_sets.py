"""Sets of sites as Python integers, in which bit i is set if site i is in the set."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from bmexplore.kernels.jit import Array

SiteSet = int


def word_count(n_sites: int) -> int:
    """Return the number of 64-bit words that hold one bit for each of `n_sites` sites."""
    return (n_sites + 63) // 64


def shifted(sites: SiteSet, offset: int) -> SiteSet:
    """Return the sites that lie `offset` further on. The offset may be negative."""
    return sites << offset if offset >= 0 else sites >> -offset


def united_by_key(parts: Iterable[tuple[int, SiteSet]]) -> dict[int, SiteSet]:
    """Return, for each key, the union of the sets that come with that key."""
    unions: dict[int, SiteSet] = defaultdict(int)
    for key, sites in parts:
        unions[key] |= sites
    return dict(unions)


def word_range(sites: SiteSet) -> tuple[int, int]:
    """Return the first word that holds any of these sites, and the end of the words that do."""
    if not sites:
        return 0, 0
    lowest_bit = sites & -sites
    first_site = lowest_bit.bit_length() - 1
    return first_site // 64, word_count(sites.bit_length())


def as_words(sets: Iterable[SiteSet], n_sites: int) -> Array:
    """Return an array with one row of 64-bit words for each set."""
    n_words = word_count(n_sites)
    data = bytearray().join(sites.to_bytes(8 * n_words, "little") for sites in sets)
    return np.frombuffer(data, np.uint64).reshape(-1, n_words)
