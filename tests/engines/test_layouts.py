"""Lattices whose sites are shuffled and gauged: their recognition, and the moves that use it."""

import copy
import dataclasses
import itertools

import numpy as np
import pytest

import bmexplore
from bmexplore import Hamiltonian, Layer, Model, Terms
from bmexplore.engines.choice import all_clusters
from bmexplore.errors import InputError
from bmexplore.kernels.rows import RowIndex
from bmexplore.machine.renumbering import renumbered_machine
from bmexplore.model.layout import Layout
from bmexplore.model.model import layout_of, log_weights
from bmexplore.model.recognition import Grid
from bmexplore.moves.renumbered import RenumberedMove
from bmexplore.sampling.observables import Observables
from bmexplore.updates.machine_rule import machines_of
from bmexplore_plugins import CellGraph, Conjunction, LinkSum
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import distribution, model_of, move_of, preferring, small_model

# Each link joins two offsets (x, y, ..., place in the unit cell).
SQUARE = [[(0, 0, 0), (1, 0, 0)], [(0, 0, 0), (0, 1, 0)]]
TRIANGULAR = [*SQUARE, [(0, 0, 0), (1, 1, 0)]]
KING = [*TRIANGULAR, [(1, 0, 0), (0, 1, 0)]]
HONEYCOMB = [[(0, 0, 1), (x, y, 0)] for x, y in [(0, 0), (1, 0), (0, 1)]]
KAGOME = [
    *itertools.combinations([(0, 0, 0), (0, 0, 1), (0, 0, 2)], 2),
    *itertools.combinations([(1, 1, 0), (0, 1, 1), (1, 0, 2)], 2),
]
CUBIC = [[(0, 0, 0, 0), (*step, 0)] for step in np.eye(3, dtype=int)]
DIAMOND = [[(0, 0, 0, 1), (*step, 0)] for step in np.eye(4, 3, dtype=int)]


def ferromagnet(links, lengths, open_axes=()):
    shape = (*lengths, 1 + np.array(links)[..., -1].max())
    origins = np.indices((*lengths, 1)).reshape(len(shape), -1).T
    ends = (origins[:, None, None] + np.array(links)).reshape(-1, 2, len(shape))
    is_inside = (ends < shape)[..., list(open_axes)].all(axis=(1, 2))
    sites = np.ravel_multi_index(ends[is_inside].T, shape, mode="wrap").T
    return Model(int(np.prod(shape)), 0.4, {"link": Terms(sites, 1.0)})


def shuffled(model):
    """The model as a user's Hamiltonian, with its sites renamed and its spins gauged."""
    rng = np.random.default_rng(1)
    names, gauge = rng.permutation(model.n_spins), rng.choice([-1, 1], model.n_spins)
    terms = [
        (names[each.sites], each.couplings * gauge[each.sites].prod(axis=1))
        for each in model.terms.values()
    ]
    return Hamiltonian.from_terms(terms, "physics").model(model.beta)


def graphs(member, rule=MultiCluster, **settings):
    return rule(layers=[Layer(features=CellGraph(), member=member)], **settings)


@pytest.mark.parametrize(
    ("links", "lengths", "open_axes", "basis"),
    [
        (SQUARE, (16, 16), (), 1),
        (SQUARE, (9, 20), (), 1),
        (SQUARE, (9, 20), (0,), 1),
        (SQUARE, (12, 12), (0, 1), 1),
        (TRIANGULAR, (12, 12), (), 1),
        (TRIANGULAR, (11, 14), (0, 1), 1),
        (KING, (12, 15), (), 1),
        (HONEYCOMB, (10, 10), (), 2),
        (HONEYCOMB, (10, 12), (0, 1), 2),
        (KAGOME, (9, 9), (), 3),
        (CUBIC, (5, 6, 7), (), 1),
        (CUBIC, (6, 6, 6), (0, 1, 2), 1),
        (DIAMOND, (5, 5, 5), (), 2),
    ],
)
def test_a_shuffled_lattice_is_recognised_and_its_gauge_undone(links, lengths, open_axes, basis):
    model = shuffled(ferromagnet(links, lengths, open_axes))
    layout = layout_of(model)
    *found_lengths, found_basis = layout.grid.sites.shape
    assert (sorted(found_lengths), found_basis) == (sorted(lengths), basis)
    assert sum(layout.grid.is_periodic) == len(lengths) - len(open_axes)
    assert (layout.terms(model.terms["link"]).couplings == 1).all()
    assert move_of("swendsen-wang", model).engine == "lattice"


def test_other_graphs_and_lattices_in_order_get_no_layout():
    rng = np.random.default_rng(1)
    rings = [rng.permutation(200) for _ in range(2)]
    random_links = np.concatenate([np.stack([ring, np.roll(ring, 1)], axis=1) for ring in rings])
    square = ferromagnet(SQUARE, (16, 16))
    rewired = square.terms["link"].sites.copy()
    rewired[[0, 300], 1] = rewired[[300, 0], 1]
    two_squares = np.concatenate([square.terms["link"].sites + shift for shift in (0, 256)])
    dense = list(itertools.combinations(range(70), 2))
    for links in (random_links, rewired, two_squares, dense):
        model = Model(int(np.max(links)) + 1, 0.4, {"link": Terms(links, 1.0)})
        assert layout_of(shuffled(model)) is None
    assert layout_of(model_of("j1-j2", L=16)) is None
    assert layout_of(shuffled(model_of("edwards-anderson", couplings="gaussian", T=1))) is None


def test_a_lattice_is_recognised_once_for_all_temperatures():
    model = shuffled(model_of("ising"))
    assert layout_of(Model(model.n_spins, 0.1, dict(model.terms))) is layout_of(model)


@pytest.mark.parametrize(
    ("name", "values", "member", "found"),
    [
        ("ising", {"h": 0.1, "T": 2}, "plaquette", "square"),
        ("j1-j2", {}, "plaquette", "tetrahedron"),
        ("plaquette-ising", {}, "plaquette", "square"),
        ("fully-frustrated", {"T": 1}, "plaquette:packed", "square:packed"),
        ("ising", {"lattice": "cubic", "L": 6}, "plaquette", "square"),
    ],
)
def test_cell_graphs_cost_about_as_much_as_on_the_built_in_lattice(name, values, member, found):
    model = model_of(name, **values)
    built_in = move_of([graphs(member), Local()], preferring("lattice", model))
    of_file = move_of([graphs(found), Local()], preferring("lattice", shuffled(model)))
    assert isinstance(of_file, RenumberedMove)
    assert (of_file.engine, of_file.sweeps_per_step) == ("lattice", built_in.sweeps_per_step)
    assert of_file.sweep_price < 1.5 * built_in.sweep_price


@pytest.mark.parametrize(
    ("name", "values", "algorithm"),
    [
        ("plaquette-ising", {}, "hubbard-stratonovich"),
        ("fully-frustrated", {"T": 1}, "kandel-domany"),
    ],
)
def test_features_cost_about_as_much_as_on_the_built_in_lattice(name, values, algorithm):
    model = model_of(name, **values)
    built_in, of_file = move_of(algorithm, model), move_of(algorithm, shuffled(model))
    assert of_file.engine == "lattice"
    assert of_file.sweep_price < 1.5 * built_in.sweep_price


def test_pairs_of_cells_that_differ_only_in_order_are_one_kind():
    model = shuffled(model_of("plaquette-ising", L=8))
    (machine,) = machines_of(graphs("square-pair"), model)
    (units,) = renumbered_machine(machine, machine.layout).unit_groups
    assert len(units.probabilities) == 2  # the pairs along x, and those along y


def test_only_regular_packings_follow_the_lattice():
    """The other packings number the units whose weights an algorithm file may list."""
    model = shuffled(model_of("ising", lattice="cubic", L=6))
    assert [len(cells) for cells in model.packings("square", regular=True)] == [108] * 6
    for cells in model.packings("square"):
        assert (np.diff(RowIndex.of(model.cells["square"]).find(cells)) > 0).all()


def random_layout(n_spins):
    rng = np.random.default_rng(1)
    return Layout(Grid(rng.permutation(n_spins), (True,)), rng.choice([-1, 1], n_spins))


PASSING_DOWN = [Layer(features=LinkSum())]
PER_CELL = [Layer(features=Conjunction(), member="plaquette:01+23", draw="cell")]


@pytest.mark.parametrize("engine", ["general", "lattice"])
@pytest.mark.parametrize(
    ("name", "values", "rule"),
    [
        ("ising", {"h": 0.3, "T": 2.5}, [MultiCluster(), Local()]),
        ("ising", {"h": 0.3, "T": 2.5}, graphs("plaquette")),
        ("j1-j2", {}, graphs("plaquette", antithetic=0.9)),
        ("j1-j2", {}, graphs("plaquette", SingleCluster)),
        ("plaquette-ising", {}, MultiCluster(layers=PASSING_DOWN, antithetic=0.5)),
        ("plaquette-ising", {}, MultiCluster(layers=PER_CELL, bonds=0.5)),
        ("plaquette-ising", {}, MultiCluster(layers=PER_CELL, antithetic=0.9)),
    ],
)
def test_moves_are_exact_in_any_layout(monkeypatch, name, values, rule, engine):
    """A random layout stands for the worst guess. Each test has false alarms at the rate 1e-4."""
    model = small_model(name, **values)
    layout = random_layout(model.n_spins)
    for module in ("bmexplore.machine.remainder", "bmexplore.engines.choice"):
        monkeypatch.setattr(f"{module}.layout_of", lambda model: layout)
    move = move_of(rule, preferring(engine, model))
    assert isinstance(move, RenumberedMove)
    check = distribution(move, model, replicas=5000)
    assert check.passed, check.detail


def test_a_move_in_a_wrong_gauge_is_rejected():
    model = small_model("j1-j2")
    layout = random_layout(model.n_spins)
    (machine,) = machines_of(graphs("plaquette"), model)
    inner = all_clusters(renumbered_machine(machine, layout))
    one_sign_off = Layout(layout.grid, layout.signs * np.append(-1, np.ones(model.n_spins - 1)))
    assert not distribution(RenumberedMove(inner, one_sign_off), model, replicas=5000).passed


def test_measurements_are_those_of_the_users_model():
    model = shuffled(model_of("plaquette-ising", L=10))
    states = np.random.default_rng(1).choice(np.array([-1, 1], np.int8), (2, 11, model.n_spins))
    general = Observables(preferring("general", model)).measure(states)
    renumbered = Observables(preferring("lattice", model)).measure(states)
    for key, series in general.items():
        assert renumbered[key] == pytest.approx(series, abs=1e-12)
    energies = -log_weights(model, states[0]) / model.beta / model.n_spins
    assert renumbered["energy"] == pytest.approx(energies)


def test_recorded_states_are_those_of_single_steps():
    model = shuffled(model_of("ising", L=10))
    move = move_of([SingleCluster(), Local()], model)
    state = move.start(np.random.default_rng(1))
    twin = copy.deepcopy(state)
    spins, twin_spins = np.ones((2, model.n_spins), np.int8)
    rows = np.empty((11, model.n_spins), np.int8)
    move.record(state, spins, 2, rows)
    for row in rows:
        move.advance(twin, twin_spins, 2)
        assert np.array_equal(row, twin_spins)
    assert np.array_equal(spins, twin_spins)
    with pytest.raises(InputError, match="must all be"):
        move.advance(state, np.zeros_like(spins), 1)


def test_a_graph_that_is_ordered_for_locality_still_runs_in_batches(monkeypatch):
    monkeypatch.setattr("bmexplore.model.layout._FEWEST_SITES_FOR_LOCALITY", 1000)
    model = shuffled(model_of("edwards-anderson", L=48, couplings="gaussian", T=1))
    sites = layout_of(model).terms(model.terms["link"]).sites
    assert (sites[:, 1] - sites[:, 0]).max() < 5 * 48
    move = move_of("metropolis", model)
    states = [move.start(np.random.default_rng(seed)) for seed in range(3)]
    twins = copy.deepcopy(states)
    spins = np.random.default_rng(1).choice(np.array([-1, 1], np.int8), (3, model.n_spins))
    twin_spins = spins.copy()
    rows, twin_rows = np.empty((2, 3, 5, model.n_spins), np.int8)
    move.record_batch(states, spins, 4, rows)
    move.advance_batch(states, spins, 3)
    for twin, own_spins, own_rows in zip(twins, twin_spins, twin_rows, strict=True):
        move.record(twin, own_spins, 4, own_rows)
        move.advance(twin, own_spins, 3)
    assert np.array_equal(rows, twin_rows)
    assert np.array_equal(spins, twin_spins)


def test_states_and_clamps_are_in_the_users_gauge():
    """At T = 0.1 a ferromagnet keeps a ground state, which in a gauge is no uniform state."""
    model = dataclasses.replace(shuffled(model_of("ising", L=10)), beta=10.0)
    layout = layout_of(model)
    ground_state = layout.outward.signs
    for clamp in (None, {model.labels[7]: int(ground_state[7])}):
        sampler = bmexplore.Sampler(
            model, None, "metropolis", initial=ground_state, clamp=clamp, seed=1, jobs=1
        )
        sampler.advance(3)
        assert (sampler.states == ground_state).all()


def test_a_checkpoint_continues_bit_for_bit(tmp_path):
    model = shuffled(model_of("ising", L=10))
    algorithm = bmexplore.Algorithm([graphs("square:packed", antithetic=0.9)])
    sampler = bmexplore.Sampler(model, None, algorithm, seed=1, jobs=1)
    sampler.advance(5)
    sampler.save(tmp_path / "chains.npz")
    resumed = bmexplore.Sampler.load(tmp_path / "chains.npz", target=model, jobs=1)
    for each in (sampler, resumed):
        each.advance(5)
    assert np.array_equal(sampler.states, resumed.states)
