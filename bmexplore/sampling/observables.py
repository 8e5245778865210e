"""Measuring a model's observables on batches of states."""

import math
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from bmexplore.engines.choice import polynomial_sums
from bmexplore.errors import FaultyPlugin, InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.observables import (
    ModelObservables,
    Series,
    StateBatch,
    observables_of,
    sampled_energy,
)
from bmexplore.model.terms import Polynomial
from bmexplore.model.user_observables import PreparedObservable, with_first_replica_reversed
from bmexplore.model.value_sums import value_counts
from bmexplore.sampling.bins import Bins
from bmexplore.sampling.measurement import AVERAGES, COLUMNS, TIME_STEP
from bmexplore.sampling.recording import Recording
from bmexplore.sampling.tau import ROUNDING

#: The series of an array with more components than this is not kept. A fixed random mixture of its
#: components stands in for it when τ is checked.
_MOST_COMPONENTS = 16


class Observables:
    """All that is measured on one model: its own observables, and those that a user has added.

    One pass of an engine evaluates the polynomials of all the model's own observables.
    """

    def __init__(
        self, model: Model, observed: Sequence[PreparedObservable] = (), is_clamped: bool = False
    ) -> None:
        self.definitions = observables_of(model, is_clamped)
        _check_names_of_averages(self.definitions)
        self.observed = observed
        self._model = model
        self._mixtures = {}
        for added in observed:
            components = math.prod(added.shape)
            if components > _MOST_COMPONENTS:
                weights = np.random.default_rng(0).standard_normal(components)
                self._mixtures[added.name] = weights
        self._polynomials: list[Polynomial] = []
        for observable in self.definitions.observables:
            for polynomial in observable.polynomials:
                if polynomial not in self._polynomials:
                    self._polynomials.append(polynomial)
        if model.n_values == 2:
            self._sums = polynomial_sums(self._polynomials, model)
        #: For each observable, the rows of the sums that hold its polynomials.
        self._rows = {
            observable.name: np.array(
                [1 + self._polynomials.index(each) for each in observable.polynomials], np.intp
            )
            for observable in self.definitions.observables
        }

    def measure(self, states: Array) -> dict[str, Array]:
        """Return each observable's values on `states`, which is shaped (replica, state, site).

        The states lie along the last axis of each result. An observable that needs more replicas
        than `states` has is left out.
        """
        if self._model.n_values > 2:
            counts = value_counts(states[0], self._model.n_values)
            all_sums = np.zeros((1, states.shape[1]))  # such a model has no polynomial in spins
        else:
            counts = None
            all_sums = self._sums(states[0])
        total_spin = all_sums[0]
        values: dict[str, Array] = {}
        for observable in self.definitions.observables:
            if observable.replicas > len(states):
                continue
            batch = StateBatch(states, total_spin, all_sums[self._rows[observable.name]], counts)
            measured = observable.measure(batch)
            values |= measured if isinstance(measured, Mapping) else {observable.name: measured}
        return values

    def record(self, states: Array, recording: Recording) -> None:
        """Measure everything on a batch of `states`, and add it to a chain's recording."""
        batch = self.measure(states)
        for observable in self.observed:
            if observable.replicas > len(states):
                continue
            name = observable.name
            values = observable.measure(states)
            if values.shape[1:] != observable.shape:
                raise FaultyPlugin(
                    f"the observable {name} changed its shape from {observable.shape} "
                    f"to {values.shape[1:]}"
                )
            if is_binned(observable):
                recording.bins.setdefault(name, Bins()).add(values)
            batch[name] = self._series_of(name, values)
            if observable.is_signed and self.definitions.is_symmetric:
                # A batch may have fewer states than the model has symmetries, so each batch draws
                # others. No symmetry changes the energies, so a seed made of them biases nothing.
                seed = zlib.crc32(batch[sampled_energy(batch)].tobytes())
                reversed_states = with_first_replica_reversed(states, self._model, seed)
                change = values - observable.measure(reversed_states)
                # A component that is symmetric may still be added up in another order.
                change[np.abs(change) <= ROUNDING * np.abs(values).max(axis=0)] = 0
                batch[asymmetry_key(name)] = self._series_of(name, change)
        recording.batches.append(batch)

    def _series_of(self, name: str, values: Array) -> Array:
        """Return what is kept of a user's observable, with the states along the last axis."""
        if values.ndim == 1:
            return values.copy()
        components = values.reshape(len(values), -1)
        if name in self._mixtures:
            # einsum adds in a fixed order, whereas a matrix product depends on the threads.
            return np.einsum("sc,c->s", components, self._mixtures[name])
        return components.T.copy()

    def without_rounding_noise(self, series: Series) -> dict[str, Array]:
        """Return the series, with any that varies by rounding alone made exactly constant.

        Two ground states can differ in the last digit of their energy, because their terms are
        added in another order. That noise must not pass for a fluctuation.
        """
        cleaned = dict(series)
        for observable in self.definitions.observables:
            for name in observable.series_names:
                values = series[name]
                size = max(observable.scale, float(np.abs(values).max()))
                if 0 < np.ptp(values) <= ROUNDING * size:
                    cleaned[name] = np.full_like(values, values.flat[0])
        return cleaned

    def modes(self, series: Series) -> dict[str, Array]:
        """Return the series of each mode that must decorrelate, by the mode's name."""
        return {mode.name: mode.series(series) for mode in self.definitions.modes}


def _check_names_of_averages(definitions: ModelObservables) -> None:
    for average in definitions.averages:
        if average.name in (*COLUMNS, "algorithm", TIME_STEP) and average.name not in AVERAGES:
            raise InputError(f"the model has an average named like the column {average.name!r}")


def asymmetry_key(name: str) -> str:
    """Return the key of the series of an observable's change when a replica is reversed.

    In a symmetric model that change has the mean zero, unless the chains miss an ordered state.
    """
    return f"{name} minus its reverse"


def is_binned(observable: PreparedObservable) -> bool:
    """Return whether the observable's value comes from bins, and not from its whole series."""
    return observable.shape != () or observable.combine is not None


def scored(series: Series, model: Model) -> dict[str, Array]:
    """Return the series of each of the model's modes, by the mode's name."""
    return {mode.name: mode.series(series) for mode in observables_of(model).modes}
