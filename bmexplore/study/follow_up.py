"""The runs that follow a search's trials. Each has random numbers that no other run has used."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from bmexplore.execution.batches import wait_for
from bmexplore.execution.jobs import (
    Failure,
    Job,
    Progress,
    Result,
    attempt_in_search,
    make_job,
    run_job,
)
from bmexplore.execution.verification import CheckResult, verify_job
from bmexplore.execution.workers import Pool
from bmexplore.model.family import ModelFamily
from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.plan import Plan
from bmexplore.study.context import FOLLOW_UP_STREAM, SearchContext
from bmexplore.study.diagnose import diagnose
from bmexplore.study.diagnosis import Diagnosis
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm

#: These runs are longer and larger than trials, so they get this many times a trial's timeout.
_TIMEOUT_FACTOR = 10


@dataclass(frozen=True)
class RunRequest:
    """An algorithm to run on a model. `label` is the name of its row of results."""

    label: str
    algorithm: Algorithm | NamedAlgorithm
    family: ModelFamily
    plan: Plan


class FollowUpRunner:
    """Sends the runs of the finals, and those that explain the winner, to the workers.

    A run's random numbers depend on the number of trials and on how many runs were sent before it.
    """

    def __init__(
        self, context: SearchContext, trial_count: int, pool: Pool, progress: Progress
    ) -> None:
        self._context = context
        self._trial_count = trial_count
        self._pool = pool
        self._progress = progress
        self._runs_sent = 0

    def measure(self, stage: str, requests: Sequence[RunRequest]) -> list[Measurement]:
        """Return a measurement for each request. The progress is shown under the name `stage`."""
        return [each.measurement for each in self._run_all(_measure_only, stage, requests)]

    def diagnose(self, stage: str, requests: Sequence[RunRequest]) -> list[Diagnosis]:
        """Return a measurement for each request, with its clusters and its autocorrelation."""
        return self._run_all(diagnose, stage, requests)

    def start_verifying(self, request: RunRequest) -> Future[list[CheckResult] | Failure]:
        """Start the checks of `verify`, and return without waiting for their results."""
        return self._submit(verify_job, request)

    def _run_all(
        self, function: Callable[[Job], Diagnosis], stage: str, requests: Sequence[RunRequest]
    ) -> list[Diagnosis]:
        futures = [self._submit(function, request) for request in requests]
        diagnoses: list[Diagnosis] = []
        for request, future in zip(requests, futures, strict=True):
            self._progress(stage, len(diagnoses), len(requests))
            result = wait_for(future)
            if isinstance(result, Failure):
                seed = self._context.seed
                result = Diagnosis(result.as_measurement(request.label, request.family, seed))
            diagnoses.append(result)
            self._progress(stage, len(diagnoses), len(requests))
        return diagnoses

    def _submit(
        self, function: Callable[[Job], Result], request: RunRequest
    ) -> Future[Result | Failure]:
        job = make_job(
            self._context.registry,
            request.family,
            request.label,
            request.algorithm,
            self._context.seed,
            stream=(FOLLOW_UP_STREAM, self._trial_count, self._runs_sent),
            plan=request.plan,
        )
        self._runs_sent += 1
        timeout = _TIMEOUT_FACTOR * self._context.timeout
        return self._pool.submit(partial(attempt_in_search, function), job, timeout)


def _measure_only(job: Job) -> Diagnosis:
    return Diagnosis(run_job(job).measurement)
