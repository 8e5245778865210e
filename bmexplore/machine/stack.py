"""Stacking layers: each layer takes its share of what the layers before it have left."""

import dataclasses
from collections.abc import Sequence

from bmexplore.errors import InputError, NotApplicable
from bmexplore.machine.cell_graphs import constraints_left, graph_units
from bmexplore.machine.features import has_graphs
from bmexplore.machine.layers import Layer, draw_of, feature_label, find_member
from bmexplore.machine.remainder import Remainder
from bmexplore.machine.units import layer_units
from bmexplore.machine.variants import variant_tables
from bmexplore.model.model import Model

#: The most machines that one stack of layers may stand for. Each is compiled on its own.
MAX_COMBINATIONS = 16


def remainders_after(layers: Sequence[Layer], model: Model) -> list[Remainder]:
    """Return what the layers leave of log π, once for each combination of lattice-wide variants.

    A layer that draws one variant for the whole lattice gives a different machine for each variant.
    Each of those machines is exact only with its own remainder, never with their average.
    """
    remainders = [Remainder.of(model)]
    for layer in layers:
        remainders = _add_layer(layer, model, remainders)
    return remainders


def _add_layer(layer: Layer, model: Model, remainders: Sequence[Remainder]) -> list[Remainder]:
    member = find_member(layer, model)
    label = feature_label(layer, member)
    tables = variant_tables(member, model, label)

    # A choice holds the variants that one step uses together.
    is_lattice_wide = draw_of(layer, member) == "lattice"
    choices = [[table] for table in tables] if is_lattice_wide else [tables]
    if len(choices) * len(remainders) > MAX_COMBINATIONS:
        raise NotApplicable(f"over {MAX_COMBINATIONS} combinations of lattice-wide variants")

    results = []
    try:
        for remainder in remainders:
            for choice in choices:
                constraints = remainder.constraints
                if has_graphs(member):
                    units = graph_units(layer, choice, remainder.fixed, constraints)
                    constraints = constraints_left(constraints, choice)
                else:
                    units = layer_units(layer, member, choice, model, remainder.fixed)
                results.append(dataclasses.replace(remainder.after(units), constraints=constraints))
    except InputError as error:
        # Name the layer, and keep the error's class, which tells a caller whether it can go on.
        raise type(error)(f"{label}: {error}") from None
    return results
