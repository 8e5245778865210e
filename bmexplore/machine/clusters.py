"""The cluster moves of a compiled machine."""

from typing import Any

import numpy as np

from bmexplore.kernels import tables
from bmexplore.kernels.jit import Array, bind
from bmexplore.kernels.multi_cluster import flip_all_clusters
from bmexplore.kernels.random import new_stream
from bmexplore.kernels.single_cluster import flip_single_clusters
from bmexplore.machine.banks import edge_tables, unit_tables
from bmexplore.machine.moves import Compiled, Work
from bmexplore.machine.remainder import Remainder

#: A step of single clusters is about this many sweeps, so that it resolves a τ of one sweep.
_SWEEPS_PER_STEP = 0.5
_PILOT_SWEEPS = 20


class _Machine(Compiled):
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
            states=np.zeros(tables.CHUNK, np.uint8),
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
        hidden = self._hidden(rng)
        forest = tables.Forest(
            parent=np.empty(sites, np.uint32),
            flips=np.empty(sites, np.uint8),
            following=np.empty(sites if self.closure == tables.HEAT_BATH else 0, np.uint32),
            chosen=np.empty(tables.CHUNK, np.uint32),
        )
        machine = (self.units, self.terms, *self._settings)
        return hidden, bind(flip_all_clusters, self.n_spins, *machine, hidden, forest)

    def forget(self, state: Any) -> None:
        state[0].kept[0] = False

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        accepted = state[1](spins, thin, out)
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
        growth = tables.Growth(
            clock=np.zeros(1, np.int64),
            members=np.empty(self.n_spins + 2, np.uint32),
            site_marks=np.zeros(self.n_spins + 1, np.int64),
            unit_marks=np.zeros(len(self.units.rows), np.int64),
            term_marks=np.zeros(self.terms.varying, np.int64),
        )
        machine = (self.units, self.terms, self._edges, self.closure, self._hidden(rng), growth)
        return bind(flip_single_clusters, self.n_spins, *machine, self._clusters)

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        grown, proposed, accepted = state(spins, thin, out)
        steps = thin * len(out)
        return Work(grown / self.n_spins, steps, steps * accepted / max(proposed, 1))

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        """In a disordered start clusters are tiny, so go on until the usual work is done."""
        sweeps = self.advance(state, spins, steps).sweeps
        while sweeps < steps * self._usual_sweeps / 2:
            sweeps += self.advance(state, spins, steps).sweeps
