"""The lattice engine's moves."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.compiled import (
    AllClustersMove,
    BoundKernel,
    KernelState,
    LocalSweepMove,
    bind,
)
from bmexplore.engines.lattice.assembly import Circuit
from bmexplore.engines.lattice.kernel_all_clusters import (
    WAITING,
    ClusterTables,
    HiddenPlanes,
    RunScratch,
    flip_all_clusters,
)
from bmexplore.engines.lattice.kernel_circuit import sweep_planes
from bmexplore.engines.lattice.kernel_single_cluster import (
    FloodScratch,
    Routes,
    Window,
    flip_single_clusters,
)
from bmexplore.engines.lattice.kernel_ties import TieTables
from bmexplore.engines.lattice.site_sets import word_count
from bmexplore.engines.single_clusters import SingleClusterMove, StepSize
from bmexplore.engines.tasks import LocalSweepTask
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import RandomStream
from bmexplore.moves import Move, Work


class LatticeLocalSweep(LocalSweepMove):
    """Update the sites colour by colour, by heat bath or by Metropolis."""

    engine = "lattice"

    def __init__(self, task: LocalSweepTask, circuit: Circuit) -> None:
        super().__init__(circuit.n_spins, task.cost, task.heat_bath)
        self._circuit = circuit

    def _bind(self, state: KernelState) -> BoundKernel:
        return bind(sweep_planes, self._circuit.tables, state.stream, self._circuit.new_scratch())


class LatticeAllClusters(AllClustersMove):
    """Draw every unit, then decide every cluster."""

    engine = "lattice"

    def __init__(self, circuit: Circuit, tables: ClusterTables, cost: float) -> None:
        super().__init__(circuit.n_spins, cost)
        self._circuit = circuit
        self._tables = tables

    def _new_state(self, rng: np.random.Generator) -> KernelState:
        shape = (len(self._tables.kept_planes), self._circuit.words_per_plane)
        hidden = HiddenPlanes(is_current=np.zeros(1, bool), planes=np.zeros(shape, np.uint64))
        return KernelState(RandomStream.seeded(rng), hidden)

    def _bind(self, state: KernelState) -> BoundKernel:
        n_words = self._circuit.words_per_plane
        most_runs = self.n_spins + 1  # one for each site, and the ghost
        runs = RunScratch(
            starts=np.zeros(n_words, np.uint64),
            before=np.zeros(n_words, np.int64),
            parent=np.empty(most_runs, np.uint32),
            flips=np.zeros(1 + most_runs + 64, np.int8),
            waiting=np.empty((2, WAITING), np.uint32),
            first_ties=np.empty((2, WAITING), np.uint32),
        )
        tables = (self._circuit.tables, self._tables)
        scratch = (self._circuit.new_scratch(), runs)
        return bind(flip_all_clusters, *tables, state.stream, state.hidden, *scratch)


@dataclass(frozen=True, eq=False)
class SingleClusterState(KernelState):
    """One chain's state under LatticeSingleClusters."""

    #: The generator that seeds the steps with which burn-in begins.
    burn_rng: np.random.Generator = field(kw_only=True)


class FloodPlan(NamedTuple):
    """The tables with which a single cluster grows, in the order of the kernel's arguments."""

    ties: TieTables
    routes: Routes
    window: Window


class LatticeSingleClusters(SingleClusterMove):
    """Draw the units, then flip one cluster. It pays only where clusters are large.

    Far from equilibrium they may be tiny, so burn-in begins with the move `all_clusters`.
    """

    engine = "lattice"

    def __init__(
        self, circuit: Circuit, plan: FloodPlan, all_clusters: Move, step: StepSize
    ) -> None:
        super().__init__(circuit.n_spins, all_clusters.cost, step)
        self._circuit = circuit
        self._plan = plan
        self._all_clusters = all_clusters

    def _new_state(self, rng: np.random.Generator) -> SingleClusterState:
        return SingleClusterState(RandomStream.seeded(rng), burn_rng=rng)

    def _bind(self, state: KernelState) -> BoundKernel:
        n_words = len(self._plan.routes.rare_ends)
        flood = FloodScratch(
            cluster=np.zeros(n_words, np.uint64),
            pending=np.zeros(n_words, np.uint64),
            waiting=np.zeros(word_count(n_words), np.uint64),
        )
        tables = (self._circuit.tables, *self._plan, self.step_size.clusters)
        scratch = (self._circuit.new_scratch(), flood)
        return bind(flip_single_clusters, *tables, state.stream, *scratch)

    def _work(self, counts: tuple[int, ...], steps: int) -> Work:
        sites, clusters, _, _ = counts
        return super()._work((sites, clusters, clusters), steps)

    def count_work(self, spins: Array, steps: int) -> tuple[float, float]:
        """Advance `spins`. Return the visits per sweep, and the mean part of the units drawn."""
        kernel = self._bind(self._new_state(np.random.default_rng(0)))
        sites, clusters, visits, drawn = kernel(spins, steps, spins[None])
        all_words = self._circuit.tables.masks.shape[1]
        return visits * self.n_spins / sites, drawn / (clusters * all_words)

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        self._all_clusters.advance(self._all_clusters.start(state.burn_rng), spins, steps)
        self.advance(state, spins, steps)
