"""The general engine's cluster moves."""

from typing import Any

import numpy as np

from bmexplore.engines.compiled import AllClustersMove, BoundKernel, KernelState, bind
from bmexplore.engines.general.cluster_prices import single_cluster_price
from bmexplore.engines.general.growth_tables import cell_tables, link_tables
from bmexplore.engines.general.kernel_all_clusters import (
    FlipScratch,
    StepSettings,
    flip_all_clusters,
)
from bmexplore.engines.general.kernel_single_cluster import (
    UNDRAWN,
    GrowthScratch,
    GrowthTables,
    flip_single_clusters,
)
from bmexplore.engines.general.kernel_tables import (
    ACCEPT,
    CHUNK,
    HEAT_BATH,
    NOTHING_OPEN,
    LinkTables,
)
from bmexplore.engines.general.kernel_ties import HiddenUnits, TieScratch
from bmexplore.engines.general.tables import term_tables, unit_tables
from bmexplore.engines.single_clusters import (
    ONE_CLUSTER,
    SingleClusterMove,
    StepSize,
    pilot_rounds,
)
from bmexplore.engines.tasks import AllClustersTask, SingleClusterTask
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import RandomStream
from bmexplore.machine.remainder import CompiledMachine


def _closure(machine: CompiledMachine, accept: bool) -> int:
    """Return the kernels' code for how the terms that bonds leave open are handled."""
    if machine.all_bonded:
        return NOTHING_OPEN
    return ACCEPT if accept else HEAT_BATH


class GeneralAllClusters(AllClustersMove):
    """Draw every unit, then decide every cluster."""

    engine = "general"

    def __init__(self, task: AllClustersTask) -> None:
        super().__init__(task.machine.n_spins, task.cost)
        self.units = unit_tables(task.machine.unit_groups, task.antithetic)
        self._terms = term_tables(task.machine)
        closure = _closure(task.machine, task.accept)
        self._settings = StepSettings(closure, float(task.antithetic), float(task.contrary))

    def _new_state(self, rng: np.random.Generator) -> KernelState:
        hidden = HiddenUnits(
            is_current=np.zeros(1, bool),
            outcomes=np.zeros(len(self.units.rows), np.uint8),
            bonds=np.zeros(self._terms.n_varying, bool),
            bond_coefficients=np.zeros(self._terms.n_varying),
        )
        return KernelState(RandomStream.seeded(rng), hidden)

    def _bind(self, state: KernelState) -> BoundKernel:
        return self.bind_with_forest(state, np.empty(self.n_spins + 1, np.uint32))

    def bind_with_forest(self, state: KernelState, parent: Array) -> BoundKernel:
        """Return the bound kernel, which leaves each step's forest of clusters in `parent`."""
        tables = (self.units, self._terms, self._settings)
        return bind(flip_all_clusters, *tables, state.stream, state.hidden, *self._scratch(parent))

    def _scratch(self, parent: Array) -> tuple[TieScratch, FlipScratch]:
        tie_scratch = TieScratch(
            parent=parent, parities=np.empty(CHUNK, np.uint8), tied=np.empty(CHUNK, np.uint32)
        )
        # A heat bath decides one cluster after another, so it needs a list of each one's sites.
        lists_clusters = self._settings.closure == HEAT_BATH
        flip_scratch = FlipScratch(
            flips=np.empty(len(parent), np.uint8),
            following=np.empty(len(parent) if lists_clusters else 0, np.uint32),
            coefficients=self._terms.constant.copy(),
        )
        return tie_scratch, flip_scratch


class GeneralSingleClusters(SingleClusterMove):
    """Grow and flip one cluster at a time, drawing the units as the cluster reaches them."""

    engine = "general"

    def __init__(self, tables: Any, n_spins: int, cost: float, step: StepSize) -> None:
        super().__init__(n_spins, cost, step)
        self._tables = tables

    @staticmethod
    def _tables_of(task: SingleClusterTask) -> Any:
        """Return the tables that the move's kernel reads."""
        return GeneralSingleClusters._growth_tables(task, link_tables(task.machine))

    @staticmethod
    def _growth_tables(task: SingleClusterTask, links: LinkTables) -> GrowthTables:
        return GrowthTables(
            links=links,
            cells=cell_tables(task.machine),
            terms=term_tables(task.machine),
            closure=_closure(task.machine, task.accept),
        )

    @classmethod
    def after_pilot_run(cls, task: SingleClusterTask) -> "GeneralSingleClusters":
        """Return the move, with a step that a pilot run has set to about half a sweep."""
        machine = task.machine
        tables = cls._tables_of(task)
        pilot = cls(tables, machine.n_spins, task.cost, ONE_CLUSTER)
        rounds = list(pilot_rounds(pilot, task.pilot_spins))
        move = cls(tables, machine.n_spins, task.cost, rounds[-1].step_size())
        cluster_size = machine.n_spins * rounds[-1].sweeps / rounds[-1].clusters
        move.sweep_price = single_cluster_price(machine, cluster_size)
        return move

    def _bind(self, state: KernelState) -> BoundKernel:
        clusters, scratch = self.step_size.clusters, self._scratch(self._tables)
        return bind(flip_single_clusters, self._tables, clusters, state.stream, scratch)

    def _scratch(self, tables: GrowthTables) -> GrowthScratch:
        links, cells, terms, _ = tables
        n_units = len(cells.rows)
        # The kernel writes one place beyond the end of each list.
        most_reached = max(len(links.others), len(cells.slots), terms.n_varying)
        outside = np.zeros(self.n_spins + 1, np.uint16)
        return GrowthScratch(
            outside_with_spin=outside.view(np.uint8),
            outside=outside,
            members=np.empty(self.n_spins + 2, np.uint32),
            reached=np.empty(most_reached + 1, np.uint32),
            outcomes=np.full(n_units, UNDRAWN, np.uint8),
            drawn=np.empty(n_units + 1, np.uint32),
            cluster_number=np.zeros(1, np.int64),
            term_marks=np.zeros(len(terms.constant) if terms.n_varying else 0, np.int64),
            coefficients=terms.constant.copy(),
        )
