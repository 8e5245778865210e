"""Learned machines that propose by a cluster update: pairwise couplings, and layers."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from bmexplore.engines.choice import all_clusters, local_sweep
from bmexplore.errors import InputError, NotApplicable, unknown
from bmexplore.kernels.jit import Array
from bmexplore.learning.fitting import Family
from bmexplore.learning.pairs import ALL_PAIRS, MAX_REACH, pair_classes
from bmexplore.machine.features import has_graphs
from bmexplore.machine.layers import Layer, find_member
from bmexplore.machine.remainder import CompiledMachine, Remainder
from bmexplore.machine.tabulate import FeatureTable, positions_of
from bmexplore.machine.units import layer_units
from bmexplore.machine.variants import variant_tables
from bmexplore.memory import require_memory
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial, Terms, scaled
from bmexplore.moves import Move, Schedule
from bmexplore.sampling.exact import MAX_ENUMERATED

Couplings = Mapping[str, float | tuple[float, ...]]
_START_WEIGHT, _START_BIAS = 1.0, -2.0


def marginal_machine(
    model: Model, layers: Sequence[Layer], couplings: Couplings
) -> tuple[Polynomial, CompiledMachine]:
    """log p, and the machine that samples p without rejection."""
    parts, drawn = _pair_terms(model, couplings), []
    for layer in layers:
        if layer.weight is None or layer.draw not in (None, "all"):
            raise InputError('a learned layer needs a raw weight, and no draw but "all"')
        whole = layer.model_copy(update={"draw": "all"})
        member, tables = find_member(layer, model), _tables(layer, model)
        drawn.append(layer_units(whole, member, tables, model, Polynomial([])))
        for units in drawn[-1]:
            for subset in range(1, units.changes.shape[2]):
                if np.abs(added := -units.changes[:, 0, subset]).max() > 1e-13:
                    sites = units.unit_group.cells.take(positions_of(subset), axis=1)
                    parts.append(Terms(sites, added[units.unit_group.kinds]))
    left = Remainder(
        model.n_spins, 1e-11, log_p := Polynomial(parts), preferred_engine=model.preferred_engine
    )
    for each in drawn:
        left = left.after(each)
    return log_p, left.close(1.0, ghost=True)


def _pair_terms(model: Model, couplings: Couplings) -> list[Terms]:
    """A class that an instance lacks is left out if that is as small as those of `verify`."""
    far = {n: int(n[1]) for n in couplings if re.fullmatch(f"d[2-{MAX_REACH}]p[0-9]+", n)}
    classes = pair_classes(model, max(far.values(), default=1)) if couplings else {}
    parts = []
    for name, value in couplings.items():
        if name not in classes and (name not in far or model.n_spins > MAX_ENUMERATED):
            raise NotApplicable(unknown("class of couplings on this model", name, classes))
        if (terms := classes.get(name)) is None:
            continue
        if not isinstance(value, tuple):
            parts.append(scaled(terms, model.beta * value))
        elif len(value) == len(terms.sites):
            parts.append(Terms(terms.sites, model.beta * np.array(value)))
        else:
            raise NotApplicable(f"{name} has {len(terms.sites)} terms but {len(value)} couplings")
    return parts


def _tables(layer: Layer, model: Model) -> list[FeatureTable]:
    member = find_member(layer, model)
    label = f"the feature {layer.features.name} {member.name}"
    if has_graphs(member):
        raise NotApplicable(f"{label} has no W or b to fit")
    return variant_tables(member, model, label)


class ClusterFamily(Family):
    """θ is βJ of each class or pair, then W of each group of units, then their b.

    If `shared`, a group is the units of a member that see the same signs of couplings.
    """

    def __init__(self, model: Model, layers: Sequence[Layer], reach: int, shared: bool) -> None:
        self._model, self._classes = model, pair_classes(model, reach) if reach else {}
        self._shared = shared and ALL_PAIRS not in self._classes
        self._sizes = [1 if self._shared else len(t.sites) for t in self._classes.values()]
        self._layers: list[tuple[Layer, list[FeatureTable], list[Array]]] = []
        for layer in layers:
            tables, groups = _tables(layer, model), list[Array]()
            if not any(np.ptp(table.values, axis=1).any() for table in tables):
                continue
            alike = shared and all(len(table.values) == 1 for table in tables)
            for table in tables:
                # Variants are images of each other, so they share W and b, though not a table.
                own = table.shapes if shared else np.arange(len(table.cells))
                first = 1 + max(
                    (g.max() for g in self._groups() + groups * (not alike)), default=-1
                )
                groups.append(first + own)
            self._layers.append((layer, tables, groups))
        count = 1 + max((each.max() for each in self._groups()), default=-1)
        if not count + sum(self._sizes):
            raise NotApplicable("these features have nothing to fit on this model")
        self._cuts = [sum(self._sizes), sum(self._sizes) + count]
        self.start = np.repeat([0.0, _START_WEIGHT, _START_BIAS], [self._cuts[0], count, count])

    def _groups(self) -> list[Array]:
        return [each for _, _, groups in self._layers for each in groups]

    def read(self, states: Array) -> Any:
        """Sums of products per coupling; and how often each group meets each value of F."""
        entries = self._cuts[0] + sum(map(len, self._groups()))
        require_memory(40 * entries * len(states), "the fit", "give fewer samples")
        by_site, columns = np.ascontiguousarray(states.T), [np.empty((0, len(states)))]
        for terms in self._classes.values():
            whole = Polynomial([terms]).evaluate(by_site)[None]
            columns.append(whole if self._shared else by_site[terms.sites].prod(axis=1))
        counts = []
        for _, tables, groups in self._layers:
            for table, group in zip(tables, groups, strict=True):
                local = sum((by_site[sites] < 0) << j for j, sites in enumerate(table.cells.T))
                size = table.values.shape[1]
                own, first = np.unique(group, return_index=True)
                keys = (group[:, None] - own[0]) * size + local
                rows = np.broadcast_to(np.arange(len(states)), keys.shape)
                shape = (len(states), len(own) * size)
                met = sparse.csr_array((np.ones(keys.size), (rows.ravel(), keys.ravel())), shape)
                counts.append((met, own, table.values[table.shapes[first]]))
        return np.concatenate(columns).T, counts

    def evaluate(self, theta: Array, data: Any) -> tuple[Array, Callable[[Array], Array]]:
        (products, counts), (couplings, weights, biases) = data, np.split(theta, self._cuts)
        inputs = [weights[own, None] * values + biases[own, None] for _, own, values in counts]
        log_p = products @ couplings
        for (met, _, _), each in zip(counts, inputs, strict=True):
            log_p += met @ np.logaddexp(0, each).ravel()

        def gradient(w: Array) -> Array:
            by_weight, by_bias = np.zeros((2, len(weights)))
            for (met, own, values), each in zip(counts, inputs, strict=True):
                active = (w @ met).reshape(each.shape) * expit(each)
                by_weight[own] += (active * values).sum(axis=1)
                by_bias[own] += active.sum(axis=1)
            return np.concatenate([w @ products, by_weight, by_bias])

        return log_p, gradient

    def values(self, theta: Array) -> dict[str, Any]:
        couplings, weights, biases = np.split(theta, self._cuts)
        pieces = np.split(couplings / self._model.beta, np.cumsum(self._sizes)[:-1])
        named = {
            name: float(piece[0]) if self._shared else tuple(piece.tolist())
            for name, piece in zip(self._classes, pieces, strict=False)
        }
        layers = []
        for layer, _, groups in self._layers:
            units = np.concatenate(groups)
            pick = (lambda x: tuple(x.tolist())) if np.ptp(units) else (lambda x: float(x[0]))
            fitted = {"weight": pick(weights[units]), "bias": pick(biases[units])}
            layers.append(layer.model_copy(update=fitted))
        return {"layers": tuple(layers), "couplings": named}

    def sampler(self, theta: Array) -> Move:
        log_p, machine = marginal_machine(self._model, **self.values(theta))
        own = Model(self._model.n_spins, 1.0, {str(terms.order): terms for terms in log_p})
        return Schedule([all_clusters(machine, False, 0.0, 0.5), local_sweep(own, heat_bath=True)])
