"""The tables of a member's variants."""

from typing import Any

from bmexplore.machine.cell_graphs import graph_cells
from bmexplore.machine.features import CellGraphs, Member
from bmexplore.machine.tabulate import tabulate
from bmexplore.model.model import Model


def variant_tables(member: Member, model: Model, label: str) -> list[Any]:
    """For each variant, its checked cells if it holds graphs, and else its FeatureTable."""
    return [
        graph_cells(each, model, label)
        if isinstance(each, CellGraphs)
        else tabulate(each, model, label, not member.passes_down)
        for each in member.variants
    ]
