"""Parallel tempering and replica clusters, against enumeration and a transfer matrix."""

import dataclasses
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import bmexplore as bm
from bmexplore.sampling.exact import Enumeration
from bmexplore.storage.algorithm_files import algorithm_text, moves_text
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from bmexplore_plugins.tempering import ParallelTempering, ReplicaClusters, kernels
from bmexplore_plugins.tempering.moves import LaneTempering, WrappedTempering
from bmexplore_plugins.tempering.pilots import random_words
from bmexplore_plugins.tempering.tables import term_tables
from bmexplore_plugins.tempering.traffic import judge, new_traffic
from helpers import assert_close, distribution, model_of, move_of, one_row
from planar_models import planar_model
from transfer_matrix import OpenGlass

slow = pytest.mark.slow
GLASS = {"L": 6, "T": 0.8, "couplings": "gaussian"}
TWO_SWEEPS = (Local(), Local(method="gibbs"))


def random_model(orders, n_spins=8, beta=1.0):
    rng = np.random.default_rng(1)
    terms = {
        f"order{k}": bm.Terms(
            [rng.permutation(n_spins)[:k] for _ in range(9)], rng.normal(0, 0.5, 9)
        )
        for k in orders
    }
    return bm.Model(n_spins, beta, terms)


def energies_of(model, states):
    return -sum(states[..., each.sites].prod(-1) @ each.couplings for each in model.terms.values())


def unpacked(words, n_lanes):
    """The spins of each lane, shaped (..., lane, site)."""
    return 1 - 2 * ((words[..., None, :-1] >> np.arange(n_lanes)[:, None]) & 1)


def run(algorithm, model, steps, seed=1):
    """Return the states of one chain, and its move's diagnostics."""
    move = algorithm if isinstance(algorithm, bm.Move) else move_of(algorithm, model)
    state = move.start(np.random.default_rng(seed))
    spins, out = np.ones(model.n_spins, np.int8), np.empty((steps, model.n_spins), np.int8)
    move.burn(state, spins, steps // 10)
    move.reset_diagnostics(state)
    move.record(state, spins, 1, out)
    return out, move.diagnostics([state])


MODELS = {
    "even torus": lambda: model_of("edwards-anderson", L=4, T=1.2),
    "odd torus": lambda: model_of("edwards-anderson", L=3, T=1, couplings="gaussian"),
    "open edges": lambda: OpenGlass.random(3, "gaussian").model(0.8),
    "cold": lambda: OpenGlass.random(3).model(0.25),
    "shuffled and gauged": lambda: planar_model("triangular", 3, 4, T=0.8, glass=True),
    "triangular in a field": lambda: model_of(
        "ising", L=3, T=1.5, J=-1, h=0.5, lattice="triangular"
    ),
    "ring": lambda: model_of("ising", L=8, beta=0.5, lattice="chain"),
    "any graph with fields": lambda: random_model((1, 2)),
}


@pytest.mark.parametrize(
    "algorithm", [pytest.param("tempering:rounds=1", marks=slow), "houdayer:rounds=1"]
)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "odd torus" else slow) for name in MODELS]
)
def test_keeps_the_exact_distribution(algorithm, name):
    model = MODELS[name]()
    check = distribution(move_of(algorithm, model), model, 10_000)
    assert check.passed, check.detail


@slow
@pytest.mark.parametrize(
    ("rule", "orders"),
    [
        (ParallelTempering(), (1, 2, 3, 5)),
        (ParallelTempering(moves=Local(method="gibbs"), temperatures=(3, 0.7)), (1, 2, 4)),
        (ParallelTempering(moves=MultiCluster(antithetic=0.9), count=2), (1, 2, 3)),
        (ReplicaClusters(count=64, rounds=1), (2,)),
        (ReplicaClusters(count=1, rounds=1), (1, 2)),
        (ReplicaClusters(moves=TWO_SWEEPS, temperatures=(0.7,), rounds=1), (1, 2)),
    ],
)
def test_keeps_the_distribution_around_any_rule_and_on_any_ladder(rule, orders):
    model = random_model(orders)
    check = distribution(move_of(rule, model), model, 5000)
    assert check.passed, check.detail


@slow
def test_passes_verify():
    table = bm.verify("edwards-anderson", {"T": 0.5}, ["houdayer"], seed=1, jobs=1)
    assert set(table["status"]) == {"passed"}


@slow
def test_clusters_of_agreeing_sites_are_rejected_in_a_field():
    model = random_model((1, 2))
    ladder = ReplicaClusters(count=1, rounds=1)._ladder(model)
    wrong = dataclasses.replace(ladder, settings=ladder.settings._replace(is_symmetric=True))
    assert not distribution(LaneTempering(wrong), model, 10_000).passed


@slow
@pytest.mark.parametrize("factor", [1, 0.9])
def test_the_energy_shows_a_swap_whose_exponent_is_a_tenth_off(factor):
    """The ladder's energies decide only the swaps, so scaling them leaves the sweeps exact."""
    model = model_of("ising", L=4, T=2.269)
    ladder = ParallelTempering(temperatures=(3.5,))._ladder(model)
    tables = ladder.tables._replace(closing_coupling=factor * ladder.tables.closing_coupling)
    states, _ = run(LaneTempering(dataclasses.replace(ladder, tables=tables)), model, 400_000)
    batches = energies_of(model, states).reshape(100, -1).mean(axis=1) / 16
    errors = abs(batches.mean() + 1.565769) / (batches.std(ddof=1) / 10)
    assert (errors < 4) == (factor == 1)


def test_a_sweep_returns_the_energy_of_every_lane():
    model = random_model((1, 2, 3, 5), n_spins=12)
    words = random_words(np.random.default_rng(1), 1, 12)[0]
    betas, random = np.linspace(2, 0.1, 64), np.ones(1, np.uint64)
    energies = kernels.sweep(term_tables(model), betas, False, random, words)
    assert energies == pytest.approx(energies_of(model, unpacked(words, 64)), abs=1e-12)


def test_clusters_are_flipped_whole_in_both_replicas_and_half_the_time():
    model = model_of("edwards-anderson", L=8, T=1)
    links = model.terms["link"].sites
    words = random_words(np.random.default_rng(1), 2, 64)
    before = unpacked(words, 64)
    kernels.flip_clusters(term_tables(model), 64, False, np.ones(1, np.uint64), words)
    flipped, flipped_too = unpacked(words, 64) != before
    assert (flipped == flipped_too).all()
    decisions = []
    for differs, is_flipped in zip(before[0] != before[1], flipped, strict=True):
        assert not is_flipped[~differs].any()
        inside = links[differs[links].all(axis=1)]
        assert (is_flipped[inside[:, 0]] == is_flipped[inside[:, 1]]).all()
        _, labels = connected_components(coo_array((np.ones(len(inside)), inside.T), (64, 64)))
        _, firsts = np.unique(labels[differs], return_index=True)
        decisions += list(is_flipped[differs][firsts])
    assert abs(np.mean(decisions) - 0.5) < 4 * 0.5 / math.sqrt(len(decisions))


@pytest.mark.parametrize("moves", [(Local(),), pytest.param((SingleCluster(),), marks=slow)])
def test_swaps_are_decided_on_the_total_energy(moves):
    rule = ParallelTempering(moves=moves, temperatures=(3.5,), rounds=10)
    _, diagnostics = run(rule, model_of("ising", L=4, T=1.5), 4000)
    # The error of 20,000 offers is 0.002, and about 0.003 with their correlations.
    assert diagnostics.curves["swap_rate"].iloc[0] == pytest.approx(0.0820, abs=0.012)


@pytest.mark.parametrize("name", ["tempering", pytest.param("houdayer", marks=slow)])
def test_each_row_has_its_own_temperature_whatever_the_order_of_the_ladder(name):
    values = {"L": 4, "T": [3.5, 1.5, 2.269]}
    algorithm = f"{name}:temperatures=3.5/1.5/2.269"
    table = bm.compare("ising", values, [algorithm], steps=4000, seed=1, jobs=1).set_index("T")
    for temperature, energy in {3.5: -0.776150, 1.5: -1.950643, 2.269: -1.565769}.items():
        row = table.loc[temperature]
        assert row["status"] == "ok"
        assert "over 3 temperatures" in row["note"]
        assert_close(row, "energy", energy)


def test_the_work_of_every_replica_counts():
    model = model_of("edwards-anderson", **GLASS)
    for algorithm, sweeps in [("tempering:count=5", 4 * 5), ("houdayer:count=5", (4 + 1) * 10)]:
        move = move_of(algorithm, model)
        work = move.advance(move.start(np.random.default_rng(1)), np.ones(36, np.int8), 3)
        assert work.sweeps == 3 * move.sweeps_per_step == 3 * sweeps


def test_a_run_without_round_trips_is_not_ok_although_its_observables_mix():
    values = {"L": 10, "T": 5}
    assert one_row("ising", values, "tempering:count=1", steps=2000)["status"] == "ok"
    row = one_row("ising", values, "tempering:temperatures=1", steps=2000)
    assert row["status"] == "too-short"
    assert "0.0 round trips per replica" in row["note"]


def test_one_trapped_replica_is_a_veto():
    traffic = new_traffic(np.random.default_rng(1), 1, 3)
    for trips, is_trusted in [([10, 10, 10], True), ([9, 10, 10], False), ([99, 99, 1], False)]:
        traffic.round_trips[:] = trips
        assert (judge(np.array([1, 2, 3]), [traffic]).shortfall <= 1) == is_trusted


def test_free_replicas_make_a_round_trip_in_twice_as_many_rounds_as_there_are_temperatures():
    _, diagnostics = run("tempering:temperatures=2/3/4/5,rounds=1", bm.Model(3, 1.0, {}), 1000)
    assert set(diagnostics.curves["round_trips"]) <= {99, 100}


def test_a_tuned_ladder_has_even_swap_rates_on_a_shuffled_and_gauged_glass_too():
    model = model_of("edwards-anderson", L=12, T=0.7, couplings="gaussian")
    rng = np.random.default_rng(1)
    links, gauge = model.terms["link"], rng.choice([-1, 1], 144)
    terms = bm.Terms(
        rng.permutation(144)[links.sites], links.couplings * gauge[links.sites].prod(1)
    )
    for each in (model, bm.Model(144, model.beta, {"link": terms})):
        _, diagnostics = run("houdayer", each, 1000)
        assert diagnostics.curves["swap_rate"].between(0.4, 0.7).all()
        assert diagnostics.shortfall < 1


@pytest.mark.parametrize(
    "rule",
    [
        ReplicaClusters(),
        pytest.param(ReplicaClusters(moves=TWO_SWEEPS, count=3), marks=slow),
        pytest.param(ParallelTempering(count=70), marks=slow),
    ],
)
def test_a_sampler_continues_from_a_checkpoint_bit_for_bit(rule):
    def new_sampler():
        clamp = {0: [1, -1]}
        return bm.Sampler("edwards-anderson", GLASS, rule, chains=2, clamp=clamp, seed=1, jobs=1)

    unbroken, broken = new_sampler(), new_sampler()
    unbroken.advance(12)
    broken.advance(5)
    broken.save("run.npz")
    broken = bm.Sampler.load("run.npz", jobs=1)
    broken.advance(7)
    first, second = (sampler.sample(20, states=True) for sampler in (unbroken, broken))
    assert (first.states == second.states).all()
    assert first.table["note"][0] == second.table["note"][0]
    assert (first.states[:, :, 0] == [[1], [-1]]).all()


@slow
@pytest.mark.parametrize("algorithm", ["tempering", "houdayer"])
def test_a_sampler_is_right_after_new_states_a_new_temperature_and_a_clamp(algorithm):
    values = {"L": 3, "couplings": "gaussian"}
    sampler = bm.Sampler("edwards-anderson", {**values, "T": 3}, algorithm, seed=1, jobs=1)
    sampler.advance(10)
    sampler.update({"T": 0.9}, clamp={0: 1, 4: -1})
    sampler.states = -sampler.states
    sampler.advance(100)
    row = sampler.sample(5000).table.iloc[0]
    exact = Enumeration(model_of("edwards-anderson", **values, T=0.9))
    allowed = (exact.spins[:, 0] == 1) & (exact.spins[:, 4] == -1)
    assert row["status"] == "ok"
    assert_close(row, "energy", np.average(exact.energy, weights=exact.probability * allowed))


@slow
def test_a_disorder_average_is_not_ok_if_a_sample_lacks_round_trips():
    values = {"L": 12, "T": 5, "disorder_seed": [1, 2]}
    algorithms = ["tempering", "tempering:temperatures=0.5"]
    options = {"average": "disorder_seed", "steps": 6000, "seed": 1, "jobs": 1}
    table = bm.compare("edwards-anderson", values, algorithms, **options)
    assert list(table["status"]) == ["ok", "too-short"]
    assert "ok needs 10 round trips" in table["note"][1]


@slow
def test_a_long_ladder_runs_replica_by_replica_and_is_exact():
    model = model_of("ising", L=4, T=2.269)
    # The model's own temperature is past the first 64 places.
    rule = ReplicaClusters(temperatures=tuple(np.linspace(1.5, 2.2, 66)), rounds=1)
    move = move_of(rule, model)
    assert isinstance(move, WrappedTempering)
    batches = energies_of(model, run(move, model, 2000)[0]).reshape(20, -1).mean(axis=1) / 16
    assert abs(batches.mean() + 1.565769) < 4 * batches.std(ddof=1) / math.sqrt(20)


def test_an_algorithm_file_keeps_the_wrapped_rules_and_the_ladder(tmp_path):
    algorithm = bm.Algorithm([ReplicaClusters(moves=TWO_SWEEPS, temperatures=(1.5, 2))])
    (tmp_path / "a.toml").write_text(algorithm_text(moves_text(algorithm), {}))
    assert bm.load_algorithm("a.toml") == algorithm


def test_the_recipe_gives_the_tuned_ladder_exactly():
    model = model_of("edwards-anderson", **GLASS)
    listed = re.search(r"\] = (.*)\.$", bm.Algorithm([ReplicaClusters()]).recipe(model)[1])[1]
    given = ReplicaClusters(temperatures=listed.split(", "))
    assert (run(given, model, 50)[0] == run(ReplicaClusters(), model, 50)[0]).all()


@pytest.mark.parametrize(
    ("name", "values", "algorithm", "reason"),
    [
        ("plaquette-ising", {"L": 4}, "houdayer", "order one and two"),
        ("falicov-kimball", {"L": 4, "T": 1}, "tempering", "opaque"),
        ("ising", {"L": 4}, "tempering:hottest=2", "not above"),
        ("ising", {"L": 4}, "tempering:temperatures=1/2,count=3", "unused"),
        ("ising", {"L": 4}, "tempering:temperatures=1/-2", "greater than 0"),
        ("ising", {"L": 64, "T": 1}, "tempering:swap_rate=0.95,hottest=1e30", "past the limit"),
    ],
)
def test_says_why_it_does_not_run(name, values, algorithm, reason):
    with pytest.raises(bm.InputError, match=reason):
        move_of(algorithm, model_of(name, **values))


@pytest.mark.parametrize("spins", [np.ones(35, np.int8), np.zeros(36, np.int8), np.ones(36)])
def test_wrong_spins_are_refused(spins):
    move = move_of("tempering:temperatures=2", model_of("edwards-anderson", **GLASS))
    with pytest.raises(bm.InputError, match="int8 array of 36"):
        move.advance(move.start(np.random.default_rng(1)), spins, 1)


@pytest.mark.parametrize("moves", [(Local(),), pytest.param(TWO_SWEEPS, marks=slow)])
def test_the_state_of_another_ladder_is_refused(moves):
    model = model_of("edwards-anderson", **GLASS)
    shorter = ParallelTempering(moves=moves, temperatures=[2]).build(model)
    longer = ParallelTempering(moves=moves, temperatures=[2, 3, 4]).build(model)
    state = shorter.start(np.random.default_rng(1))
    with pytest.raises(bm.InputError, match="not made by this move"):
        longer.advance(state, np.ones(model.n_spins, np.int8), 1)


@slow
def test_a_glass_of_16_by_16_agrees_with_the_transfer_matrix():
    glass = OpenGlass.random(16, "gaussian", seed=1)
    model = dataclasses.replace(glass.model(0.5), order=None)
    row = one_row(model, {}, "houdayer", steps=12_000)
    assert row["status"] == "ok"
    assert_close(row, "energy", glass.energy(0.5))
    # The comparison is sharp enough to see a temperature that is 2% off.
    assert 0.01 * row["specific_heat"] > 4 * row["energy_err"]


@slow
@pytest.mark.parametrize("algorithm", ["tempering", "houdayer"])
def test_a_start_of_zeros_and_ones_is_not_taken_for_spins(algorithm):
    hamiltonian = bm.Hamiltonian.from_terms({("a", "b"): -1.0}, "qubo")
    options = {"steps": 5000, "chains": 2, "seed": 1, "jobs": 1}
    samples = bm.sample(hamiltonian, {"beta": 2}, algorithm, initial=[0, 1], **options)
    assert_close(samples.table.iloc[0], "energy", -0.711235 / 2)
    with pytest.raises(bm.InputError, match="0 or 1"):
        bm.sample(hamiltonian, {"beta": 2}, algorithm, initial=[0, 10], **options)


@slow
def test_a_comparison_keeps_and_plots_the_swap_rates(tmp_path):
    def compare(plot):
        algorithms = ["tempering:temperatures=3/4", "metropolis"]
        options = {"out": "grid", "plot_kind": "diagnostics", "steps": 500, "seed": 1, "jobs": 1}
        return bm.compare("ising", {"L": 4, "T": [2, 2.5]}, algorithms, plot=plot, **options)

    compare("first.png")
    points = pd.read_csv("grid/diagnostics.csv").query("curve == 'swap_rate'")
    assert list(points["row"]) == [0, 0, 2, 2]
    assert list(points["x"]) == [2.5, 3.5, 2.75, 3.5]
    # The second call measures nothing, and draws the curves that the folder has kept.
    page = compare("second.png")._repr_html_()
    assert "round trips per replica" in page and "data:image/png" in page
    pictures = ["first.png", "second.png", "grid/diagnostics.png"]
    assert len({(tmp_path / name).read_bytes() for name in pictures}) == 1
