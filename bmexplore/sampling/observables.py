"""Measuring a model's observables on batches of states."""

import numpy as np

from bmexplore.engines.choice import polynomial_sums
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.observables import Series, StateBatch, observables_of
from bmexplore.model.terms import Polynomial
from bmexplore.sampling.tau import ROUNDING


class Observables:
    """The observables of one model, prepared so that one pass evaluates all their polynomials."""

    def __init__(self, model: Model) -> None:
        self.definitions = observables_of(model)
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


def scored(series: Series, model: Model) -> dict[str, Array]:
    """Return the series of each of the model's modes, by the mode's name."""
    return {mode.name: mode.series(series) for mode in observables_of(model).modes}
