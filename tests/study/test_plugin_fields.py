"""A plugin may give its fields any names, and may leave them without defaults."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import pytest
from pydantic import Field

import bmexplore
from bmexplore import Hamiltonian, ModelFamily, Search, UpdateRule, local_sweep
from bmexplore.registry import Registry
from bmexplore.study.space import Space
from bmexplore_plugins import Ising
from bmexplore_plugins.rules import MultiCluster
from helpers import REGISTRY, model_of

TINY = {"L": 3, "T": 3.0}
SETS = list(REGISTRY.classes["feature set"])
BUILT_IN_RULES = list(REGISTRY.classes["update rule"])


class Sweep(UpdateRule):
    def build(self, model):
        return local_sweep(model, heat_bath=True)


class Demanding(Sweep):
    name = "demanding"
    width: int


class DemandingMachine(MultiCluster):
    name = "demanding-machine"
    depth: Annotated[int, Search()]  # a bare marker offers no value for an int


class Searchable(Sweep):
    name = "searchable"
    width: Annotated[int, Search(1, 9, exact=(2,))]
    height: Annotated[int, Search(exact=(5,), alone=True)]


class Refusing(Sweep):
    name = "refusing"
    width: Annotated[int, Field(gt=0), Search(exact=(0, 1))] = 1


class Layered(Sweep):
    name = "layered"
    layers: Annotated[int, Search(exact=(3, 4))] = 2


class Priced(Ising):
    name = "priced"
    cost: float = 0.25
    format: str = "wide"


@pytest.mark.slow
def test_a_rule_with_a_required_field_is_left_out_and_the_search_goes_on(quick_search, caplog):
    plugins = [Demanding, DemandingMachine]
    result = bmexplore.search(
        "ising", TINY, trials=14, seed=1, jobs=1, without=SETS, plugins=plugins
    )
    assert "the rule demanding needs a value for its field width" in caplog.text
    assert "the rule demanding-machine needs a value for its field depth" in caplog.text
    assert set(result.trials["param.rule"].dropna()) <= set(BUILT_IN_RULES)
    assert len(result.trials) == 14


def test_a_required_field_that_is_marked_search_gets_a_value_even_where_it_has_no_effect():
    space = Space(Registry([Searchable]), model_of("ising", L=4))
    points = [point for point in space.structures() if point["rule"] == "searchable"]
    assert [point["then"] for point in points] == ["none", "local"]
    for point in points:
        assert space.algorithm_at(point).moves[0] == Searchable(width=2, height=5)


def test_values_that_a_rule_refuses_cost_only_their_own_trial(quick_search):
    without = SETS + BUILT_IN_RULES
    result = bmexplore.search(
        "ising", TINY, trials=5, seed=1, jobs=1, without=without, plugins=[Refusing]
    )
    trials = result.trials.set_index("param.refusing.width")
    assert trials.loc["0", "status"] == "not-applicable"
    assert trials.loc["1", "tau"] > 0


def test_a_rule_may_have_a_field_called_layers(quick_search):
    without = SETS + BUILT_IN_RULES + ["metropolis", "swendsen-wang", "wolff"]
    result = bmexplore.search(
        "ising", TINY, trials=2, seed=1, jobs=1, without=without, plugins=[Layered]
    )
    assert result.best.moves[0].layers in (3, 4)
    assert list(result.diagnostics["algorithm"]) == ["best", "with layers = 2", "fastest"]
    assert bmexplore.load_study(result.folder, plugins=[Layered]).best == result.best


def assert_has_the_parameters(table):
    assert len(table) > 0
    assert set(table["cost"]) == {0.25}
    assert set(table["format"]) == {"wide"}


def test_parameters_called_cost_and_format_are_in_every_table_of_a_study(quick_search):
    bmexplore.search(Priced, TINY, out="study", trials=4, seed=1, jobs=1)
    loaded = bmexplore.load_study("study")
    for name in ("comparison", "finalists", "diagnostics", "scaling", "trials"):
        assert_has_the_parameters(getattr(loaded, name))
        assert_has_the_parameters(pd.read_csv(f"study/{name}.csv"))
    assert "cost = 0.25, format = wide" in Path("study/report.html").read_text(encoding="utf-8")


def test_parameters_called_cost_and_format_are_in_the_tables_of_the_other_commands(quick_search):
    options = {"steps": 200, "seed": 1, "jobs": 1}
    for _ in ("measured", "read from the folder"):
        assert_has_the_parameters(bmexplore.compare(Priced, TINY, ["wolff"], out="grid", **options))
    assert_has_the_parameters(pd.read_csv("grid/comparison.csv"))
    assert_has_the_parameters(bmexplore.sample(Priced, TINY, "wolff", **options).table)
    assert_has_the_parameters(bmexplore.verify(Priced, TINY, ["wolff"], seed=1, jobs=1))


class Loop(ModelFamily):
    name = "loop"
    beads: int = 6

    def build(self, beta):
        ring = {(site, (site + 1) % self.beads): 1.0 for site in range(self.beads)}
        return Hamiltonian.from_terms(ring, "physics").model(beta)

    def larger(self):
        return self.model_copy(update={"beads": 2 * self.beads})


def test_the_page_shows_a_size_that_is_not_called_l(quick_search):
    without = ["metropolis", "swendsen-wang"]
    result = bmexplore.search(Loop, {"T": 2}, trials=1, seed=1, jobs=1, without=without)
    assert set(result.scaling["beads"]) == {6, 12, 24}
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert 'alt="τ against size"' in page
    assert "<th>beads</th>" in page.partition("<h2>Finalists</h2>")[2]
