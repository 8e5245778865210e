"""A job is one algorithm on one model, written as names and values so that a worker can run it."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable, cause_of
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.model.model import Model
from bmexplore.model.user_observables import AnyObservable, Observable
from bmexplore.moves import Move
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.checks import CHECKS
from bmexplore.sampling.means import prepare_applicable, reporting_mean, with_means
from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.run_result import Run
from bmexplore.sampling.runs import run_chains
from bmexplore.sampling.summary import summarise
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm, resolve

#: A callback that receives a stage's name, how much of it is done, and its total if that is known.
Progress = Callable[[str, int, int | None], None]
Result = TypeVar("Result")

_DEFAULT_PLAN = Plan()


@dataclass(frozen=True)
class JobInputs:
    """The objects that a job's names and values stand for."""

    family: ModelFamily
    algorithm: Algorithm | NamedAlgorithm
    seed: np.random.SeedSequence
    observables: Mapping[str, AnyObservable]


@dataclass(frozen=True)
class ObservableByName:
    """An observable plugin as its name and its values. A worker finds its class in the registry."""

    name: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    """One algorithm on one model. Jobs with different values of `stream` share no random numbers.

    A job that measures follows `plan`. A job that verifies runs the `checks`.
    """

    label: str
    plugins: tuple[object, ...]
    model: str
    parameters: Mapping[str, Any]
    algorithm: Mapping[str, Any]
    seed: int
    stream: tuple[int, ...]
    plan: Plan = field(default_factory=Plan)
    checks: Sequence[str] = CHECKS
    #: The user's observables by column. A function has no name to be found by, so it is pickled.
    observables: Mapping[str, ObservableByName | AnyObservable] = field(default_factory=dict)

    def unpack(self) -> JobInputs:
        """Load the job's plugins, and return its model, algorithm and seed as objects."""
        registry = Registry(self.plugins, quiet=True)
        # The parameters are not checked again, because a family's own small instance may be
        # smaller than any that a user may ask for.
        family = registry.find("model", self.model).model_construct(**self.parameters)
        observables = {}
        for column, observable in self.observables.items():
            if isinstance(observable, ObservableByName):
                plugin_class = registry.find("observable", observable.name)
                observables[column] = plugin_class.model_construct(**observable.values)
            else:
                observables[column] = observable
        return JobInputs(
            family=family,
            algorithm=registry.algorithm(self.algorithm),
            seed=np.random.SeedSequence(self.seed, spawn_key=self.stream),
            observables=observables,
        )


@dataclass(frozen=True)
class FinishedJob:
    """A job's row of results, and the run from which that row was computed."""

    measurement: Measurement
    run: Run


@dataclass(frozen=True)
class Failure:
    """Why a job has no result."""

    status: Literal["failed", "not-applicable"]
    note: str

    @classmethod
    def from_error(cls, error: BaseException) -> "Failure":
        """Return the status and the note that report `error`."""
        if isinstance(error, NotApplicable) and not isinstance(error, FaultyPlugin):
            return cls("not-applicable", str(error))
        return cls("failed", cause_of(error))

    def as_measurement(self, label: str, family: ModelFamily, seed: int) -> Measurement:
        """Return a row of results that holds this status and note, and no measured value."""
        return Measurement(
            algorithm=label,
            status=self.status,
            note=self.note,
            parameters=resolved_parameters(family),
            seed=seed,
        )


def make_job(
    registry: Registry,
    family: ModelFamily,
    label: str,
    algorithm: Algorithm | NamedAlgorithm,
    seed: int,
    stream: tuple[int, ...],
    plan: Plan = _DEFAULT_PLAN,
    observables: Mapping[str, AnyObservable] | None = None,
) -> Job:
    """Return the job that runs `algorithm` on `family`. Its row will be called `label`."""
    if isinstance(algorithm, Algorithm):
        registry.adopt_parts(algorithm)
    portable: dict[str, ObservableByName | AnyObservable] = {}
    for column, observable in (observables or {}).items():
        if isinstance(observable, Observable):
            portable[column] = ObservableByName(registry.adopt(observable), dict(observable))
        else:
            portable[column] = observable
    return Job(
        label=label,
        plugins=registry.extra,
        model=family.name,
        parameters=dict(family),
        algorithm=dump_algorithm(algorithm),
        seed=seed,
        stream=stream,
        plan=plan,
        observables=portable,
    )


def run_job(
    job: Job, threads: int = 1, on_steps: Callable[[int], None] = lambda steps: None
) -> FinishedJob:
    """Run the job's chains on `threads` threads, and return what they measured.

    The chains call `on_steps` with the number of steps that they have just made.

    Raises:
        NotApplicable: The algorithm does not apply to the model.
        FaultyPlugin: A plugin's code raised an exception, or tried to end the process.
        InputError: The model's parameters or the algorithm's settings are wrong.
    """
    inputs = job.unpack()
    with blaming_plugins():
        model = build_model(inputs.family)
        move = resolve(inputs.algorithm, model).build(model)
    return run_move(job, inputs, model, move, threads, on_steps)


def run_move(
    job: Job,
    inputs: JobInputs,
    model: Model,
    move: Move,
    threads: int = 1,
    on_steps: Callable[[int], None] = lambda steps: None,
) -> FinishedJob:
    """Do what `run_job` does, given the job's inputs and the model and move built from them."""
    with blaming_plugins():
        prepared, omissions = prepare_applicable(inputs.observables, model)
        observed = [reporting_mean(observable) for observable in prepared]
        run = run_chains(model, move, job.plan, inputs.seed, threads, on_steps, observed)
    summary = with_means(summarise(run), run, prepared)
    notes = [summary.note, *omissions.values()]
    measurement = replace(
        summary,
        note="; ".join(note for note in notes if note),
        algorithm=job.label,
        parameters=resolved_parameters(inputs.family),
        seed=job.seed,
    )
    return FinishedJob(measurement, run)


def measure(
    job: Job, threads: int = 1, on_steps: Callable[[int], None] = lambda steps: None
) -> Measurement:
    """Return the job's row. If the algorithm fails or does not apply, the row says why."""
    result = attempt(lambda job: run_job(job, threads, on_steps), job)
    return unmeasured(job, result) if isinstance(result, Failure) else result.measurement


def unmeasured(job: Job, failure: Failure) -> Measurement:
    """Return the row of a job that has no result."""
    return failure.as_measurement(job.label, job.unpack().family, job.seed)


def attempt(function: Callable[[Job], Result], job: Job) -> Result | Failure:
    """Return `function(job)`, or a Failure if the algorithm crashes or does not apply.

    Raises:
        InputError: The user gave a wrong value.
    """
    try:
        return function(job)
    except NotApplicable as error:
        return Failure.from_error(error)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # even SystemExit, which would end the command in silence
        return Failure.from_error(error)


def attempt_in_search(function: Callable[[Job], Result], job: Job) -> Result | Failure:
    """Return `function(job)`, or a Failure if anything goes wrong.

    A search chooses the values itself, so even a wrong value must cost it no more than one row.
    """
    try:
        return attempt(function, job)
    except InputError as error:
        return Failure.from_error(error)


@contextmanager
def blaming_plugins() -> Iterator[None]:
    """Turn an exception from a plugin's code, SystemExit included, into a FaultyPlugin."""
    try:
        yield
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:
        if _passed_through_foreign_code(error):
            raise FaultyPlugin(cause_of(error)) from error
        raise


def _passed_through_foreign_code(error: BaseException) -> bool:
    """Return whether the traceback has a call outside bmexplore and the standard library."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "bmexplore" and package not in sys.stdlib_module_names:
            return True
    return False
