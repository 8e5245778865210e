"""Each built-in move, on planes where that is possible and cheaper, or else for any graph."""

from contextlib import suppress

from bmexplore.machine.clusters import AllClusters, SingleClusters
from bmexplore.machine.local import LocalSweep
from bmexplore.machine.moves import Move
from bmexplore.machine.planes.moves import AllOnPlanes, LocalOnPlanes, OneOnPlanes
from bmexplore.machine.planes.sheets import Irregular
from bmexplore.machine.remainder import Closed
from bmexplore.model.model import Model, negative_energy


def all_clusters(machine: Closed, accept: bool, antithetic: float, contrary: float) -> Move:
    cost = 2 + machine.reads / machine.n_spins
    if not machine.live:
        with suppress(Irregular):
            return AllOnPlanes(machine.banks, machine.n_spins, cost, antithetic, contrary)
    return AllClusters(machine, cost, accept, antithetic, contrary)


def single_clusters(machine: Closed, accept: bool) -> Move:
    cost = 2 * (2 + machine.reads / machine.n_spins)  # scattered reads, where the other streams
    if not machine.live:
        with suppress(Irregular):
            return OneOnPlanes(machine.banks, machine.n_spins, cost)
    return SingleClusters(machine, cost, accept)


def local_sweep(model: Model, heat_bath: bool = False) -> Move:
    """The move that updates each site in turn, by Metropolis or by heat bath."""
    reads = sum(
        terms.order * (terms.order - 1) * int((terms.couplings != 0).sum())
        for terms in negative_energy(model)
    )
    cost = 1 + reads / model.n_spins
    with suppress(Irregular):
        return LocalOnPlanes(model, bool(heat_bath), cost)
    return LocalSweep(model, bool(heat_bath), cost)
