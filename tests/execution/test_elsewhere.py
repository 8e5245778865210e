"""Trials on a Dask cluster, and in a database of the user's."""

import os
import pickle
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

import bmexplore
from bmexplore import InputError
from bmexplore.execution import workers
from bmexplore.plugin_files import packed
from bmexplore.registry import Registry
from execution.clusters import local_cluster
from helpers import seeded_rows

TINY = {"L": 3, "T": 3.0}
REPEATABLE = ["algorithm", "energy", "tau", "status"]
PLUGIN = """
import bmexplore as bm

class Aligned(bm.FeatureSet):
    name = "aligned"

    def members(self, model):
        yield bm.Member("all", [bm.Feature(model.cells["plaquette"], lambda c: len(set(c)) == 1)])

@bm.hookimpl
def register_feature_sets():
    return [Aligned]
"""


@pytest.mark.slow
def test_a_cluster_gives_the_results_of_local_workers_though_one_is_killed(quick_search):
    Path("mine.py").write_text(PLUGIN)
    options = {"seed": 1, "plugins": ["mine.py"], "jobs": 2}
    without = {"trials": 9, "without": ["parity", "conjunction", "link-sum", "cell-graph"]}
    grid = ("ising", {"L": [4, 6]}, ["aligned", "wolff"])
    local = bmexplore.search("ising", TINY, out="local", **options, **without)
    with local_cluster(n_workers=2) as cluster:
        address, killed = cluster.scheduler_address, []

        def kill_a_busy_worker():
            while not (
                busy := [w for w in list(cluster.scheduler.workers.values()) if w.processing]
            ):
                time.sleep(0.01)
            killed.append(cluster.workers[busy[0].name].pid)
            os.kill(killed[0], signal.SIGKILL)

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        remote = bmexplore.search(
            "ising", TINY, out="dask", scheduler=address, **options, **without
        )
        table = bmexplore.compare(*grid, scheduler=address, steps=500, **options)
    assert killed
    assert "aligned all" in set(remote.trials["param.layer1.member"])
    assert remote.trials[REPEATABLE].equals(local.trials[REPEATABLE])
    assert seeded_rows(remote.comparison)[REPEATABLE].equals(
        seeded_rows(local.comparison)[REPEATABLE]
    )
    assert table[REPEATABLE].equals(bmexplore.compare(*grid, steps=500, **options)[REPEATABLE])


@pytest.mark.parametrize("file", ["mine.py", "mine/one.py", "mine/__init__.py"])
def test_a_plugin_reaches_a_machine_that_lacks_its_file(file):
    Path("here", file).parent.mkdir(parents=True)
    Path("here", file).write_text(PLUGIN)
    sent = pickle.dumps(packed(Path("here", Path(file).parts[0]).resolve()))
    shutil.rmtree("here")
    assert "aligned" in Registry([pickle.loads(sent)]).classes["feature set"]


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with pytest.raises(InputError, match="cannot reach a Dask scheduler at nothing://"):
        bmexplore.compare("ising", TINY, scheduler="nothing://here")


@pytest.mark.slow
def test_two_studies_share_a_database(quick_search):
    url = "sqlite:///shared.db"
    options = {"storage": url, "trials": 3, "jobs": 1}
    one, two = (bmexplore.search("ising", TINY, out=f"s{n}", seed=n, **options) for n in (1, 2))
    assert not Path("s1/study.db").exists()
    assert bmexplore.load_study("s1", storage=url).comparison.equals(one.comparison)
    assert one.study.study_name != two.study.study_name
    with pytest.raises(InputError, match=r"keeps its trials in sqlite:///shared\.db"):
        bmexplore.search("ising", TINY, out="s1")
    with pytest.raises(InputError, match="does not hold this folder's study"):
        bmexplore.search("ising", TINY, out="s1", storage="sqlite:///other.db")


@pytest.mark.parametrize(
    "url",
    [
        "nosuchdatabase://me:hunter2@db/x",
        "nosuchdatabase://me:a@hunter2@db/x",
        "nosuchdatabase://me@db/x?password=hunter2",
        "nosuchdatabase://me:hunter2/x",
        "sqlite://me:hunter2@db/x",
        "me:hunter2",
        "nosuchdatabase://db:1/x?password=a@hunter2",
        "sqlite:///x.db?timeout=hunter2",
    ],
)
def test_no_password_reaches_a_message_or_a_file(run, url):
    status, out, message = run(["search", "ising", "--out", "study", "--storage", url])
    assert (status, "storage" in message or "cannot use" in message) == (2, True), message
    assert "hunter2" not in out + message
    assert not any(b"hunter2" in file.read_bytes() for file in Path().rglob("*") if file.is_file())
