"""Many jobs at once: grids of measurements, and checks."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from typing import Any

from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import warn_if_frozen
from bmexplore.registry import Registry
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row
from bmexplore.study.jobs import Job, Progress, make_job, measure, run_job, workers
from bmexplore.study.request import Labelled

_STRIP_LENGTH = 6


def grid_jobs(
    registry: Registry,
    families: Sequence[ModelFamily],
    algorithms: Labelled,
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


def measure_all(jobs: Sequence[Job], processes: int, progress: Progress) -> list[Row]:
    """One row runs its chains on threads; several rows are shared among processes."""
    if len(jobs) == 1:
        return [measure(jobs[0], processes, step_counter(jobs[0], progress))]
    return map_jobs(measure, jobs, processes, "runs", progress)


def map_jobs(
    function: Callable[[Job], Any],
    jobs: Sequence[Job],
    processes: int,
    stage: str,
    progress: Progress,
) -> list[Any]:
    progress(stage, 0, len(jobs))
    finished = itertools.count(1)
    with workers(min(processes, len(jobs))) as pool:
        futures = []
        for job in jobs:
            futures.append(pool.submit(function, job))
            futures[-1].add_done_callback(lambda _: progress(stage, next(finished), len(jobs)))
        for future in as_completed(futures):
            future.result()  # an error ends the batch at once
        return [future.result() for future in futures]


def successive_states(job: Job, burn: int) -> Array:
    """A few states in a row, laid out as the model's pictures."""
    thin = job.plan.thin
    plan = Plan(steps=_STRIP_LENGTH * thin, burn=burn, chains=1, thin=thin, keep_states=True)
    run = run_job(replace(job, plan=plan))[1]
    states = run.series["states"][:, 0].T
    return states.reshape(len(states), -1, (run.model.shape or (run.model.n_spins,))[-1])
