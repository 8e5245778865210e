"""Keeping the means behind each quantity that is a function of means, such as a Binder ratio.

An average over disorder takes that function of the averaged means, so a row must hold them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bmexplore.errors import FaultyPlugin, NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.observables import Average, observables_of
from bmexplore.model.user_observables import AnyObservable, PreparedObservable, prepare_observable
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.run_result import Run

#: A function that takes an array of means, and returns the number or the array that is reported.
Combine = Callable[[Array], Any]


def prepare_applicable(
    observables: Mapping[str, AnyObservable], model: Model
) -> tuple[list[PreparedObservable], dict[str, str]]:
    """Return the observables that apply to `model`, and by name why each other one does not.

    Raises:
        FaultyPlugin: If an observable's code fails on a few random states.
    """
    prepared = []
    omissions = {}
    for name, observable in observables.items():
        try:
            prepared.append(prepare_observable(name, observable, model))
        except FaultyPlugin:
            raise
        except NotApplicable as error:
            omissions[name] = str(error)
    return prepared, omissions


def functions_of_means(
    model: Model, observables: Mapping[str, AnyObservable]
) -> dict[str, Combine]:
    """Return, by name, the function of each quantity for which a row of this model keeps means."""
    functions: dict[str, Combine] = {}
    for average in observables_of(model).averages:
        if average.is_function_of_means:
            functions[average.name] = partial(_value_of_average, average)
    prepared, _ = prepare_applicable(observables, model)
    for observable in prepared:
        if observable.combine is not None:
            functions[observable.name] = observable.combine
    return functions


def _value_of_average(average: Average, means: Array) -> float:
    return average.function(*means)


def reporting_mean(observable: PreparedObservable) -> PreparedObservable:
    """Return an observable that reports one flat array: this one's mean, and then its value.

    An observable whose value is its mean stays as it is. `with_means` parts the array again.
    """
    combine = observable.combine
    if combine is None:
        return observable
    return replace(observable, combine=lambda mean: np.append(mean, combine(mean.copy())))


def with_means(
    measurement: Measurement, run: Run, observables: Sequence[PreparedObservable]
) -> Measurement:
    """Return the row with its `means`. The run has measured `reporting_mean` of each observable."""
    means = {}
    for average in run.observables.definitions.averages:
        if average.is_function_of_means:
            means[average.name] = np.array([each.mean() for each in average.inputs(run.series)])

    observed = dict(measurement.observed)
    for observable in observables:
        if observable.combine is None:
            continue
        both = observed[observable.name]
        size = math.prod(observable.shape)
        mean = np.asarray(both.value)[:size].reshape(observable.shape)
        with np.errstate(all="ignore"):  # The function may be undefined for this mean.
            value = observable.combine(mean.copy())
        error = np.asarray(both.error)[size:].reshape(value.shape)
        means[observable.name] = mean
        observed[observable.name] = quantity_of_arrays(value, error)
    return replace(measurement, observed=observed, means=means)


def quantity_of_arrays(value: Array, error: Array) -> Quantity:
    """Return a quantity that holds these arrays, or plain numbers if they have no axes."""
    if np.ndim(value) == 0:
        return Quantity(float(value), float(error))
    return Quantity(value, error)  # type: ignore[arg-type]
