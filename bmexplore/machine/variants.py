"""The checked tables of a member's variants."""

from typing import Any

from bmexplore.machine.cell_graphs import graph_cells
from bmexplore.machine.embedding import as_spins
from bmexplore.machine.features import CellGraphs, Member
from bmexplore.machine.tabulate import tabulate
from bmexplore.model.model import Model


def variant_tables(member: Member, model: Model, label: str) -> list[Any]:
    """Return one table for each variant of a member.

    The table of a `Feature` is its `FeatureTable`. The table of `CellGraphs` is its array of cells.
    `label` holds the words by which errors name the member.
    """
    tables: list[Any] = []
    model = as_spins(model)
    for variant in member.variants:
        if isinstance(variant, CellGraphs):
            tables.append(graph_cells(variant, model, label))
        else:
            tables.append(tabulate(variant, model, label, freezes=not member.passes_down))
    return tables
