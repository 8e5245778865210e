"""The values and errors of the observables that a user has added to a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.sampling.averages import error_of_mean, start_shifts_mean
from bmexplore.sampling.bins import jackknife
from bmexplore.sampling.measurement import Quantity
from bmexplore.sampling.observables import is_binned
from bmexplore.sampling.recording import Recording
from bmexplore.sampling.tau import ChainStatus, estimate_tau, is_constant


@dataclass(frozen=True)
class ObservedResult:
    """The value of a user's observable, and whether the run is long enough to trust its error."""

    quantity: Quantity
    status: ChainStatus


def estimate_observed(
    observable: PreparedObservable,
    series: Array,
    recordings: Sequence[Recording],
    skipped: int,
    slowest_tau: float,
) -> ObservedResult:
    """Return the result of one observable.

    `series` is the observable's own series, or for an array the mixture of its components. It lacks
    each chain's first `skipped` measurements. `slowest_tau` is that of the run, in measurements.
    """
    estimate = estimate_tau(series)
    status = estimate.status
    if status == "frozen":
        # One value in all chains is no fault. The observable may be a clamped site, for example.
        status = "ok" if is_constant(series) else "unmixed"
    elif status == "ok" and start_shifts_mean(series):
        status = "too-short"

    if is_binned(observable):
        bins = [recording.bins[observable.name] for recording in recordings]
        tau = float(np.fmax(slowest_tau, estimate.tau))
        return ObservedResult(jackknife(bins, observable.combine, skipped, tau), status)
    error, _ = error_of_mean(series)
    return ObservedResult(Quantity(float(series.mean()), error), status)
