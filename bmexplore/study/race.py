"""Racing the structures of the scan, so that the hopeless ones get only short runs.

Every structure gets a short run. If one of the runs resolves its τ, the structures that are clearly
far behind it drop out, and the race is over. Otherwise the slowest third drops out, and the others
run four times as long. Those that are left in the end get a whole trial.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bmexplore.execution.batches import wait_for
from bmexplore.execution.jobs import Failure, Progress, attempt_in_search, make_job
from bmexplore.execution.workers import Pool
from bmexplore.sampling.measurement import Measurement, least_plausible
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.context import RACE_STREAM, SearchContext
from bmexplore.study.effort import SEARCH_PLAN
from bmexplore.study.goals import (
    Goal,
    is_resolved,
    score,
    value_for,
    value_to_beat,
)
from bmexplore.study.trial_job import Duplicate, TrialResult, run_trial
from bmexplore.study.trials import Trial
from bmexplore.updates.algorithm import Algorithm

#: The steps per chain in each round.
_ROUND_STEPS = (125, 500, 2000, 8000)
#: A structure has yet to be tuned, so it stays in the race if it is at most this many times behind.
_ROOM_FOR_TUNING = 3.0
#: While no run resolves its τ, this part of the structures goes on to the next round, and so do a
#: few that may be the fastest on the clock.
_KEPT_FRACTION = 2 / 3
_KEPT_FOR_THE_CLOCK = 2
#: With so few structures left, another round would save nothing.
_FEW = 3


@dataclass(frozen=True)
class RaceResult:
    """The last result of each structure that dropped out, by its number, and all the last runs.

    For a structure that is a baseline in disguise, the last run is that baseline's trial.
    """

    dropped: Mapping[int, TrialResult | Duplicate | Failure]
    measurements: Sequence[Measurement]


class Race:
    """One race of the structures. The `baselines` are finished trials, which set the first pace."""

    def __init__(
        self, baselines: Sequence[Trial], context: SearchContext, pool: Pool, progress: Progress
    ) -> None:
        self._baselines = baselines
        self._context = context
        self._pool = pool
        self._progress = progress
        self._latest: dict[int, TrialResult | Duplicate | Failure] = {}

    def run(self, algorithms: Mapping[int, Algorithm]) -> RaceResult:
        """Race the algorithms, which are given by number, and return those that dropped out."""
        running = dict(algorithms)
        for round_number, steps in enumerate(_ROUND_STEPS):
            if len(running) <= _FEW:
                break
            measured = self._run_round(running, round_number, steps)
            trusted = [run for run in measured.values() if self._seems_exact(run)]
            pace = [trial.measurement for trial in self._baselines] + trusted
            to_beat = {goal: value_to_beat(pace, goal) for goal in self._context.goals}
            hopeful = {
                number: measurement
                for number, measurement in measured.items()
                if not _is_far_behind(measurement, to_beat)
            }
            if value_to_beat(trusted, "sweeps") < math.inf:
                running = {number: running[number] for number in hopeful}
                break
            running = {number: running[number] for number in self._better_part(hopeful)}

        dropped = {number: each for number, each in self._latest.items() if number not in running}
        last_runs = []
        for result in self._latest.values():
            if isinstance(result, TrialResult):
                last_runs.append(result.measurement)
            elif isinstance(result, Duplicate):
                twins = [trial for trial in self._baselines if trial.form == result.form]
                last_runs += [twin.measurement for twin in twins]
        return RaceResult(dropped, [run for run in last_runs if self._seems_exact(run)])

    def _seems_exact(self, run: Measurement) -> bool:
        """Return False if the run's averages are not the baselines'. It must not set the pace."""
        if not is_resolved(run):
            return True
        baselines = [trial.measurement for trial in self._baselines]
        return checked_for_bias(replace(run, status="ok"), baselines).is_ok

    def _run_round(
        self, algorithms: Mapping[int, Algorithm], round_number: int, steps: int
    ) -> dict[int, Measurement]:
        """Run each algorithm for `steps`. Return the runs, without failures and duplicates."""
        context = self._context
        forms = {trial.form for trial in self._baselines}
        function = partial(attempt_in_search, partial(run_trial, known_forms=frozenset(forms)))
        futures = {}
        for number, algorithm in algorithms.items():
            job = make_job(
                context.registry,
                context.family,
                "trial",
                algorithm,
                context.seed,
                stream=(RACE_STREAM, round_number, number),
                plan=replace(SEARCH_PLAN, steps=steps),
            )
            futures[number] = self._pool.submit(function, job, context.timeout)

        measured = {}
        for done, (number, future) in enumerate(futures.items(), start=1):
            result = wait_for(future)
            if isinstance(result, TrialResult) and result.form and result.form in forms:
                result = Duplicate(result.form)
            if isinstance(result, TrialResult):
                forms.add(result.form)
                measured[number] = result.measurement
            self._latest[number] = result
            self._progress(
                f"screening candidates in short runs of {steps} steps", done, len(futures)
            )
        return measured

    def _better_part(self, measured: Mapping[int, Measurement]) -> list[int]:
        """Return the numbers of the runs that forget their start soonest, in their first order.

        The runs have equal lengths, and none resolves its τ. So each estimate is a sum of the
        autocorrelation over about the same lags, if it is counted in steps and not in sweeps.
        """

        def tau_in_steps(number: int) -> float:
            return score(measured[number], "sweeps") / measured[number].sweeps_per_step

        kept_count = max(_FEW, math.ceil(_KEPT_FRACTION * len(measured)))
        kept = sorted(measured, key=tau_in_steps)[:kept_count]
        clock_goal = self._context.goals[-1]
        by_clock = sorted(measured, key=lambda number: score(measured[number], clock_goal))
        return sorted({*kept, *by_clock[:_KEPT_FOR_THE_CLOCK]})


def _is_far_behind(measurement: Measurement, to_beat: Mapping[Goal, float]) -> bool:
    """Return whether the run is clearly behind for every goal, beyond what tuning could make up."""
    for goal, value in to_beat.items():
        if value == math.inf:
            return False
        # A frozen run has no value, and compares as behind.
        if least_plausible(value_for(measurement, goal)) <= _ROOM_FOR_TUNING * value:
            return False
    return True
