"""Machines keep to the allowed states, and are exact on them."""

import numpy as np
import pytest

from bmexplore import Algorithm, Layer, Model, NotApplicable, Tables, Terms
from bmexplore.machine.cell_states import subset_of
from bmexplore.model.starts import are_allowed, random_starts
from bmexplore.sampling.checks import check_ergodicity
from bmexplore.sampling.exact import Enumeration
from bmexplore.updates.machine_rule import machines_of
from bmexplore.updates.recipe import recipe
from bmexplore_plugins import CellEnergy, CellGraph, LinkSum
from bmexplore_plugins.rules import MultiCluster, SingleCluster
from constrained_models import (
    hard_core,
    random_tables,
    ring_links,
    square_links,
    world_lines,
    xxz_weights,
)
from helpers import assert_exact, move_of, preferring

GRAPHS = Layer(features=CellGraph())
LOOP = MultiCluster(layers=[GRAPHS])
RULES = {
    "swendsen-wang": MultiCluster(),
    "wolff": SingleCluster(),
    "graphs": LOOP,
    "single-graphs": SingleCluster(layers=[GRAPHS]),
    "antithetic": MultiCluster(layers=[GRAPHS], antithetic=0.98, contrary=0.98),
    "half": MultiCluster(layers=[Layer(features=CellGraph(), share=0.5)], bonds=0.5, ghost=False),
    "accept": MultiCluster(bonds=0, ghost=False, closure="accept", antithetic=0.5),
    "single-accept": SingleCluster(bonds=0.3, closure="accept"),
}


def is_ergodic(rule, model):
    exact = Enumeration(model)
    return check_ergodicity(move_of(rule, model), exact, np.random.default_rng(1)).passed


@pytest.mark.parametrize("delta", [-0.5, 0, 1, 2])
def test_one_layer_of_graphs_is_the_loop_algorithm(delta):
    (machine,) = machines_of(LOOP, world_lines(step=0.3, delta=delta))
    (group,) = machine.unit_groups
    assert not machine.runtime_terms
    weights = xxz_weights(0.3, delta)
    a, b, c = weights[0, 0, 0, 0], weights[0, 1, 0, 1], weights[0, 1, 1, 0]
    # These are the weights of the breakups of Evertz, Lana and Marcu (1993).
    frozen = max(b - a - c, 0)
    straight = {
        ((0, 2), (1, 3)): (a + b - c - frozen) / 2,
        ((0, 1), (2, 3)): (b + c - a - frozen) / 2,
        ((0, 1, 2, 3),): frozen,
    }
    exchanged = {
        ((0, 1), (2, 3)): straight[(0, 1), (2, 3)],
        ((0, 3), (1, 2)): (a + c - b + frozen) / 2,
    }
    for down, weight, expected in (([0, 2], b, straight), ([0, 3], c, exchanged)):
        row = group.probabilities[0, subset_of(down)]
        due = [expected.get(outcome.ties.free, 0) / weight for outcome in group.outcomes]
        assert row == pytest.approx(due, abs=1e-12)
        assert sum(due) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("widths", [(1, 2, 3, 3, 4), (2, 3, 7)])
def test_no_outcome_lets_a_flip_change_its_own_probability_to_zero(seed, widths):
    model = random_tables(seed, widths=widths[seed % 2 :], is_symmetric=seed % 2)
    rule = LOOP if seed % 4 < 2 and max(widths) < 6 else MultiCluster()
    exact = Enumeration(model)
    (machine,) = machines_of(rule, model)
    is_drawn_everywhere = np.ones(len(exact.spins), bool)
    for group in (each for each in machine.unit_groups if not each.by_parity):
        table = group.probabilities
        states = np.arange(table.shape[1])
        for number, outcome in enumerate(group.outcomes):
            for free in outcome.ties.free:
                is_possible = table[..., number] > 0
                assert np.array_equal(is_possible, is_possible[:, states ^ subset_of(free)])
        local_states = (exact.spins[:, group.cells] < 0) @ (1 << np.arange(group.cells.shape[1]))
        totals = table.sum(axis=2)[group.kinds, local_states]
        assert np.isin(totals.round(10), [0, 1]).all()
        is_drawn_everywhere &= (totals > 0).all(axis=1)
    assert np.array_equal(is_drawn_everywhere, exact.is_allowed)


@pytest.mark.parametrize("rule", ["swendsen-wang", "graphs", "single-graphs", "half"])
def test_rules_are_exact_on_random_tables(rule):
    assert_exact(RULES[rule], random_tables(3), replicas=8000)


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "model",
    [
        world_lines(delta=0.3),
        random_tables(1, widths=(2, 2, 3, 4)),
        random_tables(2, widths=(2, 3, 5), is_symmetric=True),
    ],
    ids=["world-lines", "odd", "even"],
)
def test_every_closure_is_exact(rule, model):
    assert_exact(RULES[rule], model)


@pytest.mark.slow
@pytest.mark.parametrize("features", [CellEnergy(), LinkSum()])
@pytest.mark.parametrize("rule", [MultiCluster, SingleCluster])
def test_other_feature_sets_leave_the_constraints_to_the_closure(features, rule):
    plaquettes = np.array([[0, 1, 4, 3], [4, 5, 8, 7]])
    terms = {"link": Terms(square_links(3), 0.3), "plaquette": Terms(plaquettes, 0.3)}
    tables = hard_core(ring_links(9)).tables
    model = Model(9, 1.0, terms, {"plaquette": plaquettes}, tables=tables)
    member = next(iter(features.members(model))).name
    assert_exact(rule(layers=[Layer(features=features, member=member, share=0.4)]), model)


@pytest.mark.slow
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("rule", ["swendsen-wang", "wolff", "accept"])
def test_constraints_too_wide_for_graphs_are_closed(rule, is_symmetric):
    model = random_tables(4, widths=(2, 7, 8), is_symmetric=is_symmetric)
    assert_exact(RULES[rule], model)


def test_two_constraints_on_the_same_sites_are_both_kept():
    tables = {"twice": Tables([[0, 1], [1, 0]], [[0, np.inf], [0, 0]])}
    model = Model(3, 1.0, {"link": Terms([[1, 2]], 0.4)}, {"cell": [[2, 1, 0]]}, tables=tables)
    assert_exact(LOOP, model, replicas=2000)
    assert_exact(MultiCluster(), model, replicas=2000)


def test_graphs_that_would_freeze_every_cell_are_joined():
    freezing = MultiCluster(layers=[Layer(features=CellGraph(), member="plaquette", exponent=0.5)])
    # With all its sites tied, a plaquette could only flip as a whole.
    assert is_ergodic(freezing, world_lines(length=2, layers=2, step=1.5))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_swendsen_wang_connects_all_allowed_states(seed):
    assert is_ergodic(MultiCluster(), random_tables(seed, n_sites=6))


@pytest.mark.parametrize("engine", ["general", "lattice"])
@pytest.mark.parametrize("rule", ["antithetic", "single-graphs", "swendsen-wang"])
def test_large_lattices_stay_allowed(rule, engine):
    model = preferring(engine, world_lines(16, 32, step=0.25, delta=0.5))
    move = move_of(RULES[rule], model)
    assert move.engine == engine
    rng = np.random.default_rng(1)
    states = np.empty((2000, model.n_spins), np.int8)
    move.record(move.start(rng), random_starts(model, rng, 1)[0], 1, states)
    assert are_allowed(model, states).all()
    assert (states[0] != states[-1]).any()


def test_a_shuffled_lattice_stays_allowed_in_its_layout():
    rng = np.random.default_rng(1)
    links = rng.permutation(144)[square_links(12)]
    tables = hard_core(links).tables
    model = Model(144, 1.0, {"link": Terms(links, -0.2)}, tables=tables)
    for rule in (MultiCluster(), SingleCluster()):
        move = move_of(rule, model)
        assert move.layout is not None
        states = np.empty((300, 144), np.int8)
        move.record(move.start(rng), random_starts(model, rng, 1)[0], 1, states)
        assert are_allowed(model, states).all()


def test_the_recipe_leaves_out_forbidden_states():
    text = "\n".join(recipe(Algorithm([LOOP]), world_lines()))
    assert "10 of the 16 states are forbidden" in text
    assert "[+−+−]" in text
    assert "[+++−]" not in text


@pytest.mark.parametrize("name", ["self-learning", "rbm"])
def test_learned_rules_do_not_apply(name):
    with pytest.raises(NotApplicable, match="forbidden states"):
        move_of(name, hard_core(ring_links(8)))
