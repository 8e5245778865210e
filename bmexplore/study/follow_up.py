"""The runs that follow a search's trials. Each has random numbers that no other run has used."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from bmexplore.execution.batches import wait_for
from bmexplore.execution.jobs import Failure, Job, Progress, attempt_in_search, make_job, run_job
from bmexplore.execution.verification import CheckResult, verify_job
from bmexplore.execution.workers import Pool, ready
from bmexplore.model.family import ModelFamily, resolved_parameters
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.plan import Plan
from bmexplore.study.context import FOLLOW_UP_STREAM, SearchContext
from bmexplore.study.diagnose import diagnose
from bmexplore.study.diagnosis import Diagnosis
from bmexplore.study.kept_results import KeptResults
from bmexplore.study.timing import time_in_turns
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm

_log = logging.getLogger("bmexplore")

#: These runs are longer and larger than trials, so they get this many times a trial's timeout.
_TIMEOUT_FACTOR = 10


@dataclass(frozen=True)
class RunRequest:
    """An algorithm to run on a model. `label` is the name of its row of results."""

    label: str
    algorithm: Algorithm | NamedAlgorithm
    family: ModelFamily
    plan: Plan


@dataclass(frozen=True)
class _Submitted:
    """A job that is under way or was kept. Its result is made of plain values, or is a Failure."""

    #: The text under which the result is kept.
    what: str
    future: Future[Any]


class FollowUpRunner:
    """Sends the runs of the finals, and those that explain the winner, to the workers.

    A run's random numbers depend on the number of trials, on its stage and on what it runs. They do
    not depend on which other runs were sent, so the clock has no effect on `best`. Each result is
    kept, and a run that has a kept result is not made again.
    """

    def __init__(
        self,
        context: SearchContext,
        trial_count: int,
        pool: Pool,
        progress: Progress,
        kept: KeptResults,
    ) -> None:
        self._context = context
        self._trial_count = trial_count
        self._pool = pool
        self._progress = progress
        self._kept = kept

    def measure(self, stage: str, requests: Sequence[RunRequest]) -> list[Measurement]:
        """Return a measurement for each request. The name `stage` enters the runs' seeds."""
        return [each.measurement for each in self._run_all(_measure_only, stage, requests)]

    def diagnose(self, stage: str, requests: Sequence[RunRequest]) -> list[Diagnosis]:
        """Return a measurement for each request, with its clusters and its autocorrelation."""
        return self._run_all(_diagnose, stage, requests)

    def start_verifying(self, request: RunRequest) -> Callable[[], list[CheckResult] | Failure]:
        """Start the checks of `verify`, and return a function that waits for their results."""
        unlabelled = replace(request, label="the winner", plan=Plan())
        submitted = self._submit(_verify, "verify", self._job(unlabelled), unlabelled.family)

        def results() -> list[CheckResult] | Failure:
            checks = self._result_of(submitted)
            if isinstance(checks, Failure):
                return checks
            return [CheckResult(**check) for check in checks]

        return results

    def announce(self, stage: str) -> None:
        """Show that a stage has begun whose progress cannot be counted."""
        self._progress(stage, 0, 1)

    def time_in_turns(self, requests: Sequence[RunRequest]) -> dict[str, Quantity]:
        """Return the nanoseconds per spin of each request, by label. They must share one model.

        The result is empty if one of the algorithms fails.
        """
        if not requests:
            return {}
        jobs = [self._job(request) for request in requests]
        algorithms = [job.algorithm for job in jobs]
        function = partial(_time_in_turns, algorithms=algorithms)
        self.announce("timing in turns")
        # The last job lists the plugins of all the others too.
        submitted = self._submit(function, f"timing {algorithms}", jobs[-1], requests[-1].family)
        times = self._result_of(submitted)
        self._progress("timing in turns", 1, 1)
        if isinstance(times, Failure):
            _log.warning(
                "the CPU times come from separate runs and are less comparable, because timing "
                "the algorithms side by side failed: %s",
                times.note,
            )
            return {}
        return {
            request.label: Quantity(*time) for request, time in zip(requests, times, strict=True)
        }

    def _run_all(
        self, function: Callable[[Job], Any], stage: str, requests: Sequence[RunRequest]
    ) -> list[Diagnosis]:
        position_of = {}
        all_submitted = []
        for position, request in enumerate(requests):
            submitted = self._submit(function, stage, self._job(request), request.family)
            all_submitted.append(submitted)
            position_of[submitted.future] = position

        diagnoses: dict[int, Diagnosis] = {}
        if requests:
            self._progress(stage, 0, len(requests))
        for future in as_completed(position_of):
            position = position_of[future]
            request = requests[position]
            result = self._result_of(all_submitted[position])
            if isinstance(result, Failure):
                failed = result.as_measurement(request.label, request.family, self._context.seed)
                diagnoses[position] = Diagnosis(failed)
            else:
                diagnoses[position] = Diagnosis.from_json(result)
            self._progress(stage, len(diagnoses), len(requests))
        return [diagnoses[position] for position in range(len(requests))]

    def _job(self, request: RunRequest) -> Job:
        """Return the request as a job that has yet to get its stream."""
        context = self._context
        return make_job(
            context.registry,
            request.family,
            request.label,
            request.algorithm,
            context.seed,
            stream=(),
            plan=request.plan,
        )

    def _submit(
        self, function: Callable[[Job], Any], purpose: str, job: Job, family: ModelFamily
    ) -> _Submitted:
        # A file's path is left out, so that a study repeats itself in another directory.
        size = _distinct_parameters(family, self._context.family)
        run_name = f"{purpose}, {job.label}, {size}, {job.algorithm}, {job.plan.most_steps}"
        what = f"after {self._trial_count} trials: {run_name}, {job.plan}"
        kept = self._kept.get(what)
        if kept is not None:
            return _Submitted(what, ready(kept))

        number = int.from_bytes(hashlib.sha256(run_name.encode()).digest()[:8])
        job = replace(job, stream=(FOLLOW_UP_STREAM, self._trial_count, number))
        timeout = _TIMEOUT_FACTOR * self._context.timeout
        future = self._pool.submit(partial(attempt_in_search, function), job, timeout)
        return _Submitted(what, future)

    def _result_of(self, submitted: _Submitted) -> Any:
        """Wait for a result, and keep it. A failure is not kept, as it may be the machine's."""
        result = wait_for(submitted.future)
        if not isinstance(result, Failure) and self._kept.get(submitted.what) is None:
            self._kept.keep(submitted.what, result)
        return result


def _distinct_parameters(family: ModelFamily, searched: ModelFamily) -> dict[str, object]:
    """Return the parameters, such as the size, in which a model differs from the searched one."""
    usual = resolved_parameters(searched)
    parameters = resolved_parameters(family)
    return {name: value for name, value in parameters.items() if value != usual.get(name)}


# What follows runs on a worker. Each function returns plain values, which can be kept as they are.


def _measure_only(job: Job) -> dict[str, Any]:
    return Diagnosis(run_job(job).measurement).to_json()


def _diagnose(job: Job) -> dict[str, Any]:
    return diagnose(job).to_json()


def _verify(job: Job) -> list[dict[str, Any]]:
    return [asdict(check) for check in verify_job(job)]


def _time_in_turns(job: Job, algorithms: Sequence[Mapping[str, Any]]) -> list[list[float]]:
    return [[time.value, time.error] for time in time_in_turns(job, algorithms)]
