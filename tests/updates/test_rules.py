"""Wrong rules and algorithms get an error that names the cause."""

import dataclasses
import sys
from typing import Literal

import pytest

import bmexplore
from bmexplore import Algorithm, InputError, Layer, NamedAlgorithm, UpdateRule
from bmexplore.errors import FaultyPlugin
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.updates.algorithm import resolve
from bmexplore.updates.machine_rule import machines_of
from bmexplore_plugins import Parity
from bmexplore_plugins.algorithms import Wolff
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import model_of

MODEL = model_of("ising", L=4)
NOT_LISTS_OF_RULES = {
    "name in a list": (["wolff"], "'wolff' is a name; give the name itself to compare"),
    "name": ("wolff", "list of update rules, but 'wolff' is a name"),
    "class in a list": ([Local(), Local], r"Local is a class; list an instance of it, Local\(\)"),
    "class": (Local, "Local is a class"),
    "bare rule": (Local(), r"write \[Local\(...\)\]"),
    "named algorithm in a list": ([Wolff()], r"take its rules from Wolff\(\).moves\(model\)"),
    "named algorithm": (Wolff(), "Wolff is a named algorithm"),
    "class of a named algorithm": ([Wolff], "Wolff is a named algorithm"),
    "algorithm": ([Algorithm([Local()])], "its attribute moves"),
    "layer": ([Layer(features=Parity())], "put it in the layers of a MachineRule"),
    "mapping": ({"rule": "local"}, "list instances of subclasses of UpdateRule"),
    "none": (None, "None was given"),
    "number": (3, "3 was given"),
    "empty": ([], "at least one move"),
}


def algorithm_whose_moves_calls(function):
    class Mine(NamedAlgorithm):
        name = "mine"

        def moves(self, model):
            return function()

    return Mine()


@pytest.mark.parametrize("case", NOT_LISTS_OF_RULES)
def test_what_is_no_list_of_rules_gets_advice(case):
    moves, advice = NOT_LISTS_OF_RULES[case]
    with pytest.raises(InputError, match=advice):
        Algorithm(moves)
    with pytest.raises(FaultyPlugin, match=f"the algorithm mine: moves.*{advice}"):
        resolve(algorithm_whose_moves_calls(lambda: moves), MODEL)


def test_moves_may_be_a_generator():
    def moves():
        yield SingleCluster()
        yield Local()

    algorithm = resolve(algorithm_whose_moves_calls(moves), MODEL)
    assert algorithm.moves == (SingleCluster(), Local())


class Quitter(UpdateRule):
    name = "quitter"

    def build(self, model):
        sys.exit(0)

    def describe(self, model):
        sys.exit(0)


@pytest.mark.parametrize("method", [Algorithm.build, Algorithm.describe])
def test_a_rule_that_exits_is_a_faulty_plugin(method):
    with pytest.raises(FaultyPlugin, match=r"the rule quitter: SystemExit.*test_rules.py, line"):
        method(Algorithm([Quitter()]), MODEL)


def exit_in_a_generator():
    yield Local()
    sys.exit(0)


@pytest.mark.parametrize("moves", [sys.exit, exit_in_a_generator])
def test_an_algorithm_that_exits_is_a_faulty_plugin(moves):
    with pytest.raises(FaultyPlugin, match="the algorithm mine: SystemExit"):
        resolve(algorithm_whose_moves_calls(moves), MODEL)


def test_a_description_that_is_not_text_is_a_faulty_plugin():
    class Silent(Local):
        def describe(self, model):
            return None

    with pytest.raises(FaultyPlugin, match="describe gave None, not text"):
        Algorithm([Silent()]).describe(MODEL)


class WiderClosure(SingleCluster):
    closure: Literal["clusters", "accept", "tree"] = "tree"


@pytest.mark.parametrize("method", [Algorithm.build, Algorithm.describe])
@pytest.mark.parametrize(
    "rule",
    [
        WiderClosure(bonds=0.5),
        MultiCluster.model_construct(bonds=0.5, closure="tree"),
        MultiCluster(bonds=0.5).model_copy(update={"closure": "tree"}),
    ],
    ids=["subclass", "model_construct", "model_copy"],
)
def test_an_unknown_closure_is_an_error(rule, method):
    with pytest.raises(FaultyPlugin, match=r"unknown closure 'tree'.*clusters, accept"):
        method(Algorithm([rule]), MODEL)


def test_a_machine_carries_the_models_preferred_engine():
    model = dataclasses.replace(MODEL, preferred_engine="general")
    (machine,) = machines_of(MultiCluster(layers=[Layer(features=Parity(), share=0.5)]), model)
    assert machine.preferred_engine == "general"


def test_layers_in_a_field_that_is_declared_as_a_bare_tuple_stay_layers():
    class Untyped(bmexplore.UpdateRule):
        name = "untyped"
        layers: tuple = ()

        def build(self, model):
            return MultiCluster(layers=self.layers).build(model)

    algorithm = bmexplore.Algorithm([Untyped(layers=(bmexplore.Layer(features=Parity()),))])
    assert Registry([Untyped]).algorithm(dump_algorithm(algorithm)) == algorithm
