"""The clusters that a machine makes of equilibrium states."""

import math

import numpy as np

from bmexplore.engines.general.labels import ClusterLabeller
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.moves import Move
from bmexplore.sampling.averages import error_of_mean
from bmexplore.sampling.run_result import Run
from bmexplore.updates.machine_rule import MachineRule, colours_of, machines_of

CLUSTER_COLUMNS = ("largest_cluster", "largest_cluster_err", "mean_cluster", "mean_cluster_err")
#: The number of states of each chain whose clusters are measured.
_SNAPSHOTS = 64
#: Snapshots are τ apart, but at most this many steps.
_LONGEST_GAP = 8


class ClusterProbe:
    """Draws all the units of a rule's machine and labels the clusters, leaving the spins alone."""

    def __init__(self, rule: MachineRule, model: Model, rng: np.random.Generator) -> None:
        colours = colours_of(rule, model)
        machines = machines_of(rule, model) if colours is None else [colours]
        self._variants = [ClusterLabeller(machine, rng) for machine in machines]
        self._rng = rng

    def labels(self, spins: Array) -> Array:
        """Return, for each site, the first site of its cluster under a random variant."""
        variant = self._variants[self._rng.integers(len(self._variants))]
        return variant.labels(spins)


def cluster_sizes(
    probe: ClusterProbe, move: Move, run: Run, rng: np.random.Generator
) -> dict[str, float]:
    """Go on with the chains of a run, and return the values of CLUSTER_COLUMNS.

    `largest_cluster` is the largest cluster's part of all the sites. `mean_cluster` is the size of
    the cluster of a random site.
    """
    tau_in_steps = run.objective("sweeps").value / run.sweeps_per_step
    gap = int(np.nan_to_num(tau_in_steps).clip(1, _LONGEST_GAP))
    largest = np.empty((len(run.spins), _SNAPSHOTS))
    mean = np.empty_like(largest)
    for chain, spins in enumerate(run.spins.copy()):
        state = move.start(rng)
        for snapshot in range(_SNAPSHOTS):
            move.advance(state, spins, gap)
            sizes = np.bincount(probe.labels(spins))
            largest[chain, snapshot] = sizes.max() / len(spins)
            mean[chain, snapshot] = (sizes @ sizes) / len(spins)
    return {
        "largest_cluster": float(largest.mean()),
        "largest_cluster_err": _error(largest),
        "mean_cluster": float(mean.mean()),
        "mean_cluster_err": _error(mean),
    }


def _error(series: Array) -> float:
    """Return the error of the mean of a series shaped (chain, snapshot).

    A slow chain's snapshots span few τ, so the spread among the chains is a floor on the error.
    """
    spread = series.mean(axis=1).std(ddof=1) / math.sqrt(len(series))
    return float(np.fmax(error_of_mean(series)[0], spread))
