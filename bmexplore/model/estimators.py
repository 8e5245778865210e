"""How a model says what is measured on it, if its spins only stand for another system."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable, blaming, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model.terms import Terms

#: The series of the sampled model's own H per spin, which is recorded beside the estimators.
CLASSICAL_ENERGY = "classical_energy"
#: The names of the other series and modes that every run has.
_TAKEN_NAMES = (
    *(CLASSICAL_ENERGY, "energy_deviation", "magnetization", "m2", "pairs"),
    *("states", "chain", "step"),
)

AverageOfSeries = str | Callable[[Mapping[str, float]], float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimators:
    """What is measured on a model, in place of the averages of classical spins.

    Give a `Model` estimators if its spins stand for another system, as the spins of a Trotter
    decomposition stand for a quantum model. The estimators are valid only at the model's own β.

    Args:
        n_sites: The number of sites of the system that the model stands for.
        series: The names of the numbers that are recorded for each state. One must be "energy",
            whose mean is that system's ⟨H⟩ per site.
        measure: A function `measure(states, sums)` that returns a dict with n numbers for each of
            the `series`. `states` is read-only int8 in the model's own values, shaped (n, site).
            It may be called from several threads at once.
        sums: Named groups of terms. The engines evaluate Σ J Π s of each group, which is much
            faster than NumPy, and `measure` gets the n values of each in its dict `sums`.
        averages: The reported quantities, by the names of their columns. Each is the name of a
            series, for its mean, or a function of a dict with the mean of every series. A function
            raises NotApplicable, with the reason, if these means cannot tell its value. Unless you
            list `energy` here, it is the mean of the series "energy". The other classical
            averages, such as the susceptibility, are left empty unless you list them.
        modes: The series that must decorrelate before a run is `ok`, beside the energy and the
            squared magnetisation. Name whatever an update might wrongly conserve.
        slices: The Trotter number β/Δτ, if the averages have errors that are even in Δτ. Results
            then state Δτ, and `compare` extrapolates over the model's parameter `slices`.

    Raises:
        InputError: If a name is unknown, is no word or is taken.
    """

    n_sites: int
    series: Sequence[str]
    measure: Callable[[Array, Mapping[str, Array]], Mapping[str, ArrayLike]]
    sums: Mapping[str, Terms] = field(default_factory=dict)
    averages: Mapping[str, AverageOfSeries] = field(default_factory=dict)
    modes: Sequence[str] = ()
    slices: int | None = None

    def __post_init__(self) -> None:
        counts = {"n_sites": self.n_sites, "slices": 1 if self.slices is None else self.slices}
        for name, count in counts.items():
            if not isinstance(count, numbers.Integral) or int(count) < 1:
                raise InputError(f"the estimators' {name} is a positive integer, not {count!r:.60}")
        if not callable(self.measure):
            raise InputError("the estimators' measure must be a function of states and sums")
        if not all(isinstance(terms, Terms) for terms in self.sums.values()):
            raise InputError("each of the estimators' sums must be a Terms")
        if isinstance(self.series, str) or "energy" not in self.series:
            raise InputError('the estimators\' series must be a list of names that has "energy"')
        for name in [*self.series, *self.averages]:
            if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
                raise InputError(f"an estimator's name must be a word, not {name!r}")
            if name in _TAKEN_NAMES:
                raise InputError(f"the name {name!r} is taken; give the estimator another name")
        plain_means = [each for each in self.averages.values() if not callable(each)]
        for name in [*plain_means, *self.modes]:
            if name not in self.series:
                raise InputError(unknown("series", name, self.series))


def measured_series(estimators: Estimators, states: Array, sums: Array) -> dict[str, Array]:
    """Return the checked values of each series. `sums` has a row for each of the named sums."""
    label = "the model's estimators"
    read_only = states.view()
    read_only.flags.writeable = False
    with blaming(label):
        result = estimators.measure(read_only, dict(zip(estimators.sums, sums, strict=True)))
        series = {name: np.array(result[name], float) for name in estimators.series}
    for name, values in series.items():
        if values.shape != (len(states),) or not np.isfinite(values).all():
            raise FaultyPlugin(
                f"{label} must give {name} as one finite number for each of the {len(states)} "
                f"states, not {values!r:.80}"
            )
    return series


def value_of_average(estimators: Estimators, name: str, *means: float) -> float:
    """Return an average that is a function, given the `means` of all the series in their order."""
    try:
        return _evaluated(estimators, name, means)
    except FaultyPlugin:
        raise
    except NotApplicable:
        return math.nan


def why_left_out(estimators: Estimators, name: str, *means: float) -> str:
    """Return the reason for which an average's function refuses these means, or "" if none."""
    try:
        _evaluated(estimators, name, means)
    except NotApplicable as error:
        return str(error)
    return ""


def _evaluated(estimators: Estimators, name: str, means: Sequence[float]) -> float:
    function = estimators.averages[name]
    assert callable(function)
    # A ratio may be undefined for some means. NumPy's numbers then give NaN, and do not raise.
    by_name = dict(zip(estimators.series, np.array(means), strict=True))
    with blaming(f"the model's average {name}"), np.errstate(all="ignore"):
        return float(function(by_name))
