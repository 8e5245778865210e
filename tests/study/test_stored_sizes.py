"""What a study keeps in its database must fit MySQL's columns. Large things go into the folder."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import bmexplore
from bmexplore import InputError, UpdateRule
from bmexplore.storage.formats import FOLDER_FORMAT
from bmexplore.study import outcome_storage
from bmexplore_plugins.rules import SingleCluster
from helpers import REGISTRY, seeded_rows

MYSQL_TEXT_BYTES = 65_535
TINY = {"L": 4, "T": 3.0}
SETS = list(REGISTRY.classes["feature set"])
LONG_TEXT = "\N{MATHEMATICAL ITALIC SMALL TAU}" * 20_000  # JSON needs 12 bytes for each of these


class Talkative(SingleCluster):
    name = "talkative"

    def describe(self, model):
        return LONG_TEXT


class Complaining(UpdateRule):
    name = "complaining"

    def build(self, model):
        raise RuntimeError(LONG_TEXT)


def tiny_search(**options):
    return bmexplore.search("ising", TINY, out="study", **{"trials": 5, "jobs": 1, **options})


def longest_attribute():
    """Return the size in bytes of the largest attribute of the study or of any of its trials."""
    with closing(sqlite3.connect("study/study.db")) as database:
        values = database.execute(
            "select value_json from study_user_attributes "
            "union all select value_json from trial_user_attributes"
        ).fetchall()
    return max(len(value.encode()) for (value,) in values)


@pytest.mark.slow
def test_the_pictures_of_a_large_model_are_not_in_the_database(quick_search):
    without = ["metropolis", "swendsen-wang"]
    bmexplore.search("ising", {"L": 24}, out="study", trials=1, without=without, seed=1, jobs=1)
    assert Path("study/outcome.json").stat().st_size > MYSQL_TEXT_BYTES
    assert longest_attribute() < MYSQL_TEXT_BYTES
    assert 'alt="Clusters"' in bmexplore.report("study").read_text(encoding="utf-8")


def test_long_notes_and_descriptions_are_cut_in_the_database_but_not_in_the_outcome(quick_search):
    without = [*SETS, *REGISTRY.classes["update rule"], "metropolis", "swendsen-wang", "wolff"]
    tiny_search(trials=2, seed=1, without=without, plugins=[Talkative, Complaining])
    assert longest_attribute() < MYSQL_TEXT_BYTES
    loaded = bmexplore.load_study("study")
    trials = loaded.trials.set_index("param.rule")
    assert trials.loc["talkative", "description"] == LONG_TEXT[:1997] + "..."
    assert "RuntimeError" in trials.loc["complaining", "note"]
    assert loaded.description == LONG_TEXT + "."


@pytest.mark.slow
def test_a_study_of_format_1_gets_the_new_format_with_its_outcome_file(quick_search):
    shutil.copytree(Path(__file__).parent / "format1" / "study", "study")
    assert tiny_search().study.user_attrs["definition"]["format"] == 1
    assert not Path("study/outcome.json").exists()

    attributes = tiny_search(trials=6).study.user_attrs
    assert attributes["definition"]["format"] == FOLDER_FORMAT == 2
    assert attributes["outcome"] == {"trials": 6, "asked": 6, "kept in": "outcome.json"}
    assert len(tiny_search(trials=7).trials) == 7


@pytest.mark.slow
def test_the_database_never_points_to_an_outcome_that_was_not_written(quick_search, monkeypatch):
    def full_disk(path, text):
        raise OSError("no space left")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space left"):
        patch.setattr(outcome_storage, "write_text", full_disk)
        tiny_search(seed=1)
    assert "outcome" not in bmexplore.load_study("study").study.user_attrs
    assert tiny_search().best is not None


@pytest.mark.slow
def test_a_lost_outcome_file_is_made_again_and_a_damaged_one_is_named(quick_search, caplog):
    first = tiny_search(seed=1)
    path = Path("study/outcome.json")
    path.write_text(json.dumps({"trials": 5}))
    with pytest.raises(InputError, match=r"outcome\.json is damaged"):
        bmexplore.load_study("study")

    path.unlink()
    assert bmexplore.load_study("study").best is None
    assert "outcome.json is missing" in caplog.text
    assert seeded_rows(tiny_search().comparison)["tau"].equals(seeded_rows(first.comparison)["tau"])
