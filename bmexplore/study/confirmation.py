"""The last hurdle for the leader of the finals: it must be exact, and no baseline may beat it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bmexplore.execution.jobs import Failure
from bmexplore.execution.verification import CheckResult
from bmexplore.sampling.disputes import disagreement
from bmexplore.sampling.measurement import Measurement, Quantity, Status
from bmexplore.sampling.plan import Plan
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.context import SearchContext
from bmexplore.study.diagnosis import Diagnosis
from bmexplore.study.follow_up import FollowUpRunner, RunRequest
from bmexplore.study.outcome import BEST_LABEL, Verification
from bmexplore.study.trials import Trial


@dataclass(frozen=True)
class Confirmation:
    """The leader's row at the size asked for. The leader has won if that row is `ok`."""

    best: Diagnosis
    verified: Verification = "unverified"
    #: The row of the baseline that has beaten the leader, if one has.
    beaten_by: Measurement | None = None


def confirm(
    leader: Trial,
    baselines: Sequence[Diagnosis],
    plan: Plan,
    context: SearchContext,
    runner: FollowUpRunner,
) -> Confirmation:
    """Verify the leader, and measure it on random numbers that had no part in ranking it."""
    request = RunRequest(BEST_LABEL, leader.algorithm(context), context.family, plan)
    wait_for_checks = runner.start_verifying(request)
    best = _measure_leader(leader, request, baselines, runner)
    checks = wait_for_checks()
    failure = failure_of(checks)
    if failure is not None:
        return _refused(best, "failed", failure)

    rivals = _agreeing_baselines(leader, best.measurement, baselines)
    for rival in sorted(rivals, key=context.score):
        if not is_level(context.objective_of(best.measurement), context.objective_of(rival), 1):
            note = f"at the size you asked for, {rival.algorithm} is faster"
            return replace(_refused(best, "beaten", note), beaten_by=rival)
    return Confirmation(best, verification_of(checks, agrees_with_a_baseline=bool(rivals)))


def failure_of(checks: Sequence[CheckResult] | Failure) -> str | None:
    """Return why the checks of `verify` show an algorithm to be wrong, or None if they do not."""
    if isinstance(checks, Failure):
        return checks.note
    for check in checks:
        if check.status == "failed":
            return f"{check.check}: {check.note}"
    return None


def verification_of(
    checks: Sequence[CheckResult] | Failure, agrees_with_a_baseline: bool
) -> Verification:
    """Return what shows that an algorithm is exact, given that it has failed no check."""
    if not isinstance(checks, Failure) and all(check.status == "passed" for check in checks):
        return "enumeration"
    return "baselines" if agrees_with_a_baseline else "unverified"


def is_level(objective: Quantity, rival: Quantity, errors: float) -> bool:
    """Return whether `objective` is at most `errors` combined errors above the rival's."""
    return objective.value - rival.value <= errors * math.hypot(objective.error, rival.error)


def _measure_leader(
    leader: Trial, request: RunRequest, baselines: Sequence[Diagnosis], runner: FollowUpRunner
) -> Diagnosis:
    # A leader that is a baseline keeps the baseline's row, because two figures for one algorithm
    # would read as a gain or a loss.
    for baseline in baselines:
        if baseline.measurement.algorithm == leader.label:
            return baseline.labelled(BEST_LABEL)
    (best,) = runner.diagnose("verifying the winner", [request])
    references = [baseline.measurement for baseline in baselines]
    return best.with_measurement(checked_for_bias(best.measurement, references))


def _agreeing_baselines(
    leader: Trial, best: Measurement, baselines: Sequence[Diagnosis]
) -> list[Measurement]:
    """Return the baselines, other than the leader itself, that are `ok` and share its averages."""
    if not best.is_ok:
        return []
    others = [each.measurement for each in baselines if each.measurement.algorithm != leader.label]
    return [other for other in others if other.is_ok and disagreement(best, other) is None]


def _refused(best: Diagnosis, status: Status, note: str) -> Confirmation:
    return Confirmation(best.with_measurement(replace(best.measurement, status=status, note=note)))
