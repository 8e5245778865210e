"""The values and errors of the observables that a user has added to a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.observables import Series
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.sampling.averages import error_of_mean, start_shifts_mean
from bmexplore.sampling.bins import chains_disagree, jackknife
from bmexplore.sampling.measurement import Quantity
from bmexplore.sampling.observables import asymmetry_key, is_binned
from bmexplore.sampling.recording import Recording
from bmexplore.sampling.tau import ChainStatus, estimate_tau, is_constant

_ALLOWED_ERRORS = 5


@dataclass(frozen=True)
class ObservedResult:
    """The value of a user's observable, and whether the run is long enough to trust its error."""

    quantity: Quantity
    status: ChainStatus


def estimate_observed(
    observable: PreparedObservable,
    series: Series,
    recordings: Sequence[Recording],
    skipped: int,
    slowest_tau: float,
) -> ObservedResult:
    """Return the result of one observable.

    The run's `series` lack each chain's first `skipped` measurements. `slowest_tau` is the run's τ,
    in measurements.
    """
    own_series = series[observable.name]
    status, tau = _status_and_tau(np.array(own_series, ndmin=3))
    asymmetry = series.get(asymmetry_key(observable.name))
    if status == "ok" and asymmetry is not None and _differs_from_zero(asymmetry):
        status = "unmixed"

    if not is_binned(observable):
        error, _ = error_of_mean(own_series)
        return ObservedResult(Quantity(float(own_series.mean()), error), status)
    bins = [each.bins[observable.name] for each in recordings if observable.name in each.bins]
    if status == "ok" and chains_disagree(bins, skipped):
        status = "unmixed"
    longest_tau = float(np.fmax(slowest_tau, tau))
    return ObservedResult(jackknife(bins, observable.combine, skipped, longest_tau), status)


def _status_and_tau(components: Array) -> tuple[ChainStatus, float]:
    """Judge series shaped (component, chain, measurement), giving every component equal weight."""
    # One value in all chains is no fault. The component may be a clamped site, for example.
    varying = [component for component in components if not is_constant(component)]
    if not varying:
        return "ok", math.nan
    estimate = estimate_tau(np.array([component / component.std() for component in varying]))
    if estimate.status == "frozen":
        return "unmixed", math.nan
    if estimate.status == "ok" and any(start_shifts_mean(component) for component in varying):
        return "too-short", estimate.tau
    return estimate.status, estimate.tau


def _differs_from_zero(series: Array) -> bool:
    for component in np.array(series, ndmin=3):
        if is_constant(component) and component.any():
            return True
        error, _ = error_of_mean(component)
        if abs(component.mean()) > _ALLOWED_ERRORS * error:
            return True
    return False
