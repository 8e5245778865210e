"""Means and errors of arrays, in memory that does not grow with the run.

The series of a large array, such as a structure factor, is too long to keep. So each chain keeps
only the sums over a few bins of successive measurements, and a jackknife over groups of bins gives
the error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import fdtri

from bmexplore.kernels.jit import Array
from bmexplore.sampling.measurement import Quantity
from bmexplore.sampling.tau import ROUNDING

#: When a chain has this many full bins, neighbouring bins are merged in pairs.
MOST_BINS = 32
#: A group of bins spans at least this many τ, so that its error is at most about 2.5% too small.
_GROUP_TAUS = 20
#: The probability that independent bins make right chains seem to disagree in some component.
_FALSE_ALARM = 1e-5


@dataclass
class Bins:
    """One chain's sums over bins of `length` measurements each. The last bin may not be full."""

    sums: list[Array] = field(default_factory=list)
    length: int = 1
    measurements: int = 0

    def add(self, values: Array) -> None:
        """Add the values of the next measurements, which lie along the first axis."""
        while len(values) > 0:
            if self.measurements == MOST_BINS * self.length:
                pairs = zip(self.sums[::2], self.sums[1::2], strict=True)
                self.sums = [np.asarray(first + second) for first, second in pairs]
                self.length *= 2
            in_last_bin = self.measurements % self.length
            if in_last_bin == 0:
                self.sums.append(np.zeros(values.shape[1:]))
            count = min(len(values), self.length - in_last_bin)
            self.sums[-1] += values[:count].sum(axis=0)
            self.measurements += count
            values = values[count:]


@dataclass(frozen=True)
class _Group:
    total: Array
    measurements: int


def jackknife(
    bins_of_chains: Sequence[Bins],
    combine: Callable[[Array], Array] | None,
    skip: int,
    tau: float,
) -> Quantity:
    """Return `combine` of the mean over all chains, with its error.

    A bin that holds any of a chain's first `skip` measurements is left out. `tau` is in
    measurements, and may be NaN if it is unknown.
    """
    groups = [group for bins in bins_of_chains for group in _groups(bins, skip, tau)]
    total = np.sum([group.total for group in groups], axis=0)
    measurements = sum(group.measurements for group in groups)

    def value_of(mean: Array) -> Array:
        # A ratio may be undefined for some means. Its value or its error is then NaN.
        with np.errstate(all="ignore"):
            return np.asarray(mean) if combine is None else combine(np.asarray(mean))

    value = value_of(total / measurements)
    variance = np.full(value.shape, np.nan)
    if len(groups) > 1:
        # This is the jackknife for groups of unequal sizes (Busing, Meijer and van der Leeden,
        # 1999). For G equal groups, each weight is the familiar (G − 1)/G.
        variance = np.zeros(value.shape)
        for group in groups:
            without_group = value_of((total - group.total) / (measurements - group.measurements))
            weight = (measurements / group.measurements - 1) / len(groups)
            with np.errstate(invalid="ignore"):
                variance += weight * (without_group - value) ** 2
    error = np.sqrt(variance)
    if value.ndim == 0:
        return Quantity(float(value), float(error))
    return Quantity(value, error)  # type: ignore[arg-type]


def chains_disagree(bins_of_chains: Sequence[Bins], skip: int) -> bool:
    """Return whether, in any component, the chains' means differ more than their bins explain.

    This is an analysis of variance of the full bins that come after the first `skip` measurements.
    """
    length = bins_of_chains[0].length
    used = slice(math.ceil(skip / length), bins_of_chains[0].measurements // length)
    n_chains = len(bins_of_chains)
    n_bins = used.stop - used.start
    if n_chains < 2 or n_bins < 2:
        return False
    means = np.array([np.mean(bins.sums[used], axis=0) for bins in bins_of_chains])
    within = np.mean([np.var(bins.sums[used], axis=0, ddof=1) for bins in bins_of_chains], axis=0)
    between = n_bins * means.var(axis=0, ddof=1)
    limit = fdtri(n_chains - 1, n_chains * (n_bins - 1), 1 - _FALSE_ALARM / between.size)
    rounding = n_bins * (ROUNDING * np.abs(means).max()) ** 2
    return bool(np.any(between > limit * within + rounding))


def _groups(bins: Bins, skip: int, tau: float) -> list[_Group]:
    first_bin = min(math.ceil(skip / bins.length), len(bins.sums) - 1)
    starts = np.arange(len(bins.sums)) * bins.length
    sizes = np.minimum(bins.length, bins.measurements - starts)
    full_bins = max(1, bins.measurements // bins.length - first_bin)
    count = 1
    if np.isfinite(tau):
        long_enough = int(sizes[first_bin:].sum() / (_GROUP_TAUS * max(tau, 0.5)))
        count = max(1, min(full_bins, long_enough))
    # The last bin may be nearly empty, so it never makes a group alone.
    members = np.array_split(np.arange(first_bin, first_bin + full_bins), count)
    members[-1] = np.arange(members[-1][0], len(bins.sums))
    return [
        _Group(np.sum([bins.sums[index] for index in indices], axis=0), int(sizes[indices].sum()))
        for indices in members
    ]
