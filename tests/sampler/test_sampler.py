"""Holding chains: starting states, going on, changing the model, and clamping."""

import dataclasses
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

import bmexplore
from bmexplore import Hamiltonian, InputError, Sampler
from bmexplore.model import clamping
from bmexplore.model.model import log_weights
from helpers import assert_close, model_of

#: Every built-in rule, each kind of hidden unit that is kept, a schedule and a mixture.
ALGORITHMS = [
    "metropolis",
    "gibbs",
    "swendsen-wang:antithetic=0.9",
    "wolff",
    "hubbard-stratonovich",
    "partial-decoupling",
    "niedermayer:W=0.3",
    "cell-graph:member=plaquette",
    "cell-energy",
    "self-learning:samples=300",
    "rbm:hidden=2,samples=300",
]
PLAQUETTES = {"L": 3, "K": 0.3, "T": 4.0}
AND_GATE = Hamiltonian.from_terms({("a", "b"): -1.0}, "qubo")


def p_value(states, model, clamp=None):
    """The χ² test of nearly independent states against enumeration, given the clamped spins."""
    every_state = np.array(list(itertools.product([1, -1], repeat=model.n_spins)), np.int8)
    log_pi = log_weights(model, every_state)
    for site, spin in (clamp or {}).items():
        assert (states[..., site] == spin).all()
        log_pi[every_state[:, site] != spin] = -np.inf
    numbers = (states.reshape(-1, model.n_spins) < 0) @ (1 << np.arange(model.n_spins))[::-1]
    seen = np.bincount(numbers, minlength=len(every_state))
    due = softmax(log_pi) * len(numbers)
    rare = due < 10
    seen = np.append(seen[~rare], seen[rare].sum())
    due = np.append(due[~rare], due[rare].sum())
    return chisquare(seen[due > 0], due[due > 0]).pvalue


def thinned_states(sampler, count=1500):
    sampler.advance(100)
    return sampler.sample(count * 15, thin=15, states=True).states


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_clamped_updated_and_resumed_chains_follow_the_exact_distribution(algorithm):
    """Each of the four tests has a false alarm once in 10,000 times."""
    clamp = {0: [1, -1], 1: 1}
    sampler = Sampler("plaquette-ising", PLAQUETTES, algorithm, chains=2, seed=1, clamp=clamp)
    model = model_of("plaquette-ising", **PLAQUETTES)
    states = thinned_states(sampler)
    assert p_value(states[0], model, {0: 1, 1: 1}) > 1e-4
    assert p_value(states[1], model, {0: -1, 1: 1}) > 1e-4

    sampler.update({"T": 5.0, "J": -1.0}, clamp={4: -1})
    changed = model_of("plaquette-ising", **PLAQUETTES | {"T": 5.0, "J": -1.0})
    sampler.advance(7)
    sampler.save("run.npz")
    resumed = Sampler.load("run.npz")
    states = thinned_states(resumed, 1000)
    assert p_value(states, changed, {4: -1}) > 1e-4
    assert p_value(states, model, {4: -1}) < 1e-10

    resumed.update(clamp={})
    assert p_value(thinned_states(resumed, 1000), changed) > 1e-4


def test_the_test_of_clamping_rejects_fields_that_are_a_fifth_too_weak(monkeypatch):
    substituted = clamping._substituted_terms

    def weakened(*arguments):
        terms = substituted(*arguments)
        field = terms["field"]
        return terms | {"field": bmexplore.Terms(field.sites, 0.8 * field.couplings)}

    model = model_of("plaquette-ising", **PLAQUETTES)
    clamp = {0: 1, 1: 1}

    def tested():
        return p_value(
            thinned_states(Sampler(model, {}, "gibbs", seed=1, clamp=clamp)), model, clamp
        )

    assert tested() > 1e-4
    monkeypatch.setattr(clamping, "_substituted_terms", weakened)
    assert tested() < 1e-4


def test_an_opaque_weight_is_clamped_too():
    ring = model_of("ising", L=4, lattice="chain", T=2)
    model = dataclasses.replace(ring, log_weight=lambda s: 0.7 * s[0] * s[2] * s[3])
    sampler = Sampler(model, {}, "gibbs", seed=1, clamp={0: -1}, jobs=1)
    sampler.advance(20)
    assert p_value(sampler.sample(1500, thin=3, states=True).states, model, {0: -1}) > 1e-4


def test_averages_under_a_clamp_are_those_of_the_whole_model():
    """With a = 1, b is 1 with probability e²/(1 + e²) at β = 2, and H = −b."""
    row = bmexplore.sample(AND_GATE, {"beta": 2}, "gibbs", clamp={"a": 1}, seed=1).table.iloc[0]
    chance = 1 / (1 + np.exp(-2))
    assert row["status"] == "ok"
    assert_close(row, "energy", -chance / 2)
    assert_close(row, "susceptibility", 2 * 2 * chance * (1 - chance))


def test_a_clamp_breaks_the_symmetry_that_the_susceptibility_assumes():
    """One spin of a free pair is up, so m is 0 or 1, and its variance is ¼."""
    free = Hamiltonian.from_terms({(0, 1): 0.0}, "physics")
    row = bmexplore.sample(free, {"T": 1}, "gibbs", clamp={0: 1}, seed=1).table.iloc[0]
    assert row["susceptibility"] == pytest.approx(2 * 0.25, rel=0.01)


def test_chains_that_are_clamped_differently_say_so():
    samples = bmexplore.sample(AND_GATE, {"T": 1}, "gibbs", clamp={"a": [0, 1, 1, 0]}, seed=1)
    assert "clamped to different values" in samples.table["note"][0]
    assert samples.table["status"][0] != "ok"


def test_states_go_in_and_out_in_the_models_own_values():
    """The exact energy of H = −ab at β = 2 is −0.711235."""
    sampler = Sampler(AND_GATE, {"beta": 2}, "swendsen-wang", seed=1, initial=[0, 1])
    assert sampler.states.tolist() == [[0, 1]] * 4
    assert (sampler.labels, sampler.vartype) == (("a", "b"), "binary")
    sampler.advance(100)
    assert_close(sampler.sample(5000).table.iloc[0], "energy", -0.711235 / 2)
    sampler.states = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    assert sampler.states.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    with pytest.raises(ValueError, match="read-only"):
        sampler.states[0] = 1


def test_going_on_equals_one_longer_run():
    def new():
        return Sampler("ising", {"L": 6}, "swendsen-wang:antithetic=0.9", seed=1)

    whole = new().sample(60, states=True).states
    sampler = new()
    first = sampler.sample(21, thin=2, states=True)
    sampler.advance(9)
    second = sampler.sample(30, states=True)
    assert np.array_equal(first.states, whole[:, 1:20:2])
    assert np.array_equal(second.states, whole[:, 30:])
    assert np.array_equal(sampler.states, whole[:, -1])
    assert second.table["burn"][0] == 0
    unheld = bmexplore.sample(
        "ising", {"L": 6}, "swendsen-wang:antithetic=0.9", steps=60, burn=0, seed=1, states=True
    )
    assert np.array_equal(unheld.states, whole)


def test_an_update_keeps_the_states_and_reports_the_new_temperature():
    """The exact E/N of 4 × 4 spins at T = 3.5, 1.5 and 2.269."""
    sampler = Sampler("ising", {"L": 4, "beta": 1}, "wolff", seed=1)
    for temperature, exact in (3.5, -0.776150), (1.5, -1.950643), (2.269, -1.565769):
        before = sampler.states
        sampler.update(parameters={"T": temperature})
        assert np.array_equal(sampler.states, before)
        sampler.advance(200)
        row = sampler.sample(5000).table.iloc[0]
        assert (row["T"], row["L"], row["status"]) == (temperature, 4, "ok")
        assert_close(row, "energy", exact)


def test_a_new_target_keeps_the_temperature():
    sampler = Sampler(AND_GATE, {"beta": 2}, "gibbs", seed=1)
    sampler.update(target=Hamiltonian.from_terms({("a", "b"): 1.0}, "qubo"))
    sampler.advance(10)
    assert_close(sampler.sample(5000).table.iloc[0], "energy", 1 / (1 + 3 * np.exp(2)) / 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"initial": [0, 10]}, "initial holds 10, but this model's sites are 0 or 1"),
        ({"initial": [-1, 1]}, "holds -1"),
        ({"initial": [0.5, 1]}, "holds 0.5"),
        ({"initial": [257, 1]}, "holds 257"),
        ({"initial": [0, 1, 1]}, r"shaped \(4, 2\).* not \(3,\)"),
        ({"initial": np.zeros((4, 9, 2))}, r"states\[:, -1\]"),
        ({"initial": ["a", "b"]}, "must hold the numbers"),
        ({"initial": "missing.npy"}, "cannot read missing.npy"),
        ({"clamp": {"c": 1}}, "unknown label 'c'"),
        ({"clamp": {"a": -1}}, "the clamp of 'a' holds -1"),
        ({"clamp": {"a": [0, 1]}}, "one for each of the 4 chains"),
        ({"clamp": {"a": 1, "b": 0}}, "nothing to sample"),
        ({"clamp": ["a"]}, "must be a dict"),
    ],
)
def test_wrong_states_and_clamps_are_refused(arguments, cause):
    for function in (Sampler, bmexplore.sample):
        with pytest.raises(InputError, match=cause):
            function(AND_GATE, {"T": 1}, "gibbs", **arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"parameters": {"L": 5}}, "has 25 sites, not 16"),
        ({"parameters": {"t": 2}}, "unknown key 't'"),
        ({"target": Hamiltonian.from_terms({(n,): 1 for n in range(16)}, "qubo")}, "binary"),
        ({"target": Hamiltonian.from_terms({(n + 1,): 1 for n in range(16)}, "dimod")}, "labels"),
        ({"clamp": {16: 1}}, "unknown label"),
    ],
)
def test_a_refused_update_changes_nothing(arguments, cause):
    sampler, twin = (Sampler("ising", {"L": 4, "T": 2}, "wolff", seed=1) for _ in range(2))
    with pytest.raises(InputError, match=cause):
        sampler.update(**arguments)
    assert sampler.sample(20).series.equals(twin.sample(20).series)


def test_the_command_line_takes_states_clamps_and_observables(run):
    np.save("start.npy", -np.ones(16, int))
    line = "sample ising -p L=4 -p T=0.3 -a metropolis --steps 5 --burn 0 --initial start.npy"
    status, out, _ = run(f"{line} --clamp 3=1 --observe abs_magnetization --states out.npy")
    assert status == 0
    assert np.load("out.npy").mean(axis=(0, 1)).tolist() == [-1] * 3 + [1] + [-1] * 12
    assert "0.875" in out.split("abs_magnetization")[1]
    assert run(f"{line} --clamp 3")[0] == 2


def test_the_examples_of_the_manual_run():
    page = (Path(__file__).parents[2] / "docs" / "sampler.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) >= 5
    exec("\n".join(blocks), {"__name__": "__main__"})


def test_a_temperature_that_was_left_out_does_not_follow_the_couplings():
    sampler = Sampler("ising", {"L": 4}, "gibbs", seed=1)
    for change in ({"J": 2}, {"h": 0.1}):
        sampler.update(change)
        assert sampler.sample(5).table["T"][0] == pytest.approx(2.269185)


@pytest.mark.parametrize("algorithm", ["swendsen-wang", "metropolis"])
def test_a_structure_that_is_reused_is_never_stale(algorithm):
    """The user changes one array of sites in place, which must not pass for the earlier array."""
    sites = bmexplore.Lattice(16).place([(0, 0), (1, 0)], [(0, 0), (0, 1)])

    def model(beta):
        return bmexplore.Model(256, beta, {"link": bmexplore.Terms(sites, 1.0)})

    with_cache = Sampler(model(0.3), algorithm=algorithm, seed=1, jobs=1)
    without_cache = Sampler(model(0.3), algorithm=algorithm, seed=1, jobs=1)
    for beta in (0.35, 0.4, 0.45, 0.5):
        if beta == 0.45:
            sites[256:] = bmexplore.Lattice(16).place([(0, 0), (1, 1)])
        with_cache.update(target=model(beta))
        without_cache._update(None, model(beta), None)
        with_cache.advance(5)
        without_cache.advance(5)
        np.testing.assert_array_equal(with_cache.states, without_cache.states)

    sites[0] = (7, 7)
    with with_cache._structure_cache.in_use(), pytest.raises(InputError, match="repeat a site"):
        model(0.5)
