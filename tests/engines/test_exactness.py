"""Every point of the search space is an exact sampler."""

import itertools

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from bmexplore import Feature, FeatureSet, Layer, Member, Model, NotApplicable, Terms
from bmexplore.machine.unit_groups import Outcome, UnitGroup, transitions
from bmexplore.study.space import Space
from bmexplore_plugins import CellEnergy, Conjunction, LinkSum, Parity
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import REGISTRY, assert_exact, small_model

OPPOSITE = {"features": Conjunction(), "member": "plaquette:01+23"}
LAYERS = {
    "opposite": [Layer(**OPPOSITE)],
    "opposite-per-cell": [Layer(**OPPOSITE, draw="cell")],
    "opposite-per-lattice": [Layer(**OPPOSITE, draw="lattice", share=0.6, bias=-1)],
    "new-terms": [Layer(features=Conjunction(), member="plaquette:01+03+12", share=0.3)],
    "passed-down": [Layer(features=LinkSum())],
    "passed-down-both": [Layer(features=LinkSum(), draw="all", bias=0.5)],
    "hierarchy": [
        Layer(features=LinkSum(), share=0.5),
        Layer(**OPPOSITE),
        Layer(features=Parity(), member="link", share=0.5),
    ],
    "cell-energy": [Layer(features=CellEnergy(), share=0.4)],
}
RULES = {
    "all": MultiCluster(),
    "antithetic": MultiCluster(antithetic=0.98, contrary=0.98),
    "heat-bath": MultiCluster(antithetic=0.9, bonds=0.5),
    "accept": MultiCluster(antithetic=0.9, contrary=0.9, bonds=0.7, closure="accept"),
    "one": SingleCluster(),
    "one-heat-bath": SingleCluster(bonds=0.5),
    "one-accept": SingleCluster(bonds=0.0, closure="accept"),
}


#: Each case takes a second or two. All but these layers are left to the slow set.
QUICK_LAYERS = ("opposite", "passed-down")
LAYER_CASES = [
    name if name in QUICK_LAYERS else pytest.param(name, marks=pytest.mark.slow) for name in LAYERS
]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("layers", LAYER_CASES)
def test_layers_under_each_rule(layers, rule):
    model = small_model("plaquette-ising", K=0.5, T=3.5)
    assert_exact(RULES[rule].model_copy(update={"layers": tuple(LAYERS[layers])}), model)


@pytest.mark.slow
def test_schedules_redraw_kept_units():
    machine = MultiCluster(layers=LAYERS["opposite"], antithetic=0.98)
    model = small_model("plaquette-ising", K=0.5, T=3.5)
    assert_exact([machine, Local()], model)
    assert_exact([machine, MultiCluster(antithetic=0.98)], model)


def test_raw_weights_per_unit():
    rng = np.random.default_rng(1)
    layer = Layer(
        features=Parity(), weight=tuple(rng.normal(0.5, 0.5, 18)), bias=tuple(rng.normal(-2, 1, 18))
    )
    assert_exact(MultiCluster(layers=[layer], bonds=0, closure="accept"), small_model("ising", T=4))


class Majority(FeatureSet):
    """F changes when all spins flip, in some states only."""

    name = "majority"

    def members(self, model):
        yield Member("up", [Feature(model.cells["plaquette"], lambda cell: sum(cell) > 0)])


@pytest.mark.parametrize("rule", RULES)
def test_a_feature_that_flips_would_change_is_held_by_the_ghost(rule):
    layers = (Layer(features=Majority(), weight=0.7, bias=-2.5),)
    assert_exact(RULES[rule].model_copy(update={"layers": layers}), small_model("ising", T=4))


def test_the_units_of_a_feature_do_not_matter():
    class Zeeman(FeatureSet):
        name = "zeeman"

        def members(self, model):
            yield Member(
                "only", [Feature(model.terms["field"].sites, lambda c: c.coupling(0) * c[0])]
            )

    model = small_model("ising", J=1e-21, h=1e-21, T=4e-21)
    assert_exact(MultiCluster(layers=[Layer(features=Zeeman(), bias=-1)]), model)


@given(st.floats(0, 1), st.floats(0.01, 0.98))
def test_antithetic_units_switch_as_documented(p, a):
    unit_group = UnitGroup(
        np.zeros((1, 2)), np.zeros(1), [Outcome(0), Outcome(1)], np.array([[[1 - p, p]]])
    )
    _, from_off, from_on = transitions(unit_group, a)[0, :, 0]
    m = 1 + a * (1 / max(p, 1 - p) - 1)
    assert (from_off[1], from_on[0]) == pytest.approx((p * m, (1 - p) * m))
    assert (1 - p) * from_off + p * from_on == pytest.approx([1 - p, p])


class RandomChoices:
    def __init__(self, rng):
        self.rng = rng

    def suggest_categorical(self, name, choices):
        return choices[self.rng.integers(len(choices))]

    def suggest_int(self, name, low, high):
        return int(self.rng.integers(low, high + 1))

    def suggest_float(self, name, low, high):
        return self.rng.uniform(low, high)


def random_model(rng):
    """Overlapping squares and triangles, with terms of every order and either sign."""
    n_spins = int(rng.integers(5, 9))
    squares, triangles = (
        np.array([rng.permutation(n_spins)[:k] for _ in range(3)]) for k in (4, 3)
    )
    links = [
        cells[:, [j, (j + 1) % cells.shape[1]]]
        for cells in (squares, triangles)
        for j in range(cells.shape[1])
    ]
    tables = {
        "link": np.unique(np.sort(np.concatenate(links)), axis=0),
        "plaquette": squares,
        "triple": triangles,
        "field": np.arange(n_spins)[:, None],
    }
    kept = ["link", *itertools.compress(list(tables)[1:], rng.random(3) < 0.5)]
    draw = rng.standard_normal if rng.random() < 0.5 else lambda n: rng.choice([-1.0, 1.0], n)
    terms = {name: Terms(tables[name], draw(len(tables[name]))) for name in kept}
    return Model(
        n_spins, rng.uniform(0.1, 0.5), terms, {"plaquette": squares, "triangle": triangles}
    )


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_random_points_of_the_space_on_random_models(seed):
    """Up to forty tests: a false alarm has probability 0.4% at most."""
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    algorithm = Space(REGISTRY, model).algorithm(RandomChoices(rng))
    try:
        assert_exact(list(algorithm.moves), model, replicas=10_000)
    except NotApplicable:
        reject()
