"""The lattice engine against the general engine, at sizes past enumeration.

Every `assert_exact` in the other files runs both engines against enumeration.
"""

import dataclasses
import math

import numba
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

from bmexplore import Layer, Model, Terms
from bmexplore.engines.choice import choose_engine
from bmexplore.engines.lattice import kernel_runs, prices
from bmexplore.engines.lattice.circuits import CircuitBuilder
from bmexplore.engines.lattice.kernel_circuit import count_states
from bmexplore.engines.single_clusters import ONE_CLUSTER
from bmexplore.engines.tasks import LocalSweepTask, SumsTask
from bmexplore.kernels.random import ALWAYS, RandomStream
from bmexplore.model.model import negative_energy
from bmexplore.sampling.observables import Observables
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.runs import run_chains
from bmexplore.sampling.summary import summarise
from bmexplore_plugins import Conjunction, LinkSum
from bmexplore_plugins.rules import MultiCluster, SingleCluster
from helpers import assert_exact, model_of, move_of, preferring, small_model

ENGINES = ("general", "lattice")
#: Rows shorter than a word, of whole words, and neither; and more words than a register holds.
SHAPES = [
    ("ising", {"L": 7}),
    ("ising", {"L": 64}),
    ("ising", {"L": 131}),
    ("ising", {"L": 200, "lattice": "chain"}),
    ("ising", {"L": 21, "lattice": "triangular", "J": -1}),
    ("ising", {"L": 13, "lattice": "honeycomb"}),
    ("ising", {"L": 9, "lattice": "cubic"}),
    ("ising", {"L": 20, "h": 0.3}),
    ("j1-j2", {"L": 30}),
    ("plaquette-ising", {"L": 18, "K": -0.3}),
    ("edwards-anderson", {"L": 33}),
    # These are large enough for a local sweep to fold its colours.
    ("j1-j2", {"L": 128}),
    ("plaquette-ising", {"L": 126}),
    ("ising", {"L": 24, "lattice": "cubic"}),
]


def built(algorithm, model, engine):
    move = move_of(algorithm, preferring(engine, model))
    assert move.engine == engine
    return move


def random_spins(model, rng, up=0.5):
    return np.where(rng.random(model.n_spins) < up, 1, -1).astype(np.int8)


def cold_clusters(model, spins):
    """At T → 0 every satisfied term is tied. The ghost is the last site."""
    pairs = []
    for terms in model.terms.values():
        tied = terms.sites[terms.couplings * spins[terms.sites].prod(axis=1) > 0]
        ends = np.full(len(tied), model.n_spins) if terms.order % 2 else tied[:, 0]
        pairs += [(column, ends) for column in tied.T]
    rows, columns = np.concatenate(pairs, axis=1)
    graph = sparse.coo_array((np.ones(len(rows)), (rows, columns)), (model.n_spins + 1,) * 2)
    return connected_components(graph, directed=False)[1]


@pytest.mark.parametrize(("name", "values"), SHAPES)
def test_the_clusters_are_the_connected_components(name, values):
    model, rng = model_of(name, T=1e-3, **values), np.random.default_rng(1)
    move, start = built("swendsen-wang", model, "lattice"), random_spins(model, rng, 0.55)
    state, flips = move.start(rng), np.zeros((48, model.n_spins + 1), bool)
    for row in flips:
        spins = start.copy()
        move.advance(state, spins, 1)
        row[:-1] = spins != start
    # Two sites are in one cluster if and only if all 48 decisions agree.
    found, due = np.unique(flips, axis=1, return_inverse=True)[1], cold_clusters(model, start)
    assert len(set(found)) == len(set(due)) == len(set(zip(found, due, strict=True)))


@pytest.mark.parametrize(
    ("deposit", "list_runs", "whole_runs"),
    [
        (kernel_runs.deposit, kernel_runs.list_runs, kernel_runs.whole_runs),
        (
            numba.njit(kernel_runs.plain_deposit),
            numba.njit(kernel_runs.plain_list_runs),
            numba.njit(kernel_runs.plain_whole_runs),
        ),
    ],
    ids=["this CPU", "any CPU"],
)
def test_runs_are_listed_and_flipped_alike_with_and_without_special_instructions(
    deposit, list_runs, whole_runs
):
    @numba.njit
    def all_three(out, sites, starts):
        list_runs(out, 3, sites, starts, 1000)
        return deposit(sites, starts), whole_runs(sites, ~starts)

    rng = np.random.default_rng(1)
    for densities in rng.choice([0, 0.1, 0.5, 0.9, 1], (200, 2, 1)):
        sites, starts = bits = rng.random((2, 64)) < densities
        out = np.zeros(3 + 64, np.uint32)
        deposited, filled = all_three(out, *np.packbits(bits, bitorder="little").view(np.uint64))
        assert out[: 3 + sites.sum()].tolist() == [0, 0, 0, *(1000 + np.cumsum(starts)[sites])]
        places = np.flatnonzero(starts)[sites[: starts.sum()]]
        assert deposited == sum(1 << int(place) for place in places)
        places = np.flatnonzero(np.isin(np.cumsum(starts), np.cumsum(starts)[sites]))
        assert filled == sum(1 << int(place) for place in places)


@pytest.mark.parametrize(("name", "values"), [each for each in SHAPES if "h" not in each[1]])
def test_a_single_cluster_is_one_whole_component(name, values):
    model, rng = model_of(name, T=1e-3, **values), np.random.default_rng(1)
    move = built("wolff", model, "lattice")
    move.step_size = ONE_CLUSTER
    state = move.start(rng)
    for _ in range(30):
        start = random_spins(model, rng, 0.6)
        spins, labels = start.copy(), cold_clusters(model, start)[:-1]
        work = move.advance(state, spins, 1)
        flipped = spins != start
        assert np.array_equal(flipped, labels == labels[flipped.argmax()])
        assert work.sweeps == flipped.mean()


@pytest.mark.parametrize(
    ("name", "values"),
    [("ising", {"L": 150}), ("j1-j2", {"L": 128}), ("ising", {"L": 40, "lattice": "cubic"})],
)
def test_a_cluster_of_any_size_is_whole_where_a_window_is_drawn_first(name, values, monkeypatch):
    """Stripes of random widths give clusters that end inside, at and beyond the window's edge."""
    monkeypatch.setattr(prices, "window_pays", lambda circuit, part_drawn: True)
    model, rng = model_of(name, T=1e-3, **values), np.random.default_rng(1)
    move = built("wolff", model, "lattice")
    move.step_size = ONE_CLUSTER
    assert move._plan.window.n_words < model.n_spins / 64 / 3
    state = move.start(rng)
    start = np.where(np.cumsum(rng.random(model.n_spins) < 30 / model.n_spins) % 2, 1, -1)
    start = (start * random_spins(model, rng, 0.8)).astype(np.int8)
    labels = cold_clusters(model, start)[:-1]
    for _ in range(300):
        spins = start.copy()
        move.advance(state, spins, 1)
        flipped = spins != start
        assert np.array_equal(flipped, labels == labels[flipped.argmax()])


@pytest.mark.parametrize("algorithm", ["metropolis", "gibbs"])
@pytest.mark.parametrize(("name", "values"), SHAPES)
def test_a_quench_is_the_same_on_both_engines(name, values, algorithm):
    """With a small field no flip is free, so at T → 0 nothing is left to chance."""
    lattice = model_of(name, T=1e-4, **values)
    field = Terms(np.arange(lattice.n_spins)[:, None], 0.01)
    model = Model(lattice.n_spins, lattice.beta, {**lattice.terms, "tilt": field})
    results = []
    for engine in ENGINES:
        rng, move = np.random.default_rng(1), built(algorithm, model, engine)
        spins = random_spins(model, rng)
        results.append((move.advance(move.start(rng), spins, 3), spins.tolist()))
    assert results[0] == results[1]


@pytest.mark.parametrize(("name", "values"), [*SHAPES, ("fully-frustrated", {"L": 10})])
def test_measurements_are_the_same_on_both_engines(name, values):
    model, rng = model_of(name, T=1, **values), np.random.default_rng(1)
    states = rng.choice(np.array([-1, 1], np.int8), (2, 5, model.n_spins))
    general = Observables(preferring("general", model)).measure(states)
    lattice = Observables(preferring("lattice", model)).measure(states)
    task = SumsTask([negative_energy(model)], model.n_spins)
    assert choose_engine(task, "lattice").engine == "lattice"
    for key, series in general.items():
        assert lattice[key] == pytest.approx(series, abs=1e-12)


OPPOSITE = [Layer(features=Conjunction(), member="plaquette:01+23")]
CONTRARY = {"antithetic": 0.98, "contrary": 0.98}


@pytest.mark.parametrize(
    "rule",
    [
        MultiCluster(layers=OPPOSITE, **CONTRARY),
        MultiCluster(layers=[Layer(features=LinkSum())], **CONTRARY),
        SingleCluster(layers=OPPOSITE),
    ],
)
@pytest.mark.slow
def test_both_engines_have_the_same_averages_and_tau(rule):
    """Nine comparisons at four errors: a false alarm has probability 6e-4."""
    model, seed = model_of("plaquette-ising", L=12), np.random.SeedSequence(1)
    a, b = (
        summarise(run_chains(model, built(rule, model, engine), Plan(steps=25_000), seed)).as_row()
        for engine in ENGINES
    )
    for key in ("energy", "order", "tau_energy"):
        assert abs(a[key] - b[key]) < 4 * math.hypot(a[f"{key}_err"], b[f"{key}_err"]), key


@pytest.mark.parametrize("threshold", [2**19 + 5, 2**23 - 1, 2**23, 2**30 + 2**22, ALWAYS - 2**20])
def test_a_draw_keeps_the_low_bits_of_its_threshold(threshold):
    """To drop or swap two classes' low bits would move a count by over 30 errors."""
    circuit, even = CircuitBuilder(2**15), int("01" * 2**14, 2)
    circuit.begin_stage()
    classes = {threshold: circuit.constant(even), 2**21: circuit.constant(2 * even)}
    drawn = circuit.draw(classes)
    for counter, sites in enumerate(classes.values()):
        circuit.count(circuit.select(sites, drawn), counter)
    counts, states = np.empty((4096, 2), np.int64), np.ones((4096, 2**15), np.int8)
    finished, stream = circuit.finish(), RandomStream.seeded(np.random.default_rng(1))
    count_states(finished.tables, stream, finished.new_scratch(), states, counts)
    for key, total in zip(classes, counts.sum(axis=0), strict=True):
        assert stats.binomtest(total, 2**26, key / ALWAYS).pvalue > 1e-5


@pytest.mark.parametrize("algorithm", ["swendsen-wang", "wolff", "metropolis"])
def test_open_boundaries_and_missing_terms(algorithm):
    full = small_model("plaquette-ising", T=3)
    terms = {key: Terms(each.sites[1:-2], each.couplings[1:-2]) for key, each in full.terms.items()}
    move = assert_exact(algorithm, Model(full.n_spins, full.beta, terms))
    assert move.engine == "lattice"


def test_the_engine_follows_the_structure_and_not_the_name():
    lattice, rng = model_of("ising", L=48), np.random.default_rng(1)
    links = lattice.terms["link"].sites

    def on_lattice(sites, couplings=1.0, algorithm="swendsen-wang", beta=lattice.beta):
        model = Model(lattice.n_spins, beta, {"edge": Terms(sites, couplings)})
        return move_of(algorithm, model).engine == "lattice"

    assert on_lattice(links[np.argsort(links[:, 0], kind="stable")])
    assert on_lattice(links, rng.choice([-1, 1], len(links)))
    assert on_lattice(links, algorithm="wolff")
    assert not on_lattice(links, algorithm="wolff", beta=0.1)
    assert not on_lattice(links, rng.standard_normal(len(links)))
    assert on_lattice(rng.permutation(lattice.n_spins)[links])
    random_links = rng.integers(lattice.n_spins, size=links.shape)
    assert not on_lattice(random_links[random_links[:, 0] != random_links[:, 1]])


def test_a_preferred_engine_wins_at_any_price_and_otherwise_the_cheaper():
    for size, cheaper in [(3, "general"), (64, "lattice")]:
        task = LocalSweepTask(model_of("ising", L=size), heat_bath=False)
        offers = [choose_engine(task, engine) for engine in ENGINES]
        assert [offer.build().engine for offer in offers] == list(ENGINES)
        assert min(offers, key=lambda offer: offer.price).engine == cheaper
        assert choose_engine(task, None).engine == cheaper


@pytest.mark.parametrize(
    ("algorithm", "model"),
    [
        ("wolff", model_of("ising", L=16, T=2, h=0.1)),
        (MultiCluster(bonds=0.5), model_of("ising", L=16)),
        ("metropolis", model_of("edwards-anderson", L=16, T=1, couplings="gaussian")),
    ],
    ids=["a single cluster with a ghost", "an open remainder", "too many patterns"],
)
def test_what_the_lattice_engine_cannot_run_goes_to_the_general_engine(algorithm, model):
    assert move_of(algorithm, preferring("lattice", model)).engine == "general"


def test_a_circuit_with_too_many_gates_goes_to_the_general_engine(monkeypatch):
    model = preferring("lattice", model_of("plaquette-ising", L=8))
    algorithms = ["metropolis", "wolff", "hubbard-stratonovich"]
    assert {move_of(each, model).engine for each in algorithms} == {"lattice"}
    monkeypatch.setattr("bmexplore.engines.lattice.circuits.MAX_GATES", 20)
    assert {move_of(each, model).engine for each in algorithms} == {"general"}


def test_a_combination_names_its_distinct_engines():
    model = preferring("lattice", model_of("ising", L=8))
    rules = [MultiCluster(), MultiCluster(bonds=0.5), SingleCluster()]
    assert move_of(rules, model).engine == "lattice+general"
    opaque = dataclasses.replace(model, log_weight=lambda spins: 0.0)
    assert move_of("metropolis", opaque).engine == "python"
    assert move_of("swendsen-wang", opaque).engine == "lattice"


def test_the_preference_reaches_the_proposal_of_a_learned_rule():
    for engine in ENGINES:
        assert move_of("self-learning", preferring(engine, small_model("ising"))).engine == engine
