"""The recipes of the plugins with their own kernels hold the numbers of an exact update."""

import itertools
import math
import re

import numpy as np
import pytest

import bmexplore as bm
from bmexplore.errors import FaultyPlugin
from bmexplore_plugins.blocks.rule import BlockHeatBath
from bmexplore_plugins.held.rule import HeldClusters
from bmexplore_plugins.rules import Local, MultiCluster
from bmexplore_plugins.tempering import ParallelTempering
from bmexplore_plugins.worm.rule import Worm
from helpers import model_of
from planar_models import planar_model


def recipe_of(rule, model):
    return "\n".join(bm.Algorithm([rule]).recipe(model))


@pytest.mark.parametrize("lattice", ["triangular", "j1-j2"])
def test_the_printed_exits_of_a_worm_are_in_balance_with_the_printed_weights(lattice):
    model = planar_model(lattice, 4, 4)
    faces = recipe_of(Worm(), model).split("ln(w)/β = ")[1]
    formula, *lines = faces.split("\n")
    terms = re.findall(r"(− )?([\d.]+)((?: u\d)+)", formula)

    def weight(u):
        products = [
            (-1 if minus else 1) * float(size) * math.prod(u[int(j)] for j in sides.split(" u")[1:])
            for minus, size, sides in terms
        ]
        return math.exp(model.beta * sum(products))

    rows = [line.split("]: ") for line in itertools.takewhile(lambda line: "→" in line, lines)]
    for signs, table in rows:
        u = np.array([1 if sign == "+" else -1 for sign in signs.strip(" [")])
        exits = np.array([each.split()[2:] for each in table.split("; ")], float)
        weights = np.array([weight(u * flip) for flip in 1 - 2 * np.eye(len(u))])
        flows = weights[:, None] * exits
        assert exits.sum(axis=1) == pytest.approx(1, abs=1e-5)
        assert flows == pytest.approx(flows.T, rel=1e-4)
    assert len(rows) == 2 ** (len(u) - 1)


def test_the_block_in_a_recipe_can_be_summed_at_its_width():
    model = model_of("edwards-anderson", L=8, T=1)
    block = [
        int(site) for site in recipe_of(BlockHeatBath(width=3), model).split("\n")[-1].split(",")
    ]
    links = model.terms["link"].sites
    assert len(block) > 32
    for done in range(1, len(block)):
        touched = links[np.isin(links, block[:done]).any(axis=1)]
        assert len(np.intersect1d(touched, block[done:])) <= 3


def test_the_recipe_of_held_clusters_has_the_classes_and_the_graphs_of_a_hexagon():
    triangles = bm.Lattice(3).place([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
    model = bm.Model(9, 0.4, {"triangle": bm.Terms(triangles, 1.0)}, labels="abcdefghi")
    text = recipe_of(HeldClusters(), model)
    assert sorted(re.findall(r"3 sites: (.*)", text)) == ["a, f, h", "b, d, i", "c, e, g"]
    # Up to rotations and reflections, the six links of a hexagon have 92 cases.
    assert len(re.findall(r"\[[012 ]{11}\]:", text)) == 92
    # One link of two satisfied terms, alone in its cell, gets its Swendsen-Wang bond.
    assert re.search(rf"\[1 1 1 1 1 2\]: \(\d\d\)={-math.expm1(-4 * 0.4):.6g}\n", text)


def test_tempering_spells_out_the_wrapped_rules_at_every_temperature():
    rule = ParallelTempering(moves=[MultiCluster(), Local()], temperatures=[2, 4])
    text = recipe_of(rule, model_of("ising", L=4, T=3))
    bonds = [float(each) for each in re.findall(r"tie \(01\) with probability (0\.\d+)", text)]
    assert bonds == pytest.approx([1 - math.exp(-2 / T) for T in (3, 2, 4)], abs=1e-6)
    assert "Measure the replica at T[1]" in text and "min(1, exp(−βΔH))" in text


def test_details_that_are_not_text_are_blamed_on_their_rule():
    class Wordless(Local):
        def describe_details(self, model):
            return [1]

    with pytest.raises(FaultyPlugin, match="describe_details gave"):
        recipe_of(Wordless(), model_of("ising", L=4))
