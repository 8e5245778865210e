"""A rule's fields may hold layers and other rules, under any name but `rule`."""

from pathlib import Path

import pytest

import bmexplore
from bmexplore import Algorithm, InputError, Layer, UpdateRule
from bmexplore.registry import Registry
from bmexplore.storage.algorithm_files import algorithm_text, moves_text, read_algorithm
from bmexplore_plugins import Parity
from bmexplore_plugins.rules import Local, MultiCluster
from storage import wrappers
from storage.wrappers import OneLayer, Repeated

TINY = {"L": 3, "T": 3.0}
NESTED_FILE = """
[[moves]]
rule = "repeated"
layers = 3

[moves.inner]
rule = "local"
method = "gibbs"

[[moves.others]]
rule = "one-layer"
hidden = { features = "parity" }
sweep = { method = "gibbs" }
"""
NESTED = Repeated(
    layers=3,
    inner=Local(method="gibbs"),
    others=[OneLayer(hidden=Layer(features=Parity()), sweep=Local(method="gibbs"))],
)


def read(text):
    Path("mine.toml").write_text(text)
    return read_algorithm("mine.toml", Registry([wrappers]))


def test_nested_tables_are_read_as_rules_and_layers():
    assert read(NESTED_FILE) == Algorithm([NESTED])


@pytest.mark.parametrize(
    "rule", [NESTED, Repeated(inner=NESTED, last=None), Repeated(inner=Local(), last=NESTED)]
)
def test_wrapped_rules_survive_an_algorithm_file(rule):
    algorithm = Algorithm([rule])
    assert read(algorithm_text(moves_text(algorithm), {})) == algorithm


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('rule = "local"', 'rule = "locale"', "did you mean 'local'"),
        ('rule = "local"\n', "", "needs the key 'rule'"),
        ("[[moves.others]]", "[moves.others]", "others must be a list of tables"),
        ('{ features = "parity" }', "3", "hidden = 3"),
        ("layers = 3", "layers = 3\n_none = 'last'", "must be a list of keys"),
    ],
)
def test_a_fault_in_a_nested_table_is_named(old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(NESTED_FILE.replace(old, new))


@pytest.mark.slow
def test_wrapped_rules_run_on_workers_as_the_same_steps_written_out():
    """No plugin is given, so the workers know only the classes that were adopted."""
    gibbs = Local(method="gibbs")
    clusters = MultiCluster(layers=[Layer(features=Parity())])
    rule = Repeated(inner=gibbs, others=[OneLayer(hidden=Layer(features=Parity()))], last=None)
    written_out = Algorithm([gibbs, gibbs, clusters, Local()])
    options = {"steps": 500, "seed": 1}
    on_workers = bmexplore.compare("ising", TINY, [rule, written_out], jobs=2, **options)
    here = bmexplore.compare("ising", TINY, [rule, written_out], jobs=1, **options)
    assert on_workers["sweeps_per_step"].tolist() == [4, 4]
    assert on_workers["energy"].tolist() == here["energy"].tolist()


@pytest.mark.slow
def test_a_wrapped_rule_from_a_file_is_exact():
    Path("mine.toml").write_text(NESTED_FILE)
    bmexplore.testing.assert_exact("mine.toml", "ising", TINY, plugins=[wrappers])


def test_a_field_named_rule_is_refused_by_name():
    class Wrapper(UpdateRule):
        name = "wrapper"
        rule: UpdateRule = Local()

        def build(self, model):
            return self.rule.build(model)

    with pytest.raises(InputError, match="'wrapper' has a field named 'rule'"):
        bmexplore.compare("ising", TINY, [Wrapper()])
