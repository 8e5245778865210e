"""Whether the lattice engine can run each task, and at what price."""

from functools import partial

import numpy as np

from bmexplore.engines.lattice import prices
from bmexplore.engines.lattice.kernel_all_clusters import ClusterTables
from bmexplore.engines.lattice.local import local_circuit
from bmexplore.engines.lattice.moves import (
    FloodPlan,
    LatticeAllClusters,
    LatticeLocalSweep,
    LatticeSingleClusters,
)
from bmexplore.engines.lattice.routes import choose_window, find_routes, whole_lattice
from bmexplore.engines.lattice.sums import sums_circuit
from bmexplore.engines.lattice.ties import TieCircuit, tie_circuit
from bmexplore.engines.single_clusters import ONE_CLUSTER, pilot_rounds
from bmexplore.engines.tasks import (
    AllClustersTask,
    LocalSweepTask,
    Offer,
    SingleClusterTask,
    SumsTask,
    Task,
)

#: A pilot run is given up if clusters that draw only this part of the units would cost too much.
_LEAST_PART_DRAWN = 0.5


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
    builder = tie_circuit(task.machine, task.antithetic)
    if builder is None:
        return None
    return _offer_with_coins(builder, task.contrary, task.cost)


def _offer_with_coins(builder: TieCircuit, contrary: float, cost: float) -> Offer | None:
    """Add the clusters' coins to a circuit, and offer the move that decides every cluster."""
    coins = builder.add_coins(contrary)
    if builder.is_too_long:
        return None
    circuit = builder.finish()
    tables = ClusterTables(builder.tie_tables(), coins, np.array(builder.kept_planes, np.int64))
    price = prices.all_clusters_price(circuit, builder.tie_planes())
    return Offer("lattice", price, partial(LatticeAllClusters, circuit, tables, cost))


def _single_cluster_offer(task: SingleClusterTask, price_to_beat: float) -> Offer | None:
    """Price a sweep by the clusters that it takes, since each cluster draws many of the units."""
    builder = tie_circuit(task.machine, antithetic=0.0)
    if builder is None or builder.has_ghost:
        return None
    circuit = builder.finish()
    burn_in = _offer_with_coins(builder, 0.5, task.cost)
    least_per_cluster = prices.cluster_price(circuit, _LEAST_PART_DRAWN)
    if burn_in is None or least_per_cluster >= price_to_beat:
        return None
    routes = find_routes(builder.tie_planes(), circuit.n_spins)
    plan = FloodPlan(builder.tie_tables(), routes, choose_window(builder.reach, circuit.n_spins))
    all_clusters = burn_in.build()
    pilot = LatticeSingleClusters(circuit, plan, all_clusters, ONE_CLUSTER)
    for pilot_round in pilot_rounds(pilot, task.pilot_spins):
        clusters_per_sweep = pilot_round.clusters / pilot_round.sweeps
        if least_per_cluster * clusters_per_sweep >= price_to_beat:
            return None
    visits_per_sweep, part_drawn = pilot.count_work(task.pilot_spins, pilot_round.clusters // 2)
    if not prices.window_pays(circuit, part_drawn):
        plan, part_drawn = plan._replace(window=whole_lattice(circuit.n_spins)), 1.0
    price = clusters_per_sweep * prices.cluster_price(circuit, part_drawn)
    price += visits_per_sweep * prices.visit_price(routes)
    build = partial(LatticeSingleClusters, circuit, plan, all_clusters, pilot_round.step_size())
    return Offer("lattice", price, build)


def _local_sweep_offer(task: LocalSweepTask) -> Offer | None:
    circuit = local_circuit(task.model, task.heat_bath)
    if circuit is None:
        return None
    return Offer("lattice", prices.step_price(circuit), partial(LatticeLocalSweep, task, circuit))


def _sums_offer(task: SumsTask) -> Offer | None:
    builder = sums_circuit(task.polynomials, task.n_spins)
    if builder is None:
        return None
    sums = builder.function()
    return Offer("lattice", prices.step_price(sums.circuit), lambda: sums)
