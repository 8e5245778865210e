"""Metropolis and Gibbs sweeps of models with many values or forbidden states."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy import special, stats

from bmexplore import InputError, Model, Tables, Terms, local_sweep
from bmexplore.model.model import log_weights, site_values

REPLICAS = 20_000


def random_model(n_values, forbidden_fraction):
    """Four sites with tables on one, two and three of them, and for spins a four-spin term."""
    rng = np.random.default_rng(n_values)
    tables = {}
    for rows in ([[2], [0]], [[0, 1], [3, 1], [2, 3]], [[2, 0, 1], [1, 3, 0]]):
        width = len(rows[0])
        energies = rng.normal(size=(len(rows), *[n_values] * width))
        if width == 3:
            n_forbidden = round(forbidden_fraction * energies.size)
            energies.flat[rng.choice(energies.size, n_forbidden, replace=False)] = np.inf
        tables[f"width{width}"] = Tables(rows, energies)
    terms = {"all": Terms([[0, 1, 2, 3]], 0.6)} if n_values == 2 else {}
    return Model(4, 0.8, terms, tables=tables, values=range(n_values))


def p_value(move, model):
    """Start from exact samples, take three sweeps, and compare with the exact distribution."""
    values = sorted(site_values(model).internal)
    states = np.array(list(itertools.product(values, repeat=model.n_spins)), np.int8)
    probabilities = special.softmax(log_weights(model, states))
    rng = np.random.default_rng(1)
    replicas = states[rng.choice(len(states), REPLICAS, p=probabilities)]
    starts = replicas.copy()
    chain = move.start(rng)
    for spins in replicas:
        move.advance(chain, spins, 3)
    assert (replicas != starts).any(axis=1).mean() > 0.3

    shape = [model.n_values] * model.n_spins
    numbers = np.ravel_multi_index(site_values(model).table_indices(replicas).T, shape)
    counts = np.bincount(numbers, minlength=len(states))
    assert counts[probabilities == 0].sum() == 0
    is_common = REPLICAS * probabilities > 10
    observed = np.append(counts[is_common], counts[~is_common].sum())
    expected = REPLICAS * np.append(probabilities[is_common], probabilities[~is_common].sum())
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue


@pytest.mark.parametrize("heat_bath", [False, True])
@pytest.mark.parametrize(("n_values", "forbidden"), [(2, 0.2), (3, 0.0), (4, 0.2)])
def test_a_sweep_is_exact_and_a_slightly_wrong_one_is_rejected(n_values, forbidden, heat_bath):
    model = random_model(n_values, forbidden)
    assert model.has_forbidden_states == (forbidden > 0)
    assert p_value(local_sweep(model, heat_bath), model) > 1e-4
    colder = dataclasses.replace(model, beta=1.15 * model.beta)
    assert p_value(local_sweep(colder, heat_bath), model) < 1e-4


@pytest.mark.parametrize("value", [-1, 3])
def test_a_value_that_would_overrun_a_table_is_refused(value):
    move = local_sweep(random_model(3, 0.0))
    spins = np.array([0, 1, value, 2], np.int8)
    with pytest.raises(InputError, match="indices from 0"):
        move.advance(move.start(np.random.default_rng(1)), spins, 1)
