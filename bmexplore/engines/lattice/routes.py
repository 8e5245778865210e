"""Planning the flood of kernel_single_cluster.py: its window, and the routes that it follows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bmexplore.engines.lattice.assembly import plane_length
from bmexplore.engines.lattice.kernel_circuit import MARGIN
from bmexplore.engines.lattice.kernel_single_cluster import ROUTE, TIE_HOP, Routes, Window
from bmexplore.engines.lattice.kernel_vectors import whole_vectors
from bmexplore.engines.lattice.site_sets import SiteSet, as_words, hops, word_count
from bmexplore.engines.lattice.ties import TiePlane
from bmexplore.kernels.jit import Array

#: A hop is rare if less than this part of the sites can take it.
_RARE = 1 / 8


class _TieHop(NamedTuple):
    """The ties of one plane that span the same number of words."""

    plane: int
    distance: int
    words_apart: int
    upper_sites: SiteSet


def whole_lattice(n_spins: int) -> Window:
    """Return the window that draws all the units at once."""
    return Window(whole_vectors(word_count(n_spins)), reach=0)


def choose_window(reach: int, n_spins: int) -> Window:
    """Return the window for units whose sites lie at most `reach` sites from their anchors."""
    whole = whole_lattice(n_spins)
    reach_in_words = word_count(reach)
    n_words = whole_vectors(max(whole.n_words // 8, 8 * reach_in_words))
    return Window(n_words, reach_in_words) if n_words <= whole.n_words // 4 else whole


def find_routes(tie_planes: Iterable[TiePlane], n_spins: int) -> Routes:
    """Return the routes of some planes of ties, none of which ties to the ghost."""
    tie_hops = []
    for plane, distance, upper_sites in tie_planes:
        for hop, sites in hops({-distance: upper_sites}).items():
            is_within_a_run = distance == 1 and hop.words_on == 0
            if not is_within_a_run:
                tie_hops.append(_TieHop(plane, distance, -hop.words_on, sites))

    # The hops of each route, by the number of words that it spans.
    common: dict[int, list[_TieHop]] = defaultdict(list)
    rare: dict[int, list[_TieHop]] = defaultdict(list)
    for tie_hop in tie_hops:
        is_rare = tie_hop.upper_sites.bit_count() < _RARE * n_spins
        (rare if is_rare else common)[tie_hop.words_apart].append(tie_hop)

    ends = np.zeros((len(rare), plane_length(n_spins)), np.uint64)
    for plane_of_ends, own_hops in zip(ends, rare.values(), strict=True):
        for tie_hop in own_hops:
            sites = tie_hop.upper_sites | tie_hop.upper_sites >> tie_hop.distance
            plane_of_ends[MARGIN : MARGIN + word_count(n_spins)] |= as_words([sites], n_spins)[0]

    hop_records: list[tuple[int, int, int]] = []
    return Routes(
        common=_route_table(common, hop_records),
        rare=_route_table(rare, hop_records),
        ends=ends,
        rare_ends=np.bitwise_or.reduce(ends, axis=0),
        hops=np.array(hop_records, TIE_HOP),
    )


def _route_table(
    by_words_apart: Mapping[int, list[_TieHop]], hop_records: list[tuple[int, int, int]]
) -> Array:
    """Return the ROUTE records of some hops, and append their TIE_HOP records to `hop_records`."""
    routes = []
    for row, (words_apart, own_hops) in enumerate(by_words_apart.items()):
        routes.append((words_apart, len(hop_records), len(hop_records) + len(own_hops), row))
        for tie_hop in own_hops:
            whole_words, rotation = divmod(tie_hop.distance, 64)
            # The lowest bits of a word are tied to sites that lie one more word below.
            lowest_bits = 2**rotation - 1
            upper_bits = lowest_bits if words_apart > whole_words else 2**64 - 1 - lowest_bits
            hop_records.append((tie_hop.plane, rotation, upper_bits))
    return np.array(routes, ROUTE)
