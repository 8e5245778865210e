"""Blocks and tempering on models with forbidden states or many values."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import bmexplore as bm
from bmexplore.sampling.checks import check_ergodicity
from bmexplore.sampling.exact import Enumeration
from bmexplore_plugins.blocks.factors import factors_of
from bmexplore_plugins.blocks.move import ValueBlockMove
from bmexplore_plugins.blocks.rule import BlockHeatBath
from bmexplore_plugins.rules import Local, MultiCluster
from bmexplore_plugins.tempering import ParallelTempering
from constrained_models import hard_core, random_tables, square_links, world_lines
from helpers import assert_close, distribution, model_of, move_of, one_row

slow = pytest.mark.slow


def ring_of_equal_spins(n_sites=12):
    """A ring of constraints lets the spins flip only all together, and no strip holds a ring."""
    sites = np.arange(n_sites)
    equal = bm.Tables(np.column_stack([sites, np.roll(sites, 1)]), [[0, np.inf], [np.inf, 0]])
    field = bm.Terms(np.arange(n_sites + 3)[:, None], 0.05)
    return bm.Model(n_sites + 3, 1.0, {"field": field}, tables={"equal": equal})


def random_values(q, n_sites, widths, zeros=0.0):
    """Tables without any symmetry, several kinds of each width, and a site in none of them."""
    rng = np.random.default_rng(1)
    tables = {}
    for width in widths:
        sites = [rng.choice(n_sites - 1, width, replace=False) for _ in range(5)]
        energies = rng.normal(0, 0.6, (3, *[q] * width))
        energies[rng.random(energies.shape) < zeros] = np.inf
        energies.reshape(3, -1)[:, 1 + q * (width > 1)] = 0
        tables[f"width-{width}"] = bm.Tables(sites, energies, rng.integers(0, 3, 5))
    return bm.Model(n_sites, 1.0, {}, tables=tables, values=range(q))


def from_file(name):
    return model_of("file", path=Path(__file__).parents[1] / "model/forms" / name, T=1)


MODELS = {
    "Bayes file": lambda: from_file("zeros_bayes.uai"),
    "Markov file": lambda: from_file("zeros_markov.uai"),
    "hard core": lambda: hard_core(square_links(4)),
    "random zeros": lambda: random_tables(1),
    "widest table": lambda: random_tables(2, widths=(2, 8)),
    "ring of equal spins": ring_of_equal_spins,
    "world lines": world_lines,
    "odd Potts torus": lambda: model_of("potts", L=3, q=3, T=1.3, h=0.2),
    "Potts antiferromagnet": lambda: model_of("potts", L=3, q=3, T=0.7, J=-1),
    "even clock ring": lambda: model_of("clock", L=4, q=8, T=0.8, lattice="chain"),
    "Blume-Capel": lambda: model_of("blume-capel", L=3, D=1, T=1.4),
    "four values": lambda: random_values(4, 6, (1, 2, 3)),
    "three values with zeros": lambda: random_values(3, 8, (2, 3, 4), zeros=0.12),
    "sixteen values": lambda: random_values(16, 3, (1, 2)),
}


def cases(names, quick):
    return [pytest.param(name, marks=() if name in quick else slow) for name in names]


@pytest.mark.parametrize("name", cases(MODELS, ["Bayes file"]))
def test_blocks_keep_the_distribution_and_reach_every_state(name):
    model = MODELS[name]()
    # At the default width, a small model is often one block, which would leave no site held.
    check = distribution(move_of("block-gibbs:width=5", model), model)
    assert check.passed, check.detail
    move = move_of("block-gibbs" if model.has_forbidden_states else "block-gibbs:width=5", model)
    check = check_ergodicity(move, Enumeration(model), np.random.default_rng(1))
    assert check.passed, check.detail


@slow
@pytest.mark.parametrize("name", ["Bayes file", "Markov file"])
def test_blocks_are_ok_and_right_on_the_files_with_zeros(name):
    model = MODELS[name]()
    row, exact = one_row(model, None, "block-gibbs", steps=20_000), Enumeration(model)
    assert row["status"] == "ok"
    assert_close(row, "energy", exact.probability @ exact.energy)


@slow
def test_blocks_of_many_values_that_are_three_percent_off_are_noticed():
    model = MODELS["odd Potts torus"]()
    wrong = move_of("block-gibbs:width=5", dataclasses.replace(model, beta=1.03 * model.beta))
    assert not distribution(wrong, model).passed


@slow
@pytest.mark.parametrize("T", [1000, 1, 0.02, 1e-4])
def test_blocks_of_many_values_draw_the_same_in_logarithms(T):
    model = dataclasses.replace(random_values(3, 8, (2, 3, 4), zeros=0.12), beta=1 / T)
    scopes, weights = factors_of(model)
    states = []
    for each in (weights, weights._replace(least=np.zeros_like(weights.least))):
        move, rng = ValueBlockMove(8, scopes, each, 5, 3), np.random.default_rng(1)
        states.append(np.empty((200, 8), np.int8))
        move.record(move.start(rng), bm.random_states(model, rng, 1)[0], 1, states[-1])
    assert np.array_equal(*states)


@pytest.mark.parametrize("name", cases(MODELS, ["Blume-Capel"]))
def test_tempering_keeps_the_distribution(name):
    model = MODELS[name]()
    needs_blocks = name in ("Bayes file", "ring of equal spins", "world lines")
    inner = BlockHeatBath() if needs_blocks else Local()
    check = distribution(move_of(ParallelTempering(moves=inner, count=3), model), model, 4000)
    assert check.passed, check.detail


@slow
@pytest.mark.parametrize("name", ["random zeros", "odd Potts torus", "Blume-Capel"])
def test_tempering_keeps_the_distribution_around_clusters(name):
    model = MODELS[name]()
    rule = ParallelTempering(moves=[MultiCluster(), Local()], count=3)
    check = distribution(move_of(rule, model), model, 4000)
    assert check.passed, check.detail


@slow
@pytest.mark.parametrize("factor", [1, 0.8])
def test_the_energy_of_potts_shows_a_wrong_swap(factor):
    model = model_of("potts", L=4, q=4)
    move = move_of(ParallelTempering(temperatures=[1.3], rounds=2), model)
    move._ladder.settings.betas[:] *= factor  # The moves are built, so this changes only the swaps.
    states = np.empty((60_000, 16), np.int8)
    move.record(move.start(np.random.default_rng(1)), np.zeros(16, np.int8), 1, states)
    (links,) = model.tables.values()
    energies = -np.equal(*states.T[links.sites.T]).sum(axis=0) / 16
    batches = energies.reshape(60, -1).mean(axis=1)
    errors = abs(batches.mean() + 1.680869) / (batches.std(ddof=1) / np.sqrt(60))
    assert (errors < 4) == (factor == 1)


@slow
def test_replicas_do_not_hide_that_the_wrapped_move_is_trapped():
    rule = ParallelTempering(count=3)
    assert one_row(ring_of_equal_spins(), None, rule, steps=3000)["status"] != "ok"


@slow
def test_a_ladder_reaches_below_a_first_order_transition_and_only_there():
    for values, reaches_below in [
        ({"q": 8}, True),
        ({"q": 8, "T": 0.85}, False),
        ({"q": 3}, False),
    ]:
        model = model_of("potts", L=32, **values)
        assert (ParallelTempering()._ladder(model).settings.own > 0) == reaches_below


@slow
@pytest.mark.parametrize("algorithm", ["block-gibbs", "tempering:count=3,rounds=1"])
@pytest.mark.parametrize("name", ["hard core", "odd Potts torus"])
def test_a_clamped_sampler_resumes_bit_for_bit_and_is_right(algorithm, name):
    model = MODELS[name]()
    sampler = bm.Sampler(model, algorithm=algorithm, chains=2, seed=1, jobs=1, clamp={0: 1})
    for steps in (0, 50):  # At first, replicas with forbidden states have not yet started.
        sampler.advance(steps)
        sampler.save(f"run-{steps}.npz")
        resumed = bm.Sampler.load(f"run-{steps}.npz", target=model)
        one, other = (each.sample(20, states=True) for each in (sampler, resumed))
        assert np.array_equal(one.states, other.states)
    exact = Enumeration(model)
    energy = np.average(exact.energy, weights=exact.probability * (exact.spins[:, 0] == 1))
    assert_close(sampler.sample(4000).table.iloc[0], "energy", energy)


@pytest.mark.parametrize("algorithm", ["worm", "held-clusters", "houdayer"])
def test_the_other_moves_say_why_they_do_not_apply(algorithm):
    for name, reason in [("odd Potts torus", "two values"), ("hard core", "forbidden states")]:
        with pytest.raises(bm.NotApplicable, match=reason):
            move_of(algorithm, MODELS[name]())


@slow
@pytest.mark.parametrize("algorithm", ["block-gibbs", "tempering:temperatures=2"])
def test_values_that_a_site_cannot_take_are_refused(algorithm):
    move = move_of(algorithm, MODELS["odd Potts torus"]())
    for value in (-1, 3):
        with pytest.raises(bm.InputError, match="from 0 to 2"):
            move.advance(move.start(np.random.default_rng(1)), np.full(9, value, np.int8), 1)
