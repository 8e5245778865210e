"""A many-valued run that is stuck is not `ok`, and `verify` catches a wrong update."""

import numpy as np
import pytest

import bmexplore
from bmexplore import InputError, Move, Sampler, UpdateRule, Work, local_sweep
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.checks import check_ergodicity
from bmexplore.sampling.exact import Enumeration
from bmexplore.sampling.phases import find_missed_phase
from helpers import distribution, model_of, move_of, one_row

SEEDED = {"seed": 1, "jobs": 1}
#: On the first-order line, where the vacant phase and the two ordered phases coexist.
COEXISTENCE = ("blume-capel", {"L": 24, "D": 1.994, "T": 0.45})
#: For each update, a size at which the Potts model with q = 8 seldom changes its phase at Tc.
RARE_TUNNELLING = {"metropolis": 48, "swendsen-wang": 96, "wolff": 96}


class Spares(Move):
    """A heat bath on the lattice without the sites of the value 2. It is exact, but not ergodic."""

    def __init__(self, model):
        self.links = model.tables["link"].sites
        self.beta = model.beta
        self.neighbours = [
            self.links[(self.links == site).any(axis=1)].sum(axis=1) - site
            for site in range(model.n_spins)
        ]

    def advance(self, state, spins, steps):
        for _ in range(steps):
            for site in np.flatnonzero(spins != 2):
                around = spins[self.neighbours[site]].tolist()
                excess = around.count(0) - around.count(1)
                spins[site] = state.random() * (1 + np.exp(self.beta * excess)) < 1
        return Work(steps, steps, steps)


class SparesAValue(UpdateRule):
    name = "spares-a-value"
    handles_many_values = True

    def build(self, model):
        return Spares(model)


class WritesSpins(SparesAValue):
    name = "writes-spins"
    handles_many_values = True

    def build(self, model):
        class MinusOne(Move):
            def advance(self, state, spins, steps):
                spins[0] = -1
                return Work(steps)

        return MinusOne()


@pytest.mark.slow
def test_verify_catches_a_value_that_is_stuck():
    model = model_of("potts", L=3, lattice="chain", T=2)
    assert distribution(Spares(model), model, replicas=2000).passed
    check = check_ergodicity(Spares(model), Enumeration(model), np.random.default_rng(1))
    assert not check.passed
    assert "never reached (" in check.detail


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [{"T": 1.53}, {"h": 0.02}])
def test_verify_catches_a_slightly_wrong_distribution(wrong):
    right = {"L": 3, "T": 1.5}
    model = model_of("potts", **right)
    assert distribution(local_sweep(model), model, 40_000).passed
    assert not distribution(local_sweep(model_of("potts", **right | wrong)), model, 40_000).passed


def test_a_value_that_is_none_of_the_models_is_reported():
    model = model_of("potts", L=3)
    assert "a spin became -1" in distribution(WritesSpins().build(model), model, 10).detail
    with pytest.raises(InputError, match="gave a site the value -1"):
        bmexplore.sample(model, {}, WritesSpins(), steps=10, **SEEDED)


@pytest.mark.slow
@pytest.mark.parametrize("chains", [1, 4])
def test_a_run_with_a_stuck_value_is_not_ok(chains):
    parameters = {"L": 12, "lattice": "chain", "T": 4}
    row = one_row("potts", parameters, SparesAValue(), chains=chains, steps=12_000 // chains)
    assert row["status"] == "unmixed"


def test_chains_start_in_each_orbit_and_in_disorder():
    states = Sampler(*COEXISTENCE, "gibbs", **SEEDED).states
    assert [set(state) for state in states] == [{-1}, {-1, 0, 1}, {0}, {-1, 0, 1}]


def test_dispersed_chains_at_coexistence_disagree():
    assert one_row(*COEXISTENCE, "gibbs", steps=4000)["status"] == "unmixed"


@pytest.mark.parametrize("value", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_scouts_find_the_phase_that_all_chains_miss(value):
    start = np.full(24**2, value)
    row = bmexplore.sample(*COEXISTENCE, "gibbs", steps=10_000, initial=start, **SEEDED).table.iloc[
        0
    ]
    assert row["status"] == "unmixed"
    assert "another phase" in row["note"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_scouts_find_the_staggered_phase_of_an_antiferromagnet(seed):
    parameters = {"L": 16, "D": 1.985, "T": 0.35, "J": -1}
    options = {"steps": 8000, "initial": np.zeros(16**2, int), "seed": seed, "jobs": 1}
    samples = bmexplore.sample("blume-capel", parameters, "metropolis", **options)
    assert samples.table["status"][0] == "unmixed"


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", RARE_TUNNELLING)
def test_the_first_order_transition_of_eight_colours_is_not_ok(algorithm):
    parameters = {"q": 8, "L": RARE_TUNNELLING[algorithm]}
    samples = bmexplore.sample("potts", parameters, algorithm, steps=1000, burn=500, **SEEDED)
    ordered, *others = samples.series.groupby("chain")["order"].mean()
    assert ordered > 0.4 and max(others) < 0.1
    assert samples.table["status"].item() in ("unmixed", "too-short")


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", RARE_TUNNELLING)
@pytest.mark.parametrize(("ratio", "is_missed"), [(1.0, True), (0.85, False)])
def test_scouts_of_one_ordered_chain_find_the_disordered_phase_at_tc(algorithm, ratio, is_missed):
    """A run that is long enough to seem `ok` would take minutes, so this asks the scouts alone."""
    model = model_of("potts", q=8, L=RARE_TUNNELLING[algorithm], T=ratio / np.log(1 + np.sqrt(8)))
    chains = Chains(model, move_of(algorithm, model), np.random.SeedSequence(1), 1)
    chains.burn(500)
    chains.extend(3000)
    missed = find_missed_phase(chains, chains.series(), tau=10)
    assert ("start at random" in (missed or "")) == is_missed


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["metropolis", "swendsen-wang", "wolff"])
def test_a_short_run_at_the_tricritical_point_is_not_ok(algorithm):
    row = one_row("blume-capel", {"L": 24, "D": 1.966, "T": 0.608}, algorithm, steps=2500)
    assert row["status"] in ("unmixed", "too-short")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("potts", {"q": 3, "T": 0.7}),
        ("potts", {"q": 3, "T": 0.3}),
        ("blume-capel", {"D": 1, "T": 0.8}),
    ],
)
def test_scouts_raise_no_alarm_over_domains_in_an_ordered_phase(name, parameters):
    row = one_row(name, {"L": 24, **parameters}, "gibbs", chains=1, steps=12_000)
    assert row["status"] == "ok", row["note"]


@pytest.mark.slow
def test_an_observable_that_needs_a_change_of_colour_is_not_ok():
    def fractions(states):
        return (states[:, :, None] == np.arange(4)).mean(axis=1)

    def status(observable):
        options = {"chains": 1, "steps": 12_000, "observables": {"it": observable}}
        return one_row("potts", {"L": 12, "q": 4, "T": 0.6}, "gibbs", **options)["status"]

    assert status(lambda states: fractions(states)[:, 3]) == "unmixed"
    assert status(lambda states: np.square(fractions(states)).sum(axis=1)) == "ok"
