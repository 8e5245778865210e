"""What a model has measured on its states.

Sampling records every `RecordedValue` on each measured state. From the recorded series it estimates
τ for every `Mode`, and a value with its error for every `Average`. Sampling treats them all alike,
so this module alone knows what a magnetisation or a Binder ratio is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.estimators import (
    CLASSICAL_ENERGY,
    Estimators,
    measured_series,
    value_of_average,
)
from bmexplore.model.model import Model, negative_energy, opaque_energies, site_values
from bmexplore.model.terms import Polynomial, Terms
from bmexplore.model.user_observables import PreparedObservable

#: The recorded values of each observable, shaped (chain, measurement). An observable with several
#: components has one more axis in front. An overlap has a row for each pair of replicas, and so
#: may have fewer rows than there are chains.
Series = Mapping[str, Array]

_PAIRS = 8


@dataclass(frozen=True)
class StateBatch:
    """Some successive states of one chain, with sums that an engine has taken over each state."""

    replicas: Array  # the spins, shaped (replica, state, site)
    total_spin: Array  # Σ s for each state of the first replica
    sums: Array  # the value of each of the observable's polynomials, shaped (polynomial, state)


@dataclass(frozen=True)
class RecordedValue:
    """A number, or an array of components, for each state.

    `measure` returns the values for a batch, with the states along the last axis. The engines
    evaluate the `polynomials` of all observables in one fast pass before `measure` is called.
    """

    name: str
    measure: Callable[[StateBatch], Array | Mapping[str, Array]]
    polynomials: Sequence[Polynomial] = ()
    #: If a value is a sum whose parts can cancel, this is the sum of the sizes of those parts.
    #: Rounding errors are relative to it.
    scale: float = 0.0
    #: A table of the series shows the components as NAME_0, NAME_1, ... if they have a name.
    component_name: str | None = None
    #: The number of independent replicas on which the value is measured.
    replicas: int = 1
    #: If `measure` returns a dict of several series, which share their work, these are its keys.
    parts: Sequence[str] = ()

    @property
    def series_names(self) -> Sequence[str]:
        """The names of the series that are recorded."""
        return self.parts or [self.name]


@dataclass(frozen=True)
class Mode:
    """A series that must decorrelate. The τ of a run is that of its slowest mode."""

    name: str
    series: Callable[[Series], Array]


def _itself(mean: float) -> float:
    return mean


@dataclass(frozen=True)
class Average:
    """A reported quantity: `function` of the means of the series that `inputs` returns."""

    name: str
    inputs: Callable[[Series], Sequence[Array]]
    function: Callable[..., float] = _itself
    #: If the quantity is the variance of an observable, this is the name of that observable.
    variance_of: str | None = None

    @property
    def is_function_of_means(self) -> bool:
        """Whether the quantity is more than a plain mean, as a Binder ratio is."""
        return self.function is not _itself


@dataclass(frozen=True)
class ModelObservables:
    """All that is measured on one model."""

    observables: Sequence[RecordedValue]
    modes: Sequence[Mode]
    averages: Sequence[Average]
    #: Whether flipping all spins keeps the weight of every state, so that ⟨m⟩ is zero.
    is_symmetric: bool

    def scale_of(self, name: str) -> float:
        """Return the `scale` of the named observable, or 0 if no observable has that name."""
        return next((each.scale for each in self.observables if each.name == name), 0.0)


def replicas_needed(model: Model, observed: Sequence[PreparedObservable] = ()) -> int:
    """Return 2 if any of the model's or a user's observables needs two replicas, and else 1."""
    for_order_parameter = 2 if isinstance(model.order, str) else 1
    return max([for_order_parameter, *(observable.replicas for observable in observed)])


def observables_of(model: Model, is_clamped: bool = False) -> ModelObservables:
    """Return the observables of a model, the modes that set its τ, and its averages."""
    is_symmetric = not (model.has_odd_terms or is_clamped)
    classical = _classical_observables(model, is_symmetric)
    if model.estimators is None:
        return classical
    return _with_estimators(classical, model, model.estimators)


def sampled_energy(series: Series) -> str:
    """Return the name of the series that holds the H with which the states are weighted."""
    return CLASSICAL_ENERGY if CLASSICAL_ENERGY in series else "energy"


def _with_estimators(
    classical: ModelObservables, model: Model, estimators: Estimators
) -> ModelObservables:
    """Put a model's own estimators in place of the classical averages.

    The classical modes still count, because they notice a slow update whatever the spins stand for.
    """
    values = site_values(model)

    def measure(batch: StateBatch) -> dict[str, Array]:
        states = batch.replicas[0]
        if values.shown != values.internal:
            states = values.show(states)
        return measured_series(estimators, states, batch.sums)

    polynomials = [Polynomial([terms]) for terms in estimators.sums.values()]
    observables = [RecordedValue("estimators", measure, polynomials, parts=estimators.series)]
    for observable in classical.observables:
        if observable.name == "energy":
            observables.append(replace(observable, name=CLASSICAL_ENERGY))
        elif observable.name in ("magnetization", "pairs"):
            observables.append(observable)

    modes = [mode for mode in classical.modes if mode.name != "order"]
    modes += [Mode(name, itemgetter(name)) for name in (CLASSICAL_ENERGY, *estimators.modes)]

    averages = []
    for name, average in {"energy": "energy", **estimators.averages}.items():
        if isinstance(average, str):
            averages.append(Average(name, partial(_named_series, [average])))
        else:
            function = partial(value_of_average, estimators, name)
            averages.append(Average(name, partial(_named_series, estimators.series), function))
    return ModelObservables(observables, modes, averages, classical.is_symmetric)


def _named_series(names: Sequence[str], series: Series) -> list[Array]:
    return [series[name] for name in names]


def _classical_observables(model: Model, is_symmetric: bool) -> ModelObservables:
    observables = [
        _energy(model),
        RecordedValue("magnetization", lambda batch: batch.total_spin / model.n_spins),
        *_order_parameter(model, is_symmetric),
        _spin_pairs(model),
    ]
    modes = _modes(model, is_symmetric)
    return ModelObservables(observables, modes, _averages(model, is_symmetric), is_symmetric)


def _energy(model: Model) -> RecordedValue:
    """H per spin."""
    polynomial = negative_energy(model)

    def measure(batch: StateBatch) -> Array:
        energies = model.constant - batch.sums[0] + opaque_energies(model, batch.replicas[0])
        return energies / model.n_spins

    total_coupling = sum(float(np.abs(terms.couplings).sum()) for terms in polynomial)
    return RecordedValue("energy", measure, [polynomial], scale=total_coupling / model.n_spins)


def _order_parameter(model: Model, is_symmetric: bool) -> list[RecordedValue]:
    """The squared order parameter and, where its mean need not be zero, its signed components."""
    polynomials = []
    if isinstance(model.order, np.ndarray):
        for weights in model.order:
            polynomials.append(Polynomial([Terms(np.argwhere(weights), weights[weights != 0])]))
    is_overlap = isinstance(model.order, str)

    def components(batch: StateBatch) -> Array:
        if is_overlap:
            products = batch.replicas[0] * batch.replicas[1]
            return products.sum(axis=1, dtype=np.int32)[None] / model.n_spins
        if polynomials:
            return batch.sums
        return batch.total_spin[None] / model.n_spins

    def square(batch: StateBatch) -> Array:
        return np.square(components(batch)).sum(axis=0)

    recorded = partial(RecordedValue, polynomials=polynomials, replicas=replicas_needed(model))
    observables = [recorded("order", square)]
    if model.order is not None and not is_symmetric:
        observables.append(recorded("order_components", components))
    return observables


def _spin_pairs(model: Model) -> RecordedValue:
    """The products of a few pairs of spins, which notice a part of the system that is stuck.

    Every run of a model uses the same pairs. Half of them are links, and the rest lie anywhere.
    """
    rng = np.random.default_rng(model.n_spins)
    first = rng.integers(model.n_spins, size=_PAIRS)
    distance = rng.integers(1, max(model.n_spins, 2), size=_PAIRS)
    pairs = np.stack([first, (first + distance) % model.n_spins], axis=1)
    for terms in negative_energy(model):
        if terms.order == 2 and len(terms.sites) > 0:
            pairs[: _PAIRS // 2] = rng.choice(terms.sites, _PAIRS // 2)

    def measure(batch: StateBatch) -> Array:
        spins = batch.replicas[0]
        both_ends = spins.take(pairs.T, axis=1)
        return (both_ends[:, 0] * both_ends[:, 1]).T

    return RecordedValue("pairs", measure, component_name="pair")


def _modes(model: Model, is_symmetric: bool) -> list[Mode]:
    """Where flipping all spins is a symmetry, that flip decorrelates none of these modes."""
    modes = [
        Mode("energy", lambda series: series["energy"]),
        Mode("energy_deviation", lambda series: _squared_deviation(series["energy"])),
        Mode("m2", lambda series: series["magnetization"] ** 2),
        Mode("pairs", lambda series: series["pairs"]),
    ]
    if model.order is not None:
        modes.append(Mode("order", lambda series: series["order"]))
    if not is_symmetric:
        modes.append(Mode("magnetization", lambda series: series["magnetization"]))
    return modes


def _averages(model: Model, is_symmetric: bool) -> list[Average]:
    def heat(series: Series) -> list[Array]:
        return [model.beta**2 * model.n_spins * _squared_deviation(series["energy"])]

    def susceptibility(name: str, signed: str, moments: Callable[[Series], list[Array]]) -> Average:
        """βN(⟨q²⟩ − ⟨q⟩²). `signed` names the series of q, and `moments` returns q² and q⁴."""
        factor = model.beta * model.n_spins
        if is_symmetric:
            # ⟨q⟩ is exactly zero, whichever sign the chains have lingered in.
            return Average(name, lambda series: [factor * moments(series)[0]])
        return Average(name, partial(_scaled_variance, signed, factor), variance_of=signed)

    averages = [
        Average("energy", lambda series: [series["energy"]]),
        Average("order", lambda series: [series["order"]]),
        Average("binder", _moments_of_magnetization, _binder_ratio),
    ]
    # What an opaque weight has traced out has a heat capacity of its own, which we cannot see.
    if model.log_weight is None:
        averages.append(Average("specific_heat", heat, variance_of="energy"))
    signed_order = "magnetization" if model.order is None else "order_components"
    return [
        *averages,
        susceptibility("susceptibility", "magnetization", _moments_of_magnetization),
        Average("order_binder", _moments_of_order, _binder_ratio),
        susceptibility("order_susceptibility", signed_order, _moments_of_order),
    ]


def _moments_of_magnetization(series: Series) -> list[Array]:
    squares = series["magnetization"] ** 2
    return [squares, squares**2]


def _scaled_variance(name: str, factor: float, series: Series) -> list[Array]:
    components = np.array(series[name], ndmin=3)
    deviations = [_squared_deviation(component) for component in components]
    return [factor * np.sum(deviations, axis=0)]


def _moments_of_order(series: Series) -> list[Array]:
    return [series["order"], series["order"] ** 2]


def _binder_ratio(second_moment: float, fourth_moment: float) -> float:
    return fourth_moment / second_moment**2 if second_moment > 0 else np.nan


def _squared_deviation(values: Array) -> Array:
    # Shifting first makes the result exactly zero for a constant series, whose mean is rounded.
    shifted = values - values.flat[0]
    return (shifted - shifted.mean()) ** 2
