"""The cluster moves of a machine on any graph."""

from typing import Any

import numpy as np

from bmexplore.engines.general.tables import edge_tables, term_tables, unit_tables
from bmexplore.kernels import tables
from bmexplore.kernels.jit import Array, bind
from bmexplore.kernels.multi_cluster import flip_all_clusters
from bmexplore.kernels.random import new_stream
from bmexplore.kernels.single_cluster import flip_single_clusters
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.moves.move import ClusterSweep, GrowingMove


class _Machine:
    def __init__(
        self, machine: CompiledMachine, cost: float, accept: bool, antithetic: float
    ) -> None:
        self.units, self.terms = unit_tables(machine.unit_groups, antithetic), term_tables(machine)
        self.n_spins, self.cost = machine.n_spins, cost
        self.closure = tables.ACCEPT if accept else tables.HEAT_BATH
        if machine.all_bonded:
            self.closure = tables.NOTHING_OPEN

    def _hidden(self, rng: np.random.Generator) -> tables.Hidden:
        return tables.Hidden(
            stream=new_stream(rng),
            kept=np.zeros(1, bool),
            outcomes=np.zeros(len(self.units.rows), np.uint8),
            states=np.zeros(tables.CHUNK, np.uint8),
            coefficients=self.terms.constant.copy(),
            bonds=np.zeros(self.terms.varying, bool),
        )


class AllClusters(_Machine, ClusterSweep):
    """Draw every unit, then decide every cluster."""

    def __init__(
        self,
        machine: CompiledMachine,
        cost: float,
        accept: bool,
        antithetic: float,
        contrary: float,
    ) -> None:
        super().__init__(machine, cost, accept, antithetic)
        self._settings = (self.closure, float(antithetic), float(contrary))

    def start(self, rng: np.random.Generator) -> Any:
        sites = self.n_spins + 1
        hidden = self._hidden(rng)
        forest = tables.Forest(
            parent=np.empty(sites, np.uint32),
            flips=np.empty(sites, np.uint8),
            following=np.empty(sites if self.closure == tables.HEAT_BATH else 0, np.uint32),
            chosen=np.empty(tables.CHUNK, np.uint32),
        )
        machine = (self.units, self.terms, *self._settings)
        return hidden, bind(flip_all_clusters, self.n_spins, *machine, hidden, forest), forest

    def labels(self, state: Any, spins: Array) -> Array:
        """The first site of each site's cluster, in a step from these spins."""
        self.advance(state, spins.copy(), 1)
        labels = state[2].parent
        while (labels != (higher := labels[labels])).any():
            labels = higher
        return higher[:-1]


class SingleClusters(_Machine, GrowingMove):
    """Grow and flip one cluster at a time, drawing the units as it reaches them."""

    def __init__(self, machine: CompiledMachine, cost: float, accept: bool, spins: Array) -> None:
        super().__init__(machine, cost, accept, antithetic=0.0)
        self._edges = edge_tables(self.units, self.n_spins)
        self._pilot(spins)

    def start(self, rng: np.random.Generator) -> Any:
        growth = tables.Growth(
            clock=np.zeros(1, np.int64),
            members=np.empty(self.n_spins + 2, np.uint32),
            site_marks=np.zeros(self.n_spins + 1, np.int64),
            unit_marks=np.zeros(len(self.units.rows), np.int64),
            term_marks=np.zeros(self.terms.varying, np.int64),
        )
        machine = (self.units, self.terms, self._edges, self.closure, self._hidden(rng), growth)
        return bind(flip_single_clusters, self.n_spins, *machine, self._clusters)
