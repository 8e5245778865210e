"""Finding strips in a graph, using no coordinates.

A *strip* is a list of layers of at most `width` sites, with links only within a layer and between
successive layers. Each new layer holds those neighbours of the last to which the most paths lead
through the strip. Such paths are densest in the middle of a flat front, so the strip stays straight
and in one piece. On a square lattice it runs along a diagonal, where it is wider by √2 than a strip
along an axis. In three dimensions it is a rod.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

#: Counts of paths are changed at random by up to this fraction, which breaks their ties.
_NOISE = 0.01

#: The neighbours of each site, which are the sites that share a factor with it.
Graph = Sequence[frozenset[int]]
#: The relative number of paths that lead to each site of a layer. The best site comes first.
Layer = dict[int, float]


class StripGrower:
    """Grows strips of the sites in the set `free`, which the caller may change between strips."""

    def __init__(
        self, graph: Graph, free: set[int], width: int, most_sites: int, rng: random.Random
    ) -> None:
        self.graph = graph
        self.free = free
        self.width = width
        self.rng = rng
        self.most_sites = most_sites

    def strip_near(self, seed: int) -> list[Layer]:
        """Return a strip that grows both ways from a flat front near `seed`."""
        # A front that widens by one site at a time takes one direction, and does not form a ring.
        wedge = [{seed: 1.0}]
        widening = [*range(2, self.width + 1), self.width]
        wedge += self._layers_after(wedge[0], {seed}, widening, self.most_sites)
        middle = wedge[-2:] if len(wedge) > self.width else wedge[:1]

        members = {site for layer in middle for site in layer}
        full = itertools.repeat(self.width)
        ahead = list(self._layers_after(middle[-1], members, full, self.most_sites // 2))
        behind = list(self._layers_after(middle[0], members, full, self.most_sites))
        return behind[::-1] + middle + ahead

    def _layers_after(
        self, layer: Layer, members: set[int], widths: Iterable[int], most_sites: int
    ) -> Iterator[Layer]:
        """Yield a layer for each of `widths`, and add its sites to the strip's `members`."""
        for width in widths:
            layer = self._next_layer(layer, members, width)
            if not layer or len(members) + len(layer) > most_sites:
                return
            members.update(layer)
            yield layer

    def _next_layer(self, layer: Layer, members: set[int], width: int) -> Layer:
        reached: Layer = defaultdict(float)
        for site, count in layer.items():
            for neighbour in self.graph[site] & self.free:
                reached[neighbour] += count
        # A site that touches an earlier layer would close a loop, which the tables cannot hold.
        paths = {
            site: count * (1 + _NOISE * self.rng.random())
            for site, count in sorted(reached.items())
            if site not in members and self.graph[site] & members <= layer.keys()
        }
        chosen = _largest(paths, 3 * width)
        if len(chosen) > width:
            chosen = _largest(self._smoothed({site: paths[site] for site in chosen}), width)
        return {site: paths[site] / paths[chosen[0]] for site in chosen}

    def _smoothed(self, paths: Layer) -> Layer:
        """Count paths that are two links longer, which favours sites in line with the others."""
        onward: Layer = defaultdict(float)
        for site, count in paths.items():
            for neighbour in self.graph[site]:
                onward[neighbour] += count
        return {site: sum(map(onward.__getitem__, self.graph[site])) for site in paths}


def _largest(counts: Layer, how_many: int) -> list[int]:
    return sorted(counts, key=counts.__getitem__, reverse=True)[:how_many]
