"""Learned updates and opaque weights are exact, however bad the fit."""

import dataclasses
import math
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import bmexplore
from bmexplore import Algorithm, InputError, Layer, Model, NotApplicable, UpdateRule
from bmexplore.learning.restricted import BlockGibbs
from bmexplore.model.model import opaque_energies
from bmexplore.sampling.checks import check_distribution
from bmexplore.sampling.exact import Enumeration
from bmexplore.study import explanation
from bmexplore_plugins import LinkSum, Parity
from bmexplore_plugins.learned import LearnedClusters, LearnedGibbs
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import assert_close, model_of, move_of, one_row, small_model

RNG = np.random.default_rng(1)
ISING = small_model("plaquette-ising", T=4.0)
OPAQUE = dataclasses.replace(
    ISING, log_weight=lambda s: math.cos(s.sum()) + 0.5 * s[0] * s[4] * s[5]
)
BAD = {
    "pairs": LearnedClusters(couplings={"link": 0.9, "d2p2": -0.2}, steps=2),
    "one": LearnedClusters(
        couplings={"link": tuple(RNG.normal(0.8, 0.5, 18))}, flip="one", steps=1
    ),
    "layers": LearnedClusters(
        layers=[
            Layer(features=LinkSum(), weight=0.3, bias=-0.3),
            Layer(features=Parity(), member="link", weight=0.8, bias=-2),
        ],
        couplings={"link": -0.5},
        steps=2,
    ),
    "linear": LearnedGibbs(
        weights=RNG.normal(0.3, 0.4, (9, 4)),
        visible_biases=RNG.normal(0, 0.2, 9),
        hidden_biases=RNG.normal(0, 1, 4),
        vartype="binary",
        steps=2,
    ),
}
PLAIN = {
    "metropolis": Local(),
    "gibbs": Local(method="gibbs"),
    "accept": MultiCluster(bonds=0.7, closure="accept", contrary=0.9),
    "wolff": SingleCluster(),
}


def passes(rule, correction=1.0):
    exact = Enumeration(OPAQUE)
    move = move_of(rule, exact.model)
    if correction != 1:
        log_p = move._log_p
        move._log_p = lambda spins: correction * log_p(spins)
    return check_distribution(move, exact, np.random.default_rng(1), 30_000).passed


@pytest.mark.parametrize("name", BAD)
@pytest.mark.slow
def test_a_bad_fit_is_exact_and_a_correction_that_is_a_tenth_off_is_not(name):
    assert passes(BAD[name])
    assert not passes(BAD[name], correction=0.9)


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.slow
def test_other_rules_honour_an_opaque_weight(name):
    assert passes(PLAIN[name])


def test_block_gibbs_goes_on_unchanged_from_a_pickled_state():
    rng = np.random.default_rng(1)
    move = BlockGibbs(rng.normal(0, 0.2, (40, 4)), rng.normal(size=40), rng.normal(size=4))
    state = move.start(rng)
    spins = np.ones(40, np.int8)
    move.advance(state, spins, 3)
    saved_move, saved_state, saved_spins = pickle.loads(pickle.dumps((move, state, spins)))
    move.advance(state, spins, 5)
    assert not np.array_equal(spins, saved_spins)
    saved_move.advance(saved_state, saved_spins, 5)
    assert np.array_equal(spins, saved_spins)
    assert move.engine == "numpy"


@pytest.mark.slow
def test_verify_passes_a_fitted_update_on_the_fermion_model():
    table = bmexplore.verify("falicov-kimball", {"T": 0.25}, ["rbm:steps=2"], seed=1, jobs=1)
    assert table["status"].tolist() == ["passed"] * 3


@pytest.mark.slow
def test_the_fermion_model_has_its_known_energy():
    values = {"L": 4, "U": 4, "T": 0.25}
    model = model_of("falicov-kimball", **values)
    exact = Enumeration(model)
    energy = exact.probability @ opaque_energies(model, exact.spins) / 16
    assert energy == pytest.approx(-1.2635116, abs=1e-7)
    learned, local = (
        one_row("falicov-kimball", values, name, steps=1500)
        for name in ("self-learning", "metropolis")
    )
    for row in learned, local:
        assert_close(row, "energy", energy)
        assert math.isnan(row["specific_heat"])
    # Work is evaluations of the weight: N in a sweep, and 9/8 in a learned step.
    assert local["sweeps_per_step"] == 1
    assert learned["sweeps_per_step"] * 16 == pytest.approx(9 / 8, abs=0.02)
    assert (learned["training_seconds"] > 0, local["training_seconds"]) == (True, 0)


@pytest.mark.slow
def test_a_search_tunes_fitted_machines_for_a_weight_in_plain_python(quick_search, monkeypatch):
    monkeypatch.setattr(explanation, "ablations", lambda *_: ())
    ring = Model(5, 1.0, {}, log_weight=lambda s: 0.3 * (s[1:] @ s[:-1] + s[0] * s[-1]))
    result = bmexplore.search(ring, trials=6, seed=1, jobs=1)
    # The rule `local` is tried as the baseline metropolis, which its structure would only repeat.
    assert "metropolis" in set(result.trials["algorithm"])
    assert {"learned-clusters", "learned-gibbs"} <= set(result.trials["param.rule"])
    assert {"param.learned-clusters.reach", "param.learned-gibbs.hidden"} <= set(result.trials)
    assert result.best.moves[0].name.startswith("learned")
    assert result.about["verified"] == "enumeration"


class Unaware(UpdateRule):
    name = "unaware"

    def build(self, model):
        return Local().build(dataclasses.replace(model, log_weight=None))


def test_what_would_ignore_or_misread_an_opaque_weight_is_refused():
    for rule, cause in (Unaware(), "handles an opaque"), (MultiCluster(bonds=0.5), '"accept"'):
        with pytest.raises(NotApplicable, match=cause):
            move_of(rule, OPAQUE)
    with pytest.raises(InputError, match="valid only at its own beta"):
        bmexplore.sample(OPAQUE, {"T": 1}, "metropolis")
    for weight, cause in [
        (lambda s: math.nan if s[0] < 0 else 0, r"log_weight is nan for the state -[+-]{3};"),
        (lambda s: 1 / 0, r"log_weight: ZeroDivisionError.*test_updates.py, line"),
    ]:
        for algorithm in "metropolis", "self-learning":
            with pytest.raises(InputError, match=cause):
                bmexplore.sample(Model(4, 1.0, {}, log_weight=weight), {}, algorithm, seed=1)


def test_a_description_includes_the_correction():
    assert "accept by the true weight" in Algorithm([MultiCluster()]).describe(OPAQUE)


def test_a_fit_that_cannot_be_made_costs_a_comparison_one_row():
    names = ["self-learning", "metropolis"]
    table = bmexplore.compare("ising", {"L": 4, "T": 0.5}, names, steps=100, seed=1, jobs=1)
    assert table["status"][0] == "not-applicable"
    assert "distinct states" in table["note"][0]


@pytest.mark.slow
def test_the_example_in_the_docs():
    page = (Path(__file__).parents[2] / "docs/learning.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.S)[1]
    names = {}
    exec(example.replace("3000", "3000, seed=1"), names)
    local, learned = names["table"].to_dict("records")
    assert learned["tau"] < local["tau"]
