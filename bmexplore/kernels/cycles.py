"""Finding the triangles and four-cycles of a graph, in time that is linear in its links."""

from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, inline, kernel

#: A site keeps this many links, and a link joins this many cycles of each kind.
MAX_DEGREE, MAX_USES = 12, 8
#: Four-cycles are of the kinds 0, 1 and 2, by their number of chords.
TRIANGLE = 3


class _Graph(NamedTuple):
    degree: Array
    near: Array  # (site, slot)
    link: Array  # (site, slot)
    uses: Array  # (link, kind)


@inline
def _between(graph: _Graph, a: int, b: int) -> int:
    for slot in range(graph.degree[a]):
        if graph.near[a, slot] == b:
            return graph.link[a, slot]
    return -1


@inline
def _claim(graph: _Graph, links: tuple[int, ...], kind: int) -> bool:
    for link in links:
        if graph.uses[link, kind] == MAX_USES:
            return False
    for link in links:
        graph.uses[link, kind] += 1
    return True


@inline
def _write(row: Array, a: int, b: int, c: int, d: int, kind: int) -> None:
    row[0], row[1], row[2], row[3], row[4] = a, b, c, d, kind


@kernel
def _cycles(links: Array, graph: _Graph, out: Array) -> int:
    degree, near, link, _ = graph
    for index in range(len(links)):
        a, b = links[index, 0], links[index, 1]
        if max(degree[a], degree[b]) < MAX_DEGREE:
            for end, other in ((a, b), (b, a)):
                near[end, degree[end]], link[end, degree[end]] = other, index
                degree[end] += 1
    count = 0
    for a in range(len(degree)):  # the least site of the cycle a, b, c, d
        for i in range(degree[a]):
            for j in range(degree[a]):
                b, d = near[a, i], near[a, j]
                if not a < b < d:
                    continue
                across = _between(graph, b, d)
                if across >= 0 and _claim(graph, (link[a, i], link[a, j], across), TRIANGLE):
                    _write(out[count], a, b, d, d, TRIANGLE)
                    count += 1
                for k in range(degree[b]):
                    c = near[b, k]
                    last = _between(graph, c, d)
                    if c <= a or last < 0:
                        continue
                    kind = int(across >= 0) + int(_between(graph, a, c) >= 0)
                    sides = (link[a, i], link[b, k], last, link[a, j])
                    if (kind < 2 or b < c < d) and _claim(graph, sides, kind):
                        _write(out[count], a, b, c, d, kind)
                        count += 1
    return count


def short_cycles(links: Array, n_sites: int) -> tuple[Array, Array]:
    """Triangles and four-cycles, each set of sites once. Earlier links are kept in preference."""
    near, link = np.empty((2, n_sites, MAX_DEGREE), np.int64)
    graph = _Graph(np.zeros(n_sites, np.int64), near, link, np.zeros((len(links), 4), np.uint8))
    kept = min(len(links), n_sites * MAX_DEGREE // 2)
    out = np.empty((kept * MAX_USES * 13 // 12 + 1, 5), np.uint32)  # a third, and three quarters
    out = out[: _cycles(np.ascontiguousarray(links, np.int64), graph, out)]
    return out[out[:, 4] == TRIANGLE, :3], out[out[:, 4] != TRIANGLE, :4]
