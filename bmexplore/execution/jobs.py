"""The work that is sent to workers: names and values in, rows out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmexplore.errors import FaultyPlugin, NotApplicable, cause_of
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.checks import CHECKS, Check, check_algorithm
from bmexplore.sampling.runs import Plan, Run, run_chains
from bmexplore.sampling.summary import Row, _row
from bmexplore.updates.rules import Algorithm, NamedAlgorithm, resolve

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
    return _row(run) | _heading(job, family) | {"cost": move.cost}, run


def measure(
    job: Job,
    threads: int = 1,
    on_steps: Callable[[int], None] = lambda steps: None,
    more: Callable[[Run], Row] = lambda run: {},
) -> Row:
    """The job's row. That of an algorithm which does not apply says why."""
    try:
        row, run = run_job(job, threads, on_steps)
        return row | more(run)
    except NotApplicable as error:
        return heading_of(job) | _refusal(error)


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


def heading_of(job: Job) -> Row:
    return _heading(job, job.unpack()[0])


def _heading(job: Job, family: ModelFamily) -> Row:
    return {"algorithm": job.label, **resolved_parameters(family), "seed": job.seed}


def failed(label: str, note: str) -> Row:
    return {"algorithm": label, "status": "failed", "note": note}


def safely(function: Callable[[Job], Any], job: Job) -> Any:
    """A plugin that raises must cost a search no more than its own row."""
    try:
        return function(job)
    except (Exception, SystemExit) as error:
        return failed(job.label, cause_of(error))
