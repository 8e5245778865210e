"""Many jobs at once: grids of measurements, and checks."""

import itertools
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import replace
from typing import Any

from bmexplore.execution.jobs import Job, Progress, failed, heading_of, make_job, measure, run_job
from bmexplore.execution.workers import Lost, ready, workers
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import warn_if_frozen
from bmexplore.registry import Registry
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row
from bmexplore.storage.comparisons import Grid
from bmexplore.updates.rules import LabelledAlgorithms

_log = logging.getLogger("bmexplore")

_STRIP_LENGTH = 6


def grid_jobs(
    registry: Registry,
    families: Sequence[ModelFamily],
    algorithms: LabelledAlgorithms,
    seed: int,
    plan: Plan,
    processes: int = 1,
) -> list[Job]:
    needs, warned = [], False
    for model in map(build_model, families):
        needs += [plan.memory(model)] * len(algorithms)
        warned = warned or warn_if_frozen(model)
    at_once = sorted(needs)[-processes:]
    what = f"{len(at_once)} runs at once" if len(at_once) > 1 else "the run"
    require_memory(sum(at_once), what, "ask for fewer spins, chains, measurements or jobs")
    return [
        make_job(registry, family, label, algorithm, seed, (stream,), plan)
        for stream, (family, (label, algorithm)) in enumerate(
            itertools.product(families, algorithms.items())
        )
    ]


def step_counter(job: Job, progress: Progress) -> Callable[[int], None]:
    """Turns the steps that a job's chains report into progress."""
    plan, lock, done = job.plan, threading.Lock(), 0
    total = plan.steps and plan.chains * (plan.first_burn + plan.steps // plan.thin * plan.thin)

    def count(steps: int) -> None:
        nonlocal done
        with lock:
            done += steps
            progress(f"{job.label}: steps", done, total)

    return count


def measure_all(
    jobs: Sequence[Job], grid: Grid, processes: int, scheduler: str | None, progress: Progress
) -> list[Row]:
    """One row runs its chains on threads; several rows are shared among processes."""
    rows = {index: row for index in range(len(jobs)) if (row := grid.row(index))}
    missing = [index for index in range(len(jobs)) if index not in rows]
    if rows:
        _log.info("%s holds %d of the %d rows", grid.folder, len(rows), len(jobs))

    def keep(position: int, future: Future[Row]) -> None:
        index = missing[position]
        try:
            rows[index] = future.result()
            grid.keep(index, rows[index])
        except Lost as error:  # not kept, so that the same command tries it again
            rows[index] = heading_of(jobs[index]) | failed(jobs[index].label, str(error))

    if len(missing) == 1 and scheduler is None:
        job = jobs[missing[0]]
        keep(0, ready(measure(job, processes, step_counter(job, progress))))
    elif missing:
        run_jobs(measure, [jobs[i] for i in missing], keep, processes, "runs", progress, scheduler)
    return [rows[index] for index in range(len(jobs))]


def run_jobs(
    function: Callable[[Job], Any],
    jobs: Sequence[Job],
    on_done: Callable[[int, Future[Any]], None],
    processes: int,
    stage: str,
    progress: Progress,
    scheduler: str | None = None,
) -> None:
    """`on_done` gets each job's position and future. An error in it ends the batch at once."""
    progress(stage, 0, len(jobs))
    count, finished = min(processes, len(jobs)), itertools.count(1)

    def finish(position: int, future: Future[Any]) -> None:
        on_done(position, future)
        progress(stage, next(finished), len(jobs))

    if count == 1 and scheduler is None:
        for position, job in enumerate(jobs):
            finish(position, ready(function(job)))
        return
    with workers(count, scheduler) as pool:
        positions = {pool.submit(function, job): index for index, job in enumerate(jobs)}
        for future in as_completed(positions):
            finish(positions[future], future)


def successive_states(job: Job, burn: int) -> Array:
    """A few states in a row, laid out as the model's pictures."""
    thin = job.plan.thin
    plan = Plan(steps=_STRIP_LENGTH * thin, burn=burn, chains=1, thin=thin, keep_states=True)
    run = run_job(replace(job, plan=plan))[1]
    states = run.series["states"][:, 0].T
    return states.reshape(len(states), -1, (run.model.shape or (run.model.n_spins,))[-1])
