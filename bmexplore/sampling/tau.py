"""The integrated autocorrelation time τ = ½ + Σρ(t), estimated so that broken chains score badly.

The sum is cut off at a window, following Madras and Sokal (1988). Split R-hat follows Gelman et
al. (2013). In this module a `pool` is an array shaped (observable, chain, measurement), whose
observables share one τ.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import fft

from bmexplore.kernels.jit import Array

ChainStatus = Literal["ok", "too-short", "unmixed", "frozen"]
#: From the best status to the worst.
STATUSES: tuple[ChainStatus, ...] = ("ok", "too-short", "unmixed", "frozen")
#: Two sums of the same terms, taken in different orders, differ by less than this fraction.
ROUNDING = 1e-11

#: The window's length in units of τ. The customary 6 cuts off so much of a second, slower mode
#: that the error bars miss the truth.
_WINDOW_TAUS = 10
_WINDOWS_PER_CHAIN = 20
_WINDOWS_IN_ALL = 130
#: In fewer measurements, a slow mode with 3% of the variance cannot be told from noise.
_FEWEST_IN_ALL = 8000
_FEWEST_PER_CHAIN = 16
_MAX_RHAT = 1.05
_LONG_BATCHES = 32
_ERROR_BATCHES = 128
#: A chain is stuck if its variance is below this fraction of a typical chain's...
_STUCK_VARIANCE = 0.1
#: ...and a typical chain has seen so many independent fluctuations that this is not by chance.
_FLUCTUATIONS_TO_JUDGE = 30


@dataclass(frozen=True)
class Estimate:
    """τ and its error, in measurements."""

    tau: float
    error: float
    status: ChainStatus
    #: The least number of measurements per chain at which the status could be `ok`.
    needed: int
    #: The series is long enough for its τ, but the means of long batches point to a larger τ.
    hints_at_slower_mode: bool = False


def is_constant(series: Array, axis: int | None = None) -> Array:
    """Return whether the series is constant, apart from rounding errors."""
    return np.ptp(series, axis=axis) <= ROUNDING * np.abs(series).max(axis=axis)


def estimate_tau(series: Array) -> Estimate:
    """Estimate τ from a series shaped (chain, measurement), or from a pool of such series."""
    pool = np.array(series, float, ndmin=3)
    _, chains, length = pool.shape
    if length < _FEWEST_PER_CHAIN:
        return Estimate(math.nan, math.nan, "too-short", _needed_length(_WINDOW_TAUS, chains))
    if is_constant(pool, axis=-1).all():
        return Estimate(math.nan, math.nan, "frozen", 4 * length)

    # Centred on their common mean, chains that disagree look slow. Centred on their own means,
    # they would look independent.
    pool -= pool.mean(axis=(1, 2), keepdims=True)
    window = _choose_window(pool)
    tau, error = _sum_over_window(pool, window)
    needed = _needed_length(window, chains)

    if _split_rhat(pool) > _MAX_RHAT:
        own_window = _choose_window(pool - pool.mean(axis=2, keepdims=True))
        each_has_settled = length >= _WINDOWS_PER_CHAIN * own_window
        status: ChainStatus = "unmixed" if each_has_settled else "too-short"
        return Estimate(tau, error, status, max(needed, 2 * length))
    if length < needed:
        return Estimate(tau, error, "too-short", needed)
    if _a_chain_is_stuck(pool, tau):
        return Estimate(tau, error, "unmixed", 2 * length)
    if _long_batches_disagree(pool, tau, error):
        return Estimate(tau, error, "too-short", 2 * length, hints_at_slower_mode=True)
    return Estimate(tau, error, "ok", needed)


def autocorrelation(pool: Array) -> Array:
    """Return ρ(t) of a centred pool, for lags up to half its length."""
    length = pool.shape[-1]
    lags = np.arange(length // 2 + 1)
    # The padding keeps the transform's periodic images out of these lags.
    padded_length = fft.next_fast_len(length + length // 2, real=True)
    power = sum((np.abs(fft.rfft(each, padded_length)) ** 2).sum(axis=0) for each in pool)
    covariance = fft.irfft(power, padded_length)[lags] / (length - lags)
    return covariance / covariance[0]


def independent_fluctuations(deviations: Array, tau: float) -> float:
    """Return roughly how many independent events make up the variance of a centred series.

    For a Gaussian series that is a third of its independent samples. For a cold system, which is
    only rarely excited, it is the number of excitations.
    """
    largest = np.abs(deviations).max()
    if largest == 0:
        return 0.0
    squares = np.square(deviations / largest)
    return float(squares.sum() ** 2 / np.square(squares).sum() / max(2 * tau, 1))


def batch_means(series: Array, count: int) -> Array:
    """Cut the last axis into `count` equal batches, and return the mean of each batch."""
    size = series.shape[-1] // count
    batches = series[..., : count * size].reshape(*series.shape[:-1], count, size)
    return batches.mean(axis=-1)


def length_needed_at(tau: float, chains: int) -> int:
    """Return the least number of measurements per chain at which such a τ could be `ok`."""
    return _needed_length(math.ceil(_WINDOW_TAUS * tau), chains)


def _needed_length(window: int, chains: int) -> int:
    needed_in_all = max(window * _WINDOWS_IN_ALL, _FEWEST_IN_ALL)
    return max(window * _WINDOWS_PER_CHAIN, math.ceil(needed_in_all / chains))


def _choose_window(pool: Array) -> int:
    """Return the lag at which the sum of ρ is cut off."""
    rho = autocorrelation(pool)
    last_lag = len(rho) - 1
    measurements = pool[0].size

    # The window is set by |ρ|. Antithetic chains oscillate, so their sum of ρ is small long before
    # their memory has faded.
    memory = np.cumsum(np.abs(rho)) - 0.5
    # The window widens slowly with the run, so that the part cut off shrinks along with the error.
    taus_per_window = np.maximum(_WINDOW_TAUS, 1.3 * np.log(measurements / memory))
    long_enough = np.arange(len(rho)) >= memory * taus_per_window
    window = int(long_enough.argmax()) if long_enough.any() else last_lag

    tau_up_to = np.cumsum(rho) - 0.5 - rho / 2

    def sum_still_grows(lag: int) -> bool:
        if 2 * lag > last_lag:
            return False
        noise = max(tau_up_to[lag], 0.5) * math.sqrt(4 * lag / measurements)
        return tau_up_to[2 * lag] - tau_up_to[lag] > 2 * noise

    # A weak slow mode shows as a sum that still grows. Follow it until it sinks into the noise.
    # Then double the window once more, for the part of the mode that the noise hides.
    if sum_still_grows(window):
        while sum_still_grows(window):
            window *= 2
        window *= 2
    return min(window, last_lag)


def _sum_over_window(pool: Array, window: int) -> tuple[float, float]:
    """Return τ and its error.

    2τ is a ratio of two means: that of each point times the sum of the points within the window
    around it, and that of the squared points. Batches give the error of such a ratio for any
    distribution of the points.
    """
    _, chains, length = pool.shape
    products = np.zeros((chains, length))
    squares = np.zeros((chains, length))
    for series in pool:
        # The two outermost points of a window count half, which cancels the ripple of an
        # oscillating ρ.
        padded = np.pad(series, ((0, 0), (window + 1, window)))
        running_sum = np.cumsum(padded, axis=1) - padded / 2
        window_sums = running_sum[:, 2 * window + 1 :] - running_sum[:, 1 : length + 1]
        products += series * window_sums
        squares += series**2
    ratio = products.sum() / squares.sum()

    batches_per_chain = max(2, min(math.ceil(_ERROR_BATCHES / chains), length // (4 * window)))
    batches = batch_means(products - ratio * squares, batches_per_chain) / squares.mean()
    ratio_error = batches.std(ddof=1) / math.sqrt(batches.size)

    # Subtracting the measured mean has lowered each ρ by 2τ over the number of measurements.
    factor = (1 + 2 * window / products.size) / 2
    return float(ratio * factor), float(ratio_error * factor)


def _split_rhat(pool: Array) -> float:
    """Compare the means of all half chains with their spread. The result is 1 if they agree."""
    half_length = pool.shape[-1] // 2
    halves = pool[..., : 2 * half_length].reshape(len(pool), -1, half_length)
    within = halves.var(axis=-1, ddof=1).mean(axis=-1).sum()
    between = halves.mean(axis=-1).var(axis=-1, ddof=1).sum()
    if within == 0:
        return math.inf
    return math.sqrt(1 - 1 / half_length + between / within)


def _a_chain_is_stuck(pool: Array, tau: float) -> bool:
    """Return whether a chain hardly moves. R-hat misses one that is stuck at the others' mean."""
    variances = pool.var(axis=2).sum(axis=0)
    # The upper quartile is a moving chain even if half of the chains are stuck.
    typical_chain = np.argsort(variances)[3 * len(variances) // 4]
    if variances.min() >= _STUCK_VARIANCE * variances[typical_chain]:
        return False
    fluctuations = independent_fluctuations(pool[:, typical_chain], tau) / len(pool)
    return fluctuations >= _FLUCTUATIONS_TO_JUDGE


def _long_batches_disagree(pool: Array, tau: float, error: float) -> bool:
    """Return whether a few long batches see a mode that is too weak and slow for the window."""
    _, chains, length = pool.shape
    batches_per_chain = max(1, _LONG_BATCHES // chains)
    batch_length = length // batches_per_chain
    means = batch_means(pool, batches_per_chain).reshape(len(pool), -1)
    variance_of_means = means.var(axis=1, ddof=1).sum()
    tau_of_batches = batch_length * variance_of_means / pool.var(axis=(1, 2)).sum() / 2

    tau = max(tau, 0.5)
    error_of_batches = tau * math.sqrt(2 / (means.shape[1] - 1))
    return bool(tau_of_batches > tau + 3 * math.hypot(error, error_of_batches))
