"""Terms that are tables: their checks, their energies, and their split on two-valued sites."""

import dataclasses
import itertools

import numpy as np
import pytest

from bmexplore import InputError, Model, NotApplicable, Tables, Terms, UpdateRule
from bmexplore.model.model import log_weights
from bmexplore.updates.update_rule import build_move

ROWS = [[0, 1, 2], [3, 2, 1], [4, 0, 3]]


def by_hand(rows, stack, indices):
    return sum(table[tuple(indices[row])] for row, table in zip(rows, stack, strict=True))


@pytest.mark.parametrize("n_values", [2, 3])
@pytest.mark.parametrize("forbidden_fraction", [0.0, 0.3])
def test_the_weight_of_every_state_is_that_of_the_tables(n_values, forbidden_fraction):
    rng = np.random.default_rng(1)
    stack = rng.normal(size=(3, n_values, n_values, n_values))
    stack[rng.random(stack.shape) < forbidden_fraction] = np.inf
    model = Model(5, 0.7, {}, tables={"t": Tables(ROWS, stack)}, values=range(n_values))
    indices = np.array(list(itertools.product(range(n_values), repeat=5)), np.int8)
    states = 2 * indices - 1 if n_values == 2 else indices
    expected = [-0.7 * by_hand(ROWS, stack, row) for row in indices]
    for each in (model, dataclasses.replace(model)):
        found = log_weights(each, states) - 0.7 * each.constant
        np.testing.assert_allclose(found, expected, atol=1e-12)
    assert model.has_forbidden_states == (forbidden_fraction > 0)


def test_a_finite_table_on_spins_becomes_plain_terms():
    model = Model(2, 1.0, {}, tables={"link": Tables([[0, 1]], [[-1, 1], [1, -1]])})
    assert model.tables == {}
    assert list(model.terms) == ["link-2"]
    assert model.terms["link-2"].couplings.tolist() == [1.0]


def test_symmetric_weights_with_zeros_need_only_pair_terms():
    weights = np.zeros((2, 2, 2, 2))
    for state, weight in {(0, 0, 0, 0): 0.9, (0, 1, 0, 1): 1.2, (0, 1, 1, 0): 0.1}.items():
        weights[state] = weights[tuple(1 - value for value in state)] = weight
    model = Model(4, 2.0, {}, tables={"p": Tables.from_weights([[0, 1, 2, 3]], weights, 2.0)})
    assert list(model.terms) == ["p-2"]
    assert not model.has_odd_terms


def test_a_constraint_that_a_flip_changes_counts_as_odd():
    hard_core = Tables.from_weights([[0, 1]], [[1, 1], [1, 0]])
    assert Model(2, 1.0, {}, tables={"core": hard_core}).has_odd_terms


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tables([[0, 1]], np.zeros((2, 3))), "axes of equal length"),
        (lambda: Tables([[0, 1]], [[0, np.nan], [0, 0]]), "must be finite"),
        (lambda: Tables([[0]], ["a", "b"]), "array of numbers"),
        (lambda: Tables([[0]], np.zeros(17)), "2 to 16 values"),
        (lambda: Tables([range(5)], np.broadcast_to(0.0, (16,) * 5)), "limit is 65,536"),
        (lambda: Tables([[0], [1], [2]], np.zeros((2, 3))), "kinds must give"),
        (lambda: Tables.from_weights([[0]], [0, 0]), "no state is allowed"),
        (lambda: Tables.from_weights([[0]], [1, -1]), "zero or more"),
        (lambda: Tables.from_weights([[0]], np.array([1, 1 + 1j])), "sign problem"),
        (lambda: Tables.from_weights([[0]], [1, 2], [0]), "beta must be"),
        (lambda: Model(1, 1.0, {}, tables=Tables([[0]], [0, 1])), "dict from names"),
        (lambda: Model(1, 1.0, {}, tables={"t": Tables([[0]], np.zeros(3))}), "of 3 values"),
        (lambda: Model(1, 1.0, {"h": Terms([[0]], 1.0)}, values=(0, 1, 2)), "all of H as tables"),
        (lambda: Model(1, 1.0, {}, values=(0, 1, 1)), "distinct"),
    ],
)
def test_bad_tables_are_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_rule_with_its_own_build_does_not_inherit_a_promise():
    class General(UpdateRule):
        name = "general"
        handles_many_values = True
        honours_forbidden_states = True

        def build(self, model):
            raise NotApplicable("reached")

    class Tuned(General):
        name = "tuned"

    class ForSpins(General):
        name = "for-spins"

        def build(self, model):
            raise NotApplicable("reached")

    potts = Model(1, 1.0, {}, values=range(3))
    constrained = Model(1, 1.0, {}, tables={"t": Tables([[0]], [0, np.inf])})
    for model, reason in [(potts, "two values"), (constrained, "forbidden states")]:
        with pytest.raises(NotApplicable, match="reached"):
            build_move(Tuned(), model)
        with pytest.raises(NotApplicable, match=reason):
            build_move(ForSpins(), model)
        assert Tuned.joins_search(model)
        assert not ForSpins.joins_search(model)
