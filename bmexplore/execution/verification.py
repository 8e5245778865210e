"""The jobs that check algorithms against exact enumeration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from bmexplore.execution.batches import run_jobs
from bmexplore.execution.jobs import Failure, Job, Progress, attempt
from bmexplore.model.family import build_model, resolved_parameters
from bmexplore.sampling.checks import Check, check_algorithm

CheckStatus = Literal["passed", "failed", "not-applicable"]


@dataclass(frozen=True)
class CheckResult:
    """One check of one algorithm. It is one row of the table that `verify` returns.

    `parameters` and `n_spins` are those of the small instance that was enumerated.
    """

    algorithm: str
    model: str
    parameters: Mapping[str, Any]
    n_spins: int
    check: str
    status: CheckStatus
    seed: int
    note: str


def verify_all(jobs: Sequence[Job], processes: int, progress: Progress) -> list[CheckResult]:
    """Run the checks of all the jobs, and return their results in the order of the jobs."""
    results_by_job: dict[int, list[CheckResult]] = {}

    def keep(position: int, results: list[CheckResult] | Failure) -> None:
        if isinstance(results, Failure):
            results = [_unchecked(jobs[position], results)]
        results_by_job[position] = results

    run_jobs(verify_job, jobs, keep, processes, "algorithms", progress)
    in_order = []
    for position in range(len(jobs)):
        in_order += results_by_job[position]
    return in_order


def verify_job(job: Job) -> list[CheckResult]:
    """Run the job's checks on the small instance of its model, and return a result for each.

    If the algorithm fails or does not apply, there is one result, which says why.
    """
    checks = attempt(_run_checks, job)
    if isinstance(checks, Failure):
        return [_unchecked(job, checks)]
    return [
        _result(job, check.name, "passed" if check.passed else "failed", check.detail)
        for check in checks
    ]


def _unchecked(job: Job, failure: Failure) -> CheckResult:
    """Return the one result of a job whose checks could not be run."""
    return _result(job, "all", failure.status, failure.note)


def _run_checks(job: Job) -> list[Check]:
    inputs = job.unpack()
    model = build_model(inputs.family.smaller())
    return list(check_algorithm(inputs.algorithm, model, inputs.seed, job.checks))


def _result(job: Job, check: str, status: CheckStatus, note: str) -> CheckResult:
    small = job.unpack().family.smaller()
    return CheckResult(
        algorithm=job.label,
        model=job.model,
        parameters=resolved_parameters(small),
        n_spins=build_model(small).n_spins,
        check=check,
        status=status,
        seed=job.seed,
        note=note,
    )
