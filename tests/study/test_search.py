import math
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import filelock
import optuna
import pandas as pd
import pytest

import bmexplore
from bmexplore import Algorithm, InputError, Layer, NoWinner, hookimpl
from bmexplore.registry import Registry
from bmexplore.sampling import checks
from bmexplore.sampling.checks import _MOST_STARTS, REPLICAS
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore.study import finals
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.canonical import canonical_form
from bmexplore_plugins import CellGraph, Ising, Parity
from bmexplore_plugins.rules import MultiCluster
from helpers import REGISTRY, model_of, one_row
from quick import without_workers

HERE = Path(__file__).parent
TINY = {"L": 4, "T": 3.0}
SETS = list(REGISTRY.classes["feature set"])


def tiny_search(**options):
    return bmexplore.search(
        "ising", TINY, **{"out": "study", "trials": 5, "seed": 1, "jobs": 1, **options}
    )


@pytest.mark.slow
def test_the_search_beats_the_papers_update_at_a_coupling_that_nobody_listed(monkeypatch):
    without_workers(monkeypatch)
    values = {"K": 0.35, "T": 2.66}
    result = bmexplore.search("plaquette-ising", {"L": 8, **values}, trials=50, seed=1, jobs=1)
    table = result.comparison.set_index("algorithm")
    assert {"best", "metropolis", "swendsen-wang", "hubbard-stratonovich"} <= set(table.index)
    assert set(table["L"]) == {8}
    assert set(result.finalists["L"]) == {16}
    assert result.about["verified"] == "enumeration"
    assert "a graph on each plaquette" in result.description
    assert list(result.trials["stage"].unique()) == [
        "baseline",
        "structure",
        "corner",
        "neighbour",
        "tpe",
    ]

    best = result.folder / "best.toml"
    assert read_algorithm(str(best), REGISTRY) == result.best
    ours = one_row("plaquette-ising", {"L": 24, **values}, best)
    papers = one_row("plaquette-ising", {"L": 24, **values}, "hubbard-stratonovich")
    assert (ours["status"], papers["status"]) == ("ok", "ok")
    assert papers["tau"] > 2.2 * ours["tau"]

    about = tomllib.loads(best.read_text())["about"]
    assert (about["seed"], about["packages"]["optuna"]) == (1, optuna.__version__)
    assert len(pd.read_csv(result.folder / "trials.csv")) == 50
    assert pd.read_csv(result.folder / "comparison.csv")["tau"].tolist() == pytest.approx(
        table["tau"].tolist()
    )
    parts = result.diagnostics.set_index("algorithm")
    whole, bare = parts.loc["best"], parts.loc["without the layer cell-graph plaquette"]
    assert bare["tau"] > 1.5 * whole["tau"]
    assert bare["largest_cluster"] > whole["largest_cluster"] + 3 * whole["largest_cluster_err"]
    assert set(result.scaling["L"]) == {8, 16, 32}
    assert "J0123 = 0.35" in (result.folder / "best.txt").read_text(encoding="utf-8")
    assert (result.folder / "report.html").read_text(encoding="utf-8").count("<img") == 6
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


@pytest.mark.slow
def test_no_cheat_wins(quick_search, monkeypatch):
    monkeypatch.setattr(checks, "REPLICAS", REPLICAS)  # a user's verify, not the quick one
    monkeypatch.setattr(checks, "_MOST_STARTS", _MOST_STARTS)
    plugins = [HERE / "cheats.py", Models()]
    result = bmexplore.search(
        "unsized", {"L": 3, "T": 3.0}, trials=30, seed=1, jobs=2, plugins=plugins, without=SETS
    )
    alone = result.trials[result.trials["param.then"] == "none"].query("stage == 'structure'")
    scanned = alone.set_index("param.rule")
    assert scanned.loc["global-flip", "status"] == "frozen"
    assert scanned.loc["not-ergodic", "tau"] < result.comparison["tau"].min() / 10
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
    # With a local sweep after it, a move that is exact but not ergodic is a fair algorithm.
    names = [rule.name for rule in result.best.moves]
    assert names == ["not-ergodic", "local"] or {*names} <= {*REGISTRY.classes["update rule"]}


def test_a_winner_that_cannot_be_enumerated_says_so(quick_search):
    result = bmexplore.search(
        "unenumerable", {"L": 5}, trials=4, seed=1, jobs=1, plugins=[Models()], objective="seconds"
    )
    assert result.about["verified"] == "baselines"
    assert result.about["objective"] == "seconds"


def test_with_nothing_ok_there_is_no_winner_and_the_tables_say_why(quick_search):
    with pytest.raises(NoWinner):
        bmexplore.search("ising", {"L": 3, "T": 0.01}, trials=4, seed=1, jobs=1, out="study")
    assert not Path("study/best.toml").exists()
    assert "ok" not in pd.read_csv("study/trials.csv")["status"].tolist()


def test_a_winner_that_is_a_baseline_says_so_and_has_one_figure(quick_search):
    result = tiny_search(trials=3)
    table = result.comparison.set_index("algorithm")["tau"]
    assert table["best"] == table["wolff"] == table.min()
    assert "That is the baseline wolff" in " ".join(repr(result).split())


def test_a_layer_with_nothing_to_take_is_no_candidate():
    layers = [Layer(features=CellGraph(), member="plaquette"), Layer(features=Parity())]
    model = model_of("ising", L=4)

    def idle(layers, bonds):
        algorithm = Algorithm([MultiCluster(layers=layers, bonds=bonds)])
        return canonical_form(algorithm, model).idle_part

    assert idle(layers[:1], bonds=1) is None
    assert idle(layers, bonds=1) == "a layer has no effect, since its hidden units never switch on"
    assert (
        idle(layers[:1], bonds=0.5)
        == "the setting of bonds or ghost has no effect, since it leaves no term without a bond"
    )


@pytest.mark.slow
def test_nothing_overwrites_a_users_results(monkeypatch, quick_search):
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
        ({"plugins": [HERE / "cheats.py"]}, "update rules that lack biased, "),
        ({"without": ["parity"]}, "without that lack parity"),
    ]:
        with pytest.raises(InputError, match=cause):
            tiny_search(**options)
    with pytest.raises(InputError, match="another study, with L = 4, not 6"):
        bmexplore.search("ising", {"L": 6}, out="study")
    with (
        filelock.FileLock("study/.lock"),
        pytest.raises(InputError, match="another study is running"),
    ):
        tiny_search()
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("name", "cause"), [("notes.txt", "no study"), ("study.db", "not a database")]
)
def test_a_folder_of_other_things_is_left_alone(name, cause, quick_search):
    Path("study").mkdir()
    Path("study", name).write_text("my notes " * 100)
    with pytest.raises(InputError, match=cause):
        tiny_search()
    assert Path("study", name).read_text() == "my notes " * 100


@pytest.mark.slow
def test_a_stored_study_of_format_1_opens_and_goes_on_in_its_own_space(quick_search):
    shutil.copytree(HERE / "format1" / "study", "study")
    stored = pd.read_csv("study/comparison.csv")
    for result in bmexplore.load_study("study"), tiny_search():
        assert result.comparison["tau"].tolist() == pytest.approx(stored["tau"].tolist())
        assert read_algorithm("study/best.toml", Registry()) == result.best
    members = result.study.user_attrs["definition"]["members"]
    assert set(tiny_search(trials=14).trials["param.layer1.member"].dropna()) <= set(members)


@pytest.mark.slow
def test_a_study_keeps_its_space_when_a_built_in_is_added(monkeypatch, quick_search):
    with monkeypatch.context() as patch:
        patch.setattr(CellGraph, "members", lambda self, model: [])
        tiny_search()
    assert not tiny_search(trials=14).trials["description"].str.contains("graph").any()


def test_a_newer_format_is_refused():
    shutil.copytree(HERE / "format1" / "study", "study")
    study = bmexplore.load_study("study").study
    study.set_user_attr("definition", study.user_attrs["definition"] | {"format": 3})
    for opening in tiny_search, lambda: bmexplore.load_study("study"):
        with pytest.raises(InputError, match="format 3, newer than 2; upgrade"):
            opening()


def test_one_stuck_baseline_condemns_no_candidate_and_is_shown_as_disputed():
    """A single chain stays in one well of a weak field, and no status can tell."""
    values = {"L": 24, "T": 1.5, "h": 0.0005}
    names = ["metropolis", "swendsen-wang"]
    table = bmexplore.compare("ising", values, names, steps=20_000, chains=1, seed=1, jobs=1)
    stuck, right = (Measurement.from_json(row) for row in table.to_dict("records"))
    assert table["status"].tolist() == ["ok", "ok"]
    assert table["note"].str.startswith("DISPUTED: its ").all()
    assert checked_for_bias(right, [stuck, right]).status == "ok"
    wrong = replace(right, averages={"order": Quantity(0.4, right.average("order").error)})
    assert checked_for_bias(wrong, [stuck, right]).status == "biased"


def test_a_baseline_is_no_check_of_itself(quick_search):
    options = {"plugins": [Models()], "without": ["wolff", "swendsen-wang"], "trials": 1}
    result = bmexplore.search("unenumerable", {"L": 5}, seed=1, jobs=1, **options)
    assert result.about["verified"] == "unverified"
