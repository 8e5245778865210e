"""Cluster updates on sites with many values, against exact enumeration."""

import dataclasses
import itertools
import pickle

import numpy as np
import pytest

from bmexplore import Feature, FeatureSet, InputError, Layer, Member, Model, NotApplicable, Tables
from bmexplore.sampling.checks import check_ergodicity
from bmexplore.sampling.clusters import ClusterProbe
from bmexplore.sampling.exact import Enumeration
from bmexplore_plugins.features.cell_energy import CellEnergy
from bmexplore_plugins.features.cell_graph import CellGraph
from bmexplore_plugins.features.conjunction import Conjunction
from bmexplore_plugins.features.link_sum import LinkSum
from bmexplore_plugins.features.parity import Parity
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import distribution, model_of, move_of

# Two plaquettes side by side. Some links point backwards, which matters to asymmetric tables.
LINKS = [(0, 1), (2, 1), (3, 4), (4, 5), (0, 3), (4, 1), (2, 5)]
PLAQUETTES = np.array([(0, 1, 4, 3), (1, 2, 5, 4)])
SITES = np.arange(6)[:, None]
REPLICAS = 10_000


def ladder(link, field=None, beta=0.8, **more):
    tables = {"link": Tables(LINKS, link), **more}
    if field is not None:
        tables["field"] = Tables(SITES, field)
    values = range(np.shape(link)[-1])
    return Model(6, beta, {}, {"plaquette": PLAQUETTES}, tables=tables, values=values)


def clock_link(q):
    return -np.cos(2 * np.pi * np.subtract.outer(range(q), range(q)) / q)


def random_tables(*shape):
    return np.random.default_rng(len(shape)).normal(0, 0.7, shape)


def padded():
    """The sites take 2, 3 or 4 values, and some pairs of values are forbidden."""
    field = random_tables(6, 4)
    field[[0, 0, 1, 4], [2, 3, 3, 3]] = np.inf
    link = random_tables(7, 4, 4)
    link[::2, 1, 0] = np.inf
    return ladder(link, field)


def wide_table():
    """One table on seven sites, which forbids a tenth of their states."""
    energies = random_tables(*[3] * 7)
    return Tables([range(7)], np.where(energies > 0.9, np.inf, energies))


S = np.array([-1.0, 0.0, 1.0])
FOUR_EQUAL = -np.einsum("ai,aj,ak,al->ijkl", *[np.eye(3)] * 4)
MODELS = {
    "potts-3": lambda: ladder(-np.eye(3)),
    "potts-4": lambda: ladder(-np.eye(4)),
    "potts-field": lambda: ladder(-np.eye(3), [-0.5, 0, 0]),
    "potts-random": lambda: ladder(
        -np.linspace(0, 2, 7)[:, None, None] * np.eye(3), np.where(np.eye(6, 3), np.inf, S)
    ),
    "antiferromagnet": lambda: ladder(1.5 * np.eye(3)),
    "clock-4": lambda: ladder(clock_link(4)),
    "clock-5": lambda: ladder(clock_link(5)),
    "ashkin-teller": lambda: dataclasses.replace(
        ladder(clock_link(4) - 0.3 * np.eye(4)), symmetries=[(1, 0, 3, 2), (3, 2, 1, 0)]
    ),
    "blume-capel": lambda: ladder(-np.outer(S, S), 0.8 * S**2),
    "random": lambda: ladder(random_tables(7, 3, 3), random_tables(6, 3)),
    "padded": padded,
    "colouring": lambda: ladder(np.where(np.eye(3), np.inf, 0.0), S),
    "no-tables": lambda: Model(3, 1.0, {}, values=range(4)),
    "only-fields": lambda: Model(6, 1.0, {}, tables={"h": Tables(SITES, S)}, values=range(3)),
    "wide": lambda: Model(7, 0.5, {}, tables={"all": wide_table()}, values=range(3)),
    "four-site": lambda: ladder(-0.7 * np.eye(3), plaquette=Tables(PLAQUETTES, FOUR_EQUAL)),
    "two-tables": lambda: ladder(clock_link(4), again=Tables(LINKS, 0.6 * np.eye(4))),
}


class ThreeAlike(FeatureSet):
    """A user's feature set, written for spins. It ties a whole plaquette, fixed sites and all."""

    name = "three-alike"

    def members(self, model):
        assert model.n_values == 2 and not model.tables
        yield Member("plaquette", [Feature(model.cells["plaquette"], self.value)], bias=-1.0)

    @staticmethod
    def value(cell):
        assert set(cell) <= {-1, 1}
        return cell.sign(0, 1) * cell.product(0, 1) + cell.sign(1, 2) * cell.product(1, 2)


def layer(features, member=None, **settings):
    return {"layers": [Layer(features=features(), member=member, **settings)]}


MACHINES = {
    "graphs": layer(CellGraph, "plaquette"),
    "packed": layer(CellGraph, "plaquette:packed", share=0.7),
    "pairs": layer(CellGraph, "plaquette-pair"),
    "parity": layer(Parity, "link", bias=-1.0),
    "raw": {**layer(Parity, "link", weight=0.4, bias=0.0), "bonds": 0, "closure": "accept"},
    "conjunction": layer(Conjunction, "plaquette:01+23", share=0.5, draw="cell"),
    "energy": layer(CellEnergy, share=0.6, bias=0.0),
    "link-sum": layer(LinkSum, weight=0.3),
    "user": layer(ThreeAlike, share=0.5),
    "open": {"bonds": 0.5, "ghost": False},
    "two-layers": {
        "layers": layer(ThreeAlike, share=0.3)["layers"] + layer(CellGraph, "plaquette")["layers"]
    },
}
QUICK_MACHINES = [("graphs", "potts-4"), ("user", "potts-3"), ("open", "blume-capel")]
SLOW_MACHINES = [
    case
    for case in itertools.product(MACHINES, ["potts-3", "blume-capel", "clock-5", "four-site"])
    if case not in [*QUICK_MACHINES, ("pairs", "clock-5")]
] + [
    ("pairs", "potts-random"),
    ("user", "padded"),
    ("packed", "random"),
    ("pairs", "antiferromagnet"),
]


def slow(cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


def assert_exact(algorithm, model):
    move = move_of(algorithm, model)
    check = distribution(move, model, REPLICAS)
    assert check.passed, check.detail
    assert move.sweep_price > 0
    return move


def assert_exact_and_ergodic(algorithm, model):
    move = assert_exact(algorithm, model)
    check = check_ergodicity(move, Enumeration(model), np.random.default_rng(1))
    assert check.passed, check.detail


QUICK_MODELS = ["potts-3", "potts-random", "blume-capel", "padded"]


@pytest.mark.parametrize("algorithm", ["swendsen-wang", "wolff"])
@pytest.mark.parametrize(
    "name", QUICK_MODELS + slow([name] for name in MODELS if name not in QUICK_MODELS)
)
def test_the_textbook_updates_are_exact_and_ergodic(name, algorithm):
    assert_exact_and_ergodic(algorithm, MODELS[name]())


@pytest.mark.parametrize("rule", [MultiCluster, SingleCluster])
@pytest.mark.parametrize("machine, name", QUICK_MACHINES + slow(SLOW_MACHINES))
def test_machines_are_exact(machine, name, rule):
    assert_exact(rule(**MACHINES[machine]), MODELS[name]())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["potts-3", "potts-field", "blume-capel", "padded"])
@pytest.mark.parametrize("machine", [{}, MACHINES["graphs"], MACHINES["user"]])
def test_antithetic_units_and_contrary_flips_are_exact(machine, name):
    assert_exact(MultiCluster(**machine, antithetic=0.9, contrary=0.9), MODELS[name]())


@pytest.mark.parametrize(
    "machine, name",
    [
        ({}, "ashkin-teller"),
        *slow(itertools.product([MACHINES["packed"], MACHINES["user"]], ["potts-3", "padded"])),
    ],
)
def test_reflections_in_turn_are_exact_and_ergodic(machine, name):
    assert_exact_and_ergodic(SingleCluster(**machine, reflections="in-turn"), MODELS[name]())


@pytest.mark.slow
@pytest.mark.parametrize("rule", [MultiCluster, SingleCluster])
@pytest.mark.parametrize("machine", ["graphs", "packed"])
@pytest.mark.parametrize("name", ["padded", "colouring", "potts-random"])
def test_cell_graphs_take_forbidden_states(name, machine, rule):
    assert_exact_and_ergodic(rule(**MACHINES[machine]), MODELS[name]())


def test_schedules_of_mixtures_are_exact():
    rules = [SingleCluster(**MACHINES["packed"]), MultiCluster(antithetic=0.5), Local()]
    assert_exact(rules, MODELS["potts-3"]())


@pytest.mark.parametrize(
    "algorithm, name",
    [("swendsen-wang", "potts-3"), ("wolff", "potts-4"), ("swendsen-wang", "blume-capel")],
)
def test_a_move_for_a_slightly_wrong_temperature_is_rejected(algorithm, name):
    model = MODELS[name]()
    wrong = move_of(algorithm, dataclasses.replace(model, beta=1.08 * model.beta))
    assert not distribution(wrong, model, REPLICAS).passed


def cold_potts(q, **more):
    """A state of one colour is then one cluster."""
    model = model_of("potts", L=4, q=q, T=0.01, **more)
    return model, np.zeros(model.n_spins, np.int8)


def transitions(move, spins, q):
    """Return how often one step takes site 0 from each value to each other."""
    out = np.empty((6000, len(spins)), np.int8)
    move.record(move.start(np.random.default_rng(1)), spins, 1, out)
    counts = np.zeros((q, q))
    np.add.at(counts, (out[:-1, 0], out[1:, 0]), 1)
    return counts / counts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("q", [3, 4])
def test_potts_clusters_take_the_textbook_colours(q):
    model, spins = cold_potts(q)
    fresh = transitions(move_of("swendsen-wang", model), spins, q)
    assert np.allclose(fresh, 1 / q, atol=0.05)
    always_another = transitions(move_of("wolff", model), spins, q)
    assert np.allclose(always_another, (1 - np.eye(q)) / (q - 1), atol=0.05)


def test_potts_clusters_take_fresh_colours_in_a_field():
    model, spins = cold_potts(3, h=0.01 * np.log(2) / 16)
    assert np.allclose(
        transitions(move_of("swendsen-wang", model), spins, 3), [0.5, 0.25, 0.25], atol=0.05
    )


@pytest.mark.parametrize(
    "rule",
    [
        MultiCluster(antithetic=0.9),
        SingleCluster(),
        MultiCluster(**MACHINES["user"], antithetic=0.9),
    ],
)
def test_a_copy_of_a_state_continues_bit_for_bit(rule):
    model = MODELS["potts-3"]()
    move, spins = move_of(rule, model), np.zeros(6, np.int8)
    state = move.start(np.random.default_rng(1))
    move.advance(state, spins, 5)
    copied_state, copied_spins = pickle.loads(pickle.dumps((state, spins)))
    out = np.empty((2, 50, 6), np.int8)
    move.record(state, spins, 1, out[0])
    move_of(rule, model).record(copied_state, copied_spins, 1, out[1])
    assert (out[0] == out[1]).all()


@pytest.mark.parametrize(
    "algorithm", ["swendsen-wang", "wolff", [MultiCluster(bonds=0.5), Local()]]
)
@pytest.mark.parametrize("value", [-1, 3])
def test_a_value_that_does_not_exist_is_refused(algorithm, value):
    move = move_of(algorithm, MODELS["potts-3"]())
    with pytest.raises(InputError, match="indices"):
        move.advance(move.start(np.random.default_rng(1)), np.full(6, value, np.int8), 8)


def test_settings_that_cannot_work_say_why():
    with pytest.raises(NotApplicable, match="unused in a model of two values"):
        move_of(SingleCluster(reflections="in-turn"), model_of("ising", L=4))
    with pytest.raises(NotApplicable, match="for each unit needs a model of two values"):
        move_of(MultiCluster(**layer(Parity, "link", bias=(0.0,) * 7)), MODELS["potts-3"]())
    with pytest.raises(NotApplicable, match=r"entries for 6 sites of 16 values .* the limit is"):
        move_of(MultiCluster(**MACHINES["pairs"]), ladder(-np.eye(16)))


@pytest.mark.parametrize("machine", [{}, MACHINES["graphs"]])
def test_clusters_are_labelled_within_a_reflections_orbits(machine):
    model = model_of("potts", L=8, q=4, T=0.1)
    spins = np.repeat(np.arange(4, dtype=np.int8), 16)
    labels = ClusterProbe(MultiCluster(**machine), model, np.random.default_rng(1)).labels(spins)
    assert np.array_equal(labels, np.repeat([0, 16, 32, 48], 16))
