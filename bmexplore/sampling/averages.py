"""Averages with their errors, by the Γ method (U. Wolff, 2004), and checks of those averages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.observables import Average, Series
from bmexplore.sampling.measurement import Quantity
from bmexplore.sampling.tau import estimate_tau, independent_fluctuations, is_constant

#: The step of a numerical derivative, as a fraction of the size of the series.
_DERIVATIVE_STEP = 1e-5
#: An average that rests on fewer independent fluctuations than this gets a wider error.
_FEW_FLUCTUATIONS = 50
#: For the first hundredth and the first tenth of a run: by how many errors that part may shift an
#: average. In equilibrium the shifts are 0 ± 0.1 and 0 ± 0.32 errors.
_ALLOWED_SHIFTS = {0.01: 1.0, 0.1: 2.0}


@dataclass(frozen=True)
class AverageResult:
    """One average of a run, and what is doubtful about it."""

    quantity: Quantity
    chains_disagree: bool = False
    #: The first measurements were not yet in equilibrium, and they shift the average.
    start_matters: bool = False
    #: Why the average is left out, if it is.
    omission: str = ""


def estimate_average(average: Average, series: Series, check: bool) -> AverageResult:
    """Return the value and the error of one average.

    `check` asks for the tests that make sense only if every τ of the run is `ok`.
    """
    if average.variance_of is not None:
        omission = _why_variance_is_unknown(average.variance_of, series, check)
        if omission:
            return AverageResult(Quantity(), omission=omission)

    inputs = average.inputs(series)
    means = [each.mean() for each in inputs]
    value = float(average.function(*means))
    if not math.isfinite(value):
        omission = average.why_left_out(*means) if average.why_left_out else ""
        return AverageResult(Quantity(), omission=omission)
    if all(is_constant(each) for each in inputs):
        return AverageResult(Quantity(value))
    fluctuation = _linearised(average, inputs)
    if is_constant(fluctuation):  # The inputs that vary are not those on which the value depends.
        return AverageResult(Quantity(value))
    error, chains_disagree = error_of_mean(fluctuation)
    start_matters = check and start_shifts_mean(fluctuation)
    return AverageResult(Quantity(value, error), chains_disagree, start_matters)


def error_of_mean(series: Array) -> tuple[float, bool]:
    """Return the error of the mean of a series, and whether its chains disagree.

    The series is shaped (chain, measurement). The error is NaN if no chain ever moved.
    """
    if not np.isfinite(series).all():
        return math.nan, False
    estimate = estimate_tau(series)
    if math.isnan(estimate.tau):
        return math.nan, False
    tau = max(estimate.tau, 0.5)
    variance = 2 * tau * series.var() / series.size
    if estimate.status == "ok":
        # A run that happens to see too few of a cold system's rare excitations underestimates the
        # error along with the mean. This factor makes four errors reach the Poisson limit.
        fluctuations = independent_fluctuations(series - series.mean(), tau)
        if fluctuations < _FEW_FLUCTUATIONS:
            variance *= 1 + 12 / fluctuations
    return math.sqrt(variance), estimate.status == "unmixed"


def _why_variance_is_unknown(name: str, series: Series, check: bool) -> str:
    """Return why the run cannot tell the variance of the named observable, or "" if it can."""
    components = np.array(series[name], ndmin=3)
    spoken_name = name.replace("_", " ")
    if all(is_constant(component) for component in components):
        return f"the {spoken_name} never changed"
    # An observable with components is no mode of the run, so nothing else has checked that the
    # chains pass between its values, such as the two signs of an antiferromagnet's order.
    if check and series[name].ndim == 3 and estimate_tau(components).status != "ok":
        return f"the {spoken_name} mix too slowly"
    return ""


def _linearised(average: Average, inputs: Sequence[Array]) -> Array:
    """Return a series whose mean fluctuates as the average does: Σ (∂f/∂ mean_k) · input_k."""
    means = np.array([each.mean() for each in inputs])
    fluctuation = np.zeros_like(inputs[0])
    for index, series in enumerate(inputs):
        step = np.zeros(len(means))
        step[index] = _DERIVATIVE_STEP * np.abs(series).mean()
        if step[index] > 0:
            difference = average.function(*(means + step)) - average.function(*(means - step))
            fluctuation += difference / (2 * step[index]) * series
    return fluctuation


def start_shifts_mean(series: Array) -> bool:
    """Return whether the first measurements shift the mean by more than chance allows."""
    length = series.shape[-1]
    last_part = series[:, length // 10 :]
    # This is the error if all measurements were independent. The true error is no smaller.
    least_error = last_part.std() / math.sqrt(last_part.size)
    excess = 0.0
    for fraction, allowed_errors in _ALLOWED_SHIFTS.items():
        shift = abs(series.mean() - series[:, math.ceil(fraction * length) :].mean())
        excess = max(excess, shift / allowed_errors)
    if excess <= least_error:
        return False
    error, _ = error_of_mean(last_part)
    # The error is NaN if nothing changed after the start.
    return math.isnan(error) or excess > error
