"""What a model has measured on its states.

Sampling records every `RecordedValue` on each measured state. From the recorded series it estimates
τ for every `Mode`, and a value with its error for every `Average`. Sampling treats them all alike,
so this module alone knows what a magnetisation or a Binder ratio is.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
    why_left_out,
)
from bmexplore.model.model import (
    Model,
    negative_energy,
    opaque_energies,
    site_values,
    unbroken_orbits,
)
from bmexplore.model.symmetries import RELATIVE_TOLERANCE
from bmexplore.model.tables import largest_energy
from bmexplore.model.terms import Polynomial, Terms
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.model.value_sums import energy_function, overlaps, vector_sums, weights_by_value

#: The recorded values of each observable, shaped (chain, measurement). An observable with several
#: components has one more axis in front. An overlap has a row for each pair of replicas, and so
#: may have fewer rows than there are chains.
Series = Mapping[str, Array]

#: The series of a many-valued model that holds the fraction of the sites with each value.
VALUE_FRACTIONS = "value_fractions"
#: The mode that holds those fractions in an order that no symmetry changes.
RANKED_FRACTIONS = "fractions"

_PAIRS = 8


@dataclass(frozen=True)
class StateBatch:
    """Some successive states of one chain, with sums that an engine has taken over each state."""

    replicas: Array  # the spins, shaped (replica, state, site)
    total_spin: Array  # Σ s for each state of the first replica
    sums: Array  # the value of each of the observable's polynomials, shaped (polynomial, state)
    #: With more than two values, this takes the place of those sums: the number of the first
    #: replica's sites that have each value, shaped (value, state).
    value_counts: Array | None = None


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
    #: It takes the means for which `function` gives NaN, and may say why.
    why_left_out: Callable[..., str] | None = None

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
    #: Whether flipping all spins keeps the weight of every state, so that ⟨m⟩ is zero. With more
    #: than two values, whether some permutation of the values does.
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
    if model.n_values > 2:
        classical = _observables_of_many_values(model, is_clamped)
    else:
        classical = _classical_observables(model, not (model.has_odd_terms or is_clamped))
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
        elif observable.name in ("magnetization", "pairs", VALUE_FRACTIONS):
            observables.append(observable)

    modes = [mode for mode in classical.modes if mode.name != "order"]
    modes += [Mode(name, itemgetter(name)) for name in (CLASSICAL_ENERGY, *estimators.modes)]

    averages = []
    for name, average in {"energy": "energy", **estimators.averages}.items():
        if isinstance(average, str):
            averages.append(Average(name, partial(_named_series, [average])))
        else:
            all_series = partial(_named_series, estimators.series)
            function = partial(value_of_average, estimators, name)
            reason = partial(why_left_out, estimators, name)
            averages.append(Average(name, all_series, function, why_left_out=reason))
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
    With more than two values, the product is +1 if the two values are equal, and otherwise −1.
    """
    rng = np.random.default_rng(model.n_spins)
    first = rng.integers(model.n_spins, size=_PAIRS)
    distance = rng.integers(1, max(model.n_spins, 2), size=_PAIRS)
    pairs = np.stack([first, (first + distance) % model.n_spins], axis=1)
    groups = negative_energy(model) if model.n_values == 2 else model.tables.values()
    for group in groups:
        if group.sites.shape[1] == 2 and len(group.sites) > 0:
            pairs[: _PAIRS // 2] = rng.choice(group.sites, _PAIRS // 2)

    def measure(batch: StateBatch) -> Array:
        spins = batch.replicas[0]
        both_ends = spins.take(pairs.T, axis=1)
        if model.n_values > 2:
            return np.where(both_ends[:, 0] == both_ends[:, 1], np.int8(1), np.int8(-1)).T
        return (both_ends[:, 0] * both_ends[:, 1]).T

    return RecordedValue("pairs", measure, component_name="pair")


def _modes(model: Model, is_symmetric: bool) -> list[Mode]:
    """Where flipping all spins is a symmetry, that flip decorrelates none of these modes."""
    modes = _even_modes(model, lambda series: series["magnetization"] ** 2)
    if not is_symmetric:
        modes.append(Mode("magnetization", lambda series: series["magnetization"]))
    return modes


def _even_modes(model: Model, squared_magnetization: Callable[[Series], Array]) -> list[Mode]:
    modes = [
        Mode("energy", lambda series: series["energy"]),
        Mode("energy_deviation", lambda series: _squared_deviation(series["energy"])),
        Mode("m2", squared_magnetization),
        Mode("pairs", lambda series: series["pairs"]),
    ]
    if model.order is not None:
        modes.append(Mode("order", lambda series: series["order"]))
    return modes


def _averages(model: Model, is_symmetric: bool) -> list[Average]:
    def susceptibility(name: str, signed: str, moments: Callable[[Series], list[Array]]) -> Average:
        """βN(⟨q²⟩ − ⟨q⟩²). `signed` names the series of q, and `moments` returns q² and q⁴."""
        factor = model.beta * model.n_spins
        if is_symmetric:
            # ⟨q⟩ is exactly zero, whichever sign the chains have lingered in.
            return Average(name, lambda series: [factor * moments(series)[0]])
        return Average(name, partial(_scaled_variance, signed, factor), variance_of=signed)

    signed_order = "magnetization" if model.order is None else "order_components"
    return _all_averages(
        model,
        _moments_of_magnetization,
        susceptibility("susceptibility", "magnetization", _moments_of_magnetization),
        susceptibility("order_susceptibility", signed_order, _moments_of_order),
    )


def _all_averages(
    model: Model,
    moments_of_magnetization: Callable[[Series], list[Array]],
    susceptibility: Average,
    order_susceptibility: Average,
) -> list[Average]:
    def heat(series: Series) -> list[Array]:
        return [model.beta**2 * model.n_spins * _squared_deviation(series["energy"])]

    averages = [
        Average("energy", lambda series: [series["energy"]]),
        Average("order", lambda series: [series["order"]]),
        Average("binder", moments_of_magnetization, _binder_ratio),
    ]
    # What an opaque weight has traced out has a heat capacity of its own, which we cannot see.
    if model.log_weight is None:
        averages.append(Average("specific_heat", heat, variance_of="energy"))
    order_binder = Average("order_binder", _moments_of_order, _binder_ratio)
    return [*averages, susceptibility, order_binder, order_susceptibility]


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


def _observables_of_many_values(model: Model, is_clamped: bool) -> ModelObservables:
    """Each value's vector v takes the place of the spin, so the magnetisation m is a vector.

    No symmetry of the values decorrelates any of the modes.
    """
    vectors = model.value_vectors
    assert vectors is not None
    orbits = unbroken_orbits(model, is_clamped)
    # By symmetry, ⟨m⟩ stays the same if each vector is replaced by the mean vector of its orbit.
    # That gives ⟨m⟩ correctly, whichever of an orbit's values the chains have lingered in.
    mean_vectors = np.empty_like(vectors)
    for orbit in orbits:
        mean_vectors[orbit] = vectors[orbit].mean(axis=0)
    mean_vectors[np.abs(mean_vectors) < RELATIVE_TOLERANCE * np.abs(vectors).max()] = 0

    def fractions(batch: StateBatch) -> Array:
        assert batch.value_counts is not None
        return batch.value_counts / model.n_spins

    def squared_length(value_fractions: Array) -> Array:
        return np.square(vector_sums(value_fractions, vectors)).sum(axis=0)

    def moments(series: Series) -> list[Array]:
        squares = squared_length(series[VALUE_FRACTIONS])
        return [squares, squares**2]

    def ranked_fractions(series: Series) -> Array:
        """Return the fractions, sorted within each orbit. They notice a value that is stuck."""
        return np.concatenate([np.sort(series[VALUE_FRACTIONS][each], axis=0) for each in orbits])

    def susceptibility(series: Series) -> list[Array]:
        signed = vector_sums(series[VALUE_FRACTIONS], mean_vectors)
        return [_susceptibility(model, squared_length(series[VALUE_FRACTIONS]), signed)]

    def order_susceptibility(series: Series) -> list[Array]:
        if model.order is None:
            return susceptibility(series)
        return [_susceptibility(model, series["order"], series.get("order_components", ()))]

    observables = [
        _energy_of_tables(model),
        RecordedValue("magnetization", lambda batch: vector_sums(fractions(batch), vectors)[0]),
    ]
    if model.order is None:
        observables.append(RecordedValue("order", lambda batch: squared_length(fractions(batch))))
    else:
        observables += _vector_order_parameter(model, vectors, mean_vectors)
    observables.append(RecordedValue(VALUE_FRACTIONS, fractions, component_name="fraction"))
    observables.append(_spin_pairs(model))

    modes = _even_modes(model, lambda series: squared_length(series[VALUE_FRACTIONS]))
    modes.append(Mode(RANKED_FRACTIONS, ranked_fractions))
    is_signed = any(each.name == "order_components" for each in observables)
    averages = _all_averages(
        model,
        moments,
        Average("susceptibility", susceptibility),
        Average(
            "order_susceptibility",
            order_susceptibility,
            variance_of="order_components" if is_signed else None,
        ),
    )
    return ModelObservables(observables, modes, averages, len(orbits) < model.n_values)


def _energy_of_tables(model: Model) -> RecordedValue:
    """H per site, for more than two values."""
    energies = energy_function(model.tables.values())
    total_size = sum(largest_energy(each) * len(each.sites) for each in model.tables.values())
    return RecordedValue(
        "energy",
        lambda batch: (model.constant + energies(batch.replicas[0])) / model.n_spins,
        scale=total_size / model.n_spins,
    )


def _vector_order_parameter(
    model: Model, vectors: Array, mean_vectors: Array
) -> list[RecordedValue]:
    """The squared order parameter and, if its mean need not be zero, what gives that mean."""

    def components(batch: StateBatch, of_values: Array) -> Array:
        if not isinstance(model.order, np.ndarray):
            return overlaps(batch.replicas, vectors)[None]
        by_value = weights_by_value(batch.replicas[0], model.order, model.n_values)
        return vector_sums(by_value, of_values).reshape(-1, by_value.shape[-1])

    recorded = partial(RecordedValue, replicas=replicas_needed(model))
    observables = [recorded("order", lambda batch: np.square(components(batch, vectors)).sum(0))]
    if isinstance(model.order, str) or mean_vectors.any():
        needed = mean_vectors[:, mean_vectors.any(axis=0)]
        observables.append(recorded("order_components", lambda batch: components(batch, needed)))
    return observables


def _susceptibility(model: Model, squares: Array, signed: Iterable[Array]) -> Array:
    """Return a series whose mean is βN(⟨q²⟩ − ⟨q⟩²). The means of `signed` are those of q."""
    for component in signed:
        squares = squares - component**2 + _squared_deviation(component)
    return model.beta * model.n_spins * squares
