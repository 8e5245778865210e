"""Every named algorithm against enumeration, the known answers, and the paper's equations."""

import math

import numpy as np
import pytest

import bmexplore
from bmexplore import Model, NotApplicable, Terms
from bmexplore.sampling.exact import Enumeration
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.runs import run_chains
from bmexplore.sampling.summary import summarise
from helpers import REGISTRY, assert_close, assert_exact, model_of, move_of, one_row, small_model

MODELS = {
    "field": ("ising", {"T": 3, "h": 0.3}),
    "antiferro-odd": ("ising", {"T": 2.5, "J": -1, "h": -0.4}),
    "ring": ("ising", {"beta": 0.5, "lattice": "chain"}),
    "honeycomb": ("ising", {"lattice": "honeycomb"}),
    "cubic": ("ising", {"lattice": "cubic"}),
    "triangular": ("ising", {"T": 1.5, "J": -1, "lattice": "triangular"}),
    "triangular-field": ("ising", {"T": 1.5, "J": -1, "h": 0.5, "lattice": "triangular"}),
    "plaquette": ("plaquette-ising", {"K": 0.5, "T": 3.5}),
    "plaquette-negative": ("plaquette-ising", {"K": -0.4, "T": 2.5}),
    "plaquette-zero": ("plaquette-ising", {"K": 0}),
    "villain": ("fully-frustrated", {"T": 1.5}),
    "j1-j2": ("j1-j2", {"J2": -0.4, "T": 2}),
    "glass": ("edwards-anderson", {"T": 2, "couplings": "gaussian"}),
}
ANYWHERE = [
    "metropolis",
    "gibbs",
    "swendsen-wang",
    "swendsen-wang:antithetic=0.98,contrary=0.98",
    "wolff",
    "niedermayer",
    "partial-decoupling",
]
CASES = [
    *((algorithm, model) for algorithm in ANYWHERE for model in MODELS),
    *(("hubbard-stratonovich", model) for model in MODELS if model.startswith("plaquette")),
    *(
        (f"kandel-domany:b={b},local={local}", model)
        for model in ("villain", "triangular", "triangular-field")
        for b, local in [("-inf", True), ("-inf", False), (-1, False)]
    ),
    ("tempering", "glass"),
    ("houdayer", "antiferro-odd"),
    *(
        ("worm", model)
        for model in MODELS
        if "field" not in model and model != "antiferro-odd"  # A worm takes no field.
    ),
    ("worm:local=true", "j1-j2"),
    ("swendsen-wang:ghost=false", "field"),
    ("swendsen-wang:ghost=false", "antiferro-odd"),
    ("partial-decoupling:delta=0", "field"),
    ("block-gibbs", "triangular-field"),
    ("held-clusters", "plaquette-negative"),
    *(
        (f"niedermayer:{values}", model)
        for model in ("field", "plaquette")
        for values in [
            "b=-inf",
            "b=1",
            "b=-1,flip=one",
            "W=0,b=-1",
            "W=0,b=-1,flip=one",
            "W=0.8,b=-1",
        ]
    ),
]


def small(key):
    name, values = MODELS[key]
    return small_model(name, **values)


def marked(algorithm, model):
    """The quick tests try each algorithm on one or two models, and the slow tests on the rest."""
    is_quick = model in ("field", "plaquette") or (model == "villain" and "b=-1," in algorithm)
    return pytest.param(algorithm, model, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("algorithm", "model"), [marked(*case) for case in CASES])
def test_keeps_the_exact_distribution(algorithm, model):
    assert_exact(algorithm, small(model))


def test_every_named_algorithm_has_a_case():
    named = {case[0].partition(":")[0] for case in CASES}
    elsewhere = {"self-learning", "rbm", "loop"}  # in tests/learning and test_quantum.py
    assert named | elsewhere == set(REGISTRY.classes["algorithm"])


@pytest.mark.parametrize(
    ("size", "energy", "heat"),
    [
        (4, -1.565623788, 0.783266826),
        (8, -1.491589107, 1.145559240),
        (16, -1.453064853, 1.498704959),
        (32, -1.433658466, 1.846767590),
        (64, -1.423938390, 2.192211393),
    ],
)
@pytest.mark.slow
def test_swendsen_wang_gives_kaufmans_energy_and_specific_heat(size, energy, heat):
    row = one_row("ising", {"L": size}, "swendsen-wang", steps=20_000)
    assert row["status"] == "ok"
    assert_close(row, "energy", energy)
    assert_close(row, "specific_heat", heat)
    # The comparison is sharp enough to see a temperature that is 1% off.
    assert 0.01 * 2.269 * heat > 4 * row["energy_err"]


@pytest.mark.parametrize("algorithm", ["metropolis", "gibbs", "swendsen-wang", "wolff"])
@pytest.mark.parametrize(
    ("values", "energy"),
    [
        ({"L": 8, "lattice": "chain", "beta": 0.5}, -0.465649),
        ({"L": 3, "T": 4}, -0.747007),
        ({"L": 4, "beta": 0.5}, -1.755380),
        ({"L": 4, "beta": 0.5, "J": -1}, -1.755380),
        ({"L": 4, "beta": 0.3}, -0.844054),
    ],
)
def test_small_cases_that_other_codes_got_wrong(algorithm, values, energy):
    row = one_row("ising", values, algorithm, steps=50_000)
    assert row["status"] == "ok"
    assert_close(row, "energy", energy)


def test_metropolis_visits_all_512_states():
    samples = bmexplore.sample(
        "ising", {"L": 3, "T": 4}, "metropolis", steps=100_000, chains=1, states=True, seed=1
    )
    assert len(np.unique(samples.states[0], axis=0)) == 512


@pytest.mark.parametrize("algorithm", [*ANYWHERE, "swendsen-wang:ghost=false"])
def test_two_spins_in_a_field(algorithm):
    model = Model(2, 1.0, {"link": Terms([[0, 1]], 1.0), "field": Terms([[0], [1]], 0.5)})
    run = run_chains(
        model, move_of(algorithm, model), Plan(steps=50_000), np.random.SeedSequence(1)
    )
    assert_close(summarise(run).as_row(), "energy", -1.538919 / 2)
    m = run.series["magnetization"]
    error = math.sqrt(2 * max(run.estimates["magnetization"].tau, 0.5) * m.var() / m.size)
    assert abs(m.mean() - 0.700185) < 4 * error


@pytest.mark.parametrize(
    "algorithm", ["swendsen-wang", "swendsen-wang:ghost=false", "wolff", "gibbs"]
)
def test_a_boltzmann_machine_with_terms_of_any_order_and_sign(algorithm):
    rng = np.random.default_rng(1)
    terms = {
        f"order{k}": Terms([rng.permutation(7)[:k] for _ in range(6)], rng.normal(0, 0.3, 6))
        for k in (1, 2, 3, 5, 6)
    }
    assert_exact(algorithm, Model(7, 1.0, terms))


def test_infinite_bias_is_the_global_flip():
    model = small("plaquette")
    move, start = move_of("niedermayer:b=inf", model), Enumeration(model).spins[37]
    out = np.empty((50, 9), np.int8)
    move.record(move.start(np.random.default_rng(1)), start.copy(), 1, out)
    assert set(out @ start) == {-9, 9}


def test_zero_weight_under_equation_1_rejects_some_moves():
    assert (
        0.05
        < one_row("ising", {"L": 4}, "niedermayer:W=0,b=-3,flip=one", steps=2000)["acceptance"]
        < 0.5
    )


@pytest.mark.parametrize(
    ("name", "values", "algorithm", "tau"),
    [
        ("ising", {}, "swendsen-wang", 3.2),
        ("ising", {}, "wolff", 1.4),
        ("plaquette-ising", {}, "swendsen-wang", 8),
        ("plaquette-ising", {}, "hubbard-stratonovich", 5.0),
    ],
)
def test_energy_decorrelates_as_an_independent_program_found(name, values, algorithm, tau):
    row = one_row(name, {"L": 16, **values}, algorithm, steps=40_000)
    assert abs(row["tau_energy"] - tau) < 3 * math.hypot(row["tau_energy_err"], 0.05 * tau)


@pytest.mark.parametrize(
    ("algorithm", "reason"),
    [("hubbard-stratonovich", "four-spin"), ("kandel-domany", "frustrated")],
)
def test_an_algorithm_says_why_it_does_not_apply(algorithm, reason):
    with pytest.raises(NotApplicable, match=reason):
        move_of(algorithm, model_of("ising", L=4))
