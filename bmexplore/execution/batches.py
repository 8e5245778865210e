"""Running many jobs at once, such as the grid of a comparison."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import replace

from bmexplore.execution.jobs import (
    Failure,
    Job,
    Progress,
    Result,
    make_job,
    measure,
    run_job,
    unmeasured,
)
from bmexplore.execution.workers import Lost, workers
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import warn_if_frozen
from bmexplore.model.user_observables import AnyObservable
from bmexplore.registry import Registry
from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.plan import Plan
from bmexplore.storage.comparisons import Grid
from bmexplore.updates.algorithm import LabelledAlgorithms

_log = logging.getLogger("bmexplore")

_SUCCESSIVE_STATES = 6


def grid_jobs(
    registry: Registry,
    families: Sequence[ModelFamily],
    algorithms: LabelledAlgorithms,
    seed: int,
    plan: Plan,
    processes: int = 1,
    observables: Mapping[str, AnyObservable] | None = None,
) -> list[Job]:
    """Return a job for each algorithm on each model, with the jobs of one model side by side.

    Raises:
        InputError: The memory would not hold `processes` of these jobs at once.
    """
    bytes_per_job: list[float] = []
    has_warned = False
    for family in families:
        model = build_model(family)
        bytes_per_job += [plan.memory(model)] * len(algorithms)
        if not has_warned:
            has_warned = warn_if_frozen(model)

    largest = sorted(bytes_per_job)[-processes:]
    what = f"{len(largest)} runs at once" if len(largest) > 1 else "the run"
    require_memory(sum(largest), what, "ask for fewer spins, chains, measurements or jobs")

    jobs: list[Job] = []
    for family in families:
        for label, algorithm in algorithms.items():
            stream = (len(jobs),)
            jobs.append(
                make_job(registry, family, label, algorithm, seed, stream, plan, observables)
            )
    return jobs


def step_counter(label: str, plan: Plan, progress: Progress) -> Callable[[int], None]:
    """Return a callback that adds up the steps of a run's chains and shows them as progress."""
    total = None
    if plan.steps is not None:
        measured_steps = plan.steps // plan.thin * plan.thin
        total = plan.chains * (plan.first_burn + measured_steps)
    lock = threading.Lock()  # each chain may call from a thread of its own
    done = 0

    def count(steps: int) -> None:
        nonlocal done
        with lock:
            done += steps
            progress(f"steps of {label}, summed over its chains and with burn-in", done, total)

    return count


def measure_all(
    jobs: Sequence[Job], grid: Grid, processes: int, scheduler: str | None, progress: Progress
) -> list[Measurement]:
    """Return the row of each job. Only the rows that `grid` does not hold yet are measured.

    A single job runs its chains on threads. Several jobs are shared among processes.
    """
    rows: dict[int, Measurement] = {}
    for index in range(len(jobs)):
        stored = grid.row(index)
        if stored is not None:
            rows[index] = stored
    if rows:
        _log.info(
            "%s already holds %d of the %d rows, which will not be measured again",
            grid.folder,
            len(rows),
            len(jobs),
        )
    missing = [index for index in range(len(jobs)) if index not in rows]
    missing_jobs = [jobs[index] for index in missing]

    def keep(position: int, result: Measurement | Failure) -> None:
        index = missing[position]
        row = unmeasured(jobs[index], result) if isinstance(result, Failure) else result
        rows[index] = row
        # The folder does not keep a failed row, so that the same command tries it again.
        if row.status != "failed":
            grid.keep(index, row)

    if len(missing_jobs) == 1 and scheduler is None:
        job = missing_jobs[0]
        keep(0, measure(job, processes, step_counter(job.label, job.plan, progress)))
    elif missing_jobs:
        run_jobs(measure, missing_jobs, keep, processes, "runs", progress, scheduler)
    return [rows[index] for index in range(len(jobs))]


def run_jobs(
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    on_done: Callable[[int, Result | Failure], None],
    processes: int,
    stage: str,
    progress: Progress,
    scheduler: str | None = None,
) -> None:
    """Call `function` on each job, and pass the job's position and its result to `on_done`.

    The jobs may finish in any order. An exception in `function` or in `on_done` ends the batch.
    """
    progress(stage, 0, len(jobs))
    processes = min(processes, len(jobs))
    if processes == 1 and scheduler is None:
        for position, job in enumerate(jobs):
            on_done(position, function(job))
            progress(stage, position + 1, len(jobs))
        return
    with workers(processes, scheduler) as pool:
        positions = {pool.submit(function, job): position for position, job in enumerate(jobs)}
        for finished, future in enumerate(as_completed(positions), start=1):
            on_done(positions[future], wait_for(future))
            progress(stage, finished, len(jobs))


def wait_for(future: Future[Result]) -> Result | Failure:
    """Return a job's result, or a Failure if the job hung or killed its worker."""
    try:
        return future.result()
    except Lost as error:
        return Failure("failed", str(error))


def successive_states(job: Job, burn: int) -> tuple[Array, Sequence[int] | None]:
    """Return a few successive states of one chain, and the model's `values`.

    The states are internal, and shaped (state, row, column).
    """
    thin = job.plan.thin
    plan = Plan(steps=_SUCCESSIVE_STATES * thin, burn=burn, chains=1, thin=thin, keep_states=True)
    run = run_job(replace(job, plan=plan, observables={})).run
    states = run.series["states"][:, 0].T
    width = run.model.shape[-1] if run.model.shape else run.model.n_spins
    return states.reshape(len(states), -1, width), run.model.values
