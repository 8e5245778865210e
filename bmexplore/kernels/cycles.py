"""Finding the triangles and four-cycles of a graph, in time that is linear in its links."""

from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, inline, kernel

#: A site keeps at most this many links.
MAX_DEGREE = 12
#: A link joins at most this many cycles of each kind.
MAX_USES = 8
#: Four-cycles are of the kinds 0, 1 and 2, by their number of chords. Triangles are the last kind.
TRIANGLE = 3
#: A row of the table of cycles holds four sites, and then the kind in this column.
_KIND = 4
_NO_LINK = -1


class _Graph(NamedTuple):
    degree: Array  # per site: how many of its slots are filled
    neighbour: Array  # (site, slot)
    link: Array  # (site, slot): the number of the link to that neighbour
    uses: Array  # (link, kind): how many cycles hold the link


def short_cycles(links: Array, n_sites: int) -> tuple[Array, Array]:
    """Return a table of triangles and a table of four-cycles, with each set of sites once.

    Where a site has more than MAX_DEGREE links, those that come first in `links` are kept.
    """
    graph = _Graph(
        degree=np.zeros(n_sites, np.int64),
        neighbour=np.empty((n_sites, MAX_DEGREE), np.int64),
        link=np.empty((n_sites, MAX_DEGREE), np.int64),
        uses=np.zeros((len(links), TRIANGLE + 1), np.uint8),
    )
    most_links = min(len(links), n_sites * MAX_DEGREE // 2)
    # A use of a link is a third of a triangle, or a quarter of one of three kinds of four-cycle.
    most_cycles = most_links * MAX_USES * 13 // 12 + 1
    cycles = np.empty((most_cycles, _KIND + 1), np.uint32)
    count = _find_cycles(np.ascontiguousarray(links, np.int64), graph, cycles)
    cycles = cycles[:count]
    is_triangle = cycles[:, _KIND] == TRIANGLE
    return cycles[is_triangle, :3], cycles[~is_triangle, :4]


@inline
def _add_neighbour(graph: _Graph, site: int, neighbour: int, link: int) -> None:
    slot = graph.degree[site]
    graph.neighbour[site, slot] = neighbour
    graph.link[site, slot] = link
    graph.degree[site] += 1


@inline
def _link_between(graph: _Graph, a: int, b: int) -> int:
    for slot in range(graph.degree[a]):
        if graph.neighbour[a, slot] == b:
            return graph.link[a, slot]
    return _NO_LINK


@inline
def _claim(graph: _Graph, sides: tuple[int, ...], kind: int) -> bool:
    """Count one more use of each side, unless one is used up. Return whether they were counted."""
    for link in sides:
        if graph.uses[link, kind] == MAX_USES:
            return False
    for link in sides:
        graph.uses[link, kind] += 1
    return True


@inline
def _write(row: Array, sites: tuple[int, ...], kind: int) -> None:
    for position in range(len(sites)):
        row[position] = sites[position]
    row[_KIND] = kind


@inline
def _close_corner(
    graph: _Graph, a: int, slot_of_b: int, slot_of_d: int, cycles: Array, count: int
) -> int:
    """Add the cycles a-b-d and a-b-c-d whose least site is a. Return the new count of cycles."""
    b, link_ab = graph.neighbour[a, slot_of_b], graph.link[a, slot_of_b]
    d, link_ad = graph.neighbour[a, slot_of_d], graph.link[a, slot_of_d]
    link_bd = _link_between(graph, b, d)
    if link_bd != _NO_LINK and _claim(graph, (link_ab, link_ad, link_bd), TRIANGLE):
        _write(cycles[count], (a, b, d), TRIANGLE)
        count += 1
    for slot_of_c in range(graph.degree[b]):
        c, link_bc = graph.neighbour[b, slot_of_c], graph.link[b, slot_of_c]
        link_cd = _link_between(graph, c, d)
        if c <= a or link_cd == _NO_LINK:
            continue
        chords = int(link_bd != _NO_LINK) + int(_link_between(graph, a, c) != _NO_LINK)
        # Four sites that are all linked form three cycles. Only the ascending one is kept.
        is_kept = chords < 2 or b < c < d
        if is_kept and _claim(graph, (link_ab, link_bc, link_cd, link_ad), chords):
            _write(cycles[count], (a, b, c, d), chords)
            count += 1
    return count


@kernel
def _find_cycles(links: Array, graph: _Graph, cycles: Array) -> int:
    """Enter the links into `graph`, and fill rows of `cycles`. Return how many are filled."""
    for link in range(len(links)):
        a, b = links[link, 0], links[link, 1]
        if max(graph.degree[a], graph.degree[b]) < MAX_DEGREE:
            _add_neighbour(graph, a, b, link)
            _add_neighbour(graph, b, a, link)
    count = 0
    for a in range(len(graph.degree)):
        for slot_of_b in range(graph.degree[a]):
            for slot_of_d in range(graph.degree[a]):
                if a < graph.neighbour[a, slot_of_b] < graph.neighbour[a, slot_of_d]:
                    count = _close_corner(graph, a, slot_of_b, slot_of_d, cycles, count)
    return count
