"""What users stored with commit ba0dcd1 must open, whole, and continue.

That commit wrote the files in `ba0dcd1/`, by the commands that the tests below repeat. The
unfinished study was killed after seven trials, and the unfinished comparison lacks two rows.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bmexplore
from bmexplore.testing import assert_ergodic, assert_exact

RING = {"path": "ring.txt", "convention": "physics"}


@pytest.fixture(autouse=True)
def released_files(in_scratch_folder):
    shutil.copytree(Path(__file__).parent / "ba0dcd1", ".", dirs_exist_ok=True)


def assert_holds(table, stored):
    """Every number, name and status of the stored table is in `table`."""
    for column in stored.columns.drop(["note", "slowest"]):
        known = stored[column].notna()
        values = table[column][: len(stored)][known].tolist()
        if stored[column].dtype.kind in "fi":
            assert [float(value) for value in values] == pytest.approx(list(stored[column][known]))
        else:
            assert [str(value) for value in values] == [str(x) for x in stored[column][known]]


def test_a_finished_study_opens_whole():
    loaded = bmexplore.load_study("finished-study", plugins=["ladder.py"])
    repeated = bmexplore.search("ladder.toml", out="finished-study")
    for result in (loaded, repeated):
        for name in ("comparison", "finalists", "diagnostics", "scaling", "trials"):
            assert_holds(getattr(result, name), pd.read_csv(f"finished-study/{name}.csv"))
        assert [rule.name for rule in result.best.moves] == ["single-cluster"]
        assert result.about["verified"] == "enumeration"
        assert "with probability 0.632121" in result.recipe


def test_a_finished_study_gets_its_page_with_its_pictures():
    page = bmexplore.report("finished-study").read_text(encoding="utf-8")
    assert "0.55(3)" in page
    assert 'alt="Clusters"' in page
    assert 'alt="Autocorrelation"' in page


def test_a_finished_study_is_extended(quick_search):
    stored = pd.read_csv("finished-study/trials.csv")
    result = bmexplore.search("ladder.toml", out="finished-study", trials=14, jobs=1)
    assert len(result.trials) == 14
    assert_holds(result.trials, stored)
    assert result.comparison["status"][0] == "ok"
    assert Path("finished-study/after-12-trials/best.toml").exists()


def test_an_unfinished_study_continues(quick_search):
    before = bmexplore.load_study("unfinished-study").trials
    assert len(before) == 7
    without = ["conjunction", "link-sum", "cell-graph"]
    result = bmexplore.search(
        "file", RING | {"T": 1.5}, out="unfinished-study", trials=10, without=without, jobs=1
    )
    assert len(result.trials) == 10
    timed = ["energy", "tau", "ns_per_spin"]
    assert result.trials[timed][:7].equals(before[timed])
    assert result.about["seed"] == 2
    assert result.comparison["status"][0] == "ok"


def test_a_finished_comparison_opens_whole():
    table = bmexplore.compare("ladder.toml", {"L": [4, 6]}, out="comparison")
    assert_holds(table, pd.read_csv("comparison/comparison.csv"))


def test_an_unfinished_comparison_continues():
    kept = [json.loads(Path(f"unfinished-comparison/rows/{n}.json").read_text()) for n in (0, 1)]
    table = bmexplore.compare(
        "file",
        RING | {"T": [1.5, 2]},
        ["wolff", "gibbs"],
        steps=3000,
        out="unfinished-comparison",
        jobs=1,
    )
    assert table["ns_per_spin"][:2].tolist() == [row["ns_per_spin"] for row in kept]
    assert table["seed"].tolist() == [4] * 4
    assert table["energy"].notna().all()
    assert len(pd.read_csv("unfinished-comparison/comparison.csv")) == 4


@pytest.mark.parametrize(
    ("file", "model", "parameters"),
    [
        ("finished-study/best.toml", "ising", {"L": 3, "T": 3}),
        ("fitted-pairs.toml", "plaquette-ising", {"L": 4}),
        ("fitted-parity.toml", "plaquette-ising", {"L": 4}),
        ("fitted-rbm.toml", "ising", {"L": 3, "T": 3}),
    ],
)
def test_an_algorithm_file_runs_without_training_and_samples_the_model(file, model, parameters):
    table = bmexplore.compare(model, parameters, [file, "wolff"], steps=3000, seed=1, jobs=1)
    stored, reference = table.to_dict("records")
    error = (stored["energy_err"] ** 2 + reference["energy_err"] ** 2) ** 0.5
    assert abs(stored["energy"] - reference["energy"]) < 4 * error
    assert stored["training_seconds"] == 0
    assert stored["acceptance"] > 0.5


def test_a_plugin_with_its_own_move_runs_unchanged(quick_search):
    for check in (assert_exact, assert_ergodic):
        check("aligned-bonds", "ladder", {"T": 2}, plugins=["ladder.py"])
