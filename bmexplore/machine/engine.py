"""The moves that the kernels run."""

from typing import Any

import numpy as np

from bmexplore.kernels import tables
from bmexplore.kernels.jit import Array
from bmexplore.kernels.local import sweep_sites
from bmexplore.kernels.multi_cluster import flip_all_clusters
from bmexplore.kernels.random import new_stream
from bmexplore.kernels.single_cluster import flip_single_clusters
from bmexplore.machine.arrays import group_by_site, joined, starts
from bmexplore.machine.banks import edge_tables, unit_tables
from bmexplore.machine.moves import Move, Work
from bmexplore.machine.remainder import Remainder
from bmexplore.model.model import Model, negative_energy

#: A step of single clusters is about this many sweeps, so that it resolves a τ of one sweep.
_SWEEPS_PER_STEP = 0.5
_PILOT_SWEEPS = 20


class _Compiled(Move):
    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        return self.record(state, spins, steps, spins[None])


class _Machine(_Compiled):
    def __init__(
        self, remainder: Remainder, bonds: float, ghost: bool, accept: bool, antithetic: float
    ) -> None:
        banks, self.terms = remainder.close(bonds, ghost)
        self.units = unit_tables(banks, antithetic)
        self.n_spins = remainder.n_spins
        self.closure = tables.ACCEPT if accept else tables.HEAT_BATH
        if (self.terms.bonded == 1).all():
            self.closure = tables.NOTHING_OPEN
        reads = len(self.units.sites) + len(self.terms.sites) + len(self.terms.parent_unit)
        self.cost = 2 + reads / self.n_spins

    def _hidden(self, rng: np.random.Generator) -> tables.Hidden:
        return tables.Hidden(
            stream=new_stream(rng),
            kept=np.zeros(1, bool),
            outcomes=np.zeros(len(self.units.rows), np.uint8),
            coefficients=self.terms.constant.copy(),
            bonds=np.zeros(self.terms.varying, bool),
        )


class AllClusters(_Machine):
    """Draw every unit, then decide every cluster."""

    def __init__(
        self,
        remainder: Remainder,
        bonds: float,
        ghost: bool,
        accept: bool,
        antithetic: float,
        contrary: float,
    ) -> None:
        super().__init__(remainder, bonds, ghost, accept, antithetic)
        self._settings = (self.closure, float(antithetic), float(contrary))

    def start(self, rng: np.random.Generator) -> Any:
        sites = self.n_spins + 1
        return self._hidden(rng), tables.Forest(
            parent=np.empty(sites, np.uint32),
            flips=np.empty(sites, np.uint8),
            following=np.empty(sites if self.closure == tables.HEAT_BATH else 0, np.uint32),
            chosen=np.empty(tables.CHUNK, np.uint32),
        )

    def forget(self, state: Any) -> None:
        state[0].kept[0] = False

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        hidden, forest = state
        accepted = flip_all_clusters(
            self.units, self.terms, *self._settings, hidden, forest, spins, thin, out
        )
        return Work(thin * len(out), thin * len(out), accepted)


class SingleClusters(_Machine):
    """Grow and flip one cluster at a time.

    The number of clusters in a step is fixed by a pilot run. To end a step once enough spins have
    flipped would favour the states that follow large clusters.
    """

    def __init__(self, remainder: Remainder, bonds: float, ghost: bool, accept: bool) -> None:
        super().__init__(remainder, bonds, ghost, accept, antithetic=0.0)
        self.cost *= 2  # scattered reads, where the other kernel streams
        self._edges = edge_tables(self.units, self.n_spins)
        self._clusters = 1
        state, spins = self.start(np.random.default_rng(0)), np.ones(self.n_spins, np.int8)
        count = 8
        while (sweeps := self.advance(state, spins, count).sweeps) < _PILOT_SWEEPS / 2:
            count *= 2
        self._clusters = max(1, int(_SWEEPS_PER_STEP * count / sweeps))
        self._usual_sweeps = self._clusters * sweeps / count

    def start(self, rng: np.random.Generator) -> Any:
        return self._hidden(rng), tables.Growth(
            clock=np.zeros(1, np.int64),
            members=np.empty(self.n_spins + 2, np.uint32),
            site_marks=np.zeros(self.n_spins + 1, np.int64),
            unit_marks=np.zeros(len(self.units.rows), np.int64),
            term_marks=np.zeros(self.terms.varying, np.int64),
        )

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        hidden, growth = state
        clusters = thin * self._clusters
        grown, accepted = flip_single_clusters(
            self.units, self.terms, self._edges, self.closure, hidden, growth, spins, clusters, out
        )
        return Work(grown / self.n_spins, thin * len(out), accepted / self._clusters)

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        """In a disordered start clusters are tiny, so go on until the usual work is done."""
        sweeps = self.advance(state, spins, steps).sweeps
        while sweeps < steps * self._usual_sweeps / 2:
            sweeps += self.advance(state, spins, steps).sweeps


class LocalSweep(_Compiled):
    """Update each site in turn, by heat bath or by Metropolis."""

    def __init__(self, model: Model, heat_bath: bool) -> None:
        self._heat_bath, self._tables = bool(heat_bath), _local_tables(model)
        self.cost = 1 + (len(self._tables.link_other) + len(self._tables.others)) / model.n_spins

    def start(self, rng: np.random.Generator) -> Any:
        return new_stream(rng)

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        flipped = sweep_sites(self._tables, self._heat_bath, state, spins, thin, out)
        sweeps = thin * len(out)
        return Work(sweeps, sweeps, sweeps if self._heat_bath else flipped / len(spins))


def _local_tables(model: Model) -> tables.LocalTables:
    field = np.zeros(model.n_spins)
    links: list[tuple[Array, Array]] = []
    higher: list[tuple[Array, Array]] = []
    for terms in negative_energy(model):
        sites, couplings = terms.sites[terms.couplings != 0], terms.couplings[terms.couplings != 0]
        if terms.order == 1:
            field[sites[:, 0]] = model.beta * couplings
        else:
            turns = [(np.roll(sites, j, axis=1), model.beta * couplings) for j in range(terms.order)]
            (links if terms.order == 2 else higher).extend(turns)
    link_start, link_coefficient, _, link_other = _seen_from_first_site(links, model.n_spins)
    return tables.LocalTables(
        field, link_start, link_other, link_coefficient, *_seen_from_first_site(higher, model.n_spins)
    )


def _seen_from_first_site(
    parts: list[tuple[Array, Array]], n_spins: int
) -> tuple[Array, Array, Array, Array]:
    """Terms sorted by first site: each site's start, coefficients, and each term's other sites."""
    start, order = group_by_site(joined((sites[:, 0] for sites, _ in parts), np.uint32), n_spins)
    lengths = joined((np.full(len(sites), sites.shape[1] - 1) for sites, _ in parts), np.int64)
    others = joined((sites[:, 1:] for sites, _ in parts), np.uint32)
    other_start = starts(lengths[order])
    moved = starts(lengths)[order].astype(np.int64) - other_start[:-1]
    others = others[np.repeat(moved, lengths[order]) + np.arange(len(others))]
    return start, joined((values for _, values in parts), float)[order], other_start, others
