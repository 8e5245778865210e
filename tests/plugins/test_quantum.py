"""The quantum models, their estimators and the loop algorithm."""

import numpy as np
import pytest
from scipy.special import softmax

import bmexplore as bm
from bmexplore.model.family import build_model
from bmexplore.model.model import log_weights, table_energies
from bmexplore.sampling.observables import Observables
from helpers import REGISTRY, assert_close, assert_exact, model_of, one_row, small_model
from trotter_product import ising_averages, xxz_averages, z_spins

EXACT = {"xxz": xxz_averages, "transverse-ising": ising_averages}


def xxz(L, lattice, J, Delta, beta, slices):
    return "xxz", dict(L=L, lattice=lattice, J=J, Delta=Delta, beta=beta, slices=slices)


def ising(L, lattice, J, Gamma, beta, slices):
    return "transverse-ising", dict(L=L, lattice=lattice, J=J, Gamma=Gamma, beta=beta, slices=slices)


def test_the_trotter_products_have_the_known_energies_of_rings_of_eight():
    cases = [xxz(8, "chain", 1, 1, 2, 16), ising(8, "chain", 1, 1, 2, 32)]
    for (name, values), energy in zip(cases, [-0.343860, -1.258847], strict=True):
        assert EXACT[name](**values)["energy"] == pytest.approx(energy, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        xxz(4, "chain", 1.3, 0.6, 1.1, 2),
        xxz(4, "chain", -1.0, 2.0, 0.9, 2),
        xxz(3, "chain", -0.8, -0.5, 1.5, 2),
        xxz(2, "square", 1.0, 1.5, 0.7, 1),
        ising(4, "chain", 0.7, 1.2, 1.3, 4),
        ising(5, "chain", -1.0, -0.6, 1.0, 3),
        ising(2, "square", -0.5, 1.0, 0.8, 3),
        pytest.param(*ising(3, "triangular", -1.0, 0.8, 0.9, 2), marks=pytest.mark.slow),
    ],
)
def test_every_estimator_gives_the_trotter_product_when_summed_over_all_states(name, values):
    # L = 2 is smaller than a user may ask for.
    model = build_model(REGISTRY.find("model", name).model_construct(**values))
    states = z_spins(model.n_spins).astype(np.int8)
    probability = softmax(log_weights(model, states))
    observables = Observables(model)
    series = observables.measure(states[None, probability > 0])
    found = {}
    for average in observables.definitions.averages:
        means = [probability[probability > 0] @ each for each in average.inputs(series)]
        found[average.name] = average.function(*means)
    assert found == pytest.approx(EXACT[name](**values), rel=2e-5)
