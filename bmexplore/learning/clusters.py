"""The family of learned machines that propose by a cluster update.

Such a machine has pairwise couplings and layers of hidden units:

    log p = Σ_pairs βJ · Π s + Σ_units softplus(W·F + b).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from bmexplore.engines.choice import local_sweep
from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.learning.family import Evaluation, MachineFamily
from bmexplore.learning.marginal import feature_tables, marginal_of
from bmexplore.learning.pairs import ALL_PAIRS, pair_classes
from bmexplore.learning.samples import plain_cluster_move
from bmexplore.machine.layers import Layer
from bmexplore.machine.tabulate import FeatureTable
from bmexplore.memory import require_memory
from bmexplore.model.model import Model
from bmexplore.model.terms import Polynomial
from bmexplore.moves import Move, Schedule

_START_WEIGHT = 1.0
_START_BIAS = -2.0
#: Roughly the memory that a fit takes for each sample, per coupling and per unit.
_BYTES_PER_ENTRY = 40


@dataclass(frozen=True, eq=False)
class _Variant:
    """One variant of a layer. `slots` says which W and b each of its units has."""

    table: FeatureTable
    slots: Array


@dataclass(frozen=True, eq=False)
class _FittedLayer:
    layer: Layer
    variants: list[_Variant]


@dataclass(frozen=True, eq=False)
class _Histogram:
    """How often, in each sample, the units of one variant meet each state of their cells.

    Attributes:
        counts: A sparse array with a row for each sample, and a column for each slot and state.
        slots: The distinct slots of the variant's units.
        values: F, shaped (slot, state).
    """

    counts: sparse.csr_array
    slots: Array
    values: Array


@dataclass(frozen=True, eq=False)
class _PreparedSamples:
    """`products` is what each coupling multiplies in log p, shaped (sample, coupling)."""

    products: Array
    histograms: list[_Histogram]


class ClusterFamily(MachineFamily):
    """Machines with couplings between sites up to `reach` links apart, and with some layers.

    A *slot* is one pair of fitted numbers W and b, which several units may share. θ holds βJ of
    each coupling, then W of each slot, and then b of each slot.

    Args:
        model: The model that supplies the sites, links and cells.
        layers: The layers whose W and b are fitted.
        reach: The largest distance of a coupled pair, in links. At 0 there are no couplings.
        shared: If true, each class of pairs has one coupling, and the units of a layer share a
            slot where they see the same pattern of couplings. If false, nothing is shared.
    """

    def __init__(self, model: Model, layers: Sequence[Layer], reach: int, shared: bool) -> None:
        self._model = model
        self._classes = pair_classes(model, reach) if reach > 0 else {}
        self._one_coupling_per_class = shared and ALL_PAIRS not in self._classes
        if self._one_coupling_per_class:
            self._n_couplings = len(self._classes)
        else:
            self._n_couplings = sum(len(terms.sites) for terms in self._classes.values())

        self._layers: list[_FittedLayer] = []
        self._variants: list[_Variant] = []
        self._n_slots = 0
        for layer in layers:
            self._add_layer(layer, shared)

        if self._n_couplings == 0 and self._n_slots == 0:
            raise NotApplicable("these features have nothing to fit on this model")
        self.start = np.concatenate(
            [
                np.zeros(self._n_couplings),
                np.full(self._n_slots, _START_WEIGHT),
                np.full(self._n_slots, _START_BIAS),
            ]
        )

    def _add_layer(self, layer: Layer, shared: bool) -> None:
        """Give slots to the units of a layer. A layer whose F is constant is left out."""
        tables = feature_tables(layer, self._model)
        if not any(np.ptp(table.values, axis=1).any() for table in tables):
            return
        # Variants are images of each other. If each has a single pattern, they can share W and b,
        # although their tables differ.
        has_one_slot = shared and all(len(table.values) == 1 for table in tables)
        first_slot_of_layer = self._n_slots

        variants = []
        for table in tables:
            first_slot = first_slot_of_layer if has_one_slot else self._n_slots
            offsets = table.patterns if shared else np.arange(len(table.cells))
            slots = first_slot + offsets
            self._n_slots = int(slots.max()) + 1
            variants.append(_Variant(table, slots))
        self._layers.append(_FittedLayer(layer, variants))
        self._variants.extend(variants)

    def _split(self, theta: Array) -> list[Array]:
        """Return the couplings βJ, the weights W and the biases b."""
        return np.split(theta, [self._n_couplings, self._n_couplings + self._n_slots])

    def prepare(self, states: Array) -> _PreparedSamples:
        n_units = sum(len(variant.slots) for variant in self._variants)
        n_entries = (self._n_couplings + n_units) * len(states)
        require_memory(_BYTES_PER_ENTRY * n_entries, "the fit", "give fewer samples")

        spins = np.ascontiguousarray(states.T)  # (site, sample)
        # The empty first block gives the result its shape if there are no couplings.
        blocks = [np.empty((0, len(states)))]
        for terms in self._classes.values():
            if self._one_coupling_per_class:
                blocks.append(Polynomial([terms]).evaluate(spins)[None])
            else:
                blocks.append(spins[terms.sites].prod(axis=1))
        histograms = [_histogram(variant, spins) for variant in self._variants]
        return _PreparedSamples(np.concatenate(blocks).T, histograms)

    def evaluate(self, theta: Array, prepared: _PreparedSamples) -> Evaluation:
        couplings, weights, biases = self._split(theta)
        log_p = prepared.products @ couplings
        all_log_odds = []  # W·F + b for each histogram, shaped (slot, state)
        for histogram in prepared.histograms:
            slots = histogram.slots
            log_odds = weights[slots, None] * histogram.values + biases[slots, None]
            log_p += histogram.counts @ np.logaddexp(0, log_odds).ravel()
            all_log_odds.append(log_odds)

        def gradient(factors: Array) -> Array:
            by_weight = np.zeros(self._n_slots)
            by_bias = np.zeros(self._n_slots)
            for histogram, log_odds in zip(prepared.histograms, all_log_odds, strict=True):
                # The derivative of softplus is σ, the probability that the unit is on.
                units_met = (factors @ histogram.counts).reshape(log_odds.shape)
                units_on = units_met * expit(log_odds)
                by_weight[histogram.slots] += (units_on * histogram.values).sum(axis=1)
                by_bias[histogram.slots] += units_on.sum(axis=1)
            return np.concatenate([factors @ prepared.products, by_weight, by_bias])

        return Evaluation(log_p, gradient)

    def rule_fields(self, theta: Array) -> dict[str, Any]:
        couplings, weights, biases = self._split(theta)
        layers = tuple(_with_parameters(fitted, weights, biases) for fitted in self._layers)
        return {"layers": layers, "couplings": self._by_class(couplings / self._model.beta)}

    def _by_class(self, couplings: Array) -> dict[str, float | tuple[float, ...]]:
        values = couplings.tolist()
        if self._one_coupling_per_class:
            return dict(zip(self._classes, values, strict=True))
        by_class: dict[str, float | tuple[float, ...]] = {}
        start = 0
        for name, terms in self._classes.items():
            end = start + len(terms.sites)
            by_class[name] = tuple(values[start:end])
            start = end
        return by_class

    def sampler(self, theta: Array) -> Move:
        fields = self.rule_fields(theta)
        marginal = marginal_of(self._model, fields["layers"], fields["couplings"])
        model_of_p = Model(
            n_spins=self._model.n_spins,
            beta=1.0,
            terms={f"order {terms.order}": terms for terms in marginal.log_p},
            preferred_engine=self._model.preferred_engine,
        )
        clusters = plain_cluster_move(marginal.machine)
        return Schedule([clusters, local_sweep(model_of_p, heat_bath=True)])


def _histogram(variant: _Variant, spins: Array) -> _Histogram:
    """Count the states that a variant's cells have in `spins`, which is shaped (site, sample)."""
    table = variant.table
    n_samples = spins.shape[1]
    n_states = 2**table.width
    cell_states = np.zeros((len(table.cells), n_samples), np.int64)
    for position, sites in enumerate(table.cells.T):
        cell_states += (spins[sites] < 0) << position

    # A variant's slots are consecutive numbers. The sparse array adds up repeated entries.
    slots, example_units = np.unique(variant.slots, return_index=True)
    columns = (variant.slots[:, None] - slots[0]) * n_states + cell_states
    rows = np.broadcast_to(np.arange(n_samples), columns.shape)
    counts = sparse.csr_array(
        (np.ones(columns.size), (rows.ravel(), columns.ravel())),
        shape=(n_samples, len(slots) * n_states),
    )
    return _Histogram(counts, slots, table.values[table.patterns[example_units]])


def _with_parameters(fitted: _FittedLayer, weights: Array, biases: Array) -> Layer:
    """Return the layer with its fitted W and b, as single numbers if all its units share them.

    A layer with single numbers also runs on the same model at other sizes.
    """
    slots = np.concatenate([variant.slots for variant in fitted.variants])
    parameters: dict[str, object]
    if (slots == slots[0]).all():
        parameters = {"weight": float(weights[slots[0]]), "bias": float(biases[slots[0]])}
    else:
        parameters = {
            "weight": tuple(weights[slots].tolist()),
            "bias": tuple(biases[slots].tolist()),
        }
    return fitted.layer.model_copy(update=parameters)
