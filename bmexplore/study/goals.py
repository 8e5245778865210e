"""What a search aims at, and how it ranks runs of different lengths for each aim.

A search has two answers, so it has two goals. The goal "sweeps" is τ. The goal "price" is τ times
the estimated price of a sweep. It stands in for the goal "seconds" wherever the clock must not be
read, so that a seed repeats the trials.
"""

import math
from collections.abc import Iterable
from typing import Literal

from bmexplore.sampling.measurement import Measurement, Quantity

Goal = Literal["sweeps", "seconds", "price"]

#: A chain must be this many times as long as τ before the estimate of τ is roughly right. A shorter
#: chain gives an estimate that may be too low by any factor.
_RESOLVING_TAUS = 25
#: In the length of a run, a step of more sweeps than this counts as several steps.
_SWEEPS_OF_A_LONG_STEP = 4


def value_for(measurement: Measurement, goal: Goal) -> Quantity:
    """Return the quantity that the goal minimises. For "price", that is in estimated seconds."""
    if goal == "sweeps":
        return measurement.tau
    if goal == "seconds":
        return measurement.seconds_per_sample
    scale = seconds_per_tau(measurement.sweep_price)
    return Quantity(measurement.tau.value * scale, measurement.tau.error * scale)


def seconds_per_tau(nanoseconds_per_sweep: float) -> float:
    """Return the factor from τ to seconds per sample. An independent sample takes 2τ sweeps."""
    return 2 * nanoseconds_per_sweep * 1e-9


def score(measurement: Measurement, goal: Goal) -> float:
    """Return the goal's value, or infinity if it is unknown or not to be believed."""
    value = value_for(measurement, goal).value
    if value > 0 and measurement.status != "biased":
        return value
    return math.inf


def is_resolved(measurement: Measurement) -> bool:
    """Return whether a run is `ok`, or is at least long enough for its τ to be roughly right."""
    if measurement.status != "too-short" or measurement.steps is None:
        return measurement.is_ok
    sweeps_per_chain = measurement.steps * measurement.sweeps_per_step
    return sweeps_per_chain >= _RESOLVING_TAUS * measurement.tau.value


def promise(measurement: Measurement, goal: Goal) -> tuple[int, int, float]:
    """Return a key that sorts the most promising run first.

    Runs that resolve their τ come first, by their score. The estimates of the other runs grow with
    their lengths, so they are compared only at equal lengths. A longer run has survived more of
    the pruning, and ranks higher.
    """
    value = score(measurement, goal)
    if is_resolved(measurement) and value < math.inf:
        return 0, 0, value
    if measurement.status == "too-short" and value < math.inf:
        weight_of_step = max(1, int(measurement.sweeps_per_step / _SWEEPS_OF_A_LONG_STEP))
        return 1, -(measurement.steps or 0) * weight_of_step, value
    return 2, 0, value


def value_to_beat(measurements: Iterable[Measurement], goal: Goal) -> float:
    """Return the lowest value that one of the runs is known to reach, or infinity."""
    reached = math.inf
    for measurement in measurements:
        if measurement.is_ok:
            reached = min(reached, score(measurement, goal))
        elif is_resolved(measurement) and score(measurement, goal) < math.inf:
            estimate = value_for(measurement, goal)
            reached = min(reached, estimate.value + estimate.error)
    return reached
