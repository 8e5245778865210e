"""Shares reproduce the closed forms of Wang (2017)."""

import math

import numpy as np
import pytest
from scipy.special import logit

from bmexplore import Layer, NotApplicable
from bmexplore.machine.stack import remainders_after
from bmexplore_plugins import CellEnergy, Conjunction, LinkSum, Parity
from helpers import model_of


def remainder(model, *layers):
    return remainders_after(layers, model)[0]


def activation(left):
    """P(h = 1) in each local state, for the first kind of unit."""
    return 1 - left.unit_groups[0].probabilities[0, :, 0]


def left_on(left, model, term):
    return left.fixed.couplings_on(model.terms[term].sites)


@pytest.mark.parametrize("b", [-8.0, -1.0, 0.0, 2.0])
@pytest.mark.parametrize("coupling", [1, -1])
def test_equation_5(b, coupling):
    model = model_of("ising", L=4, beta=0.4, J=coupling)
    left = remainder(model, Layer(features=Parity(), bias=b))
    w = logit(activation(left)[0]) - b
    assert (1 + math.exp(b + w)) / (1 + math.exp(b - w)) == pytest.approx(math.exp(0.8 * coupling))
    assert left_on(left, model, "link") == pytest.approx(0, abs=1e-13)


def test_minus_infinity_is_swendsen_wang():
    left = remainder(model_of("ising", L=4, beta=0.4), Layer(features=Parity()))
    p = 1 - math.exp(-0.8)
    assert activation(left) == pytest.approx([p, 0, 0, p])


def test_equations_7_and_8():
    model = model_of("plaquette-ising", L=4, beta=0.4, K=0.2)
    left, w = remainder(model, Layer(features=LinkSum())), math.acosh(math.exp(2 * 0.4 * 0.2))
    all_up = left.unit_groups[0].probabilities[0, 0]
    assert logit(2 * all_up[1]) == pytest.approx(2 * w)
    assert left_on(left, model, "plaquette") == pytest.approx(0, abs=1e-13)
    for part in left.varying:
        assert sorted(part.changes[0]) == pytest.approx([-w / 2, 0, 0, w / 2])


def test_appendix_b():
    model, b = model_of("fully-frustrated", L=4, beta=0.7), -1.0
    left = remainder(model, Layer(features=CellEnergy(), bias=b))
    w = (logit(activation(left).max()) - b) / 2
    assert (1 + math.exp(b + 2 * w)) / (1 + math.exp(b - 2 * w)) == pytest.approx(math.exp(2.8))
    assert left_on(left, model, "link") == pytest.approx(0, abs=1e-13)


def test_opposite_links_leave_j_minus_k_and_a_later_layer_shares_that():
    model = model_of("plaquette-ising", L=4, beta=0.4, K=0.3)
    first = Layer(features=Conjunction(), member="plaquette:01+23")
    assert left_on(remainder(model, first), model, "link") == pytest.approx(0.4 * 0.7)
    both = remainder(model, first, Layer(features=Parity(), member="link", share=0.25))
    assert left_on(both, model, "link") == pytest.approx(0.4 * 0.7 * 0.75)
    assert left_on(both, model, "plaquette") == pytest.approx(0, abs=1e-13)


def test_each_link_of_a_glass_gets_its_own_weight():
    model = model_of("edwards-anderson", L=8, T=0.3, couplings="gaussian")
    left = remainder(model, Layer(features=Parity(), bias=-1.0, share=0.5))
    assert np.allclose(left_on(left, model, "link"), model.terms["link"].couplings / 0.6)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (Layer(features=LinkSum(), share=-1), "no weight W"),
        (Layer(features=Conjunction()), "must name its member"),
        (Layer(features=Parity(), member="links"), "did you mean 'link'"),
        (Layer(features=Parity(), member="link", term="plaquette"), "unknown term"),
        (Layer(features=LinkSum(), bias=-math.inf), "finite bias"),
        (Layer(features=Parity(), member="link", weight=(1.0, 2.0), bias=0), "32 units but 2"),
        (Layer(features=CellEnergy(), draw="cell"), "same cells"),
    ],
)
def test_an_infeasible_layer_says_why(layer, cause):
    with pytest.raises(NotApplicable, match=cause):
        remainder(model_of("plaquette-ising", L=4), layer)
