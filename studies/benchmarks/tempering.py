"""`houdayer` against peapods, in CPU seconds per independent sample on one thread.

    pip install -e ".[benchmark]" && python studies/benchmarks/tempering.py [--cold]

Both sides run the same periodic glass on the same ladder, and take turns. Each setting of peapods
runs until it is `ok`, or for at most 90 seconds, and ours takes a short turn in every round. The
whole takes about five minutes. With --cold, the glasses are colder and the limit is 20 minutes.

An independent sample costs the CPU time of the run, times the squared error of the mean, over the
variance of a single value. That is 2τ times the time of a step, and it credits peapods for
averaging over its replicas. The dearer of the energy and q² at the coldest temperature counts.
All the time counts, that of the measurements and of our second chain for q too. A run that is not
`ok` underestimates τ, so where that is peapods' run, the true ratio is higher.
"""

import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

# peapods reads this when it is imported, and then runs on one thread.
os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import peapods
from numpy.typing import NDArray

from bmexplore import Model, Terms
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.tau import STATUSES, estimate_tau
from bmexplore_plugins.tempering import ReplicaClusters
from bmexplore_plugins.tempering.ladder import tuned_ladder
from bmexplore_plugins.tempering.tables import term_tables

Array = NDArray[Any]


class Glass(NamedTuple):
    """One case of the benchmark."""

    size: int
    couplings: str
    coldest: float
    #: peapods returns the means of this many sweeps. That is below its τ, so that a run becomes
    #: `ok` early, and yet its calls add at most a tenth to the time of its sweeps.
    block: int


GLASSES = [Glass(16, "gaussian", 0.7, block=5), Glass(32, "bimodal", 1.0, block=2)]
COLD_GLASSES = [
    Glass(16, "gaussian", 0.3, block=10),
    Glass(16, "bimodal", 0.5, block=10),
    Glass(32, "gaussian", 0.5, block=10),
    Glass(32, "bimodal", 0.5, block=10),
]
#: peapods' replicas per temperature, and whether it flips one cluster or all.
PEAPODS_SETTINGS = [(2, "wolff"), (2, "sw"), (4, "wolff"), (4, "sw")]
#: A sampler gets at most this many turns, after one more turn of burn-in.
TURNS = 45


class Row(NamedTuple):
    """One sampler on one glass. `ratio` is its milliseconds per sample over ours."""

    glass: str
    sampler: str
    energy: float
    energy_err: float
    ms_by_energy: float
    ms_by_overlap: float
    ms_per_sample: float
    ms_err: float
    status: str
    seconds: float
    ratio: float = 1.0


class Ours:
    """One chain of `houdayer`, with its partner for the overlap."""

    name = "houdayer"
    share_of_time = 0.25

    def __init__(self, model: Model, temperatures: Array) -> None:
        move = ReplicaClusters(temperatures=tuple(temperatures)).build(model)
        self.chains = Chains(model, move, np.random.SeedSequence(1), count=1)

    def measure(self) -> Array:
        """Go on, and return E/N, its square, q² and q⁴, with a column for each measurement."""
        self.chains.recordings[0].batches.clear()
        self.chains.extend(256)
        series = self.chains.series()
        energy, order = series["energy"][0], series["order"][0]
        return np.array([energy, energy**2, order, order**2])


class Peapods:
    """peapods' tempering, with a Houdayer move and swaps after every sweep."""

    share_of_time = 1.0

    def __init__(
        self, couplings: Array, temperatures: Array, block: int, replicas: int, mode: str
    ) -> None:
        self.name = f"peapods, {replicas} replicas, {mode}"
        self.block = block
        self.mode = mode
        self.simulation = peapods.Ising(couplings.shape[:2], couplings, temperatures, replicas)

    def measure(self) -> Array:
        """Do as `Ours.measure` does. The one column holds the means of a block of sweeps."""
        means = self.simulation.sample(
            self.block,
            pt_interval=1,
            overlap_cluster_update_interval=1,
            overlap_cluster_mode=self.mode,
            warmup_ratio=0,
            sequential=True,
        )
        # peapods' energy is −H.
        energy = -means["energies"][0]
        return np.array(
            [[energy, *(means[key][0] for key in ("energies2", "overlap2", "overlap4"))]]
        ).T


def glass(size: int, kind: str, temperature: float) -> tuple[Array, Model]:
    """Return couplings shaped (L, L, axis), as peapods takes them, and that glass as a model."""
    couplings = np.random.default_rng(size).standard_normal((size, size, 2)).astype(np.float32)
    if kind == "bimodal":
        couplings = np.sign(couplings)
    sites = np.arange(size**2).reshape(size, size)
    next_sites = np.stack([np.roll(sites, -1, axis) for axis in range(2)], axis=-1)
    links = np.column_stack([np.repeat(sites.ravel(), 2), next_sites.ravel()])
    terms = {"link": Terms(links, couplings.ravel())}
    return couplings, Model(size**2, 1 / temperature, terms, order="overlap")


def take_turn(sampler: Ours | Peapods, seconds: float) -> tuple[Array, float]:
    """Run a sampler for about this long. Return its measurements and the CPU time."""
    start = time.process_time()
    columns = []
    while time.process_time() - start < seconds:
        columns.append(sampler.measure())
    return np.hstack(columns), time.process_time() - start


def summary(label: str, name: str, moments: Array, seconds: float) -> Row:
    """Return the row of a run whose measurements took this long."""
    results = {}
    for observable, (values, squares) in {"energy": moments[:2], "q²": moments[2:]}.items():
        estimate = estimate_tau(values[None])
        # In a run that is far too short, the estimate of τ can be negative.
        squared_error = 2 * max(estimate.tau, 0) * values.var() / len(values)
        milliseconds = 1e3 * seconds * squared_error / (squares.mean() - values.mean() ** 2)
        results[observable] = (milliseconds, estimate, math.sqrt(squared_error))
    slowest = max(results, key=lambda observable: results[observable][0])
    milliseconds, estimate, _ = results[slowest]
    return Row(
        glass=label,
        sampler=name,
        energy=moments[0].mean(),
        energy_err=results["energy"][2],
        ms_by_energy=results["energy"][0],
        ms_by_overlap=results["q²"][0],
        ms_per_sample=milliseconds,
        ms_err=milliseconds * estimate.error / estimate.tau,
        status=max((each.status for _, each, _ in results.values()), key=STATUSES.index),
        seconds=seconds,
    )


def rows_of_glass(case: Glass, most_seconds: float) -> Iterator[Row]:
    couplings, model = glass(case.size, case.couplings, case.coldest)
    ladder = tuned_ladder(model, term_tables(model), hottest=None, count=None, swap_rate=0.5)
    label = f"{case.couplings}, L = {case.size}, {len(ladder)} T, {ladder[0]:g} to {ladder[-1]:.3g}"
    ours = Ours(model, ladder)
    peers = [Peapods(couplings, ladder, case.block, *setting) for setting in PEAPODS_SETTINGS]
    turns = defaultdict(list)
    rows: dict[str, Row] = {}
    running: list[Ours | Peapods] = [ours, *peers]
    for sampler in running:
        take_turn(sampler, sampler.share_of_time * most_seconds / TURNS)
    for _ in range(TURNS):
        for sampler in running:
            name = sampler.name
            turns[name].append(take_turn(sampler, sampler.share_of_time * most_seconds / TURNS))
            moments, times = zip(*turns[name], strict=True)
            rows[name] = summary(label, name, np.hstack(moments), sum(times))
        if all(row.status == "ok" for row in rows.values()):
            break
        running = [ours, *(peer for peer in peers if rows[peer.name].status != "ok")]
    for row in rows.values():
        yield row._replace(ratio=row.ms_per_sample / rows[ours.name].ms_per_sample)


if __name__ == "__main__":
    is_cold = "--cold" in sys.argv[1:]
    for each in COLD_GLASSES if is_cold else GLASSES:
        table = pd.DataFrame(list(rows_of_glass(each, most_seconds=1200 if is_cold else 90)))
        print(table.to_string(index=False, float_format="{:.5g}".format), flush=True)
