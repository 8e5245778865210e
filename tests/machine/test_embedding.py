"""The reflections of many-valued models, and the machines that are embedded by them."""

import dataclasses
import itertools

import numpy as np
import pytest

from bmexplore import Algorithm, InputError, Layer, Model, Tables
from bmexplore.machine.colours import colour_machine
from bmexplore.machine.embedding import may_need_ghost
from bmexplore.machine.reflections import find_reflections
from bmexplore.study.canonical import canonical_form
from bmexplore.updates.machine_rule import machines_of
from bmexplore.updates.recipe import recipe
from bmexplore_plugins.features.cell_graph import CellGraph
from bmexplore_plugins.features.parity import Parity
from bmexplore_plugins.rules import MultiCluster, SingleCluster
from helpers import model_of


def pair(link, **more):
    return Model(
        2, 1.0, {}, tables={"link": Tables([[0, 1]], link)}, values=range(len(link)), **more
    )


def without_symmetries(name, **values):
    return dataclasses.replace(model_of(name, L=3, T=1.0, **values), symmetries=None)


def images_of(model):
    return {tuple(images) for images in find_reflections(model).images.tolist()}


def one_colour_apart(q):
    link = -np.eye(q)
    link[0, 0] = -2
    return pair(link)


@pytest.mark.parametrize("q", [3, 4, 7, 16])
@pytest.mark.parametrize(
    "make",
    [
        lambda q: model_of("potts", L=3, q=q, h=0.3, T=1.0),
        lambda q: without_symmetries("clock", q=q),
        lambda q: pair(np.random.default_rng(1).normal(size=(q, q))),
        one_colour_apart,
    ],
)
def test_every_two_values_are_exchanged_by_a_reflection(make, q):
    reflections = find_reflections(make(q))
    assert len(reflections) < 3 * q  # Single swaps would be 120 for q = 16.
    for images in reflections.images:
        assert (images[images] == np.arange(q)).all()
    for first, second in itertools.permutations(range(q), 2):
        number = reflections.exchanging[first, second]
        assert reflections.images[number, first] == second
        assert reflections.exchanging[second, first] == number


@pytest.mark.parametrize("q", [5, 6, 8, 16])
def test_the_mirrors_of_a_clock_are_found_from_its_tables(q):
    mirrors = {tuple((axis - value) % q for value in range(q)) for axis in range(q)}
    assert images_of(without_symmetries("clock", q=q)) == mirrors


def test_a_symmetry_is_found_behind_fields_that_are_folded_into_the_links():
    clock = without_symmetries("clock", q=6)
    link = clock.tables["link"].energies[0] + np.arange(6.0)[:, None] ** 2
    assert images_of(pair(link)) == images_of(clock)


def test_the_given_reflections_are_used():
    link = without_symmetries("ashkin-teller").tables["link"].energies[0]
    exchange_of_spins = (0, 2, 1, 3)
    assert exchange_of_spins not in images_of(pair(link))
    assert exchange_of_spins in images_of(pair(link, symmetries=[exchange_of_spins]))


@pytest.mark.parametrize(
    "symmetries, message",
    [([(1, 0, 2)], "no symmetry"), ([(0, 0, 1)], "places 0 to 2"), (3, "must list permutations")],
)
def test_wrong_symmetries_are_refused(symmetries, message):
    with pytest.raises(InputError, match=message):
        pair(-np.outer([-1, 0, 1], [-1, 0, 1]), symmetries=symmetries)


def test_only_what_a_reflection_changes_needs_the_ghost():
    assert not may_need_ghost(without_symmetries("clock", q=8))
    assert may_need_ghost(without_symmetries("potts", h=0.1))
    assert may_need_ghost(without_symmetries("blume-capel"))


def test_a_ferromagnet_is_embedded_as_a_ferromagnet():
    (machine,) = machines_of(MultiCluster(), without_symmetries("clock", q=7))
    (bonds,) = machine.unit_groups
    assert not bonds.probabilities[:, 1, 1].any()


def test_potts_colours_are_told_from_the_tables():
    assert colour_machine(without_symmetries("clock", q=3)) is not None
    assert colour_machine(without_symmetries("ashkin-teller", K=1.0)) is not None
    assert colour_machine(without_symmetries("clock", q=4)) is None
    assert colour_machine(without_symmetries("potts", J=-1.0)) is None


def test_the_canonical_form_sees_through_settings():
    model = model_of("potts", L=4)

    def digest(*layers):
        return canonical_form(Algorithm([SingleCluster(layers=layers)]), model).digest

    def graphs(**settings):
        return Layer(features=CellGraph(), member="plaquette", **settings)

    assert digest(Layer(features=Parity())) == digest()
    assert digest(graphs(exponent=2.1)) == digest(graphs())
    assert len({digest(), digest(graphs()), digest(graphs(share=0.9))}) == 3


def test_the_recipe_gives_the_reflections_and_their_probabilities():
    model = model_of("potts", L=4)
    bond = f"{1 - np.exp(-model.beta):.6g}"
    wolff = "\n".join(recipe(Algorithm([SingleCluster()]), model))
    assert "a = (0 1), b = (2)" in wolff and bond in wolff
    swendsen_wang = "\n".join(recipe(Algorithm([MultiCluster()]), model))
    assert "Reflection" not in swendsen_wang and bond in swendsen_wang
    # Two sites of a plaquette that the reflection moves share half a link.
    layer = Layer(features=CellGraph(), member="plaquette")
    graphs = "\n".join(recipe(Algorithm([SingleCluster(layers=[layer])]), model))
    assert f"(01)={1 - np.exp(-model.beta / 2):.6g}" in graphs


def test_the_recipe_of_fresh_colours_keeps_the_symbol_q_for_the_number_of_values():
    lines = recipe(Algorithm([MultiCluster(contrary=0.9)]), model_of("potts", L=4, q=5))
    (shifts,) = (line for line in lines if "cyclically" in line)
    assert "2(1 − c)/5" in shifts and "q" not in shifts.replace("equally", "")
