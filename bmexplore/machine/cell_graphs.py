"""Many-valued hidden units whose value is a graph on their cell."""

import itertools
from collections.abc import Sequence

import numpy as np

from bmexplore.errors import FaultyPlugin, NotApplicable, blaming
from bmexplore.kernels.jit import Array
from bmexplore.machine.features import CellGraphs
from bmexplore.machine.layers import EXPONENT, Layer
from bmexplore.machine.linear_program import chances, graph_numbers, partitions, standard_gauge
from bmexplore.machine.tabulate import Ties, characters
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.machine.units import Units
from bmexplore.memory import require_memory
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial, find_terms, number_rows, site_table

#: The ghost counts as a site, so cells of this width leave odd terms to the remainder.
MAX_WIDTH = 6
_MAX_KINDS = 10_000
#: Over all programmes of a unit_group: 5,100 of four sites, or 160 of six.
_MAX_UNKNOWNS = 250_000
_BYTES_PER_ENTRY = 100


def graph_cells(variant: CellGraphs, model: Model, label: str) -> Array:
    with blaming(label):
        cells = site_table(variant.cells, "its cells")
    if cells.shape[1] > MAX_WIDTH:
        raise NotApplicable(
            f"{label} has cells of {cells.shape[1]} sites; the limit is {MAX_WIDTH}"
        )
    if not len(cells) or cells.max() >= model.n_spins:
        raise FaultyPlugin(f"{label} must have cells, on sites below {model.n_spins}")
    require_memory(_BYTES_PER_ENTRY * cells.size, label, "ask for a smaller model")
    return cells


def graph_units(layer: Layer, tables: Sequence[Array], left: Polynomial) -> list[Units]:
    """The layer's share of every term is split evenly among the cells that hold it."""
    share = 1.0 if layer.share is None else layer.share
    parts: list[dict[int, Array]] = [{} for _ in tables]
    for terms in left:
        # One entry more, for the index −1 of positions that hold no term.
        holders, found = np.zeros(len(terms.sites) + 1), []
        for own, cells in zip(parts, tables, strict=True):
            if terms.order % 2 and cells.shape[1] == MAX_WIDTH:
                continue
            for positions in itertools.combinations(range(cells.shape[1]), terms.order):
                index = find_terms(terms, cells.take(positions, axis=1)) % len(holders)
                holders += np.bincount(index, minlength=len(holders))
                found.append((own, sum(1 << j for j in positions), index))
        each = share * np.append(terms.couplings, 0) / np.maximum(holders, 1)
        for own, subset, index in found:
            if each[index].any():
                own[subset] = each[index]
    if not any(parts):
        raise NotApplicable("its cells take nothing of the model's terms")
    exponent = EXPONENT if layer.exponent is None else layer.exponent
    return [_units(cells, own, exponent) for cells, own in zip(tables, parts, strict=True) if own]


def _units(cells: Array, parts: dict[int, Array], exponent: float) -> Units:
    width, (kinds, first) = cells.shape[1], number_rows(parts.values())
    if len(first) > _MAX_KINDS:
        raise NotApplicable(f"it meets {len(first):,} distinct cells; the limit is {_MAX_KINDS:,}")
    coefficients = np.zeros((len(first), 2**width))
    for subset, column in parts.items():
        coefficients[:, subset] = column[first]
    log_weights = coefficients @ characters(width)
    ghost = any(subset.bit_count() % 2 for subset in parts)
    if ghost:  # one site more, whose being down stands for all others flipped
        log_weights = np.concatenate([log_weights, log_weights[:, ::-1]], axis=1)
    probabilities = _solved(log_weights, exponent)[:, : 2**width]
    used = probabilities.max(axis=(0, 1)) > 0
    used[0], used[-1] = (
        True,
        used[-1] or not used[1:].any(),
    )  # a group needs two outcomes
    outcomes = []
    for groups in itertools.compress(partitions(width + ghost), used):
        held = next((group[:-1] for group in groups if width in group), ())
        free = tuple(group for group in groups if width not in group)
        outcomes.append(Outcome(width + ghost - len(groups), Ties(free, held)))
    changes = np.broadcast_to(-coefficients[:, None], (len(first), len(outcomes), 2**width))
    return Units(UnitGroup(cells, kinds, outcomes, probabilities[..., used]), changes)


def _solved(log_weights: Array, exponent: float) -> Array:
    """(kind, state, partition). Cells that differ by a gauge share one programme."""
    states = np.arange(log_weights.shape[1])
    gauged = [states ^ standard_gauge(row) for row in log_weights]
    keys = [tuple(row[to].round(14).tolist()) for row, to in zip(log_weights, gauged, strict=True)]
    most = _MAX_UNKNOWNS // (graph_numbers(len(states).bit_length() - 1).max() + 1)
    if len(set(keys)) > most:
        raise NotApplicable(f"it needs {len(set(keys)):,} linear programmes; the limit is {most:,}")
    return np.array([chances(key, exponent).T[to] for key, to in zip(keys, gauged, strict=True)])
