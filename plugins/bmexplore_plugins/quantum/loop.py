"""The loop algorithm, which is a setting of the rule that draws cell graphs."""

from typing import Literal

import numpy as np

from bmexplore import Layer, Model, NamedAlgorithm, NotApplicable, Tables, UpdateRule
from bmexplore_plugins.features.cell_graph import CellGraph
from bmexplore_plugins.rules import MultiCluster, SingleCluster

#: For each entry of a table on four sites, whether an odd number of its spins are up.
_IS_ODD = np.indices((2, 2, 2, 2)).sum(axis=0) % 2 == 1


class Loop(NamedAlgorithm):
    """Evertz, Lana and Marcu (1993): pair the spins of each plaquette, and flip the loops.

    Args:
        flip: "all" decides every loop, and "one" grows single loops.
    """

    name = "loop"
    baseline = True
    flip: Literal["all", "one"] = "all"

    def moves(self, model: Model) -> list[UpdateRule]:
        if model.n_values == 2:
            vertices = [tables for tables in model.tables.values() if _are_vertices(tables)]
            for name in model.cells if vertices else ():
                if any(_have_same_rows(model.cells[name], each.sites) for each in vertices):
                    rule = MultiCluster if self.flip == "all" else SingleCluster
                    return [rule(layers=(Layer(features=CellGraph(), member=name),))]
        raise NotApplicable(
            "it needs cells of four two-valued sites whose tables let no world line end, as the "
            "plaquettes of xxz are, and this model has none"
        )


def _are_vertices(tables: Tables) -> bool:
    """Return whether these tables have four sites, and forbid every odd number of up spins."""
    return tables.width == 4 and bool(np.isinf(tables.energies[:, _IS_ODD]).all())


def _have_same_rows(cells: np.ndarray, sites: np.ndarray) -> bool:
    return cells.shape == sites.shape and np.array_equal(np.sort(cells), np.sort(sites))
