"""Each built-in move, on planes where that is possible and cheaper, or else for any graph."""

from contextlib import suppress

from bmexplore.machine.clusters import AllClusters, SingleClusters
from bmexplore.machine.corrected import OpaqueSweep
from bmexplore.machine.local import LocalSweep
from bmexplore.machine.moves import Move
from bmexplore.machine.planes.moves import AllOnPlanes, LocalOnPlanes, OneOnPlanes
from bmexplore.machine.planes.sheets import Irregular
from bmexplore.machine.planes.ties import TieCircuit
from bmexplore.machine.remainder import Closed
from bmexplore.memory import require_memory
from bmexplore.model.model import Model, negative_energy

#: Roughly, what the tables for any graph take while they are built and run.
_BYTES_PER_READ = 60


def all_clusters(machine: Closed, accept: bool, antithetic: float, contrary: float) -> Move:
    cost = 2 + machine.reads / machine.n_spins
    with suppress(Irregular):
        return AllOnPlanes(TieCircuit(machine, antithetic), cost, contrary)
    _require_tables(machine.reads)
    return AllClusters(machine, cost, accept, antithetic, contrary)


def single_clusters(machine: Closed, accept: bool) -> Move:
    cost = 2 * (2 + machine.reads / machine.n_spins)  # scattered reads, where the other streams
    with suppress(Irregular):
        return OneOnPlanes(TieCircuit(machine, antithetic=0.0), cost)
    _require_tables(machine.reads)
    return SingleClusters(machine, cost, accept)


def local_sweep(model: Model, heat_bath: bool = False) -> Move:
    """The move that updates each site in turn, by Metropolis or by heat bath."""
    if model.log_weight is not None:
        return OpaqueSweep(model, bool(heat_bath))
    reads = sum(
        terms.order * (terms.order - 1) * int((terms.couplings != 0).sum())
        for terms in negative_energy(model)
    )
    cost = 1 + reads / model.n_spins
    with suppress(Irregular):
        return LocalOnPlanes(model, bool(heat_bath), cost)
    _require_tables(reads)
    return LocalSweep(model, bool(heat_bath), cost)


def _require_tables(reads: int) -> None:
    require_memory(_BYTES_PER_READ * reads, "this update's tables", "ask for a smaller model")
