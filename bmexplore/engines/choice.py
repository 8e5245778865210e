"""Choosing an engine, and building each built-in move on the chosen one.

If a model has a layout, the engines are asked about the renumbered model, and the move that they
build is wrapped so that it takes and gives states in the model's own numbering.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bmexplore.engines.general.offers import general_offer, recolouring_offer
from bmexplore.engines.general.table_sweep import TableSweep
from bmexplore.engines.lattice.offers import lattice_offer
from bmexplore.engines.matrix.offers import matrix_offer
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
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.renumbering import renumbered_machine
from bmexplore.model.layout import Layout
from bmexplore.model.model import EngineName, Model, layout_of, negative_energy
from bmexplore.model.terms import Polynomial, Terms
from bmexplore.moves import Mixture, Move
from bmexplore.moves.corrected import OpaqueSweep
from bmexplore.moves.renumbered import in_layout

_WARMING_STEPS = 20


def choose_engine(task: Task, preferred: EngineName | None) -> Offer:
    """Ask each engine for its price for `task`, and return the cheapest offer.

    A `preferred` engine wins at any price if it can run the task, so that a small model can be
    checked on the engine of a large one. The general engine can run every task.
    """
    if preferred not in ("general", "lattice"):
        # The matrix engine makes an offer only for the dense tasks that it runs best.
        matrix = matrix_offer(task, is_preferred=preferred == "matrix")
        if matrix is not None:
            return matrix
    general = general_offer(task)
    if preferred == "general":
        return general
    price_to_beat = math.inf if preferred == "lattice" else general.price
    lattice = lattice_offer(task, price_to_beat)
    if lattice is not None and lattice.price < price_to_beat:
        return lattice
    return general


def _build_move(task: Task, preferred: EngineName | None) -> Move:
    """Build a task's move on the chosen engine, with that engine's price unless it has its own."""
    return _take_offer(choose_engine(task, preferred))


def _take_offer(offer: Offer) -> Move:
    move: Move = offer.build()
    if move.sweep_price is None:
        move.sweep_price = offer.price
    return move


def all_clusters(
    machine: CompiledMachine, accept: bool = False, antithetic: float = 0.0, contrary: float = 0.5
) -> Move:
    """Return the move that draws every unit and decides every cluster. See `AllClustersTask`."""
    if machine.layout and (renumbered := renumbered_machine(machine, machine.layout)):
        move = all_clusters(renumbered, accept, antithetic, contrary)
        return in_layout(move, machine.layout)
    task = AllClustersTask(machine, accept, antithetic, contrary)
    return _build_move(task, machine.preferred_engine)


def recoloured_clusters(machine: ColourMachine, antithetic: float, contrary: float) -> Move:
    """Return the move that gives each cluster of a Potts model a fresh colour."""
    return _take_offer(recolouring_offer(machine, antithetic, contrary))


def single_clusters(
    machines: Sequence[CompiledMachine],
    accept: bool = False,
    start: Array | None = None,
    in_turn: bool = False,
) -> list[Move]:
    """Return a move that flips single clusters for each variant of a machine.

    The pilot runs begin from `start`, which must be allowed. By default it has all spins up.
    See `SingleClusterTask` for `accept` and `in_turn`.
    """
    spins = np.ones(machines[0].n_spins, np.int8) if start is None else start.copy()
    if layout := machines[0].layout:
        renumbered = [each for machine in machines if (each := renumbered_machine(machine, layout))]
        if len(renumbered) == len(machines):
            # The start is in the model's own gauge. All up in the layout's gauge may instead be a
            # ground state, whose clusters are not typical.
            inward = spins[layout.inward.sources] * layout.signs
            moves = _single_clusters(renumbered, accept, inward)
            return [in_layout(move, layout) for move in moves]
    return _single_clusters(machines, accept, spins, in_turn)


def _single_clusters(
    machines: Sequence[CompiledMachine], accept: bool, spins: Array, in_turn: bool = False
) -> list[Move]:
    warm_spins = _warm_spins(machines, accept, spins)
    moves = []
    for machine in machines:
        task = SingleClusterTask(machine, accept, pilot_spins=warm_spins.copy(), in_turn=in_turn)
        moves.append(_build_move(task, machine.preferred_engine))
    return moves


def _warm_spins(machines: Sequence[CompiledMachine], accept: bool, spins: Array) -> Array:
    """Advance the spins until their clusters are about as large as in equilibrium.

    All the variants take part. In a gauged model, spins that are all up are disordered, and one
    variant alone may never order them.
    """
    mixture = Mixture([all_clusters(machine, accept) for machine in machines])
    state = mixture.start(np.random.default_rng(0))
    mixture.advance(state, spins, _WARMING_STEPS * len(machines))
    return spins


def local_sweep(model: Model, heat_bath: bool = False) -> Move:
    """Build the move that updates each site in turn.

    Args:
        model: The model to sample. It may have an opaque weight, forbidden states or many values.
        heat_bath: Whether a site is updated by heat bath (Gibbs sampling) and not by Metropolis.

    Returns:
        A move whose step is one sweep.
    """
    if model.tables or model.n_values > 2:
        return TableSweep(model, bool(heat_bath))
    if model.log_weight is not None:
        return OpaqueSweep(model, bool(heat_bath))
    layout = layout_of(model)
    if layout is None:
        return _build_move(LocalSweepTask(model, bool(heat_bath)), model.preferred_engine)
    terms = {f"order-{each.order}": each for each in layout.polynomial(negative_energy(model))}
    task = LocalSweepTask(Model(model.n_spins, model.beta, terms), bool(heat_bath))
    return in_layout(_build_move(task, model.preferred_engine), layout)


def polynomial_sums(polynomials: Sequence[Polynomial], model: Model) -> Callable[[Array], Array]:
    """Return a function that takes int8 states shaped (state, site).

    The function returns one row for Σ s and then one for each polynomial, with a column per state.
    """
    if layout := layout_of(model):
        # In another gauge, the model's Σ s is one more polynomial.
        total_spin = Polynomial([Terms(np.arange(model.n_spins)[:, None], 1.0)])
        renumbered = [layout.polynomial(each) for each in (total_spin, *polynomials)]
        offer = choose_engine(SumsTask(renumbered, model.n_spins), model.preferred_engine)
        return partial(_renumbered_sums, offer.build(), layout)
    task = SumsTask(polynomials, model.n_spins)
    return choose_engine(task, model.preferred_engine).build()


def _renumbered_sums(sums: Callable[[Array], Array], layout: Layout, states: Array) -> Array:
    renumbered = layout.inward.states(np.ascontiguousarray(states), np.empty(states.shape, np.int8))
    return sums(renumbered)[1:]
