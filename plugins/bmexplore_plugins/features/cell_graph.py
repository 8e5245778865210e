import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bmexplore import CellGraphs, FeatureSet, Member, Model
from bmexplore_plugins.features.cell_energy import MAX_PACKINGS

MAX_SITES = 6
#: Where a cell has more neighbours than this on average, their pairs are too many to pay.
MAX_NEIGHBOURS = 12


def pairs_of(cells: NDArray[Any], n_spins: int) -> NDArray[Any] | None:
    """The unions of two cells with just two sites in common: the first cell, then the rest."""
    count, width = cells.shape
    if (
        not 3 <= width <= MAX_SITES // 2 + 1
        or np.bincount(cells.ravel()).max() > 4 * MAX_NEIGHBOURS
    ):
        return None
    owners = np.repeat(np.arange(count), width)
    holds = sparse.csr_array((np.ones(cells.size), (owners, cells.ravel())), (count, n_spins))
    first, second = sparse.triu(holds @ holds.T == 2).nonzero()
    if not 0 < 2 * len(first) <= MAX_NEIGHBOURS * count:
        return None
    new = (cells[second][:, :, None] != cells[first][:, None]).all(axis=2)
    pairs = np.hstack([cells[first], cells[second][new].reshape(len(first), -1)])
    return pairs[np.sort(np.unique(np.sort(pairs), axis=0, return_index=True)[1])]


class CellGraph(FeatureSet):
    """A many-valued unit whose value is a graph on a cell, weighted by a linear programme."""

    name = "cell-graph"

    def members(self, model: Model) -> Iterator[Member]:
        tables = {k: v for k, v in model.cells.items() if len(v) and v.shape[1] <= MAX_SITES}
        words = {name: name for name in tables}
        for name, cells in list(tables.items()):
            if (pairs := pairs_of(cells, model.n_spins)) is not None:
                tables[f"{name}-pair"], words[f"{name}-pair"] = pairs, f"pair of adjacent {name}s"
        wider = dataclasses.replace(model, cells=tables)
        for name, cells in tables.items():
            yield Member(name, [CellGraphs(cells)], f"a graph on each {words[name]}")
            if len(packings := wider.packings(name)[:MAX_PACKINGS]) > 1:
                yield Member(
                    f"{name}:packed",
                    [*map(CellGraphs, packings)],
                    f"a graph on each {words[name]} of a packing in which none share a link",
                    draw="lattice",
                )
