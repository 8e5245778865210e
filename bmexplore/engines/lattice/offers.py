"""Whether the lattice engine can run each task, and at what price."""

from functools import partial

from bmexplore.engines.lattice.local import local_circuit
from bmexplore.engines.lattice.moves import (
    LatticeAllClusters,
    LatticeLocalSweep,
    LatticeSingleClusters,
)
from bmexplore.engines.lattice.sums import sums_circuit
from bmexplore.engines.lattice.ties import tie_circuit
from bmexplore.engines.single_clusters import ONE_CLUSTER, pilot_rounds
from bmexplore.engines.tasks import (
    AllClustersTask,
    LocalSweepTask,
    Offer,
    SingleClusterTask,
    SumsTask,
    Task,
)

#: A pilot run of single clusters is worth making only if one step that flips all the clusters
#: costs less than this part of the price to beat.
_MOST_FOR_ALL_CLUSTERS = 0.6


def lattice_offer(task: Task, price_to_beat: float) -> Offer | None:
    """Return the lattice engine's offer, or None if it cannot run the task.

    The price of single clusters takes a pilot run to find. That run is given up, and the result is
    None, as soon as it is clear that the price would not be below `price_to_beat`.
    """
    match task:
        case AllClustersTask():
            return _all_clusters_offer(task)
        case SingleClusterTask():
            return _single_cluster_offer(task, price_to_beat)
        case LocalSweepTask():
            return _local_sweep_offer(task)
        case SumsTask():
            return _sums_offer(task)


def _all_clusters_offer(task: AllClustersTask) -> Offer | None:
    circuit = tie_circuit(task.machine, task.antithetic)
    if circuit is None:
        return None
    coins = circuit.add_coins(task.contrary)
    if circuit.is_too_long:
        return None
    return Offer("lattice", circuit.price, partial(LatticeAllClusters, circuit, coins, task.cost))


def _single_cluster_offer(task: SingleClusterTask, price_to_beat: float) -> Offer | None:
    """Price a sweep by the clusters that it takes, since each cluster draws all the units."""
    circuit = tie_circuit(task.machine, antithetic=0.0)
    if circuit is None or circuit.has_ghost:
        return None
    price_per_cluster = circuit.price
    without_coins = circuit.finish()
    coins = circuit.add_coins(0.5)
    if circuit.is_too_long or circuit.price >= _MOST_FOR_ALL_CLUSTERS * price_to_beat:
        return None
    for_burn_in = LatticeAllClusters(circuit, coins, task.cost)
    move_with_step = partial(LatticeSingleClusters, without_coins, circuit.tie_table(), for_burn_in)
    for pilot_round in pilot_rounds(move_with_step(ONE_CLUSTER), task.pilot_spins):
        price = price_per_cluster * pilot_round.clusters / pilot_round.sweeps
        if price >= price_to_beat:
            return None
    return Offer("lattice", price, partial(move_with_step, pilot_round.step_size()))


def _local_sweep_offer(task: LocalSweepTask) -> Offer | None:
    circuit = local_circuit(task.model, task.heat_bath)
    if circuit is None:
        return None
    return Offer("lattice", circuit.price, partial(LatticeLocalSweep, task, circuit))


def _sums_offer(task: SumsTask) -> Offer | None:
    circuit = sums_circuit(task.polynomials, task.n_spins)
    if circuit is None:
        return None
    return Offer("lattice", circuit.price, circuit.function)
