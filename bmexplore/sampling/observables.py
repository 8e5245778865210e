"""Measuring a model's observables on batches of states."""

import math
from collections.abc import Sequence

import numpy as np

from bmexplore.engines.choice import polynomial_sums
from bmexplore.errors import FaultyPlugin
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.observables import Series, StateBatch, observables_of
from bmexplore.model.terms import Polynomial
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.sampling.bins import Bins
from bmexplore.sampling.recording import Recording
from bmexplore.sampling.tau import ROUNDING


class Observables:
    """All that is measured on one model: its own observables, and those that a user has added.

    One pass of an engine evaluates the polynomials of all the model's own observables.
    """

    def __init__(
        self, model: Model, observed: Sequence[PreparedObservable] = (), is_clamped: bool = False
    ) -> None:
        self.definitions = observables_of(model, is_clamped)
        self.observed = observed
        # The whole series of an array is not kept. A fixed random mixture of its components stands
        # in for it when τ is checked.
        self._mixtures = {
            observable.name: np.random.default_rng(0).standard_normal(math.prod(observable.shape))
            for observable in observed
            if observable.shape != ()
        }
        self._polynomials: list[Polynomial] = []
        for observable in self.definitions.observables:
            for polynomial in observable.polynomials:
                if polynomial not in self._polynomials:
                    self._polynomials.append(polynomial)
        self._sums = polynomial_sums(self._polynomials, model)

    def measure(self, states: Array) -> dict[str, Array]:
        """Return each observable's values on `states`, which is shaped (replica, state, site).

        The states lie along the last axis of each result.
        """
        all_sums = self._sums(states[0])
        total_spin = all_sums[0]
        values = {}
        for observable in self.definitions.observables:
            rows = [1 + self._polynomials.index(each) for each in observable.polynomials]
            batch = StateBatch(states, total_spin, all_sums[rows])
            values[observable.name] = observable.measure(batch)
        return values

    def record(self, states: Array, recording: Recording) -> None:
        """Measure everything on a batch of `states`, and add it to a chain's recording."""
        batch = self.measure(states)
        for observable in self.observed:
            name = observable.name
            values = observable.measure(states)
            if values.shape[1:] != observable.shape:
                raise FaultyPlugin(
                    f"the observable {name} changed its shape from {observable.shape} "
                    f"to {values.shape[1:]}"
                )
            if is_binned(observable):
                recording.bins.setdefault(name, Bins()).add(values)
            if name in self._mixtures:
                # einsum adds in a fixed order, whereas a matrix product depends on the threads.
                values = np.einsum("sc,c->s", values.reshape(len(values), -1), self._mixtures[name])
            batch[name] = values.copy()
        recording.batches.append(batch)

    def without_rounding_noise(self, series: Series) -> dict[str, Array]:
        """Return the series, with any that varies by rounding alone made exactly constant.

        Two ground states can differ in the last digit of their energy, because their terms are
        added in another order. That noise must not pass for a fluctuation.
        """
        cleaned = dict(series)
        for observable in self.definitions.observables:
            values = series[observable.name]
            size = max(observable.scale, float(np.abs(values).max()))
            if 0 < np.ptp(values) <= ROUNDING * size:
                cleaned[observable.name] = np.full_like(values, values.flat[0])
        return cleaned

    def modes(self, series: Series) -> dict[str, Array]:
        """Return the series of each mode that must decorrelate, by the mode's name."""
        return {mode.name: mode.series(series) for mode in self.definitions.modes}


def is_binned(observable: PreparedObservable) -> bool:
    """Return whether the observable's value comes from bins, and not from its whole series."""
    return observable.shape != () or observable.combine is not None


def scored(series: Series, model: Model) -> dict[str, Array]:
    """Return the series of each of the model's modes, by the mode's name."""
    return {mode.name: mode.series(series) for mode in observables_of(model).modes}
