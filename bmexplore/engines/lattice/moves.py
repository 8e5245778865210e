"""The moves that run on planes. Each raises Irregular where the path for any graph is better."""

from typing import Any

import numpy as np

from bmexplore.engines.lattice.choice import require_gain
from bmexplore.engines.lattice.local import LocalCircuit
from bmexplore.engines.lattice.sheets import Irregular
from bmexplore.engines.lattice.ties import TieCircuit
from bmexplore.kernels import plane_clusters
from bmexplore.kernels.circuit import sweep_planes
from bmexplore.kernels.jit import Array, bind
from bmexplore.model.model import Model
from bmexplore.moves import Work
from bmexplore.moves.move import ClusterSweep, GrowingMove, SiteSweep

#: Roughly, the nanoseconds that the path for any graph takes for each unit of a move's `cost`.
_ALL_PRICE, _ONE_PRICE, _LOCAL_PRICE = 1.8, 3.0, 6.0


class AllOnPlanes(ClusterSweep):
    """Draw every unit, then decide every cluster."""

    def __init__(self, circuit: TieCircuit, cost: float, contrary: float) -> None:
        self._circuit, self.cost, coins = circuit, cost, circuit.coins(contrary)
        require_gain(circuit.price, _ALL_PRICE * cost * circuit.n_spins)
        self._tables = (circuit.gates(), circuit.ties(), circuit.antithetic > 0, coins)

    def start(self, rng: np.random.Generator) -> Any:
        n_spins, words = self._circuit.n_spins, self._circuit.words + 2
        runs = plane_clusters.Runs(
            kept=np.zeros(1, bool),
            starts=np.zeros(words, np.uint64),
            before=np.zeros(words, np.int64),
            parent=np.empty(n_spins + 1, np.uint32),
            flips=np.empty(n_spins + 1, np.int8),
            waiting=np.empty((plane_clusters.WAITING, 2), np.uint32),
        )
        tables = (*self._tables, self._circuit.board(rng), runs)
        return runs, bind(plane_clusters.flip_all_on_planes, n_spins, *tables)


class OneOnPlanes(GrowingMove):
    """Draw every unit, then flip one cluster. It pays only where clusters are large.

    Far from equilibrium they may be tiny, so burn-in flips all clusters first.
    """

    def __init__(self, circuit: TieCircuit, cost: float, spins: Array) -> None:
        if circuit.has_ghost:
            raise Irregular
        self._circuit, self.cost, price = circuit, cost, circuit.price
        self._tables = (circuit.gates(), circuit.ties())
        self._all = AllOnPlanes(circuit, cost, contrary=0.5)
        self._pilot(spins, lambda grown: require_gain(price, _ONE_PRICE * cost * grown))

    def start(self, rng: np.random.Generator) -> Any:
        words = self._circuit.words + 2
        flood = plane_clusters.Flood(
            cluster=np.zeros(words, np.uint64),
            pending=np.zeros(words, np.uint64),
            queue=np.empty(2 ** words.bit_length(), np.uint32),
        )
        tables = (*self._tables, self._circuit.board(rng), flood, self._clusters)
        return bind(plane_clusters.flip_one_on_planes, self._circuit.n_spins, *tables), rng

    def record(self, state: Any, spins: Array, thin: int, out: Array) -> Work:
        return super().record(state[0], spins, thin, out)

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        self._all.advance(self._all.start(state[1]), spins, steps)
        self.advance(state, spins, steps)


class LocalOnPlanes(SiteSweep):
    """Update each site in turn, by heat bath or by Metropolis."""

    def __init__(self, model: Model, heat_bath: bool, cost: float) -> None:
        self._circuit = LocalCircuit(model, heat_bath)
        require_gain(self._circuit.price, _LOCAL_PRICE * cost * model.n_spins)
        self._gates, self._heat_bath, self.cost = self._circuit.gates(), heat_bath, cost

    def start(self, rng: np.random.Generator) -> Any:
        return bind(sweep_planes, self._circuit.n_spins, self._gates, self._circuit.board(rng))
