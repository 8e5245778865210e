"""A folder never answers for a model, a plugin or a data file that was edited."""

import dataclasses
import importlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bmexplore
from bmexplore import Hamiltonian, InputError, Model, Terms
from bmexplore.storage.source_digests import source_digest
from helpers import REGISTRY, assert_close

RELEASED = Path(__file__).parents[1] / "release" / "ba0dcd1"
RING = np.array([[0, 1], [1, 2], [2, 3], [3, 0]])

MODEL_PLUGIN = """
import bmexplore as bm

class Ring(bm.ModelFamily):
    name = "ring"

    def build(self, beta):
        links = [[0, 1], [1, 2], [2, 3], [3, 0]]
        return bm.Model(4, beta, {"link": bm.Terms(links, 1.0)})

@bm.hookimpl
def register_models():
    return [Ring]
"""
FEATURE_PLUGIN = """
import bmexplore as bm

class Aligned(bm.FeatureSet):
    name = "aligned"

    def members(self, model):
        yield bm.Member("all", [bm.Feature(model.terms["link"].sites, lambda c: c[0] == c[1])])

@bm.hookimpl
def register_feature_sets():
    return [Aligned]
"""
RULE_PLUGIN = """
import bmexplore as bm

class Sweep(bm.UpdateRule):
    name = "sweep"

    def build(self, model):
        return bm.local_sweep(model, heat_bath=True)

@bm.hookimpl
def register_update_rules():
    return [Sweep]
"""
EDITS_OF_PLUGINS = [
    pytest.param("model.py", "1.0", "2.0", "terms or couplings have changed", id="model"),
    pytest.param("feature.py", "==", "!=", "source of the feature set aligned", id="feature"),
    pytest.param("rule.py", "True", "False", "source of the update rule sweep", id="rule"),
]


def compare(target, parameters=None, algorithms=("gibbs",), **options):
    options = {"out": "grid", "steps": 200, "seed": 1, "jobs": 1} | options
    return bmexplore.compare(target, parameters, list(algorithms), **options)


def search(target, parameters=None, **options):
    without = list(REGISTRY.classes["feature set"])
    options = {"out": "study", "trials": 3, "seed": 1, "jobs": 1, "without": without} | options
    return bmexplore.search(target, parameters, **options)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def edit(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    write(name, text.replace(old, new))


def write_plugins():
    write("model.py", MODEL_PLUGIN)
    write("feature.py", FEATURE_PLUGIN)
    write("rule.py", RULE_PLUGIN)
    write("sweep.toml", "[[moves]]\nrule = 'sweep'")
    return ["model.py", "feature.py", "rule.py"]


def assert_continues(command):
    """A second run would take another time, so equal times show that the rows were kept."""
    stored = json.loads(Path("grid/rows/0.json").read_text())
    assert command()["ns_per_spin"][0] == stored["ns_per_spin"]


def mean_energy(text, convention, beta):
    """The exact energy per spin of a file of pair terms, worked out without bmexplore."""
    terms = [line.split() for line in text.splitlines()]
    n_spins = 1 + max(int(site) for term in terms for site in term[:2])
    values, sign = ((0, 1), 1) if convention == "qubo" else ((-1, 1), -1)
    states = np.array(list(itertools.product(values, repeat=n_spins)))
    energies = sum(sign * float(w) * states[:, int(i)] * states[:, int(j)] for i, j, w in terms)
    return np.average(energies, weights=np.exp(-beta * energies)) / n_spins


def test_the_reference_energy_of_the_frustrated_triangle():
    triangle = "0 1 -1\n1 2 -1\n2 0 -1"
    assert 3 * mean_energy(triangle, "physics", 1) == pytest.approx(-0.975727, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "old", "new", "convention"),
    [
        pytest.param("0 1 1\n1 2 1\n2 0 1\n", " 1\n", " -1\n", "physics", id="negated triangle"),
        pytest.param("0 1 1\n1 2 1\n2 3 1\n3 0 1\n", " 1\n", " 2\n", "physics", id="ring"),
        pytest.param("0 1 1\n1 2 1\n2 3 1\n3 4 1\n0 4 1\n", "0 4 1", "0 4 -5", "qubo", id="qubo"),
    ],
)
def test_an_edited_model_file_is_refused_and_then_sampled_rightly(
    text, old, new, convention, quick_search
):
    parameters = {"path": "model.txt", "convention": convention, "beta": 1}
    write("model.txt", text)
    compare("file", parameters)
    search("file", parameters)
    edit("model.txt", old, new)
    for command in (compare, search):
        with pytest.raises(InputError, match="the model's terms or couplings have changed"):
            command("file", parameters)
    row = compare("file", parameters, ["swendsen-wang"], out="other", steps=20_000).iloc[0]
    assert_close(row, "energy", mean_energy(text.replace(old, new), convention, 1))


@pytest.mark.parametrize(("file", "old", "new", "change"), EDITS_OF_PLUGINS)
def test_an_edited_plugin_is_refused_until_the_edit_is_undone(file, old, new, change, quick_search):
    plugins = write_plugins()

    def comparison():
        return compare("ring", {"T": 2}, ["aligned", "sweep.toml"], plugins=plugins)

    comparison()
    winner = search("ring", {"T": 2}, plugins=plugins).description
    edit(file, old, new)
    with pytest.raises(InputError, match=f"another comparison.*{change}"):
        comparison()
    with pytest.raises(InputError, match=f"another study.*{change}"):
        search("ring", {"T": 2}, plugins=plugins)
    edit(file, new, old)
    assert_continues(comparison)
    assert search("ring", {"T": 2}, plugins=plugins).description == winner


def test_a_plugin_that_the_folder_does_not_use_may_change():
    plugins = write_plugins()
    compare("ring", {"T": 2}, plugins=plugins)
    edit("rule.py", "True", "False")
    edit("feature.py", "==", "!=")
    assert_continues(lambda: compare("ring", {"T": 2}, plugins=plugins))


def test_a_folder_moves_with_its_plugin_and_to_other_line_ends():
    write("model.py", MODEL_PLUGIN)
    compare("ring", {"T": 2}, plugins=["model.py"])
    Path("model.py").unlink()
    Path("elsewhere").mkdir()
    Path("elsewhere/renamed.py").write_bytes(MODEL_PLUGIN.replace("\n", "\r\n").encode())
    assert_continues(lambda: compare("ring", {"T": 2}, plugins=["elsewhere/renamed.py"]))


@pytest.fixture
def importable_here(monkeypatch, tmp_path):
    """Lets a test import the modules that it writes, and forgets them afterwards."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in ("my_constants", "my_rules", "my_model"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("plugin", "main_file", "statement", "edited_file"),
    [
        ("mine.py", "mine.py", "from my_constants import J", "my_constants.py"),
        ("mine", "mine/__init__.py", "from .constants import J", "mine/constants.py"),
    ],
)
def test_an_edit_of_a_helper_is_noticed_and_takes_effect_in_the_same_process(
    plugin, main_file, statement, edited_file, importable_here
):
    write(main_file, statement + MODEL_PLUGIN.replace("1.0", "J"))
    write(edited_file, "J = 1.0")
    times = os.stat(edited_file)
    compare("ring", {"T": 2}, plugins=[plugin])
    # With the same length and time, Python itself would take the file to be unchanged.
    write(edited_file, "J = 0.5")
    os.utime(edited_file, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(InputError, match="the source of the model ring has changed"):
        compare("ring", {"T": 2}, plugins=[plugin])
    row = compare("ring", {"T": 2}, plugins=[plugin], out=None, steps=20_000).iloc[0]
    assert_close(row, "energy", mean_energy("0 1 .5\n1 2 .5\n2 3 .5\n3 0 .5", "physics", 0.5))


def test_a_package_s_tests_may_change():
    write("mine/__init__.py", MODEL_PLUGIN)
    compare("ring", {"T": 2}, plugins=["mine"])
    write("mine/tests/cases.py", "")
    write("mine/test_ring.py", "")
    assert_continues(lambda: compare("ring", {"T": 2}, plugins=["mine"]))


@pytest.mark.parametrize(
    ("rule", "subject"), [("Sweep()", "update rule sweep"), ("Child()", "update rule child")]
)
def test_the_rules_that_a_named_algorithm_resolves_to_count(rule, subject, importable_here):
    write("my_rules.py", RULE_PLUGIN)
    write(
        "mine.py",
        f"""
import bmexplore as bm
from my_rules import Sweep

class Child(Sweep):
    name = "child"

class Mine(bm.NamedAlgorithm):
    name = "mine"

    def moves(self, model):
        return [{rule}]

@bm.hookimpl
def register_algorithms():
    return [Mine]
""",
    )
    compare("ising", {"L": 4}, ["mine"], plugins=["mine.py"])
    edit("my_rules.py", "True", "False")
    with pytest.raises(InputError, match=f"the source of the {subject} has changed"):
        compare("ising", {"L": 4}, ["mine"], plugins=["mine.py"])


def test_old_code_is_not_stored_under_the_fingerprint_of_new_code(importable_here):
    write("my_model.py", MODEL_PLUGIN)
    module = importlib.import_module("my_model")
    compare(module.Ring, {"T": 2})
    edit("my_model.py", "1.0", "0.25")
    with pytest.raises(InputError, match="Ring has changed since Python imported it"):
        compare(module.Ring, {"T": 2}, out="other")
    assert compare(importlib.reload(module).Ring, {"T": 2}, out="other")["energy"][0] > -0.25


SCRIPT = """
import bmexplore as bm

HEAT_BATH = True
trials = 3

def make_move(model):
    return bm.local_sweep(model, heat_bath=HEAT_BATH)

class Sweep(bm.UpdateRule):
    name = "sweep"
    trials: int = 1

    def build(self, model):
        assert self.trials
        return make_move(model)
"""


@pytest.mark.parametrize("has_source", [True, False], ids=["script", "prompt"])
@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("trials = 3", "\n# More trials.\ntrials = 30", True),
        ("HEAT_BATH = True", "HEAT_BATH = False", False),
        ("heat_bath=HEAT_BATH", "heat_bath=not HEAT_BATH", False),
        ("assert self.trials", "assert self.trials > 0", False),
        ("int = 1", "int = 2", False),
    ],
)
def test_a_class_in_a_script_is_known_by_what_it_refers_to(old, new, is_same, has_source):
    digests = []
    for number, text in enumerate([SCRIPT, SCRIPT.replace(old, new)]):
        if has_source:
            write(f"script{number}.py", text)
        namespace = {"__name__": "__main__"}
        exec(compile(text, os.path.abspath(f"script{number}.py"), "exec"), namespace)
        digests.append(source_digest(namespace["Sweep"]))
    assert (digests[0] == digests[1]) == is_same


def test_a_script_s_caches_and_counters_are_no_part_of_its_classes():
    text = """
import numpy as np
import bmexplore as bm

COUPLINGS = [1.0, 2.0]
cache = {}
calls = 0

class Ring(bm.ModelFamily):
    name = "ring"

    def build(self, beta):
        global calls
        calls += 1
        cache[beta] = np.append(COUPLINGS, beta)
"""
    write("script.py", text)
    namespace = {"__name__": "__main__"}
    exec(compile(text, os.path.abspath("script.py"), "exec"), namespace)
    before = source_digest(namespace["Ring"])
    namespace["Ring"](T=1).build(1.0)
    assert source_digest(namespace["Ring"]) == before
    namespace["COUPLINGS"][0] = -1.0
    assert source_digest(namespace["Ring"]) != before


@pytest.mark.slow
def test_a_script_continues_its_study_with_more_trials_but_not_with_another_rule():
    without = list(REGISTRY.classes["feature set"])
    options = f"plugins=[Sweep], trials=trials, out='study', seed=1, jobs=1, without={without}"
    write(
        "script.py", f"{SCRIPT}\nprint(len(bm.search('ising', dict(L=3, T=3), {options}).trials))"
    )

    def run_script():
        return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    assert run_script().stdout == "3\n"
    edit("script.py", "trials = 3", "trials = 4")
    assert run_script().stdout == "4\n"
    edit("script.py", "HEAT_BATH = True", "HEAT_BATH = False")
    assert "the source of the update rule sweep has changed" in run_script().stderr


def test_a_class_that_a_function_makes_is_known_by_that_function_s_arguments():
    def sweep_rule(heat_bath):
        class Sweep(bmexplore.UpdateRule):
            name = "sweep"

            def build(self, model):
                return bmexplore.local_sweep(model, heat_bath=heat_bath)

        return Sweep

    compare("ising", {"L": 4}, [sweep_rule(True)])
    assert_continues(lambda: compare("ising", {"L": 4}, [sweep_rule(True)]))
    with pytest.raises(InputError, match="the source of the update rule sweep has changed"):
        compare("ising", {"L": 4}, [sweep_rule(False)])


def test_a_file_that_an_algorithm_names_counts():
    def comparison(weight):
        arrays = {"visible_biases": np.zeros(9), "hidden_biases": np.zeros(2)}
        if weight is not None:
            np.savez("mine.npz", weights=np.full((9, 2), weight), **arrays)
        return compare("ising", {"L": 3, "T": 5}, ["rbm:path=mine.npz,vartype=spin"])

    comparison(0.1)
    assert_continues(lambda: comparison(None))
    with pytest.raises(InputError, match=r"the content of mine\.npz has changed"):
        comparison(0.2)


def ring(**changes):
    model = Model(4, 0.5, {"link": Terms(RING, 1.0)}, log_weight=lambda s: 0.1 * s[0])
    return dataclasses.replace(model, **changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"terms": {"link": Terms(RING, 2.0)}}, "terms or couplings have changed"),
        ({"terms": {"link": Terms(RING, [1, 1, 1, 1 + 1e-9])}}, "terms or couplings have changed"),
        ({"terms": {"link": Terms([[0, 2], *RING[1:]], 1.0)}}, "terms or couplings have changed"),
        ({"n_spins": 5}, "had 4 spins, and now has 5"),
        ({"constant": 3.0}, "constant was 0, and now is 3"),
        ({"order": np.array([[1, -1, 1, -1]]) / 4}, "order parameter has changed"),
        ({"order": "overlap"}, "order parameter has changed"),
        ({"cells": {"square": [[0, 1, 2, 3]]}}, "cells have changed"),
        ({"log_weight": lambda s: -0.1 * s[0]}, "log_weight has changed"),
        ({"log_weight": None}, "log_weight has changed"),
        ({"energy": lambda s: 1.0 * s[1]}, "energy function has changed"),
    ],
)
def test_a_changed_model_object_is_refused_in_words(changes, words):
    compare(ring())
    assert_continues(lambda: compare(ring()))
    with pytest.raises(InputError, match=words):
        compare(ring(**changes))


def test_the_same_terms_written_another_way_are_the_same_model():
    compare(ring(terms={"link": Terms(RING, [0.3, 1, 2, 3])}))
    rewritten = {
        "zero field": Terms([[2]], 0.0),
        "backwards": Terms(RING[::-1, ::-1], [3, 2, 1, 0.1]),
        "the rest": Terms([[0, 1], [0, 2]], [0.2, 0.1 + 0.2]),
        "cancelled": Terms([[2, 0]], -0.3),
    }
    assert_continues(lambda: compare(ring(terms=rewritten)))


def test_a_hamiltonian_is_read_anew_after_an_edit_that_keeps_the_file_s_length_and_time():
    write("model.txt", "0 1 1\n1 2 1\n2 0 1")
    times = os.stat("model.txt")
    assert Hamiltonian.from_file("model.txt", "physics").energy([1, 1, 1]) == -3
    write("model.txt", "0 1 2\n1 2 2\n2 0 2")
    os.utime("model.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert Hamiltonian.from_file("model.txt", "physics").energy([1, 1, 1]) == -6


def finished_comparison():
    return bmexplore.compare("ladder.toml", {"L": [4, 6]}, out="comparison")


def finished_study():
    return bmexplore.search("ladder.toml", out="finished-study")


@pytest.mark.parametrize("command", [finished_comparison, finished_study])
def test_a_folder_of_format_1_warns_once_and_then_notices_edits(command, caplog):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    command()
    command()
    assert caplog.text.count("cannot prove that its model and plugins are unchanged") == 1
    edit("ladder.py", "len(set(cell)) == 1", "len(set(cell)) == 2")
    with pytest.raises(InputError, match="the source of the feature set aligned has changed"):
        command()


def test_a_folder_of_format_1_keeps_its_old_check_of_a_file():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    write("ring.txt", "0 1 7\n1 2 1\n2 3 1\n3 4 1\n4 0 1\n")
    parameters = {"path": "ring.txt", "convention": "physics", "T": [1.5, 2]}
    with pytest.raises(InputError, match="the model's energies have changed"):
        bmexplore.compare(
            "file", parameters, ["wolff", "gibbs"], steps=3000, out="unfinished-comparison"
        )


def test_a_folder_of_format_1_with_nothing_to_edit_gives_no_warning(caplog):
    shutil.copytree(Path(__file__).parents[1] / "study" / "format1" / "grid", "grid")
    assert_continues(lambda: compare("ising", {"L": 4}, ["wolff", "metropolis"], steps=None))
    assert "cannot prove" not in caplog.text


def test_a_model_may_have_a_parameter_named_format():
    write("model.py", MODEL_PLUGIN.replace('"ring"', '"ring"\n    format: int = 7'))
    compare("ring", {"T": 2}, plugins=["model.py"])
    assert compare("ring", {"T": 2}, plugins=["model.py"])["format"].tolist() == [7]
