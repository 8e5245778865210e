"""The general engine's price for each task. It can run them all."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bmexplore.engines.general.cluster_prices import (
    all_clusters_price,
    recolouring_price,
    single_cluster_price,
)
from bmexplore.engines.general.clusters import GeneralAllClusters, GeneralSingleClusters
from bmexplore.engines.general.local_prices import cheapest_local_sweep
from bmexplore.engines.general.many_values import (
    RecolouredClusters,
    ReflectedAllClusters,
    ReflectedSingleClusters,
)
from bmexplore.engines.tasks import (
    AllClustersTask,
    LocalSweepTask,
    Offer,
    SingleClusterTask,
    SumsTask,
    Task,
)
from bmexplore.kernels.jit import Array
from bmexplore.machine.colours import ColourMachine
from bmexplore.memory import require_memory
from bmexplore.moves import Move

#: Roughly, the nanoseconds per site that it takes to measure a state.
_SUMS_PRICE = 1.5
#: The number of sites that an offer supposes a single cluster to have.
_USUAL_CLUSTER = 100
#: Roughly, the memory that the tables take while they are built and run.
_BYTES_PER_READ = 60


def general_offer(task: Task) -> Offer:
    """Return the general engine's offer. No table is built until the offer is taken."""
    match task:
        case AllClustersTask():
            price = all_clusters_price(task.machine, task.accept)
            move = GeneralAllClusters if task.machine.reflections is None else ReflectedAllClusters
            return _move_offer(price, task.machine.reads, partial(move, task))
        case SingleClusterTask():
            # Only the move's pilot run tells the size of a cluster. The move then prices itself.
            price = single_cluster_price(task.machine, min(_USUAL_CLUSTER, task.machine.n_spins))
            has_spins = task.machine.reflections is None
            single = GeneralSingleClusters if has_spins else ReflectedSingleClusters
            return _move_offer(price, task.machine.reads, partial(single.after_pilot_run, task))
        case LocalSweepTask():
            price, build_sweep = cheapest_local_sweep(task)
            return _move_offer(price, task.reads, build_sweep)
        case SumsTask():
            return Offer("general", _SUMS_PRICE * task.n_spins, lambda: partial(_sums, task))


def recolouring_offer(machine: ColourMachine, antithetic: float, contrary: float) -> Offer:
    """Return the offer for the move that gives each cluster of Potts colours a fresh one."""
    build = partial(RecolouredClusters, machine, antithetic, contrary)
    return _move_offer(recolouring_price(machine), machine.bonds.reads, build)


def _move_offer(price: float, reads: int, build: Callable[[], Move]) -> Offer:
    def build_if_it_fits() -> Move:
        require_memory(_BYTES_PER_READ * reads, "this update's tables", "ask for a smaller model")
        return build()

    return Offer("general", price, build_if_it_fits)


def _sums(task: SumsTask, states: Array) -> Array:
    by_site = np.ascontiguousarray(states.T)
    values = [polynomial.evaluate(by_site) for polynomial in task.polynomials]
    return np.array([states.sum(axis=1, dtype=np.int32), *values])
