"""What the author of a plugin does."""

import importlib.metadata
import itertools
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bmexplore
from bmexplore import Feature, FeatureSet, InputError, Member, UpdateRule, local_sweep
from bmexplore.registry import Registry
from bmexplore.sampling import checks
from bmexplore.testing import assert_ergodic, assert_exact
from helpers import REGISTRY

ROOT = Path(__file__).parents[2]
BAXTER_WU = ROOT / "plugins/baxter-wu"


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_tutorial(run, quick_search):
    page = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    Path("mine.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines()
    assert len(commands) == 3
    for command in commands:
        code, _, err = run(f"{command.removeprefix('bmexplore ')} --seed 1 --jobs 1")
        assert code == 0, err
    assert "aligned square" in next(Path("runs").glob("*/trials.csv")).read_text(encoding="utf-8")
    runpy.run_path("mine.py")["test_aligned_bonds"]()


@pytest.mark.slow
def test_a_new_plugin_passes_its_tests_runs_its_study_and_installs(run):
    assert run("new-plugin my-idea")[0] == 0
    assert "2 passed" in python("-m", "pytest", cwd="my-idea")
    table = bmexplore.compare("my-idea/study.toml", {"L": 4}, jobs=2)
    assert table[["algorithm", "status"]].iloc[0].tolist() == ["my-idea", "ok"]
    python(
        *[
            "-m",
            "pip",
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
            "-t",
            "site",
            "./my-idea",
        ]
    )
    listed = python("-m", "bmexplore", "list", env=os.environ | {"PYTHONPATH": "site"})
    assert re.search(r"feature set +my-idea", listed)
    for name, cause in [("my-idea", "exists"), ("2 ideas", "letter"), ("parity", "already has")]:
        code, _, err = run(["new-plugin", name])
        assert code == 2
        assert cause in err


@pytest.mark.slow
def test_classes_that_no_worker_can_import_reach_it():
    """As in a notebook, they are defined in __main__."""
    code = """
import bmexplore as bm
class Even(bm.FeatureSet):
    name = "even"
    def members(self, model):
        yield bm.Member("all", [bm.Feature(model.cells["plaquette"], lambda c: sum(c) ** 2)])
result = bm.search(
    "plaquette-ising", {"L": 3}, plugins=[Even], trials=8, seed=1, jobs=1,
    without=["parity", "link-sum", "conjunction", "cell-energy", "cell-graph"],
)
print(*result.trials.query("`param.layer1.member` == 'even all'")["status"])
"""
    assert python("-c", code).split()[0] in ("ok", "too-short")


@pytest.mark.parametrize("algorithm", ["triangle-pair:member=rhombus", "novotny-evertz"])
@pytest.mark.slow
def test_the_baxter_wu_package(algorithm):
    assert_exact(algorithm, "baxter-wu", {"T": 3.5}, plugins=[BAXTER_WU])
    assert_ergodic(algorithm, "baxter-wu", {"T": 3.5}, plugins=[BAXTER_WU])


class TooCold(UpdateRule):
    name = "too-cold"

    def build(self, model):
        return local_sweep(bmexplore.Model(model.n_spins, 1.05 * model.beta, model.terms))


def test_the_assertions_fail_when_they_should():
    with pytest.raises(AssertionError, match="distribution failed"):
        assert_exact(TooCold, "ising")
    with pytest.raises(AssertionError, match="ergodicity failed"):
        assert_ergodic("niedermayer:b=inf", "ising")
    with pytest.raises(AssertionError, match="not-applicable"):
        assert_exact("kandel-domany", "ising")


def test_a_broken_installed_plugin_is_named_and_the_others_work(monkeypatch, caplog):
    points = [*importlib.metadata.entry_points(group="bmexplore")]
    broken = importlib.metadata.EntryPoint("broken", "no_such_module", "bmexplore")
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [broken, *points])
    assert Registry().classes == REGISTRY.classes
    assert "the plugin broken" in caplog.text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", r"ZeroDivisionError.*mine.py, line 2"),
        ("", "no function that is marked"),
        ("@hookimpl\ndef register_models(): return [int]", "not a subclass of ModelFamily"),
        ("@hookimpl\ndef register_model(): return []", "unknown hook 'register_model'"),
        (
            "class Mine(ModelFamily):\n name = 'ising'\n def build(self, beta): ...\n"
            "@hookimpl\ndef register_models(): return [Mine]",
            "already has the model 'ising'",
        ),
    ],
)
def test_a_broken_plugin_file_is_named_and_the_others_work(body, cause, caplog):
    Path("mine.py").write_text(f"from bmexplore import ModelFamily, hookimpl\n{body}")
    registry = Registry(["mine.py"])
    assert registry.classes == REGISTRY.classes
    assert re.search(f"mine.py.*{cause}", caplog.text)
    with pytest.raises(InputError, match=cause):
        registry.find("model", "mine")


@pytest.mark.parametrize(
    ("cells", "value", "cause"),
    [
        ([[0, 1]], lambda cell: np.nan, "finite number, not nan"),
        ([[0, 1]], lambda cell: [1, 2], r"finite number, not \[1, 2\]"),
        ([[0, 1]], lambda cell: cell[2], "IndexError.*test_strangers.py"),
        ([0, 1], sum, r"shaped \(2,\)"),
        ([[0, 99]], sum, "sites below 16"),
        ([[*range(9)]], sum, "9 sites; the limit is 8"),
    ],
)
def test_a_faulty_feature_gets_a_row_that_names_it(cells, value, cause):
    class Faulty(FeatureSet):
        name = "faulty"

        def members(self, model):
            yield Member("one", [Feature(np.array(cells), value)])

    table = bmexplore.compare("ising", {"L": 4}, [Faulty, "wolff"], seed=1, jobs=1)
    assert re.search(f"faulty.*{cause}", table["note"][0])
    assert table["status"][1] == "ok"


@pytest.mark.slow
def test_every_member_is_exact_on_a_bare_graph(monkeypatch):
    monkeypatch.setattr(checks, "REPLICAS", 20_000)
    rng = np.random.default_rng(0)
    links = [*itertools.pairwise([0, 1, 2, 3, 0]), (0, 4), (1, 4), (4, 5), (5, 6)]
    terms = {sites: rng.normal() / 2 for sites in [*links, (0, 1, 2, 3), (4, 5, 6), (2,)]}
    h = bmexplore.Hamiltonian.from_terms(terms, "physics")
    table = bmexplore.verify(h, {"T": 1}, [*REGISTRY.classes["feature set"]], seed=1, jobs=1)
    passed = table[(table["check"] == "distribution") & (table["status"] == "passed")]
    assert {label.split(":")[0] for label in passed["algorithm"]} == {
        *REGISTRY.classes["feature set"]
    }
    assert "failed" not in {*table["status"]}
