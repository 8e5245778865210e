"""What a search's driver costs per trial, and what a second worker gains.

python studies/benchmarks/driver.py
"""

import math
import tempfile
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import bmexplore
from bmexplore.execution.jobs import Job, measure
from bmexplore.execution.workers import Pool, ready
from bmexplore.inputs.request import Request
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.storage.database import Storage
from bmexplore.study.search import PreparedSearch
from bmexplore.study.trial_job import TrialResult
from bmexplore.study.trial_runner import TrialRunner

STUDY = Path(__file__).parents[1] / "plaquette.toml"
#: The driver is timed when the study has this many trials, as a mean over the last few of them.
STUDY_LENGTHS = (200, 2000)
TRIALS_AVERAGED = 50
SIZES = (24, 48)


class InstantWorker:
    """Answers each trial at once, with one real measurement and a random τ."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(1)
        self._real: Measurement | None = None

    def answer(self, function: Any, job: Job, timeout: float | None) -> Future[Any]:
        if self._real is None:
            self._real = measure(job)
        tau = Quantity(math.exp(self._rng.normal()), self._real.tau.error)
        made_up = replace(self._real, algorithm=job.label, status="ok", tau=tau)
        return ready(TrialResult(made_up, description="made up"))


def print_driver_cost(folder: Path) -> None:
    """Print the time per trial of a search whose trials themselves take no time."""
    time_after_trial = {}

    def note_time(stage: str, done: int, total: int | None) -> None:
        if stage == "trials":
            time_after_trial[done] = time.monotonic()

    request = Request(STUDY, {}, (), None, None)
    with Storage(folder).opened() as study:
        context = PreparedSearch(request, request.search_options()).attach(study, folder)
        pool = Pool(1, InstantWorker().answer)
        TrialRunner(study, context, pool, note_time).run(max(STUDY_LENGTHS))
    for length in STUDY_LENGTHS:
        seconds = time_after_trial[length] - time_after_trial[length - TRIALS_AVERAGED]
        print(f"at {length} trials: {seconds / TRIALS_AVERAGED * 1e3:.0f} ms per trial")


def seconds_of_search(size: int, jobs: int, folder: Path) -> float:
    """Run a whole search on `jobs` workers, and return how long it took."""
    start = time.monotonic()
    bmexplore.search(STUDY, {"L": size}, out=folder / f"{size}-{jobs}", jobs=jobs)
    return time.monotonic() - start


def print_gain_of_second_worker(folder: Path) -> None:
    """Print the time of the same search on one worker and on two."""
    for size in SIZES:
        one = seconds_of_search(size, 1, folder)
        two = seconds_of_search(size, 2, folder)
        print(f"L = {size}: {one:.0f} s on one worker, {two:.0f} s on two: {one / two:.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_driver_cost(Path(scratch))
        print_gain_of_second_worker(Path(scratch))
