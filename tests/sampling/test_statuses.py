"""Runs that are wrong must not be `ok`, and runs that are right must stay `ok`."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest

import bmexplore
from bmexplore import Hamiltonian, Move, Work
from bmexplore.sampling.averages import error_of_mean
from bmexplore.sampling.disputes import with_disputes
from bmexplore.sampling.measurement import AVERAGES, Measurement, Quantity
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.runs import run_chains
from bmexplore.sampling.summary import summarise
from helpers import assert_close, model_of, move_of, one_row


def test_chains_that_stay_in_one_well_of_a_weak_field_are_unmixed():
    """The exact E/N is −2.00062. In the favoured well alone it is −2.009."""
    values = {"L": 4, "T": 0.9, "h": 0.01}
    for seed in range(8):
        assert one_row("ising", values, "metropolis", steps=10_000, seed=seed)["status"] != "ok"
    right = one_row("ising", values, "swendsen-wang", steps=10_000, seed=2)
    assert right["status"] == "ok"
    assert_close(right, "energy", -2.00062)


def test_no_row_gives_the_susceptibility_of_one_well_as_ok():
    table = bmexplore.compare(
        "ising", {"L": 16, "T": 1.5, "h": 0.0005}, steps=10_000, seed=5, jobs=1
    ).set_index("algorithm")
    assert table["status"].to_dict() == {
        "metropolis": "unmixed",
        "swendsen-wang": "ok",
        "wolff": "ok",
    }
    # Two wells with m = ±0.9865, whose weights are exp(±βhNm).
    beta, m = 1 / 1.5, 0.9865
    expected = beta * 256 * m**2 * (1 - math.tanh(beta * 0.0005 * 256 * m) ** 2)
    assert table.loc["swendsen-wang", "susceptibility"] == pytest.approx(expected, rel=0.005)


def test_both_wells_are_found_in_any_gauge():
    gauge = np.random.default_rng(0).choice([-1, 1], 16)
    links = bmexplore.Lattice(4).place([(0, 0), (1, 0)], [(0, 0), (0, 1)])
    terms = [(links, gauge[links].prod(axis=1)), (np.arange(16), 0.01 * gauge)]
    hamiltonian = Hamiltonian.from_terms(terms, "physics")
    for seed in range(8):
        row = one_row(hamiltonian, {"T": 0.9}, "metropolis", steps=10_000, seed=seed)
        assert row["status"] != "ok"


@pytest.mark.parametrize("name", AVERAGES)
def test_rows_are_disputed_on_any_average(name):
    averages = dict.fromkeys(AVERAGES, Quantity(1.0, 0.01))
    first = Measurement(algorithm="first", status="ok", averages=averages)

    def notes(value):
        second = replace(first, averages=averages | {name: Quantity(value, 0.01)})
        return [each.note for each in with_disputes([first, second])]

    assert notes(1.06) == ["", ""]
    assert all(note.startswith(f"DISPUTED: its {name},") for note in notes(1.08))


@pytest.mark.parametrize("size", [4, 8])
def test_single_flips_that_keep_a_winding_number_are_never_ok(size):
    """In about half of these runs all four chains begin with the same winding number."""
    values = {"L": size, "T": 0.25}
    rows = [
        one_row("fully-frustrated", values, "metropolis", steps=20_000, seed=n) for n in range(6)
    ]
    assert "ok" not in {row["status"] for row in rows}
    assert any("a test chain from a different starting state" in row["note"] for row in rows)
    for seed in range(3):
        row = one_row("fully-frustrated", values, "kandel-domany", steps=5000, seed=seed)
        assert row["status"] == "ok"


def test_scouts_that_are_caught_at_a_higher_energy_raise_no_alarm():
    """A third of all quenches of a cold ferromagnet end with two straight domain walls."""
    row = one_row("ising", {"L": 12, "T": 0.9}, "metropolis", steps=100_000, chains=1)
    assert row["status"] == "ok"


class StuckInOneChain(Move):
    """It draws free spins exactly, except in its last chain, which it holds at m = 0."""

    def __init__(self):
        self.chains_started = 0

    def start(self, rng):
        self.chains_started += 1
        return rng, self.chains_started == 4

    def advance(self, state, spins, steps):
        rng, is_stuck = state
        if is_stuck:
            spins[:] = rng.permutation(np.resize([1, -1], len(spins)))
        else:
            spins[:] = rng.choice([1, -1], len(spins))
        return Work(steps, steps, steps)


def test_a_run_with_one_stuck_chain_is_not_ok():
    model = model_of("ising", L=4, J=0, h=1e-6, T=1)
    run = run_chains(model, StuckInOneChain(), Plan(steps=2500), np.random.SeedSequence(1))
    assert run.estimates["magnetization"].status == "unmixed"


@pytest.mark.slow
def test_a_start_that_is_not_in_equilibrium_is_named():
    """The exact specific heat is 0.725. The first steps from a random start double it."""
    values = {"L": 128, "T": 2}
    spoilt = one_row("ising", values, "swendsen-wang", steps=10_000, burn=0)
    assert spoilt["status"] == "too-short"
    assert "raise burn" in spoilt["note"]
    right = one_row("ising", values, "swendsen-wang", steps=10_000)
    assert right["status"] == "ok"
    assert_close(right, "specific_heat", 0.725)


@pytest.mark.parametrize("coupling", [1.0, 0.1, 0.7])
def test_a_cold_run_gives_no_rounding_noise_as_a_specific_heat(coupling):
    values = {"L": 6, "J": coupling, "T": 0.1 * coupling}
    row = one_row("fully-frustrated", values, "kandel-domany", steps=5000)
    assert row["status"] == "ok"
    assert row["energy"] == pytest.approx(-coupling)
    assert math.isnan(row["specific_heat"])
    assert "specific_heat is left out, as the energy never changed" in row["note"]


def test_ground_states_whose_energies_differ_by_rounding_give_no_specific_heat():
    # A frustrated triangle. The sum −0.1 − 0.1 + 0.1 + 0.1 depends on the order of its terms.
    terms = {(0, 1): -0.1, (1, 2): -0.1, (0, 2): -0.1, (3, 4): 0.7, (): -0.8}
    row = one_row(Hamiltonian.from_terms(terms, "physics"), {"T": 0.002}, "gibbs", steps=5000)
    assert math.isnan(row["specific_heat"])


def test_the_error_of_a_few_rare_events_covers_their_true_rate():
    """Six are due in each run. Plain errors put a run with one event five errors too low."""
    rng = np.random.default_rng(1)
    rate = 6 / 8000
    runs = [(rng.random((4, 2000)) < rate).astype(float) for _ in range(300)]
    assert any(series.sum() == 1 for series in runs)
    for series in runs:
        if series.any():
            assert abs(series.mean() - rate) < 4 * error_of_mean(series)[0]


def test_a_susceptibility_that_needs_both_neel_states_is_left_out_if_they_do_not_mix():
    """A stronger field would give the two states different spin pairs, which τ would notice."""
    values = {"L": 16, "J": -1, "T": 1.9, "h": 0.02}
    local = one_row("ising", values, "metropolis", steps=20_000)
    assert local["status"] == "ok"
    assert math.isnan(local["order_susceptibility"])
    assert "order_susceptibility is left out" in local["note"]


def test_a_cpu_clock_with_coarse_ticks_gives_no_time_of_zero(monkeypatch):
    fine_clock = time.thread_time
    monkeypatch.setattr(time, "thread_time", lambda: float(math.floor(fine_clock() / 1000)))
    model = model_of("ising", L=4)
    run = run_chains(model, move_of("wolff", model), Plan(steps=3000), np.random.SeedSequence(1))
    measurement = summarise(run)
    assert measurement.ns_per_spin > 0
    assert measurement.seconds_per_sample.value > 0
