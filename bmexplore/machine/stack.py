"""Stacking layers: each layer takes its share of what the layers before it have left."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bmexplore.errors import InputError, NotApplicable
from bmexplore.machine.cell_graphs import constraints_left, graph_units
from bmexplore.machine.embedded_remainder import EmbeddedRemainder
from bmexplore.machine.features import Member, has_graphs
from bmexplore.machine.layers import Layer, draw_of, feature_label, find_member
from bmexplore.machine.remainder import Remainder
from bmexplore.machine.units import layer_units
from bmexplore.machine.variants import variant_tables
from bmexplore.model.model import Model

#: The most machines that one stack of layers may stand for. Each is compiled on its own.
MAX_COMBINATIONS = 16


def remainders_after(layers: Sequence[Layer], model: Model) -> list[Any]:
    """Return what the layers leave of log π, once for each combination of lattice-wide variants.

    A layer that draws one variant for the whole lattice gives a different machine for each variant.
    Each of those machines is exact only with its own remainder, never with their average.

    The remainders are `Remainder`s, or `EmbeddedRemainder`s if the model has many values.
    """
    remainders: list[Any] = [
        Remainder.of(model) if model.n_values == 2 else EmbeddedRemainder.of(model)
    ]
    for layer in layers:
        remainders = _add_layer(layer, model, remainders)
    return remainders


def _add_layer(layer: Layer, model: Model, remainders: Sequence[Any]) -> list[Any]:
    member = find_member(layer, model)
    label = feature_label(layer, member)
    tables = variant_tables(member, model, label)

    # A choice holds the numbers of the variants that one step uses together.
    numbers = list(range(len(tables)))
    is_lattice_wide = draw_of(layer, member) == "lattice"
    choices = [[number] for number in numbers] if is_lattice_wide else [numbers]
    if len(choices) * len(remainders) > MAX_COMBINATIONS:
        raise NotApplicable(
            f'the layers with draw = "lattice" have over {MAX_COMBINATIONS} combinations of '
            "variants; use fewer such layers"
        )

    results: list[Any] = []
    try:
        for remainder in remainders:
            for choice in choices:
                chosen = [tables[number] for number in choice]
                if isinstance(remainder, Remainder):
                    results.append(_after_layer(remainder, layer, member, chosen, model))
                else:
                    variants = [member.variants[number] for number in choice]
                    results.append(remainder.after_layer(layer, member, variants, chosen))
    except InputError as error:
        # Name the layer, and keep the error's class, which tells a caller whether it can go on.
        raise type(error)(f"{label}: {error}") from None
    return results


def _after_layer(
    remainder: Remainder, layer: Layer, member: Member, tables: Sequence[Any], model: Model
) -> Remainder:
    constraints = remainder.constraints
    if has_graphs(member):
        units = graph_units(layer, tables, remainder.fixed, constraints)
        constraints = constraints_left(constraints, tables)
    else:
        units = layer_units(layer, member, tables, model, remainder.fixed)
    return dataclasses.replace(remainder.after(units), constraints=constraints)
