"""The general engine's cluster moves on sites with many values."""

import numpy as np

from bmexplore.engines.compiled import BoundKernel, KernelState, bind
from bmexplore.engines.general.clusters import GeneralAllClusters, GeneralSingleClusters
from bmexplore.engines.general.embedding_tables import embedded_links, embedding_tables
from bmexplore.engines.general.growth_tables import are_plain_links
from bmexplore.engines.general.kernel_colours import STEP_BITS, ColourTables, recolour_clusters
from bmexplore.engines.general.kernel_reflect_all import (
    EmbeddingScratch,
    ReflectedUnits,
    reflect_all_clusters,
)
from bmexplore.engines.general.kernel_reflect_one import (
    ReflectedGrowth,
    ReflectionScratch,
    reflect_single_clusters,
)
from bmexplore.engines.tasks import AllClustersTask, SingleClusterTask
from bmexplore.kernels.jit import Array
from bmexplore.machine.colours import ColourMachine


class ReflectedAllClusters(GeneralAllClusters):
    """Draw a reflection and every unit, then decide for every cluster whether to reflect it."""

    def __init__(self, task: AllClustersTask) -> None:
        super().__init__(task)
        machine = task.machine
        assert machine.reflections is not None
        self._embedding = embedding_tables(
            machine.reflections, machine.unit_groups, self._terms, task.antithetic
        )

    def _new_state(self, rng: np.random.Generator) -> KernelState:
        state = super()._new_state(rng)
        reflection, symbols = np.zeros(1, np.int64), np.zeros(self.n_spins, np.uint8)
        return KernelState(state.stream, ReflectedUnits._make((*state.hidden, reflection, symbols)))

    def bind_with_forest(self, state: KernelState, parent: Array) -> BoundKernel:
        # A unit with one outcome only adds to coefficients, so it need not be drawn.
        drawn_groups = self.units.groups[self.units.groups["n_outcomes"] > 1]
        scratch = EmbeddingScratch(
            units=self.units._replace(groups=drawn_groups, rows=np.empty_like(self.units.rows)),
            terms=self._terms._replace(parent_row=np.empty_like(self._terms.parent_row)),
            all_groups=self.units.groups,
            orbits=np.empty(self.n_spins, np.uint8),
            spins=np.empty((2, self.n_spins), np.int8),
            offsets=np.empty_like(self.units.rows),
        )
        arguments = (self._embedding, self._settings, state.stream, state.hidden, scratch)
        return bind(reflect_all_clusters, *arguments, *self._scratch(parent))


class ReflectedSingleClusters(GeneralSingleClusters):
    """Grow and reflect one cluster at a time, each under a reflection of its own."""

    @staticmethod
    def _tables_of(task: SingleClusterTask) -> ReflectedGrowth:
        machine = task.machine
        assert machine.reflections is not None
        links, link_thresholds = embedded_links(machine, machine.reflections)
        tables = GeneralSingleClusters._growth_tables(task, links)
        on_cells = [group for group in machine.unit_groups if not are_plain_links(group)]
        embedding = embedding_tables(machine.reflections, on_cells, tables.terms, antithetic=0.0)
        n_in_turn = machine.reflections.n_in_turn if task.in_turn else 0
        return ReflectedGrowth(tables, embedding, link_thresholds, n_in_turn)

    def _bind(self, state: KernelState) -> BoundKernel:
        tables = self._tables.tables
        # The kernel points each parent to the row of its embedded kind, so each chain has its own.
        terms = tables.terms._replace(parent_row=np.empty_like(tables.terms.parent_row))
        growth = self._tables._replace(tables=tables._replace(terms=terms))
        extra = ReflectionScratch(
            symbols=np.zeros(self.n_spins + 1, np.uint8),
            spins=np.ones(self.n_spins, np.int8),
            offsets=np.empty_like(tables.cells.rows),
            thresholds=np.empty(len(tables.links.others) + 1, np.uint32),
        )
        arguments = (growth, self.step_size.clusters, state.stream, self._scratch(tables), extra)
        return bind(reflect_single_clusters, *arguments)


class RecolouredClusters(GeneralAllClusters):
    """Bond equal Potts colours, and give every cluster a fresh colour."""

    def __init__(self, machine: ColourMachine, antithetic: float, contrary: float) -> None:
        super().__init__(AllClustersTask(machine.bonds, False, antithetic, contrary))
        self._colours = ColourTables(
            log_weights=np.ascontiguousarray(machine.site_log_weights),
            site_kinds=np.array(machine.site_kinds if machine.has_field else [], np.uint32),
            steps=_colour_steps(machine.n_values, contrary),
        )

    def bind_with_forest(self, state: KernelState, parent: Array) -> BoundKernel:
        tie_scratch, flip_scratch = self._scratch(parent)
        scratch = flip_scratch._replace(
            following=np.empty(len(self._colours.site_kinds) + 1, np.uint32),
            coefficients=np.empty(self._colours.log_weights.shape[1]),
        )
        tables = (self.units, self._terms, self._colours, self._settings)
        return bind(recolour_clusters, *tables, state.stream, state.hidden, tie_scratch, scratch)


def _colour_steps(n_values: int, contrary: float) -> Array:
    """Return a table in which the step 0 has the probability 2(1 − contrary)/q, and others share.

    At `contrary` = ½ all steps are equally likely, so each cluster's colour is a fresh one.
    """
    same = 2 * (1 - contrary) / n_values
    bounds = np.linspace(same, 1, n_values)[:-1]
    middles = (np.arange(2**STEP_BITS) + 0.5) / 2**STEP_BITS
    return np.searchsorted(bounds, middles).astype(np.uint8)
