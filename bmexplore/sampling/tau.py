"""The integrated autocorrelation time τ = ½ + Σρ(t), estimated so that broken chains score badly.

The window follows Madras and Sokal (1988), and split R-hat follows Gelman et al. (2013).
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import fft

from bmexplore.kernels.jit import Array

Status = Literal["ok", "too-short", "unmixed", "frozen"]
#: From best to worst.
STATUSES: tuple[Status, ...] = ("ok", "too-short", "unmixed", "frozen")

#: The customary 6 cuts off enough of a second, slower mode that error bars miss the truth.
_WINDOW_TAUS = 10
_WINDOWS_PER_CHAIN = 20
_WINDOWS_IN_ALL = 130
#: In fewer measurements, a slow mode with 3% of the variance cannot be told from noise.
_FEWEST_IN_ALL = 8000
_MAX_RHAT = 1.05
_LONG_BATCHES = 32
_ERROR_BATCHES = 128
_SHORTEST = 16


@dataclass(frozen=True)
class Estimate:
    """τ in measurements. `needed` is the least length per chain at which it could be `ok`."""

    tau: float
    error: float
    status: Status
    needed: int


def is_constant(series: Array, axis: int | None = None) -> Array:
    """Constant but for the rounding of a sum taken in another order."""
    return np.ptp(series, axis=axis) <= 1e-11 * np.abs(series).max(axis=axis)


def estimate_tau(series: Array) -> Estimate:
    """`series` is (chain, time), or (observable, chain, time) to pool several observables."""
    pool = np.array(series, float, ndmin=3)
    _, chains, length = pool.shape
    if length < _SHORTEST:
        return Estimate(math.nan, math.nan, "too-short", _needed(_WINDOW_TAUS, chains))
    if is_constant(pool, axis=-1).all():
        return Estimate(math.nan, math.nan, "frozen", 4 * length)
    # On the common mean, so that chains which disagree look slow, not independent.
    pool -= pool.mean(axis=(1, 2), keepdims=True)
    window = _window(pool)
    tau, error = _windowed(pool, window)
    needed = _needed(window, chains)
    if _split_rhat(pool) > _MAX_RHAT:
        own = _window(pool - pool.mean(axis=2, keepdims=True))
        settled = length >= _WINDOWS_PER_CHAIN * own
        return Estimate(tau, error, "unmixed" if settled else "too-short", max(needed, 2 * length))
    if length < needed:
        return Estimate(tau, error, "too-short", needed)
    if _long_batches_disagree(pool, tau, error):
        return Estimate(tau, error, "too-short", 2 * length)
    return Estimate(tau, error, "ok", needed)


def autocorrelation(pool: Array) -> Array:
    """ρ(t) of centred series, for lags up to half their length."""
    length = pool.shape[-1]
    size, lags = fft.next_fast_len(length + length // 2, real=True), np.arange(length // 2 + 1)
    power = sum((np.abs(fft.rfft(each, size)) ** 2).sum(axis=0) for each in pool)
    covariance = fft.irfft(power, size)[lags] / (length - lags)
    return covariance / covariance[0]


def _needed(window: int, chains: int) -> int:
    return max(
        window * _WINDOWS_PER_CHAIN,
        math.ceil(max(window * _WINDOWS_IN_ALL, _FEWEST_IN_ALL) / chains),
    )


def _window(pool: Array) -> int:
    rho = autocorrelation(pool)
    taus, total = np.cumsum(rho) - 0.5 - rho / 2, pool[0].size
    # The window is set by |ρ|, since antithetic chains oscillate and their sum says too little.
    span = np.cumsum(np.abs(rho)) - 0.5
    # It widens slowly with the run, so that what it cuts off shrinks along with the error.
    reached = np.arange(len(rho)) >= span * np.maximum(_WINDOW_TAUS, 1.3 * np.log(total / span))
    window = int(reached.argmax()) if reached.any() else len(rho) - 1

    def has_tail(lag: int) -> bool:
        noise = max(taus[lag], 0.5) * math.sqrt(4 * lag / total)
        return 2 * lag < len(rho) and taus[2 * lag] - taus[lag] > 2 * noise

    # A weak slow mode shows as a sum that still grows. Follow it until it sinks into the noise,
    # and one doubling more, for the part of it that the noise hides.
    if has_tail(window):
        while has_tail(window):
            window *= 2
        window *= 2
    return min(window, len(rho) - 1)


def _windowed(pool: Array, window: int) -> tuple[float, float]:
    """τ and its error. τ is a ratio of means, so batches give its error for any distribution."""
    _, chains, length = pool.shape
    products, squares = np.zeros((2, chains, length))
    for each in pool:
        # Each point times the sum of its neighbours; the two outermost count half, which
        # cancels the ripple of an oscillating ρ.
        padded = np.pad(each, ((0, 0), (window + 1, window)))
        sums = np.cumsum(padded, axis=1) - padded / 2
        products += each * (sums[:, 2 * window + 1 :] - sums[:, 1 : length + 1])
        squares += each**2
    ratio = products.sum() / squares.sum()
    count = max(2, min(math.ceil(_ERROR_BATCHES / chains), length // (4 * window)))
    batches = _batch_means(products - ratio * squares, count) / squares.mean()
    # Subtracting the measured mean lowers each ρ by 2τ / total.
    scale = (1 + 2 * window / products.size) / 2
    return float(ratio * scale), float(batches.std(ddof=1) / math.sqrt(batches.size) * scale)


def _batch_means(series: Array, count: int) -> Array:
    size = series.shape[-1] // count
    return series[..., : count * size].reshape(*series.shape[:-1], count, size).mean(axis=-1)


def _split_rhat(pool: Array) -> float:
    half = pool.shape[-1] // 2
    halves = pool[..., : 2 * half].reshape(len(pool), -1, half)
    within = halves.var(axis=-1, ddof=1).mean(axis=-1).sum()
    between = halves.mean(axis=-1).var(axis=-1, ddof=1).sum()
    return math.sqrt(1 - 1 / half + between / within) if within > 0 else math.inf


def _long_batches_disagree(pool: Array, tau: float, error: float) -> bool:
    """Whether a few long batches see a mode too weak and slow for the window."""
    _, chains, length = pool.shape
    count = max(1, _LONG_BATCHES // chains)
    means = _batch_means(pool, count).reshape(len(pool), -1)
    long = length // count * means.var(axis=1, ddof=1).sum() / pool.var(axis=(1, 2)).sum() / 2
    tau = max(tau, 0.5)
    return bool(long > tau + 3 * math.hypot(error, tau * math.sqrt(2 / (means.shape[1] - 1))))
