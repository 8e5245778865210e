"""Each built-in move, on planes where that is possible and cheaper, or else for any graph."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from bmexplore.engines.general.clusters import AllClusters, SingleClusters
from bmexplore.engines.general.local import LocalSweep
from bmexplore.engines.lattice.moves import AllOnPlanes, LocalOnPlanes, OneOnPlanes
from bmexplore.engines.lattice.sheets import Irregular
from bmexplore.engines.lattice.tally import Tally
from bmexplore.engines.lattice.ties import TieCircuit
from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.memory import require_memory
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import Polynomial
from bmexplore.moves import Mixture, Move
from bmexplore.moves.corrected import OpaqueSweep

#: Roughly, what the tables for any graph take while they are built and run.
_BYTES_PER_READ = 60
_WARMING_STEPS = 20


def all_clusters(
    machine: CompiledMachine, accept: bool, antithetic: float, contrary: float
) -> Move:
    cost = 2 + machine.reads / machine.n_spins
    with suppress(Irregular):
        return AllOnPlanes(TieCircuit(machine, antithetic), cost, contrary)
    _require_tables(machine.reads)
    return AllClusters(machine, cost, accept, antithetic, contrary)


def single_clusters(machines: Sequence[CompiledMachine], accept: bool) -> list[Move]:
    """A move for each variant of a machine."""
    spins = _warmed(machines, accept)
    return [_single_clusters(each, accept, spins.copy()) for each in machines]


def _warmed(machines: Sequence[CompiledMachine], accept: bool) -> Array:
    """A state whose clusters are about as large as in equilibrium, for the pilot runs.

    In a gauged model all spins up are disorder, and one variant alone may never order them.
    """
    moves = [all_clusters(each, accept, antithetic=0.0, contrary=0.5) for each in machines]
    move, spins = Mixture(moves), np.ones(machines[0].n_spins, np.int8)
    move.advance(move.start(np.random.default_rng(0)), spins, _WARMING_STEPS * len(moves))
    return spins


def _single_clusters(machine: CompiledMachine, accept: bool, spins: Array) -> Move:
    cost = 2 * (2 + machine.reads / machine.n_spins)  # scattered reads, where the other streams
    with suppress(Irregular):
        return OneOnPlanes(TieCircuit(machine, antithetic=0.0), cost, spins)
    _require_tables(machine.reads)
    return SingleClusters(machine, cost, accept, spins)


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


def polynomial_sums(polynomials: Sequence[Polynomial], model: Model) -> Callable[[Array], Array]:
    """Return a function that takes int8 states shaped (state, site).

    The function returns one row for Σ s and then one for each polynomial, with a column per state.
    """
    with suppress(Irregular):
        return Tally(polynomials, model.n_spins).evaluate

    def on_any_graph(states: Array) -> Array:
        by_site = np.ascontiguousarray(states.T)
        values = [polynomial.evaluate(by_site) for polynomial in polynomials]
        return np.array([states.sum(axis=1, dtype=np.int32), *values])

    return on_any_graph


def _require_tables(reads: int) -> None:
    require_memory(_BYTES_PER_READ * reads, "this update's tables", "ask for a smaller model")
