"""Real kills, hangs and full disks."""

import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

import bmexplore
from bmexplore import InputError
from helpers import REGISTRY, seeded_rows
from quick import be_quick

HERE = Path(__file__).parent
TINY = {"L": 3, "T": 3.0}
REPEATABLE = ["algorithm", "energy", "tau", "status"]
WITHOUT = ["conjunction", "link-sum", "cell-graph"]
SEARCH = "search ising -p L=3 -p T=3 --out study --seed 1 --trials 30 --jobs 1" + "".join(
    f" --without {name}" for name in WITHOUT
)
GRID = "compare ising -p L=8,12,16 -a wolff -a gibbs --steps 20000 --out grid --jobs 2"


def hear_ctrl_c():
    """Tests that a shell runs in the background ignore it, and children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def started(line, preexec_fn=hear_ctrl_c):
    command = [sys.executable, "-m", "bmexplore", *line.split()]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=preexec_fn
    )


def stored_trials():
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect("file:study/study.db?mode=ro", uri=True)) as db,
    ):
        return db.execute("select count(*) from trials").fetchone()[0]
    return -1


def stop_when(process, condition, how=signal.SIGKILL):
    """Returns stderr, once the process and all its workers are gone."""
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    message = process.communicate(timeout=60)[1].decode()  # the workers hold the pipe too
    assert len(workers) or stored_trials() <= 0
    return message


@pytest.mark.slow
def test_a_study_ends_the_same_after_kills_and_ctrl_c_and_on_other_workers(quick_search):
    whole = bmexplore.search("ising", TINY, out="whole", seed=1, trials=30, jobs=2, without=WITHOUT)
    assert {"neighbour", "tpe"} <= set(whole.trials["stage"])
    stop_when(started(SEARCH), Path("study/.lock").exists)
    stop_when(started(SEARCH), lambda: stored_trials() >= 5)
    early = bmexplore.load_study("study").trials

    message = stop_when(started(SEARCH), lambda: stored_trials() >= 18, signal.SIGINT)
    assert "the same command continues the study" in message
    assert "Traceback" not in message
    assert pd.read_csv("study/trials.csv")["trial"].tolist() == [*range(stored_trials())]
    assert "unfinished" in bmexplore.report("study").read_text(encoding="utf-8")

    stop_when(started(SEARCH), lambda: stored_trials() >= 30)  # in the finals
    resumed = bmexplore.search("ising", TINY, out="study", trials=30, jobs=1, without=WITHOUT)
    timed = [*REPEATABLE, "ns_per_spin"]
    assert resumed.trials[timed][: len(early)].equals(early[timed])
    assert resumed.trials[REPEATABLE].equals(whole.trials[REPEATABLE])
    assert seeded_rows(resumed.comparison)[REPEATABLE].equals(
        seeded_rows(whole.comparison)[REPEATABLE]
    )
    assert {trial.state.name for trial in resumed.study.trials} == {"COMPLETE", "PRUNED"}
    assert len(resumed.study.trials) == len(pd.read_csv("study/trials.csv")) == 30
    assert "unfinished" not in Path("study/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_trial_that_hangs_or_dies_is_recorded_and_the_study_goes_on():
    # Kernels are compiled beforehand, so that no sound trial comes near the timeout.
    options = {"seed": 1, "jobs": 2, "without": list(REGISTRY.classes["feature set"])}
    with pytest.MonkeyPatch.context() as patch:
        be_quick(patch)
        bmexplore.search("ising", TINY, trials=5, out="warm", **options)
    result = bmexplore.search(
        "ising", TINY, trials=8, timeout=8, plugins=[HERE / "mishaps.py"], **options
    )
    rows = result.trials.drop_duplicates("param.rule").set_index("param.rule")
    assert rows.loc[["hanging", "dying"], "status"].tolist() == ["failed", "failed"]
    assert "stopped after 8 s" in rows.loc["hanging", "note"]
    assert "crashed its worker process twice: SIGKILL" in rows.loc["dying", "note"]
    assert len(result.trials) == 8
    assert result.best


@pytest.mark.slow
def test_a_full_disk_corrupts_nothing(quick_search):
    first = bmexplore.search("ising", TINY, out="study", seed=1, trials=4, jobs=1, without=WITHOUT)
    room = Path("study/study.db").stat().st_size + 4096
    full = started(
        SEARCH, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    message = full.communicate()[1].decode()
    assert full.returncode == 3
    assert "cannot write to study/study.db" in message
    assert "Traceback" not in message
    with closing(sqlite3.connect("study/study.db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert Path("study/after-4-trials/best.toml").exists()
    more = bmexplore.search(
        "ising", TINY, out="study", trials=stored_trials() + 1, jobs=1, without=WITHOUT
    )
    assert more.trials[REPEATABLE][:4].equals(first.trials[REPEATABLE])


@pytest.mark.slow
def test_a_killed_grid_goes_on_from_its_rows(run):
    stop_when(started(GRID), lambda: len([*Path("grid/rows").glob("[0-9]*")]) >= 2)
    kept = {int(f.stem): json.loads(f.read_text()) for f in Path("grid/rows").glob("[0-9]*")}
    assert len(kept) < 6
    assert run(GRID)[0] == 0
    table = pd.read_csv("grid/comparison.csv")
    assert all(
        table["ns_per_spin"][index] == pytest.approx(row["ns_per_spin"])
        for index, row in kept.items()
    )
    unbroken = bmexplore.compare(
        "ising", {"L": [8, 12, 16]}, ["wolff", "gibbs"], steps=20000, seed=int(table["seed"][0])
    )
    pd.testing.assert_frame_equal(table[REPEATABLE], unbroken[REPEATABLE], rtol=1e-12)
    for change, cause in [
        (("12,", "10,"), "L = 12, not 10"),
        (("12,", ""), "3 models, not 2"),
        (("gibbs", "metropolis"), "algorithms that include gibbs"),
        (("20000", "30000"), "steps = 20000, not 30000"),
    ]:
        status, _, message = run(GRID.replace(*change))
        assert (status, cause in message) == (2, True), message


def test_a_stored_grid_of_format_1_opens_and_a_newer_one_is_refused():
    shutil.copytree(HERE.parent / "study" / "format1" / "grid", "grid")
    stored = pd.read_csv("grid/comparison.csv")
    arguments = ("ising", {"L": 4}, ["wolff", "metropolis"])
    timings = bmexplore.compare(*arguments, out="grid")["ns_per_spin"]
    assert timings.tolist() == pytest.approx(stored["ns_per_spin"].tolist())
    definition = Path("grid/grid.json")
    definition.write_text(definition.read_text().replace('"format": 1', '"format": 3'))
    with pytest.raises(InputError, match="format 3, newer than 2"):
        bmexplore.compare(*arguments, out="grid")
