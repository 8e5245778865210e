import math
import shutil
import tomllib
from pathlib import Path

import filelock
import optuna
import pandas as pd
import pytest

import bmexplore
from bmexplore import InputError, NoWinner, hookimpl
from bmexplore.registry import Registry
from bmexplore.study import finals, trials
from bmexplore.study.files import read_algorithm
from bmexplore_plugins import Ising
from helpers import REGISTRY, one_row

HERE = Path(__file__).parent
TINY = {"L": 4, "T": 3.0}
REPEATABLE = ["algorithm", "energy", "tau", "status"]


def tiny_search(**options):
    return bmexplore.search(
        "ising", TINY, **{"out": "study", "trials": 5, "seed": 1, "jobs": 1, **options}
    )


def test_the_search_beats_the_papers_update_at_a_coupling_that_nobody_listed():
    values = {"K": 0.35, "T": 2.66}
    result = bmexplore.search("plaquette-ising", {"L": 8, **values}, trials=45, seed=1, jobs=2)
    table = result.comparison.set_index("algorithm")
    assert {"best", "metropolis", "swendsen-wang", "hubbard-stratonovich"} <= set(table.index)
    assert set(table["L"]) == {8}
    assert set(result.finalists["L"]) == {16}
    assert result.about["verified"] == "enumeration"
    assert "opposite links" in result.description
    assert list(result.trials["stage"].unique()) == ["baseline", "structure", "corner", "tpe"]

    best = result.folder / "best.toml"
    assert read_algorithm(str(best), REGISTRY) == result.best
    ours, papers = (
        one_row("plaquette-ising", {"L": 24, **values}, a) for a in (best, "hubbard-stratonovich")
    )
    assert (ours["status"], papers["status"]) == ("ok", "ok")
    assert papers["tau"] > 2.2 * ours["tau"]

    about = tomllib.loads(best.read_text())["about"]
    assert (about["seed"], about["packages"]["optuna"]) == (1, optuna.__version__)
    assert len(pd.read_csv(result.folder / "trials.csv")) == 45
    assert pd.read_csv(result.folder / "comparison.csv")["tau"].tolist() == pytest.approx(
        table["tau"].tolist()
    )
    assert "opposite links" in (result.folder / "report.html").read_text()
    stored = optuna.load_study(
        study_name="bmexplore", storage=f"sqlite:///{result.folder}/study.db"
    )
    assert stored.best_value == pytest.approx(
        math.log(result.trials.query("status == 'ok'")["tau"].min())
    )


class Unsized(Ising):
    name = "unsized"

    def larger(self):
        return None


class Unenumerable(Unsized):
    name = "unenumerable"

    def smaller(self):
        return self


class Models:
    @hookimpl
    def register_models(self):
        return [Unsized, Unenumerable]


def test_no_cheat_wins():
    plugins = [HERE / "cheats.py", Models()]
    result = bmexplore.search(
        "unsized", {"L": 3, "T": 3.0}, trials=16, seed=1, jobs=1, plugins=plugins
    )
    scanned = result.trials.set_index("param.rule")
    assert scanned.loc[["frozen", "raising", "biased"], "status"].tolist() == [
        "frozen",
        "failed",
        "biased",
    ]
    assert "out of order" in scanned.loc["raising", "note"]
    # A bias of 2% gets through a trial, with by far the best score; the finals must stop it.
    assert scanned.loc["slightly-biased", "tau"] < result.comparison["tau"].min() / 10
    finalists = result.finalists.set_index("trial")
    assert finalists.loc[scanned.loc["slightly-biased", "trial"], "status"] in ("failed", "biased")
    assert result.best.moves[0].name in REGISTRY.classes["update rule"]


def test_a_winner_that_cannot_be_enumerated_says_so():
    result = bmexplore.search(
        "unenumerable", {"L": 5}, trials=4, seed=1, jobs=1, plugins=[Models()], objective="seconds"
    )
    assert result.about["verified"] == "baselines"
    assert result.about["objective"] == "seconds"


def test_with_nothing_ok_there_is_no_winner_and_the_tables_say_why():
    with pytest.raises(NoWinner):
        bmexplore.search("ising", {"L": 3, "T": 0.01}, trials=4, seed=1, jobs=1, out="study")
    assert not Path("study/best.toml").exists()
    assert "ok" not in pd.read_csv("study/trials.csv")["status"].tolist()


def test_an_interrupted_study_continues_to_the_same_end_on_other_workers(monkeypatch):
    whole = tiny_search(out="whole", trials=30, jobs=2)
    measure, calls = trials.measure_safely, []

    def interrupted(job):
        calls.append(job)
        if len(calls) == 18:
            raise KeyboardInterrupt
        return measure(job)

    monkeypatch.setattr(trials, "measure_safely", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tiny_search(trials=30)
    resumed = tiny_search(trials=30, seed=None)
    assert "tpe" in set(whole.trials["stage"])
    assert resumed.trials[REPEATABLE].equals(whole.trials[REPEATABLE])
    assert resumed.comparison[REPEATABLE].equals(whole.comparison[REPEATABLE])


def test_nothing_overwrites_a_users_results(monkeypatch):
    first = tiny_search()
    Path("study/best.toml").write_text("# my edit")
    with monkeypatch.context() as patch:
        patch.delattr(finals.Finals, "run")
        assert tiny_search().comparison.equals(first.comparison)
    assert Path("study/best.toml").read_text() == "# my edit"

    assert len(tiny_search(trials=6).trials) == 6
    assert Path("study/after-5-trials/best.toml").read_text() == "# my edit"

    before = {path: path.read_bytes() for path in Path("study").glob("*.*")}
    for options, cause in [
        ({"seed": 2}, "seed = 1, not 2"),
        ({"objective": "seconds"}, "objective = sweeps"),
        ({"trials": 3}, "holds 6 trials"),
        ({"plugins": [HERE / "cheats.py"]}, "update rules"),
    ]:
        with pytest.raises(InputError, match=cause):
            tiny_search(**options)
    with pytest.raises(InputError, match="another study, with parameters"):
        bmexplore.search("ising", {"L": 6}, out="study")
    with filelock.FileLock("study/.lock"), pytest.raises(InputError, match="another search"):
        tiny_search()
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("name", "cause"), [("notes.txt", "no study"), ("study.db", "not a database")]
)
def test_a_folder_of_other_things_is_left_alone(name, cause):
    Path("study").mkdir()
    Path("study", name).write_text("my notes " * 100)
    with pytest.raises(InputError, match=cause):
        tiny_search()
    assert Path("study", name).read_text() == "my notes " * 100


def test_a_stored_study_of_format_1_opens():
    shutil.copytree(HERE / "format1", "study")
    stored = pd.read_csv("study/comparison.csv")
    result = tiny_search()
    assert result.comparison["tau"].tolist() == pytest.approx(stored["tau"].tolist())
    assert read_algorithm("study/best.toml", Registry()) == result.best
