import math
import re
from dataclasses import replace

import numpy as np
import pytest

import bmexplore
from bmexplore import Move, Work
from bmexplore.sampling import chains
from bmexplore.sampling.exact import Enumeration
from bmexplore.sampling.observables import Observables
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.runs import run_chains
from bmexplore.sampling.summary import summarise
from bmexplore.sampling.tau import estimate_tau
from helpers import assert_close, model_of, move_of, one_row


def summary(move, model, seed=1, **plan):
    return summarise(run_chains(model, move, Plan(**plan), np.random.SeedSequence(seed))).as_row()


def exact_averages(model):
    exact = Enumeration(model)
    mean, n, beta = exact.probability.dot, model.n_spins, model.beta
    energy, m = exact.energy, exact.spins.mean(axis=1)
    order = m if model.order is None else exact.spins @ model.order[0]
    return {
        "energy": mean(energy),
        "order": mean(Observables(model).measure(exact.spins[None])["order"]),
        "binder": mean(m**4) / mean(m**2) ** 2,
        "specific_heat": beta**2 * n * (mean(energy**2) - mean(energy) ** 2),
        "susceptibility": beta * n * (mean(m**2) - mean(m) ** 2),
        "order_binder": mean(order**4) / mean(order**2) ** 2,
        "order_susceptibility": beta * n * (mean(order**2) - mean(order) ** 2),
    }


@pytest.mark.parametrize(
    "values", [{"T": 3, "h": 0.1}, {"T": 2.8, "J": -1}, {"T": 3, "J": -1, "h": 0.2}]
)
@pytest.mark.slow
def test_averages_are_exact_and_their_errors_are_the_scatter_of_repeated_runs(values):
    """Over 80 runs the mean of z is 0 ± 0.11 and its spread 1 ± 0.08; four of those are allowed."""
    model = model_of("ising", L=4, **values)
    move = move_of("swendsen-wang", model)
    rows = [summary(move, model, seed, steps=4000) for seed in range(80)]
    for name, exact in exact_averages(model).items():
        z = np.array([(row[name] - exact) / row[f"{name}_err"] for row in rows])
        assert abs(z.mean()) < 0.45, name
        assert abs(z.std() - 1) < 0.32, name


def test_the_overlap_of_a_glass_is_that_of_independent_replicas():
    values = {"L": 3, "T": 1.5, "couplings": "gaussian"}
    exact = Enumeration(model_of("edwards-anderson", **values))
    correlations = (exact.spins.T * exact.probability) @ exact.spins
    row = one_row("edwards-anderson", values, "gibbs")
    assert_close(row, "order", (correlations**2).mean())
    overlaps = exact.spins.astype(float) @ exact.spins.T / 9
    second, fourth = (exact.probability @ overlaps**k @ exact.probability for k in (2, 4))
    assert_close(row, "order_binder", fourth / second**2)
    assert_close(row, "order_susceptibility", 9 / 1.5 * second)


def test_results_depend_on_the_seed_and_not_on_the_jobs():
    def table(seed, jobs):
        found = bmexplore.compare(
            "ising", {"L": [4, 6]}, ["wolff"], steps=300, seed=seed, jobs=jobs
        )
        return found[["energy", "tau"]]

    def series(jobs):
        return bmexplore.sample("ising", {"L": 6}, "wolff", steps=300, seed=1, jobs=jobs).series

    assert table(1, 1).equals(table(1, 2))
    assert not table(1, 1).equals(table(2, 1))
    assert series(1).equals(series(2))


def test_results_do_not_depend_on_how_a_run_is_cut_into_pieces(monkeypatch):
    def states():
        options = {"steps": 60, "thin": 6, "states": True, "seed": 1}
        return bmexplore.sample("ising", {"L": 4}, "swendsen-wang:antithetic=0.9", **options).states

    whole = states()
    monkeypatch.setattr(chains, "_SPINS_PER_CALL", 64)
    monkeypatch.setattr(chains, "_LATTICE_FACTOR", 1)
    assert np.array_equal(whole, states())


def test_tau_is_in_sweeps_whatever_the_thinning_or_the_schedule():
    plain = one_row("ising", {"L": 12}, "gibbs", steps=60_000)
    thinned = one_row("ising", {"L": 12}, "gibbs", steps=60_000, thin=3, seed=2)
    assert abs(plain["tau"] - thinned["tau"]) < 3 * math.hypot(plain["tau_err"], thinned["tau_err"])
    both = one_row("fully-frustrated", {"L": 4, "T": 1}, "kandel-domany", steps=100)
    assert both["sweeps_per_step"] == 2


def test_a_wolff_cluster_counts_as_its_size():
    """The mean size of a cluster is N⟨m²⟩, and at this size a step is one cluster."""
    row = one_row("ising", {"L": 8}, "wolff", steps=20_000)
    assert row["sweeps_per_step"] == pytest.approx(row["order"], rel=0.02)


def test_a_run_that_is_too_short_says_how_many_steps_it_needs():
    short = one_row("ising", {"L": 16}, "swendsen-wang", steps=300)
    assert short["status"] == "too-short"
    needed = int(re.search(r"needs at least (\d+) steps", short["note"])[1])
    assert one_row("ising", {"L": 16}, "swendsen-wang", steps=2 * needed)["status"] == "ok"


def test_a_long_run_that_is_too_short_names_the_slower_mode_as_the_cause():
    model = model_of("ising", L=4)
    run = run_chains(model, move_of("wolff", model), Plan(steps=4000), np.random.SeedSequence(1))
    assert run.status == "ok"
    # The offset changes once in each chain. It is too weak for the window, but not for the batches.
    offset = np.repeat([0.02, -0.02], 50_000)
    noise = np.random.default_rng(1).standard_normal((4, 100_000))
    doubtful = estimate_tau(noise + offset)
    row = summarise(replace(run, estimates={"energy": doubtful})).as_row()
    assert row["status"] == "too-short"
    assert "hint at a slower mode, so the run needs at least 200000 steps" in row["note"]


def test_without_steps_a_run_lasts_until_tau_is_known():
    row = one_row("ising", {"L": 8}, "metropolis")
    assert row["status"] == "ok"
    assert row["tau_err"] <= 0.05 * row["tau"]


class Cheat(Move):
    def __init__(self, act):
        self.act = act

    def advance(self, rng, spins, steps):
        for _ in range(steps):
            self.act(rng, spins)
        return Work(steps, steps, steps)


@pytest.mark.parametrize(
    "act",
    [
        lambda rng, s: None,
        lambda rng, s: np.negative(s, out=s),
        lambda rng, s: rng.shuffle(s),
        lambda rng, s: s.fill(1 if rng.random() < 0.5 else -1),
    ],
    ids=["does nothing", "flips globally", "keeps m", "quenches"],
)
def test_a_move_that_leaves_an_observable_alone_is_frozen(act):
    assert summary(Cheat(act), model_of("ising", L=6), steps=3000)["status"] == "frozen"


def test_energy_that_is_constant_near_zero_temperature_is_left_out():
    values = {"L": 4, "T": 0.1}
    row = one_row("fully-frustrated", values, "kandel-domany", steps=5000)
    assert (row["status"], row["energy"]) == ("ok", -1)
    assert math.isnan(row["tau_energy"])


def test_the_cell_move_alone_at_low_temperature_is_not_ok():
    values = {"L": 8, "T": 0.25}
    assert (
        one_row("fully-frustrated", values, "kandel-domany:local=false", steps=5000)["status"]
        != "ok"
    )
