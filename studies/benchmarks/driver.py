"""What a search's driver costs per trial, and what a second worker gains.

python studies/benchmarks/driver.py
"""

import math
import tempfile
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np

import bmexplore
from bmexplore.execution.jobs import Job
from bmexplore.execution.workers import Pool, ready
from bmexplore.inputs.request import Request
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.storage.database import Storage
from bmexplore.study.search import PreparedSearch
from bmexplore.study.trial_job import TrialResult
from bmexplore.study.trial_runner import TrialRunner

STUDY = Path(__file__).parents[1] / "plaquette.toml"
MARKS, SPAN = (200, 2000), 50


def driver_cost(folder: Path) -> None:
    """Trials answer at once, with a real row and a random τ, so that only the driver is timed."""
    rng, times = np.random.default_rng(1), {}

    def answer(function: Any, job: Job, timeout: float | None) -> Future[Any]:
        tau = Quantity(math.exp(rng.normal()), 0.1)
        return ready(TrialResult(Measurement(algorithm=job.label, status="ok", tau=tau), "made up"))

    def note(stage: str, done: int, total: int | None) -> None:
        times[done] = time.monotonic()

    request = Request(STUDY, {}, (), None, None)
    with Storage(folder).opened() as study:
        setting = PreparedSearch(request, request.search_options()).attach(study, folder)
        TrialRunner(study, setting, Pool(1, answer), note).run(MARKS[-1])
    for mark in MARKS:
        print(
            f"at {mark} trials: {(times[mark] - times[mark - SPAN]) / SPAN * 1e3:.0f} ms per trial"
        )


def two_workers(folder: Path) -> None:
    for size in 24, 48:
        seconds = []
        for jobs in 1, 2:
            start = time.monotonic()
            bmexplore.search(STUDY, {"L": size}, out=folder / f"{size}-{jobs}", jobs=jobs)
            seconds.append(time.monotonic() - start)
        one, two = seconds
        print(f"L = {size}: {one:.0f} s on one worker, {two:.0f} s on two: {one / two:.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        driver_cost(Path(scratch))
        two_workers(Path(scratch))
