"""Users' observables in a comparison: on one job, on workers, and in a folder."""

import importlib
import json
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import bmexplore
from bmexplore import FunctionOfMeans, InputError
from execution.clusters import local_cluster

GRID = ("ising", {"L": 4, "T": [2.5, 3.0]}, ["metropolis"])
QUICK = {"steps": 200, "seed": 1, "jobs": 1}
USERS_MODULE = """
import bmexplore

SCALE = 1

def scaled(states):
    return SCALE * states[:, 0] * states[:, 1]

class Site(bmexplore.Observable):
    name = "site"
    index: int = 0

    def build(self, model):
        return lambda states: states[:, self.index]

@bmexplore.hookimpl
def register_observables():
    return [Site]
"""


def m2(states):
    return states.mean(axis=1) ** 2


def m4(states):
    return m2(states) ** 2


RATIO = FunctionOfMeans(lambda second, fourth: fourth / second**2, [m2, m4])


def assert_same_observables(table, expected, names):
    for name in names:
        for column in (name, f"{name}_err"):
            np.testing.assert_array_equal(list(table[column]), list(expected[column]))


def test_the_first_row_has_the_values_and_errors_that_sample_gives():
    observables = {"m2": m2, "ratio": RATIO, "g": "correlation", "xi": "xi_over_L"}
    table = bmexplore.compare(*GRID, observables=observables, **QUICK)
    alone = bmexplore.sample(
        "ising", {"L": 4, "T": 2.5}, "metropolis", observables=observables, **QUICK
    )
    assert_same_observables(table[:1], alone.table, observables)
    assert list(table["m2"]) == pytest.approx(list(table["order"]))
    assert list(table["ratio"]) == pytest.approx(list(table["binder"]))


@pytest.mark.slow
def test_workers_and_a_cluster_measure_what_one_job_does(monkeypatch):
    Path("library").mkdir()
    Path("library/my_functions.py").write_text(USERS_MODULE)
    Path("my_plugin.py").write_text(USERS_MODULE)
    notebook = {"__name__": "__main__"}
    exec("def last(states): return states[:, -1]", notebook)
    grid = ("edwards-anderson", {"L": 3, "T": 2.0, "disorder_seed": "1..3"}, ["metropolis"])

    with local_cluster(n_workers=1) as cluster:
        # The cluster has started, so it cannot import this module.
        monkeypatch.syspath_prepend("library")
        functions = importlib.import_module("my_functions")
        monkeypatch.setitem(sys.modules, "my_functions", functions)
        functions.SCALE = 5
        observables = {
            "scaled": functions.scaled,
            "last": notebook["last"],
            "ratio": RATIO,
            "site": "site:index=2",
            "histogram": "overlap_histogram:bins=4",
        }
        options = {"observables": observables, "average": "disorder_seed", **QUICK}
        options["plugins"] = ["my_plugin.py"]
        remote = bmexplore.compare(*grid, scheduler=cluster.scheduler_address, **options)
    expected = bmexplore.compare(*grid, **options)
    local = bmexplore.compare(*grid, **options | {"jobs": 2})
    assert expected["histogram"][0].sum() == pytest.approx(1)
    for table in (local, remote):
        assert_same_observables(table, expected, [*observables, "order_binder"])


def test_a_function_that_cannot_be_pickled_is_named():
    lock = threading.Lock()
    observables = {"locked": lambda states: states[:, 0] * lock.locked()}
    with pytest.raises(InputError, match="the observable locked cannot be sent to a worker"):
        bmexplore.compare(*GRID, observables=observables, **QUICK | {"jobs": 2})


def test_a_folder_keeps_the_observables_and_refuses_others():
    def compare(observables):
        return bmexplore.compare(*GRID, observables=observables, out="grid", **QUICK)

    observables = {"x": m2, "p": "overlap_histogram:bins=4"}
    first = compare(observables)
    assert compare(observables).equals(first)
    with pytest.raises(InputError, match="observables that include p, x"):
        compare(None)
    with pytest.raises(InputError, match="bins = 4, not 5"):
        compare(observables | {"p": "overlap_histogram:bins=5"})
    with pytest.raises(InputError, match="the function of the observable x has changed"):
        compare(observables | {"x": m4})


def test_a_folder_from_before_observables_still_opens():
    first = bmexplore.compare(*GRID, out="grid", **QUICK)
    definition = json.loads(Path("grid/grid.json").read_text())
    del definition["observables"], definition["observable_settings"]
    Path("grid/grid.json").write_text(json.dumps(definition))
    assert bmexplore.compare(*GRID, out="grid", **QUICK).equals(first)
    with pytest.raises(InputError, match="observables that lack m2"):
        bmexplore.compare(*GRID, observables=[m2], out="grid", **QUICK)


def test_an_observable_that_applies_to_some_models_is_empty_for_the_others():
    grid = {"L": 4, "T": 3.0, "h": [0.0, 0.1]}
    table = bmexplore.compare("ising", grid, ["metropolis"], observables=["xi_over_L"], **QUICK)
    assert list(table["xi_over_L"].isna()) == [False, True]
    assert table["energy"].notna().all()
    assert "the observable xi_over_L does not apply" in table["note"][1]


@pytest.mark.parametrize(
    ("observables", "message"),
    [
        (["xi_over_l"], "did you mean 'xi_over_L'"),
        (["xi_over_L"], "does not apply: with a field"),
        ({"x": lambda states: states.sum(axis=0)}, "must return a value for each"),
        ({"x": lambda states: 1 / 0}, "ZeroDivisionError"),
        ({"tau": m2}, "is taken"),
    ],
)
def test_a_wrong_observable_is_refused_before_any_work(observables, message):
    grid = {"L": 4, "T": 3.0, "h": [0.1, 0.2]}
    with pytest.raises(InputError, match=message):
        bmexplore.compare("ising", grid, observables=observables, out="grid", **QUICK)
    assert not Path("grid").exists()
