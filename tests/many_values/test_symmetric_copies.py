"""A run that keeps to one colour is `ok` only if nothing that it reports tells colours apart."""

import dataclasses

import numpy as np
import pytest

from bmexplore.model.user_observables import prepare_observable
from bmexplore.sampling.observables import Observables, asymmetry_key
from bmexplore.sampling.recording import Recording
from helpers import model_of, one_row


def potts_with_unequal_vectors(**parameters):
    """Its |m| is 1 when it orders in the first or the last colour, and 0 in the middle one."""
    vectors = np.array([[-1.0], [0.0], [1.0]])
    return dataclasses.replace(model_of("potts", **parameters), value_vectors=vectors)


def is_ordered_in(value):
    return lambda states: (states == value).mean(axis=1) > 0.9


def test_values_whose_vectors_differ_in_length_are_not_in_one_orbit():
    assert potts_with_unequal_vectors(L=3).value_orbits == [[0, 2], [1]]


@pytest.mark.slow
def test_an_order_parameter_that_depends_on_the_colour_needs_every_colour():
    model = potts_with_unequal_vectors(L=16, T=0.8)
    assert one_row(model, {}, "gibbs", chains=1, steps=15_000)["status"] == "unmixed"
    assert one_row(model, {}, "swendsen-wang", chains=1, steps=15_000)["status"] == "ok"


def test_an_observable_may_tell_apart_the_values_of_any_orbit():
    model = model_of("potts", L=4, T=0.5, h=-3)
    assert prepare_observable("it", is_ordered_in(2), model).is_signed
    assert not prepare_observable("it", is_ordered_in(0), model).is_signed


@pytest.mark.parametrize("value", range(1, 16))
def test_short_batches_try_every_symmetry_in_the_end(value):
    model = model_of("potts", L=8, q=16)
    observables = Observables(model, [prepare_observable("it", is_ordered_in(value), model)])
    rng, recording = np.random.default_rng(1), Recording()
    for _ in range(40):
        nearly_ordered = (rng.random((1, 32, model.n_spins)) < 0.02).astype(np.int8)
        observables.record(nearly_ordered, recording)
    assert recording.series(asymmetry_key("it")).any()
