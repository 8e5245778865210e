"""Chains start from allowed states, and nothing puts them into a forbidden one."""

import dataclasses

import numpy as np
import pytest

import bmexplore
from bmexplore import InputError, Model, Sampler, Tables
from bmexplore.model import starts
from bmexplore.model.starts import all_allowed_states, are_allowed, random_starts, searched_start
from bmexplore.sampling.exact import Enumeration
from constrained_models import (
    colouring,
    hard_core,
    ring_links,
    square_links,
    vertex_model,
    world_lines,
)

RING = hard_core(ring_links(6))
OPTIONS = {"algorithm": "gibbs", "seed": 1, "jobs": 1}


def no_neighbours_are_occupied(states):
    return not (states * np.roll(states, 1, axis=-1)).any()


@pytest.mark.parametrize(
    "model",
    [vertex_model(24, 1), vertex_model(24, 2), colouring(square_links(24), 3), world_lines(16, 32)],
    ids=["dimers", "ice", "colouring", "world-lines"],
)
def test_starts_on_lattices_are_allowed_and_differ_widely(model):
    states = random_starts(model, np.random.default_rng(1), 4)
    assert are_allowed(model, states).all()
    assert (states[0] != states[1:]).mean() > 0.2


@pytest.mark.parametrize("seed", range(40))
def test_the_search_agrees_with_enumeration_on_whether_a_state_is_allowed(seed):
    rng = np.random.default_rng(seed)
    n_values = 2 + seed % 2
    sites = np.array([rng.permutation(7)[:3] for _ in range(10)])
    weights = rng.random((10, *[n_values] * 3)) < (0.6 if n_values == 2 else 0.46)
    weights[:, 0, 1, 0] = True
    tables = {"random": Tables.from_weights(sites, weights)}
    model = Model(7, 1.0, {}, tables=tables, values=range(n_values))
    allowed = all_allowed_states(model, None, most=10**4)
    if len(allowed) == 0:
        for function in (Enumeration, lambda model: searched_start(model, rng)):
            with pytest.raises(InputError, match="has no allowed state"):
                function(model)
    else:
        assert len(allowed) == Enumeration(model).is_allowed.sum()
        assert are_allowed(model, searched_start(model, rng)[None]).all()


def test_every_allowed_state_can_be_a_start():
    states = random_starts(RING, np.random.default_rng(1), 500)
    assert len(np.unique(states, axis=0)) == 18  # the Lucas number


@pytest.mark.parametrize("algorithm", ["gibbs", "swendsen-wang", "wolff"])
def test_a_model_without_an_allowed_state_is_refused(algorithm):
    odd_ring = colouring(ring_links(101), 2)
    with pytest.raises(InputError, match="the model has no allowed state"):
        bmexplore.sample(odd_ring, algorithm=algorithm, jobs=1)
    with pytest.raises(InputError, match="the model has no allowed state"):
        bmexplore.compare(odd_ring, algorithms=[algorithm], jobs=1)


def test_a_search_without_an_allowed_state_is_refused():
    with pytest.raises(InputError, match="the model has no allowed state"):
        bmexplore.search(colouring(ring_links(101), 2), jobs=1)


def test_a_start_that_is_not_found_has_another_error(monkeypatch):
    monkeypatch.setattr(starts, "MAX_EFFORT", 0)
    # An odd torus has no dimer covering, but to prove that by backtracking takes very long.
    with pytest.raises(InputError, match=r"could not find a start.*`initial`"):
        Sampler(vertex_model(9, 1), **OPTIONS)


def test_a_given_start_needs_no_search_and_its_run_is_not_ok_without_one(monkeypatch, tmp_path):
    monkeypatch.setattr(starts, "search_for_start", lambda *arguments: (None, None))
    sampler = Sampler(RING, initial=[0] * 6, **OPTIONS)
    sampler.advance(100)
    row = sampler.sample(5000).table.iloc[0]
    assert row["status"] == "unmixed"
    assert "no other allowed state was found" in row["note"]
    sampler.save(tmp_path / "run.npz")
    assert np.array_equal(Sampler.load(tmp_path / "run.npz").states, sampler.states)


def test_every_chain_starts_from_draw_start():
    def draw_start(rng):
        return np.arange(6) == rng.integers(6)

    model = dataclasses.replace(RING, draw_start=draw_start)
    states = Sampler(model, chains=8, **OPTIONS).states
    assert (states.sum(axis=1) == 1).all()
    assert len(np.unique(states, axis=0)) > 1


@pytest.mark.parametrize(
    ("draw_start", "cause"),
    [
        (lambda rng: [1, 1, 0, 0, 0, 0], r"forbid the values \[1, 1\] on the sites \[0, 1\]"),
        (lambda rng: [0, 0], "must give 6 values"),
        (lambda rng: [-1] * 6, "each 0 or 1"),
        (lambda rng: 1 / 0, "draw_start: ZeroDivisionError"),
    ],
)
def test_a_faulty_draw_start_is_named(draw_start, cause):
    with pytest.raises(InputError, match=cause):
        Sampler(dataclasses.replace(RING, draw_start=draw_start), **OPTIONS)


def test_forbidden_states_are_refused_by_name():
    forbidden = [0, 0, 1, 1, 0, 0]
    with pytest.raises(InputError, match=r"initial: .* 'core' forbid .* sites \[2, 3\]"):
        bmexplore.sample(RING, initial=forbidden, **OPTIONS)
    with pytest.raises(InputError, match=r"initial: .* with its clamped values"):
        Sampler(RING, initial=[0, 0, 1, 0, 0, 0], clamp={3: 1}, **OPTIONS)
    sampler = Sampler(RING, initial=[1, 0, 1, 0, 0, 0], **OPTIONS)
    with pytest.raises(InputError, match="states: the state of chain 0 is forbidden"):
        sampler.states = forbidden
    with pytest.raises(InputError, match="the new model: the state of chain 0 is forbidden"):
        sampler.update(target=hard_core(np.array([[0, 2], [4, 5]])))
    with pytest.raises(InputError, match="the clamp leaves no allowed state"):
        sampler.update(clamp={0: 1, 1: [0, 0, 0, 1]})
    assert (sampler.states == [1, 0, 1, 0, 0, 0]).all()


def test_a_clamp_that_fails_only_far_away_is_refused():
    with pytest.raises(InputError, match="the clamp leaves no allowed state"):
        Sampler(colouring(ring_links(20), 2), algorithm="wolff", clamp={0: 1, 9: 1})


@pytest.mark.parametrize("algorithm", ["gibbs", "swendsen-wang", "wolff"])
def test_clamped_chains_and_their_partners_stay_allowed(algorithm):
    model = dataclasses.replace(RING, order="overlap")

    def occupied(states):
        assert no_neighbours_are_occupied(states)
        return states.sum(axis=1)

    sampler = Sampler(model, algorithm=algorithm, chains=3, seed=1, jobs=1, clamp={0: [1, 0, 1]})
    for clamp in ({1: 1}, {2: [1, 0, 1], 4: 1}, {}):
        sampler.sample(20, observables={"occupied": occupied})
        sampler.update(clamp=clamp)
        assert no_neighbours_are_occupied(sampler._chains.spins > 0)
        assert all((sampler.states[:, site] == value).all() for site, value in clamp.items())
