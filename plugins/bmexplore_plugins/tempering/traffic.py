"""Counting the replicas' round trips and swaps, and judging a run by them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bmexplore import Diagnostics
from bmexplore_plugins.tempering.kernels import NOT_STARTED, Array, Traffic

#: A run is `ok` only with this many round trips for the average replica. An open-ended run drops
#: its first tenth, which then holds a round trip for each replica.
MEAN_ROUND_TRIPS = 10
#: Every single replica must make this many, because a few fast ones can hide one that is trapped.
LEAST_ROUND_TRIPS = 2


def new_traffic(rng: np.random.Generator, n_ladders: int, n_temperatures: int) -> Traffic:
    """Return the record of replicas that have not moved yet."""
    n_replicas = n_ladders * n_temperatures
    return Traffic(
        replica_at=np.arange(n_replicas).reshape(n_ladders, n_temperatures),
        heading=np.full(n_replicas, NOT_STARTED),
        round_trips=np.zeros(n_replicas, np.int64),
        offered=np.zeros(n_temperatures - 1, np.int64),
        accepted=np.zeros(n_temperatures - 1, np.int64),
        parity=np.zeros(1, np.int64),
        random=rng.integers(0, 2**64, 1, np.uint64),
    )


def clear_counts(traffic: Traffic) -> None:
    """Count from now on. A round trip that has already begun will not count."""
    traffic.heading[:] = NOT_STARTED
    for counts in (traffic.round_trips, traffic.offered, traffic.accepted):
        counts[:] = 0


def judge(temperatures: Array, of_chains: Sequence[Traffic]) -> Diagnostics:
    """Report the round trips and the swap rates, and veto a run that has too few round trips."""
    if len(temperatures) == 1:
        return Diagnostics("the ladder has one temperature, so there are no round trips to check")
    trips = np.concatenate([traffic.round_trips for traffic in of_chains])
    offered = np.sum([traffic.offered for traffic in of_chains], axis=0)
    accepted = np.sum([traffic.accepted for traffic in of_chains], axis=0)
    rates = accepted / np.maximum(offered, 1)

    shortfall = MEAN_ROUND_TRIPS / trips.mean() if trips.any() else math.inf
    # A replica without any round trip counts as halfway through its first.
    shortfall = max(shortfall, LEAST_ROUND_TRIPS / max(trips.min(), 0.5))
    note = (
        f"{trips.mean():.1f} round trips per replica, the fewest {trips.min()}, over "
        f"{len(temperatures)} temperatures from {temperatures[0]:.4g} to {temperatures[-1]:.4g} "
        f"with swap rates from {rates.min():.2f} to {rates.max():.2f}"
    )
    if shortfall > 1:
        note += (
            f"; the status ok needs {MEAN_ROUND_TRIPS} round trips per replica on average, and at "
            f"least {LEAST_ROUND_TRIPS} for every replica"
        )
    midpoints = pd.Index((temperatures[:-1] + temperatures[1:]) / 2, name="T")
    curves = {
        "swap_rate": pd.Series(rates, midpoints),
        "round_trips": pd.Series(trips).rename_axis("replica"),
    }
    return Diagnostics(note, shortfall, curves)
