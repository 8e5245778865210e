"""Splitting a graph into strips, using no coordinates.

A *strip* is a list of layers of at most `width` sites, with links only within a layer and between
successive layers. Each new layer holds those neighbours of the last to which the most paths lead
through the strip. Such paths are densest in the middle of a flat front, so the strip stays straight
and in one piece. On a square lattice it runs along a diagonal, where it is wider by √2 than a strip
along an axis. In three dimensions it is a rod.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

#: A strip has at most about this many sites, and its tables at most about this many entries.
_MAX_SITES = 1024
_MAX_ENTRIES = 2**24
#: Counts of paths are changed at random by up to this fraction, which breaks their ties.
_NOISE = 0.01

#: The neighbours of each site, which are the sites that share a factor with it.
Graph = Sequence[frozenset[int]]
#: The relative number of paths that lead to each site of a layer. The largest comes first.
Layer = dict[int, float]


def grow_strip(graph: Graph, free: set[int], seed: int, width: int, rng: random.Random) -> list[Layer]:
    """Return a strip of `free` sites that passes near `seed`."""
    grower = _Grower(graph, free, rng)
    room = min(_MAX_SITES, _MAX_ENTRIES >> width)

    # A front that widens by one site at a time takes one direction, and does not form a ring.
    wedge = [{seed: 1.0}]
    wedge += grower.layers_after(wedge[0], {seed}, range(2, width + 2), width, room)
    middle = wedge[-2:] if len(wedge) > width else wedge[:1]

    members = {site for layer in middle for site in layer}
    widths = range(width, width + room)
    ahead = list(grower.layers_after(middle[-1], members, widths, width, room // 2))
    behind = list(grower.layers_after(middle[0], members, widths, width, room))
    return behind[::-1] + middle + ahead


class _Grower:
    """Adds layers to a strip."""

    def __init__(self, graph: Graph, free: set[int], rng: random.Random) -> None:
        self.graph = graph
        self.free = free
        self.rng = rng

    def layers_after(
        self, layer: Layer, members: set[int], widths: range, width: int, room: int
    ) -> Iterator[Layer]:
        """Yield a layer for each of `widths`, and add its sites to the strip's `members`."""
        for most in widths:
            layer = self._next_layer(layer, members, min(most, width))
            if not layer or len(members) + len(layer) > room:
                return
            members.update(layer)
            yield layer

    def _next_layer(self, layer: Layer, members: set[int], width: int) -> Layer:
        paths: Layer = defaultdict(float)
        for site, count in layer.items():
            for neighbour in self.graph[site] & self.free:
                paths[neighbour] += count
        # A site that touches an earlier layer would close a loop, which the tables cannot hold.
        paths = {
            site: count * (1 + _NOISE * self.rng.random())
            for site, count in sorted(paths.items())
            if site not in members and self.graph[site] & members <= layer.keys()
        }
        ranking = paths if len(paths) <= width else self._smoothed(paths)
        chosen = sorted(paths, key=ranking.__getitem__, reverse=True)[:width]
        return {site: paths[site] / paths[chosen[0]] for site in chosen}

    def _smoothed(self, paths: Layer) -> Layer:
        """Count paths that are two links longer, which favours sites in line with the others."""
        onward: Layer = defaultdict(float)
        for site, count in paths.items():
            for neighbour in self.graph[site]:
                onward[neighbour] += count
        return {site: sum(map(onward.__getitem__, self.graph[site])) for site in paths}
