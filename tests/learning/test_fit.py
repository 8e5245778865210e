"""`fit` recovers known machines, and refuses bad input."""

import itertools
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

import bmexplore
from bmexplore import Hamiltonian, InputError, Layer, LearnedClustersRule, Model
from bmexplore.learning.clusters import ClusterFamily
from bmexplore.learning.marginal import marginal_of
from bmexplore.learning.restricted import RestrictedFamily
from bmexplore.sampling.exact import Enumeration
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore_plugins import Conjunction, LinkSum, Parity
from bmexplore_plugins.learned import LearnedGibbs
from helpers import REGISTRY, model_of, one_row

RNG = np.random.default_rng(1)
WEIGHTS, BIASES = np.triu(RNG.normal(0, 0.4, (6, 6)), 1), RNG.normal(0, 0.3, 6)
MACHINE = Hamiltonian.from_boltzmann(WEIGHTS, BIASES, vartype="spin")
EXACT = Enumeration(MACHINE.model(1.0))
STATES = EXACT.spins[EXACT.draw(RNG, 20_000)]


@pytest.mark.parametrize("features", ["pairs", "parity"])
def test_a_supervised_fit_recovers_a_known_machine(features):
    result = bmexplore.fit(MACHINE, {}, features, states=STATES[:2000], shared=False, seed=1)
    assert len(result.couplings) == 21
    assert result.couplings["fitted"].tolist() == pytest.approx(
        [*result.couplings["model"]], abs=1e-4
    )
    assert result.table["held_out_error"][0] < 1e-3


@pytest.mark.slow
def test_an_unsupervised_fit_recovers_it_within_statistical_error():
    """The target has no couplings, so only the states can tell them."""
    blank = Model(6, 1.0, {}, log_weight=lambda spins: 0.0)
    found = bmexplore.fit(
        blank, {}, "pairs", method="unsupervised", states=STATES, seed=1
    ).couplings
    true = np.array([BIASES[s] if len(s) == 1 else WEIGHTS[s] for s in found["sites"]])
    products = np.array([EXACT.spins[:, sites].prod(axis=1) for sites in found["sites"]])
    information = 16_000 * np.cov(products, aweights=EXACT.probability, bias=True)

    def chi_squared(truth):
        return (found["fitted"] - truth) @ information @ (found["fitted"] - truth)

    # 21 parameters, and the chains add about a third to the variance: 1e-4 lies at 54 × 4/3.
    assert chi_squared(true) < 72 < chi_squared(1.1 * true)


def test_link_units_on_the_ising_model_land_on_equation_5(run):
    status, out, _ = run(
        "fit ising -p L=8 --features parity --method supervised --out a.toml --seed 1"
    )
    assert (status, "held_out_error" in out) == (0, True)
    (layer,) = read_algorithm("a.toml", REGISTRY).moves[0].layers
    ratio = (1 + np.exp(layer.bias + layer.weight)) / (1 + np.exp(layer.bias - layer.weight))
    assert ratio == pytest.approx(1 + np.sqrt(2), rel=1e-5)
    assert tomllib.loads(Path("a.toml").read_text())["about"]["fit"]["held_out_error"] < 1e-3
    assert one_row("ising", {"L": 16}, "a.toml", steps=500)["acceptance"] > 0.99
    assert "already exists" in run("fit ising --features parity --out a.toml")[2]


@pytest.mark.slow
def test_unsupervised_link_units_come_near_it():
    result = bmexplore.fit("ising", {"L": 6}, Parity, method="unsupervised", samples=8000, seed=1)
    assert result.couplings["fitted"].tolist() == pytest.approx([1] * 72, abs=0.02)


def test_several_features_are_fitted_together(run):
    line = "fit plaquette-ising -p L=6 --features pairs link-sum --out a.toml --seed 1"
    assert run(line)[0] == 0
    assert one_row("plaquette-ising", {"L": 6}, "a.toml", steps=500)["acceptance"] > 0.98


@pytest.mark.parametrize(
    "method", ["supervised", pytest.param("unsupervised", marks=pytest.mark.slow)]
)
def test_a_restricted_machine_learns_the_distribution(method):
    result = bmexplore.fit(
        MACHINE, {}, "linear:hidden=8", method=method, states=STATES[:4000], seed=1
    )
    row = result.table.iloc[0]
    assert row["held_out_error"] < 0.15 * row["spread"]
    assert one_row(MACHINE, {}, result.algorithm, steps=1000)["acceptance"] > 0.9


@pytest.mark.parametrize("shared", [True, False])
def test_gradients_are_right_and_a_fit_is_the_machine_that_it_writes(shared):
    model, rng = model_of("fully-frustrated", L=4, T=2), np.random.default_rng(1)
    layers = [Layer(features=LinkSum()), Layer(features=Conjunction(), member="plaquette:01+03")]
    states, w = rng.choice(np.int8([-1, 1]), (9, 16)), rng.normal(size=9)
    for family in RestrictedFamily(model, 3, shared, 1), ClusterFamily(model, layers, 2, shared):
        theta, data = rng.normal(0, 0.5, len(family.start)), family.prepare(states)
        log_p, gradient = family.evaluate(theta, data)
        slopes = approx_fprime(theta, lambda x, f=family, d=data: w @ f.evaluate(x, d)[0])
        assert gradient(w) == pytest.approx(slopes, abs=1e-3)
    written = marginal_of(model, **family.rule_fields(theta)).log_p.evaluate(states.T.copy())
    assert np.ptp(written - log_p) < 1e-9


def test_self_learning_finds_the_known_coupling_and_is_accepted_less_on_a_larger_lattice():
    result = bmexplore.fit("plaquette-ising", {"L": 16}, "pairs", seed=1)
    assert result.algorithm.moves[0].couplings == {"link": pytest.approx(1.11, abs=0.015)}
    small, large = (
        one_row("plaquette-ising", {"L": L}, "self-learning", steps=600) for L in (8, 32)
    )
    assert small["acceptance"] > 0.75 > 0.5 > large["acceptance"]
    assert small["training_seconds"] > 0


@pytest.mark.parametrize(("vartype", "values"), [("binary", (0, 1)), ("spin", (-1, 1))])
@pytest.mark.slow
def test_a_users_own_rbm_is_read_in_its_convention(vartype, values):
    rng = np.random.default_rng(1)
    w, a, c = rng.normal(size=(5, 3)), rng.normal(size=5), rng.normal(size=3)
    hidden = np.array([*itertools.product(values, repeat=3)])

    def log_weight(spins):
        units = np.where(spins > 0, *values[::-1])
        return np.logaddexp.reduce(hidden @ (units @ w + c)) + units @ a

    np.savez("mine.npz", weights=w, visible_biases=a, hidden_biases=c)
    model = Model(5, 1.0, {}, log_weight=log_weight)

    def sample_as(convention):
        algorithm = f"rbm:path=mine.npz,vartype={convention}"
        return bmexplore.sample(model, {}, algorithm, steps=2000, seed=1).table

    right = sample_as(vartype)
    wrong = sample_as("spin" if vartype == "binary" else "binary")
    assert right["acceptance"][0] == 1 > wrong["acceptance"][0]
    logs = np.array([log_weight(np.array(s)) for s in itertools.product((-1, 1), repeat=5)])
    assert abs(right["energy"][0] + softmax(logs) @ logs / 5) < 4 * right["energy_err"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"states": STATES[:10]}, "10 samples are too few to fit 2 parameters"),
        ({"states": STATES[:40], "features": "linear"}, "too few to fit 48 parameters"),
        ({"states": STATES[:, :5]}, r"shaped \(..., 6\), not \(20000, 5\)"),
        ({"states": STATES.clip(0)}, "hold -1 and 1, not 0"),
        ({"states": np.full((50, 6), np.nan)}, "not nan"),
        ({"states": np.ones((50, 6))}, "only 1 distinct states"),
        ({"states": "notes.npy"}, "cannot read notes.npy"),
        ({"states": "pickled.npy"}, "cannot read pickled.npy"),
        ({"states": STATES, "parameters": {"beta": 1000}}, "the fit diverged"),
        ({"states": STATES, "samples": 5}, "samples is unused"),
        ({"features": "pair"}, "did you mean 'pairs'"),
        ({"features": "cell-graph"}, "no W or b to fit"),
        ({"features": ["linear", "parity"]}, "linear cannot be fitted together"),
        ({"method": "guess"}, "unknown method"),
        ({"out": "a.txt"}, "must end in .toml"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    Path("notes.npy").write_text("my notes")
    np.save("pickled.npy", np.array([{}]))
    with pytest.raises(InputError, match=cause):
        bmexplore.fit(MACHINE, **{"features": "pairs", "seed": 1, **options})


class OwnPairs(LearnedClustersRule):
    name = "own-pairs"
    features = "own"


class OwnPairsAlone(LearnedClustersRule):
    name = "own-pairs-alone"
    features = "alone"
    takes_layers = False


class NotForFit(LearnedClustersRule):
    name = "not-for-fit"


def fit_with_own_rules(features):
    plugins = [OwnPairs, OwnPairsAlone, NotForFit]
    return bmexplore.fit(MACHINE, {}, features, states=STATES[:500], seed=1, plugins=plugins)


def test_a_plugins_learned_rule_is_fitted_like_the_built_in_one():
    own = fit_with_own_rules(["own", "parity"])
    built_in = fit_with_own_rules(["pairs", "parity"])
    assert type(own.algorithm.moves[0]) is OwnPairs
    assert dict(own.algorithm.moves[0]) == dict(built_in.algorithm.moves[0])
    assert own.couplings.equals(built_in.couplings)


def test_a_learned_rule_says_for_itself_whether_it_takes_layers():
    assert len(fit_with_own_rules("alone").couplings) == 21
    with pytest.raises(InputError, match="alone cannot be fitted together"):
        fit_with_own_rules(["alone", "parity"])


def test_a_learned_rule_that_names_no_features_is_not_offered_by_fit():
    with pytest.raises(InputError, match=r"cell-graph, pairs, linear, own, alone$"):
        fit_with_own_rules([])


def test_transposed_weights_get_a_hint():
    biases = {"visible_biases": np.zeros(5), "hidden_biases": np.zeros(3), "vartype": "spin"}
    with pytest.raises(ValueError, match=r"make \(5, 3\); .* give their transpose"):
        LearnedGibbs(weights=np.zeros((3, 5)), **biases)
    with pytest.raises(ValueError, match=r"make \(5, 3\)(?!;)"):
        LearnedGibbs(weights=np.zeros((4, 3)), **biases)
