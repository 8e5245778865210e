"""Whatever a job raises or returns, its worker runs the next job."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import bmexplore
from bmexplore import NotApplicable
from bmexplore.errors import ForeignError
from bmexplore.execution.jobs import make_job
from bmexplore.execution.workers import Lost, workers
from bmexplore.registry import Registry
from execution.clusters import local_cluster

pytestmark = pytest.mark.slow

PLUGIN = """
import bmexplore as bm

class OwnError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")

class OwnRefusal(bm.NotApplicable):
    pass

class Troubled(bm.ModelFamily):
    name = "troubled"

    def build(self, beta):
        return bm.Model(2, beta, {"link": bm.Terms([[0, 1]], 1.0)})

    def cause_trouble(self, how):
        if how == "raise":
            raise OwnError("this", "that")
        if how == "refuse":
            raise OwnRefusal("not today")
        if how == "exit":
            raise SystemExit(0)
        return OwnError("cannot be", "unpickled")

@bm.hookimpl
def register_models():
    return [Troubled]
"""


@contextmanager
def one_worker(where):
    if where == "local":
        with workers(1) as pool:
            yield pool
    else:
        with local_cluster(n_workers=1) as cluster, workers(1, cluster.scheduler_address) as pool:
            yield pool


def troubled_job():
    Path("mine.py").write_text(PLUGIN)
    registry = Registry(["mine.py"])
    gibbs = registry.find("algorithm", "gibbs")()
    return make_job(registry, registry.model("troubled", {"T": 1}), "label", gibbs, 1, (0,))


@pytest.mark.parametrize("where", ["local", "dask"])
def test_a_plugin_s_own_exceptions_and_results_do_not_break_a_worker(where):
    job = troubled_job()
    with one_worker(where) as pool:

        def run(function):
            return pool.submit(function, job).result()

        first_child = run(lambda job: os.getpid())
        with pytest.raises(ForeignError, match=r"^OwnError: this and that \(mine.py, line \d+\)"):
            run(lambda job: job.unpack().family.cause_trouble("raise"))
        with pytest.raises(ForeignError, match=r"^SystemExit: 0"):
            run(lambda job: job.unpack().family.cause_trouble("exit"))
        with pytest.raises(NotApplicable, match=r"^not today"):
            run(lambda job: job.unpack().family.cause_trouble("refuse"))
        assert run(lambda job: os.getpid()) == first_child

        with pytest.raises(Lost, match="its worker process twice"):
            run(lambda job: job.unpack().family.cause_trouble("return"))
        assert run(lambda job: job.label) == "label"


@pytest.mark.parametrize(
    ("end", "words"),
    [
        (lambda job: os._exit(7), "exit code 7"),
        (lambda job: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM"),
    ],
)
def test_a_job_that_ends_its_process_is_reported_with_the_cause(end, words):
    with (
        workers(1) as pool,
        pytest.raises(Lost, match=f"crashed its worker process twice: {words}$"),
    ):
        pool.submit(end, troubled_job()).result()


def test_a_cluster_runs_the_code_of_today_and_not_that_of_its_last_command(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_coupling.py").write_text("J = 1.0")
    Path("mine.py").write_text("from my_coupling import J" + PLUGIN.replace("1.0", "J"))
    options = {"plugins": ["mine.py"], "steps": 100, "seed": 1}
    with local_cluster(n_workers=1) as cluster:
        options["scheduler"] = cluster.scheduler_address
        before = bmexplore.compare("troubled", {"T": 1}, ["gibbs"], **options)
        Path("my_coupling.py").write_text("J = 0.001")
        after = bmexplore.compare("troubled", {"T": 1}, ["gibbs"], **options)
    assert before["energy"][0] < -0.2
    assert abs(after["energy"][0]) <= 0.0005


def test_a_job_that_hangs_is_stopped_and_the_next_one_runs():
    job = troubled_job()
    with workers(1) as pool:
        with pytest.raises(Lost, match=r"stopped after 0\.5 s"):
            pool.submit(lambda job: time.sleep(1000), job, timeout=0.5).result()
        assert pool.submit(lambda job: job.label, job).result() == "label"
