"""Algorithms that do the same have one canonical form, and no others do."""

import itertools
import math

from bmexplore import Algorithm, Layer
from bmexplore.study.canonical import canonical_form
from bmexplore_plugins import CellGraph, Parity
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import model_of

ISING = model_of("ising", L=4)


def form(*rules, model=ISING):
    return canonical_form(Algorithm(rules), model)


def graphs(**settings):
    return (Layer(features=CellGraph(), member="plaquette", **settings),)


def links(**settings):
    return (Layer(features=Parity(), member="link", **settings),)


def test_settings_that_give_the_same_machine_have_one_form():
    assert form(MultiCluster(layers=links(bias=-math.inf))) == form(MultiCluster())
    assert form(MultiCluster(ghost=False)) == form(MultiCluster())  # There is no odd term.
    assert form(MultiCluster(layers=graphs(exponent=2.1))) == form(MultiCluster(layers=graphs()))


def test_algorithms_that_differ_have_different_forms():
    algorithms = [
        [MultiCluster()],
        [SingleCluster()],
        [MultiCluster(contrary=0.98)],
        [MultiCluster(antithetic=0.5)],
        [MultiCluster(bonds=0.5)],
        [MultiCluster(bonds=0.5, closure="accept")],
        [MultiCluster(bonds=0.5001)],
        [MultiCluster(), Local()],
        [MultiCluster(), Local(method="gibbs")],
        [Local(), MultiCluster()],
        [MultiCluster(layers=links(bias=-2))],
        [MultiCluster(layers=graphs())],
        [MultiCluster(layers=graphs(share=0.9))],
        [MultiCluster(layers=graphs(exponent=0.5))],
    ]
    for first, second in itertools.combinations(algorithms, 2):
        assert form(*first) != form(*second), (first, second)


def test_the_ghost_counts_where_there_is_a_field():
    in_a_field = model_of("ising", L=4, h=0.1, T=3)
    assert form(MultiCluster(ghost=False), model=in_a_field) != form(
        MultiCluster(), model=in_a_field
    )
