"""The matrix engine, and the short cut that builds a large restricted machine."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

from bmexplore import Hamiltonian, InputError, Sampler, local_sweep
from bmexplore.engines.matrix.local import MatrixLocalSweep
from bmexplore.engines.matrix.rounding import round_for_exact_sums
from bmexplore.model.model import negative_energy
from bmexplore.sampling.exact import Enumeration
from helpers import distribution, model_of, move_of, preferring

ALGORITHMS = ["gibbs", "metropolis"]
VARTYPES = ["spin", "binary"]


def machine_arrays(n_visible, n_hidden, scale=0.1, seed=0):
    """Random weights, visible biases and hidden biases."""
    rng = np.random.default_rng(seed)
    return [rng.normal(0, scale, shape) for shape in [(n_visible, n_hidden), n_visible, n_hidden]]


def large_machine(seed=0):
    return Hamiltonian.from_boltzmann(*machine_arrays(100, 60, seed=seed), vartype="binary")


def small_model(vartype):
    """A machine with one missing link, at a temperature other than 1."""
    weights, biases, hidden_biases = machine_arrays(4, 3, scale=1.0 if vartype == "spin" else 2.0)
    weights[1, 2] = 0
    hamiltonian = Hamiltonian.from_boltzmann(weights, biases, hidden_biases, vartype=vartype)
    return preferring("matrix", hamiltonian.model(0.7))


@pytest.mark.slow
@pytest.mark.parametrize("vartype", VARTYPES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_sweep_keeps_the_exact_distribution(algorithm, vartype):
    model = small_model(vartype)
    move = move_of(algorithm, model)
    assert move.engine == "matrix"
    check = distribution(move, model)
    assert check.passed, check.detail


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_check_rejects_a_sweep_whose_temperature_is_5_percent_off(algorithm):
    model = small_model("spin")
    wrong_move = move_of(algorithm, dataclasses.replace(model, beta=0.95 * model.beta))
    assert not distribution(wrong_move, model).passed


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_batches_reach_the_exact_energy_and_overlap_after_an_update(algorithm):
    model = small_model("binary")
    sampler = Sampler(dataclasses.replace(model, beta=0.1), {}, algorithm, chains=1000, seed=1)
    sampler.update(target=model)
    pairs = []
    for _ in range(2):
        sampler.advance(50)
        sampler._chains.extend(1)
        pairs.append(sampler._chains.spins[:, 0].reshape(500, 2, -1).copy())
    first, second = np.concatenate(pairs).swapaxes(0, 1)
    exact = Enumeration(model)
    exact_energy = exact.probability @ exact.energy
    exact_overlap = np.mean((exact.probability @ exact.spins) ** 2)
    for values, due in [
        (exact.energy[exact.number(first)], exact_energy),
        (exact.energy[exact.number(second)], exact_energy),
        ((first * second).mean(axis=1), exact_overlap),
    ]:
        assert abs(values.mean() - due) < 4 * values.std() / np.sqrt(len(values))


def test_metropolis_takes_half_of_the_free_flips():
    # The hidden unit's two links cancel, so its flip is free.
    hamiltonian = Hamiltonian.from_boltzmann([[1.0], [-1.0]], 0, 0, vartype="spin")
    move = local_sweep(preferring("matrix", hamiltonian.model(1.0)))
    spins = np.ones((10_000, 3), np.int8)
    move.advance_batch(np.random.default_rng(1).spawn(len(spins)), spins, 1)
    assert abs(spins[:, 2].mean()) < 0.04


def test_only_a_large_dense_block_gets_the_engine():
    def engine(weights):
        return local_sweep(
            Hamiltonian.from_boltzmann(weights, 0, 0, vartype="spin").model(1)
        ).engine

    weights = machine_arrays(200, 100)[0]
    assert engine(weights) == "matrix"
    assert engine(weights[:50, :50]) == "general"
    assert engine(weights * (weights > 0.05)) == "general"


def test_a_model_without_two_layers_runs_elsewhere_even_if_it_prefers_the_engine():
    coupled = Hamiltonian.from_boltzmann(np.triu(np.ones((5, 5)), 1), vartype="spin").model(0.1)
    for model in (coupled, model_of("plaquette-ising", L=4, T=3.0)):
        assert local_sweep(preferring("matrix", model)).engine == local_sweep(model).engine


def test_a_move_refuses_spins_of_0_and_1():
    move = local_sweep(small_model("binary"))
    with pytest.raises(InputError, match="must all be"):
        move.advance(move.start(np.random.default_rng(1)), np.zeros(7, np.int8), 1)


def test_sums_of_the_rounded_weights_do_not_depend_on_their_order():
    weights = machine_arrays(784, 128)[0]
    rounded = weights.copy()
    round_for_exact_sums(rounded)
    assert np.abs(rounded - weights).max() <= 784 * 2.0**-52 * np.abs(weights).max()
    spins = np.sign(rounded.T)  # These give the largest sums.
    assert np.array_equal(spins @ rounded, [row[::-1] @ rounded[::-1] for row in spins])


def final_states(sampler):
    """The last states of the chains, and of the partner of a chain that is left over."""
    sampler.sample(20)
    return sampler._chains.spins


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_results_depend_neither_on_jobs_nor_on_batches_nor_on_splits(algorithm, monkeypatch):
    def new_sampler(jobs):
        return Sampler(large_machine(), {}, algorithm, chains=71, seed=1, jobs=jobs)

    whole = new_sampler(jobs=2)
    whole.advance(200)
    expected = final_states(whole)

    monkeypatch.setattr(MatrixLocalSweep, "chains_per_batch", 6)
    split = new_sampler(jobs=1)
    split.advance(1)
    split.sample(20)
    split.advance(179)
    assert np.array_equal(final_states(split), expected)


@pytest.mark.parametrize("clamp", [None, {0: 1, 5: 0}])
def test_a_checkpoint_keeps_the_partner_through_updates(clamp):
    unbroken = Sampler(large_machine(), {}, "gibbs", chains=5, seed=1)
    unbroken.advance(7)
    unbroken.update(target=large_machine(seed=1))
    unbroken.advance(4)
    unbroken.save("chains.npz")
    resumed = Sampler.load("chains.npz")
    for sampler in (unbroken, resumed):
        sampler.update(target=large_machine(seed=2), clamp=clamp)
        sampler.advance(3)
    assert np.array_equal(final_states(resumed), final_states(unbroken))


@pytest.mark.parametrize("vartype", VARTYPES)
@pytest.mark.parametrize("zeros", ["none", "some", "all weights", "all biases"])
def test_a_dense_machine_is_the_same_as_its_sparse_copy(vartype, zeros):
    weights, biases, hidden_biases = machine_arrays(50, 30)
    if zeros == "some":
        weights[3] = weights[5, 7] = biases[3] = hidden_biases[0] = 0
    elif zeros == "all weights":
        weights[:] = 0
    elif zeros == "all biases":
        biases[:] = hidden_biases[:] = 0
    dense, general = (
        Hamiltonian.from_boltzmann(matrix, biases, hidden_biases, vartype=vartype)
        for matrix in (weights, sparse.csr_array(weights))
    )
    weights += 1  # A training loop changes its arrays in place, which must not reach the machine.
    biases += 1

    assert (str(dense), dense.labels, dense.vartype) == (str(general), general.labels, vartype)
    assert dense.temperature == 1
    dense_model, general_model = dense.model(1.0), general.model(1.0)
    assert list(dense_model.terms) == list(general_model.terms)
    assert dense_model.constant == pytest.approx(general_model.constant, abs=1e-13)
    for ours, theirs in zip(*map(negative_energy, (dense_model, general_model)), strict=True):
        assert len(ours.sites) == len(theirs.sites)
        assert dense_model.couplings(theirs.sites) == pytest.approx(theirs.couplings, abs=1e-14)


def test_a_dense_machine_is_refused_as_any_other():
    weights, biases, hidden_biases = machine_arrays(50, 30)
    with pytest.raises(InputError, match="transpose"):
        Hamiltonian.from_boltzmann(weights.T, biases, hidden_biases, vartype="spin")
    with pytest.raises(InputError, match="labels must name the 80 units"):
        Hamiltonian.from_boltzmann(weights, biases, hidden_biases, vartype="spin", labels="ab")
    with pytest.raises(InputError, match=r"the weight of the term \(0,\) is inf"):
        Hamiltonian.from_boltzmann(weights, np.inf, hidden_biases, vartype="spin")
    weights[2, 3] = np.nan
    with pytest.raises(InputError, match=r"the entry \(2, 3\), counted from 0, is not finite"):
        Hamiltonian.from_boltzmann(weights, biases, hidden_biases, vartype="spin")
