"""The work that is sent to workers: names and values in, rows out."""

import logging
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import loky
import numpy as np

from bmexplore.errors import FaultyPlugin, NotApplicable
from bmexplore.kernels import jit
from bmexplore.machine.rules import Algorithm, NamedAlgorithm, resolve
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.checks import CHECKS, Check, check_algorithm
from bmexplore.sampling.runs import Plan, Run, run_chains
from bmexplore.sampling.summary import Row, summarise

#: Reports a stage's name, how much of it is done, and its total if that is known.
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Job:
    """One algorithm on one model. Jobs with different `stream`s share no random numbers."""

    label: str
    plugins: tuple[object, ...]
    model: str
    parameters: Mapping[str, Any]
    algorithm: Mapping[str, Any]
    seed: int
    stream: tuple[int, ...]
    plan: Plan = field(default_factory=Plan)
    checks: Sequence[str] = CHECKS

    def unpack(self) -> tuple[ModelFamily, Algorithm | NamedAlgorithm, np.random.SeedSequence]:
        registry = Registry(self.plugins, quiet=True)
        # Not checked again: a family's own small instance may be smaller than users may ask for.
        family = registry.find("model", self.model).model_construct(**self.parameters)
        seed = np.random.SeedSequence(self.seed, spawn_key=self.stream)
        return family, registry.algorithm(self.algorithm), seed


def make_job(
    registry: Registry,
    family: ModelFamily,
    label: str,
    algorithm: Algorithm | NamedAlgorithm,
    seed: int,
    stream: tuple[int, ...],
    plan: Plan = Plan(),  # noqa: B008 (it is immutable)
) -> Job:
    if isinstance(algorithm, Algorithm):
        registry.adopt_parts(algorithm)
    data = dump_algorithm(algorithm)
    return Job(label, registry.extra, family.name, dict(family), data, seed, stream, plan)


def run_job(
    job: Job, threads: int = 1, on_steps: Callable[[int], None] = lambda steps: None
) -> tuple[Row, Run]:
    family, algorithm, seed = job.unpack()
    model = build_model(family)
    move = resolve(algorithm, model).build(model)
    run = run_chains(model, move, job.plan, seed, threads, on_steps)
    return _heading(job, family) | summarise(run) | {"cost": move.cost}, run


def measure(
    job: Job, threads: int = 1, on_steps: Callable[[int], None] = lambda steps: None
) -> Row:
    """The job's row. That of an algorithm which does not apply says why."""
    try:
        return run_job(job, threads, on_steps)[0]
    except NotApplicable as error:
        return _heading(job, job.unpack()[0]) | _refusal(error)


def verify_job(job: Job) -> list[Row]:
    """One row per check, on the small instance of the job's model."""
    family, algorithm, seed = job.unpack()
    small = family.smaller()
    model = build_model(small)
    heading = _heading(job, small) | {"model": job.model, "n_spins": model.n_spins}

    def row(check: Check) -> Row:
        status = "passed" if check.passed else "failed"
        return heading | {"check": check.name, "status": status, "note": check.detail}

    try:
        return [row(check) for check in check_algorithm(algorithm, model, seed, job.checks)]
    except NotApplicable as error:
        return [heading | {"check": "all"} | _refusal(error)]


def _refusal(error: NotApplicable) -> Row:
    status = "failed" if isinstance(error, FaultyPlugin) else "not-applicable"
    return {"status": status, "note": str(error)}


def _heading(job: Job, family: ModelFamily) -> Row:
    return {"algorithm": job.label, **resolved_parameters(family), "seed": job.seed}


class _InProcess(Executor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def _prepare_worker(notice_given: bool) -> None:
    """The driver answers Ctrl-C, and has already warned of broken plugins."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("bmexplore").setLevel(logging.ERROR)
    logging.getLogger(jit.__name__).setLevel(logging.WARNING)
    jit.NOTICE.given = notice_given


@contextmanager
def workers(count: int) -> Iterator[Executor]:
    """Local processes. Unlike the standard pool's, loky's do not run the user's script again."""
    if count == 1:
        yield _InProcess()
        return
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    pool = loky.ProcessPoolExecutor(
        count, initializer=_prepare_worker, initargs=(jit.NOTICE.given,), env=one_thread
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()
