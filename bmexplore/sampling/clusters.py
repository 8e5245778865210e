"""The clusters that a machine makes of equilibrium states."""

import math
from typing import Any

import numpy as np

from bmexplore.engines.general.clusters import AllClusters
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.moves import Move
from bmexplore.sampling.averages import error_of_mean
from bmexplore.sampling.runs import Run
from bmexplore.updates.rules import MachineRule, machines_of

CLUSTER_COLUMNS = ("largest_cluster", "largest_cluster_err", "mean_cluster", "mean_cluster_err")
_SNAPSHOTS, _LONGEST_GAP = 64, 8


class Probe:
    """Draws all of a machine's units and labels the clusters. The spins stay as they are."""

    def __init__(self, rule: MachineRule, model: Model, rng: np.random.Generator) -> None:
        self._moves = [AllClusters(each, 1, False, 0, 0.5) for each in machines_of(rule, model)]
        self._states, self._rng = [move.start(rng) for move in self._moves], rng

    def labels(self, spins: Array) -> Array:
        """Each site's is the first site of its cluster."""
        variant = self._rng.integers(len(self._moves))
        return self._moves[variant].labels(self._states[variant], spins)


def cluster_sizes(probe: Probe, move: Move, run: Run, rng: np.random.Generator) -> dict[str, Any]:
    """The largest cluster's part of all sites, and the size of the cluster of a random site."""
    gap = int(
        np.nan_to_num(run.objective("sweeps").value / run.sweeps_per_step).clip(1, _LONGEST_GAP)
    )
    series = np.empty((2, len(run.spins), _SNAPSHOTS))
    for chain, spins in enumerate(run.spins.copy()):
        state = move.start(rng)
        for snapshot in range(_SNAPSHOTS):
            move.advance(state, spins, gap)
            sizes = np.bincount(probe.labels(spins))
            series[:, chain, snapshot] = sizes.max() / len(spins), sizes @ sizes / len(spins)
    values = []
    for each in series:
        # Snapshots of a slow chain span few τ, so the spread among chains is a floor on the error.
        spread = each.mean(axis=1).std(ddof=1) / math.sqrt(len(each))
        values += [float(each.mean()), float(np.fmax(error_of_mean(each)[0], spread))]
    return dict(zip(CLUSTER_COLUMNS, values, strict=True))
