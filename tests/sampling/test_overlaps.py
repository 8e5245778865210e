"""Overlaps are taken between pairs of chains, and a chain that is left over gets a partner."""

import numpy as np
import pytest

import bmexplore
from bmexplore import Sampler
from bmexplore.model.user_observables import prepare_observable
from bmexplore.sampling.averages import error_of_mean
from bmexplore.sampling.exact import Enumeration
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.runs import run_chains
from bmexplore_plugins.observables import OverlapHistogram
from helpers import assert_close, model_of, move_of

GLASS = model_of("edwards-anderson", L=3, T=1.5, couplings="gaussian")


def replica_counts(sampler):
    return [len(states) for states in sampler._chains.move_states]


@pytest.mark.parametrize("algorithm", ["metropolis", "swendsen-wang"])
def test_the_overlap_of_a_chain_is_that_with_the_other_chain_of_its_pair(algorithm):
    glass = model_of("edwards-anderson", L=8, T=1.5, couplings="gaussian")
    sampler = Sampler(glass, {}, algorithm, chains=5, seed=1)
    assert replica_counts(sampler) == [1, 1, 1, 1, 2]
    samples = sampler.sample(200, states=True, observables=["signed_overlap"])
    overlaps = samples.series["signed_overlap"].to_numpy().reshape(5, -1)
    states = samples.states
    assert np.array_equal(overlaps[:4], (states[:4] * states[[1, 0, 3, 2]]).mean(axis=-1))
    assert overlaps[4, -1] == (states[4, -1] * sampler._chains.spins[4, 1]).mean()
    assert np.array_equal(samples.series["order"], overlaps.ravel() ** 2)
    # Each pair counts once, and the partner's work does not count.
    row = samples.table.iloc[0]
    assert row["order"] == pytest.approx((overlaps[::2] ** 2).mean())
    assert row["order_err"] == pytest.approx(error_of_mean(overlaps[::2] ** 2)[0])
    assert row["sweeps_per_step"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("chains", [1, 3, 4])
def test_the_errors_of_overlaps_are_honest(chains):
    """Counting each pair twice would raise the spread of z by √2, and the test would fail."""
    exact = Enumeration(GLASS)
    overlaps = (exact.spins.astype(float) @ exact.spins.T / 9).ravel()
    weights = np.outer(exact.probability, exact.probability).ravel()
    second, fourth = weights @ overlaps**2, weights @ overlaps**4
    due = [second, fourth / second**2, weights[overlaps == 1].sum()]
    move = move_of("gibbs", GLASS)
    observed = [prepare_observable("histogram", OverlapHistogram(), GLASS)]
    plan = Plan(steps=12_000 // chains, chains=chains)
    z = []
    for seed in np.random.SeedSequence(1).spawn(150):
        run = run_chains(GLASS, move, plan, seed, observed=observed)
        order, binder = (run.averages[name].quantity for name in ("order", "order_binder"))
        histogram = run.observed["histogram"].quantity
        values = np.array([order.value, binder.value, histogram.value[-1]])
        z.append((values - due) / [order.error, binder.error, histogram.error[-1]])
    # The mean of 150 values of z is 0 ± 0.08, and their spread is 1 ± 0.06.
    assert np.abs(np.mean(z, axis=0)).max() < 0.33
    assert np.abs(np.std(z, axis=0) - 1).max() < 0.24


def test_chains_that_are_clamped_differently_are_never_paired():
    sampler = Sampler(GLASS, {}, "gibbs", seed=1)
    sampler.update(clamp={0: [1, -1, -1, 1]})
    assert replica_counts(sampler) == [2, 2, 2, 2]
    sampler.advance(100)
    row = sampler.sample(5000, observables=["signed_overlap"]).table.iloc[0]
    exact = Enumeration(GLASS)
    means_given_first_up = exact.probability @ (exact.spins * exact.spins[:, :1])
    assert_close(row, "signed_overlap", np.mean(means_given_first_up**2))
    sampler.update(clamp={0: 1})
    assert replica_counts(sampler) == [1, 1, 1, 1]


@pytest.mark.parametrize("chains", [1, 2, 3])
def test_a_checkpoint_remembers_that_overlaps_were_asked_for(chains):
    sampler = Sampler("ising", {"L": 4}, "metropolis", chains=chains, seed=1)
    sampler.sample(20, observables=["signed_overlap"])
    sampler.save("run.npz")
    resumed = Sampler.load("run.npz")
    for each in (sampler, resumed):
        each.update(clamp={0: [1, -1, 1][:chains]})
        each.advance(3)
    one, other = (each.sample(20, observables=["signed_overlap"]) for each in (sampler, resumed))
    assert one.series.equals(other.series)


def test_a_run_of_pairs_in_a_folder_is_extended_as_if_unbroken():
    def run(steps, out):
        options = {"burn": 10, "chains": 3, "seed": 1, "observables": ["overlap_histogram"]}
        return bmexplore.sample(GLASS, {}, "gibbs", steps=steps, out=out, **options)

    run(100, "split")
    split, whole = run(300, "split"), run(300, None)
    assert split.series.equals(whole.series)
    assert np.array_equal(split.table["overlap_histogram"][0], whole.table["overlap_histogram"][0])
