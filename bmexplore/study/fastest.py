"""The finals on the clock, which find the algorithm with the fewest CPU seconds per sample.

They follow the finals that chose `best`, and change nothing of that choice.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bmexplore.model.family import ModelFamily
from bmexplore.sampling.disputes import disagreement
from bmexplore.sampling.measurement import Measurement, Quantity, least_plausible
from bmexplore.sampling.plan import Plan
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.confirmation import failure_of, is_level, verification_of
from bmexplore.study.context import SearchContext
from bmexplore.study.diagnosis import Diagnosis, with_disputes_noted
from bmexplore.study.effort import FIRST_ROUND, SEARCH_PLAN
from bmexplore.study.finalists import choose_finalists, structure_of
from bmexplore.study.finals import (
    FINAL_PRECISION,
    HEAT_PRECISION,
    MANY_STEPS,
    USUAL_STEPS,
    FinalsResult,
)
from bmexplore.study.follow_up import FollowUpRunner, RunRequest
from bmexplore.study.goals import is_resolved, score, value_to_beat
from bmexplore.study.outcome import BEST_LABEL, FASTEST_LABEL, Verification
from bmexplore.study.timing import with_timing
from bmexplore.study.trials import Trial

#: A run is given up if it is clearly this many times slower than one before it. The runs are not
#: timed in turns, so this leaves room for the drift of the clock.
_ROOM_FOR_DRIFT = 1.5
#: A finalist that seems this many times slower than another is not worth timing in turns.
_OUT_OF_CONTENTION = 4
#: This many of the first in the ranking are measured at the size asked for.
_LEADERS = 3
#: A slow chain is thinned until its τ is about this many measurements. A cheap sweep would
#: otherwise spend its budget, and most of its time, on measurements that say nothing new.
_MEASUREMENTS_PER_TAU = 20


@dataclass(frozen=True)
class ClockResult:
    """The fastest trial, and the measurements that chose it.

    `comparison` has the rows `best` and `fastest`, and then the baselines, all timed in turns.
    `finalists` has the last measurement of each finalist of either kind.
    """

    winner: Trial
    verified: Verification
    comparison: list[Diagnosis]
    finalists: dict[Trial, Measurement]


class ClockFinals:
    """Ranks finalists by the clock on the larger model, and confirms one at the size asked for.

    `first` is the result of the finals that chose `best`, and must have a winner.
    """

    def __init__(
        self,
        trials: Sequence[Trial],
        first: FinalsResult,
        context: SearchContext,
        runner: FollowUpRunner,
    ) -> None:
        assert first.winner is not None
        self._trials = trials
        self._first = first
        self._best = first.winner
        self._context = context
        self._runner = runner
        #: The latest measurement of each finalist on the model on which they are ranked.
        self._ranking_runs = dict(first.finalists)
        for trial, run in first.finalists.items():
            if run.status == "beaten" and context.objective == "sweeps":
                # A baseline has a lower τ, which says nothing about the clock.
                self._ranking_runs[trial] = replace(run, status="ok", note="")

        best_row, *baseline_rows = first.comparison
        trial_by_name = {trial.label: trial for trial in trials if trial.is_baseline}
        #: The rows at the size asked for, by the trial's label. They had no part in the ranking.
        self._rows = {row.measurement.algorithm: row for row in baseline_rows}
        self._rows.setdefault(self._best.label, best_row)
        self._trial_of = trial_by_name | {self._best.label: self._best}

    def run(self) -> ClockResult:
        """Hold the finals, and return their result."""
        leaders = self._rank()[:_LEADERS]
        self._measure_at_asked_size(leaders)
        self._time_rows()

        rivals = sorted({self._best.label, *self._trusted_baselines()}, key=self._seconds)
        wrong_structures = []
        for leader in leaders:
            # An algorithm that fails verify is likely to be wrong at other values too.
            structure = structure_of(leader.algorithm(self._context))
            if structure in wrong_structures or not self._is_confirmed(leader, rivals[0]):
                continue
            verified = self._verify(leader)
            if verified is not None:
                return self._result(leader, verified)
            wrong_structures.append(structure)

        # No leader is as fast as the table's other rows at this size, so the fastest of them wins.
        for label in rivals[: rivals.index(self._best.label)]:
            baseline = self._trial_of.get(label)  # A very short study lacks some baselines' trials.
            verified = None if baseline is None else self._verify(baseline)
            if baseline is not None and verified is not None:
                return self._result(baseline, verified)
        return self._result(self._best, self._first.verified)

    def _rank(self) -> list[Trial]:
        """Measure the finalists, time them in turns, and return those that are `ok`, in order."""
        family = self._first.ranking_family
        candidates = [
            trial
            for trial in self._trials
            if is_resolved(trial.measurement)
            and score(trial.measurement, "seconds") < math.inf
            and trial not in self._first.disqualified
        ]
        finalists = choose_finalists(candidates, self._context, "seconds")
        newcomers = [trial for trial in finalists if trial not in self._ranking_runs]
        self._run_finalists("first runs of the fast finalists", newcomers, HEAT_PRECISION)

        sound = {
            trial: run
            for trial, run in self._ranking_runs.items()
            if run.status in ("ok", "too-short") and trial not in self._first.disqualified
        }
        reach = _OUT_OF_CONTENTION * value_to_beat(sound.values(), "seconds")
        contenders = [trial for trial, run in sound.items() if score(run, "seconds") <= reach]
        requests = [self._request(trial, family, Plan()) for trial in contenders]
        times = self._runner.time_in_turns(requests)
        self._apply_times(times)

        close = self._level_with_fastest(contenders)
        imprecise = [trial for trial in close if not _is_precise(self._ranking_runs[trial])]
        if len(close) > 1 or not all(self._ranking_runs[trial].is_ok for trial in close):
            self._run_finalists("long runs of the fast finalists", imprecise, FINAL_PRECISION)
            self._apply_times(times)
        trusted = [trial for trial in contenders if self._ranking_runs[trial].is_ok]
        return sorted(trusted, key=lambda trial: score(self._ranking_runs[trial], "seconds"))

    def _run_finalists(self, stage: str, trials: Sequence[Trial], precision: float) -> None:
        runs = self._ranking_runs
        trusted = [run for trial, run in runs.items() if trial not in self._first.disqualified]
        cutoff = _ROOM_FOR_DRIFT * value_to_beat(trusted, "seconds")
        requests = []
        for trial in trials:
            plan = _plan_after(runs.get(trial, trial.measurement), precision, cutoff)
            requests.append(self._request(trial, self._first.ranking_family, plan))
        references = [
            run for trial, run in runs.items() if trial.is_baseline or trial is self._best
        ]
        for trial, run in zip(trials, self._runner.measure(stage, requests), strict=True):
            runs[trial] = run if trial.is_baseline else checked_for_bias(run, references)

    def _apply_times(self, times: Mapping[str, Quantity]) -> None:
        for trial, run in self._ranking_runs.items():
            self._ranking_runs[trial] = with_timing(run, times.get(trial.label))

    def _level_with_fastest(self, contenders: Sequence[Trial]) -> list[Trial]:
        """Return those that are at most two errors behind the fastest contender that is `ok`."""
        runs = self._ranking_runs
        trusted = [runs[trial].seconds_per_sample for trial in contenders if runs[trial].is_ok]
        if not trusted:
            return []
        lead = min(trusted, key=lambda seconds: seconds.value)
        return [trial for trial in contenders if is_level(runs[trial].seconds_per_sample, lead, 2)]

    def _measure_at_asked_size(self, leaders: Sequence[Trial]) -> None:
        """Give each leader a row. A baseline that is `too-short`, yet may be faster, runs on."""
        context = self._context
        rows = self._rows
        to_beat = value_to_beat([row.measurement for row in rows.values()], "seconds")
        cutoff = _ROOM_FOR_DRIFT * to_beat

        requests = []
        for leader in leaders:
            if leader.label not in rows:
                self._trial_of[leader.label] = leader
                plan = _plan_after(leader.measurement, FINAL_PRECISION, cutoff)
                requests.append(self._request(leader, context.family, plan))
        yardstick = self._missing_yardstick()
        for name, algorithm in context.baselines.items():
            run = rows[name].measurement
            may_be_faster = least_plausible(run.seconds_per_sample) < to_beat
            if run.status == "too-short" and (may_be_faster or name == yardstick):
                plan = _plan_after(run, HEAT_PRECISION, math.inf if name == yardstick else cutoff)
                requests.append(RunRequest(name, algorithm, context.family, plan))

        references = [row.measurement for row in rows.values()]
        new_rows = self._runner.diagnose("confirming the fastest", requests)
        for request, row in zip(requests, new_rows, strict=True):
            if request.label not in context.baselines:
                rows[request.label] = row.with_measurement(
                    checked_for_bias(row.measurement, references)
                )
            elif row.measurement.is_ok:
                rows[request.label] = row

    def _missing_yardstick(self) -> str | None:
        """If no baseline is `ok`, return one whose longer run may show the answers' gain."""
        runs = [self._rows[name].measurement for name in self._context.baselines]
        if any(run.is_ok for run in runs):
            return None
        resolved = [run for run in runs if is_resolved(run)]
        return min(resolved, key=lambda run: score(run, "price")).algorithm if resolved else None

    def _time_rows(self) -> None:
        context = self._context
        requests = []
        for label, row in self._rows.items():
            if row.measurement.tau.value > 0:
                algorithm = context.baselines.get(label) or self._trial_of[label].algorithm(context)
                requests.append(RunRequest(label, algorithm, context.family, Plan()))
        times = self._runner.time_in_turns(requests)
        for label, row in self._rows.items():
            self._rows[label] = row.with_measurement(with_timing(row.measurement, times.get(label)))

    def _trusted_baselines(self) -> list[str]:
        """Return the baselines that are `ok` and have the averages of `best`."""
        best = self._rows[self._best.label].measurement
        runs = {name: self._rows[name].measurement for name in self._context.baselines}
        return [name for name, run in runs.items() if run.is_ok and not disagreement(run, best)]

    def _seconds(self, label: str) -> float:
        return self._rows[label].measurement.seconds_per_sample.value

    def _is_confirmed(self, leader: Trial, quickest_rival: str) -> bool:
        """Return whether the leader is `ok` at the size asked for, and no slower than the rival."""
        run = self._rows[leader.label].measurement
        best = self._rows[self._best.label].measurement
        if run.is_ok and (difference := disagreement(run, best)):
            run = replace(run, status="biased", note=difference)
        if run.status not in ("ok", "too-short"):
            self._mark(leader, run)
            return False
        if self._seconds(leader.label) > self._seconds(quickest_rival):
            note = f"at the size you asked for, {quickest_rival} takes less CPU time"
            self._mark(leader, replace(run, status="beaten", note=note))
            return False
        return run.is_ok

    def _verify(self, trial: Trial) -> Verification | None:
        """Return what shows that the trial is exact, or None if it fails a check."""
        if trial is self._best:
            return self._first.verified
        self._runner.announce("verifying the fastest")
        checks = self._runner.start_verifying(self._request(trial, self._context.family, Plan()))()
        failure = failure_of(checks)
        if failure is not None:
            self._mark(trial, Measurement(status="failed", note=failure))
            return None
        others = [name for name in self._trusted_baselines() if name != trial.label]
        return verification_of(checks, agrees_with_a_baseline=bool(others))

    def _mark(self, trial: Trial, verdict: Measurement) -> None:
        """Show in the table of finalists why a trial is not the fastest. `best` stays `ok`."""
        if trial in self._ranking_runs and trial is not self._best:
            run = self._ranking_runs[trial]
            self._ranking_runs[trial] = replace(run, status=verdict.status, note=verdict.note)

    def _request(self, trial: Trial, family: ModelFamily, plan: Plan) -> RunRequest:
        return RunRequest(trial.label, trial.algorithm(self._context), family, plan)

    def _result(self, winner: Trial, verified: Verification) -> ClockResult:
        comparison = [
            self._rows[self._best.label].labelled(BEST_LABEL),
            self._rows[winner.label].labelled(FASTEST_LABEL),
        ]
        comparison += [self._rows[name] for name in self._context.baselines]
        finalists = dict(self._ranking_runs)
        for trial, run in self._first.finalists.items():
            if run.status == "beaten" and trial is not winner and finalists[trial].is_ok:
                finalists[trial] = replace(finalists[trial], status=run.status, note=run.note)
        return ClockResult(winner, verified, with_disputes_noted(comparison), finalists)


def _is_precise(run: Measurement) -> bool:
    return run.is_ok and run.tau.error <= FINAL_PRECISION * run.tau.value


def _plan_after(earlier: Measurement, precision: float, cutoff: float) -> Plan:
    """Return the plan for a run of an algorithm whose `earlier` run gives a rough τ.

    The run is given up as soon as it clearly takes more than `cutoff` seconds per sample.
    """
    tau_in_steps = earlier.tau.value / earlier.sweeps_per_step
    thin = max(1, int(tau_in_steps / _MEASUREMENTS_PER_TAU))
    return replace(
        SEARCH_PLAN,
        precision=precision,
        thin=thin,
        most_steps=min(USUAL_STEPS, MANY_STEPS // thin),
        first_round=FIRST_ROUND,
        cutoff=("seconds", cutoff),
    )
