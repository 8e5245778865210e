"""Labelling the clusters of a state, for statistics and pictures."""

import numpy as np

from bmexplore.engines.general.clusters import GeneralAllClusters
from bmexplore.engines.general.many_values import RecolouredClusters, ReflectedAllClusters
from bmexplore.engines.tasks import AllClustersTask
from bmexplore.kernels.jit import Array
from bmexplore.machine.colours import ColourMachine
from bmexplore.machine.remainder import CompiledMachine


class ClusterLabeller:
    """Draws all the units of a machine and labels the clusters, without changing the spins."""

    def __init__(self, machine: CompiledMachine | ColourMachine, rng: np.random.Generator) -> None:
        move: GeneralAllClusters
        if isinstance(machine, ColourMachine):
            move = RecolouredClusters(machine, antithetic=0.0, contrary=0.5)
        elif machine.reflections is not None:
            move = ReflectedAllClusters(AllClustersTask(machine))
        else:
            move = GeneralAllClusters(AllClustersTask(machine))
        self._parent = np.empty(move.n_spins + 1, np.uint32)
        self._step = move.bind_with_forest(move.start(rng), self._parent)
        self._spins = np.empty(move.n_spins, np.int8)

    def labels(self, spins: Array) -> Array:
        """Return, for each site, the first site of its cluster in a new draw given `spins`."""
        self._spins[:] = spins
        self._step(self._spins, 1, self._spins[None])
        # Each round moves every label twice as far up its tree, until all are roots.
        labels = self._parent
        while not np.array_equal(labels, labels[labels]):
            labels = labels[labels]
        return labels[:-1].copy()
