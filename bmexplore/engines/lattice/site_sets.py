"""Sets of sites as Python integers, in which bit i is set if site i is in the set."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array

SiteSet = int

_FIRST_WORD: SiteSet = 2**64 - 1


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


class Hop(NamedTuple):
    """A way from a site to another: some whole words on, and then around within that word."""

    words_on: int
    rotation: int


def hops(sites_by_offset: Mapping[int, SiteSet]) -> dict[Hop, SiteSet]:
    """Return the sites that take each hop to get as far on as the offset that lists them.

    The sites of one offset take two hops, as those at the top of a word spill into the next word.
    """
    sites_by_hop: dict[Hop, SiteSet] = defaultdict(int)
    for offset, sites in sites_by_offset.items():
        words_on, rotation = divmod(offset, 64)
        staying = sites
        if rotation > 0:
            low_bits = (2 ** (64 - rotation) - 1).to_bytes(8, "little")
            staying &= int.from_bytes(low_bits * word_count(sites.bit_length()), "little")
        sites_by_hop[Hop(words_on, rotation)] |= staying
        sites_by_hop[Hop(words_on + 1, rotation)] |= sites ^ staying
    return {hop: sites for hop, sites in sites_by_hop.items() if sites}


def word_range(sites: SiteSet) -> tuple[int, int]:
    """Return the first word that holds any of these sites, and the end of the words that do."""
    if not sites:
        return 0, 0
    # Most sets have a site in the first word, and the negative of a long integer is slow to make.
    if sites & _FIRST_WORD:
        return 0, word_count(sites.bit_length())
    lowest_bit = sites & -sites
    first_site = lowest_bit.bit_length() - 1
    return first_site // 64, word_count(sites.bit_length())


def as_words(sets: Iterable[SiteSet], n_sites: int) -> Array:
    """Return an array with one row of 64-bit words for each set."""
    n_words = word_count(n_sites)
    data = bytearray().join(sites.to_bytes(8 * n_words, "little") for sites in sets)
    return np.frombuffer(data, np.uint64).reshape(-1, n_words)
