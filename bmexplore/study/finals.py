"""The finals. The best trial is also the luckiest, so the finalists are measured again."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from bmexplore.model.family import ModelFamily, build_model
from bmexplore.registry import all_rules
from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.plan import Plan
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.choices import tuned_values
from bmexplore.study.confirmation import Confirmation, confirm, is_level
from bmexplore.study.context import SearchContext
from bmexplore.study.diagnosis import Diagnosis
from bmexplore.study.effort import SEARCH_PLAN
from bmexplore.study.finalists import choose_finalists, structure_of
from bmexplore.study.follow_up import FollowUpRunner, RunRequest
from bmexplore.study.goals import is_resolved
from bmexplore.study.outcome import Verification
from bmexplore.study.trials import Trial

#: In a model with more spins, a run's budget ends before even a fast update can be `ok`.
MAX_SEARCHED_SPINS = 2**17
#: The most steps of a run in the finals. If nothing is `ok` within the usual number, the finals
#: are held again with the larger number.
USUAL_STEPS = 240_000
MANY_STEPS = 2**21
# The relative error to which each kind of run measures the objective.
HEAT_PRECISION = 0.12
FINAL_PRECISION = 0.045
_BASELINE_PRECISION = 0.06
#: A smaller lead than this factor may be lost at twice the size, as that of blocks often is.
_SAFE_LEAD = 4
#: No longer run would cure these statuses.
_WRONG_STATUSES = ("failed", "biased", "not-applicable")


@dataclass(frozen=True)
class FinalsResult:
    """The winner if there is one, and the measurements that chose it.

    `comparison` has the winner's row, called `best`, and then the rows of the baselines.
    `finalists` has the last measurement of each finalist, which was made on `ranking_family`. The
    `disqualified` trials were found to be wrong, and not merely slow.
    """

    winner: Trial | None
    verified: Verification
    comparison: list[Diagnosis]
    finalists: Mapping[Trial, Measurement]
    ranking_family: ModelFamily
    disqualified: Collection[Trial]


@dataclass(frozen=True)
class _Conditions:
    """The model on which finalists are ranked, and the most steps that a run may take."""

    family: ModelFamily
    most_steps: int

    @property
    def heat_plan(self) -> Plan:
        return replace(
            SEARCH_PLAN,
            precision=HEAT_PRECISION,
            most_steps=self.most_steps // 4,
            quits_if_out_of_reach=True,
        )

    @property
    def final_plan(self) -> Plan:
        return replace(SEARCH_PLAN, precision=FINAL_PRECISION, most_steps=self.most_steps)

    @property
    def baseline_plan(self) -> Plan:
        return replace(
            SEARCH_PLAN,
            precision=_BASELINE_PRECISION,
            most_steps=self.most_steps,
            quits_if_out_of_reach=True,
        )


class Finals:
    """Ranks the finalists at twice the size, and confirms the best at the size asked for."""

    def __init__(
        self, trials: Sequence[Trial], context: SearchContext, runner: FollowUpRunner
    ) -> None:
        self._trials = trials
        self._context = context
        self._runner = runner
        #: The latest measurement of each trial that has been a finalist.
        self._results: dict[Trial, Measurement] = {}
        #: The trials that were found to be wrong, and not merely slow.
        self._disqualified: set[Trial] = set()

    def run(self) -> FinalsResult:
        """Hold the finals, and return their result."""
        # A larger model may be too hard for all the finalists, as a cold glass often is.
        families = [self._ranking_family()]
        if families[0] is not self._context.family:
            families.append(self._context.family)
        for family in families:
            ok_trials = [
                trial
                for trial in self._trials
                if trial.measurement.is_ok and trial not in self._disqualified
            ]
            if not ok_trials:
                break
            result = self._contest(ok_trials, _Conditions(family, USUAL_STEPS))
            if result.winner is not None:
                return result
            self._results = {
                trial: result
                for trial, result in self._results.items()
                if result.status in _WRONG_STATUSES
            }

        # The model is hard. The most promising trials get much longer runs, at the size asked for.
        hopeful = [trial for trial in self._trials if self._may_succeed_in_longer_run(trial)]
        candidates = choose_finalists(hopeful, self._context)
        return self._contest(candidates, _Conditions(self._context.family, MANY_STEPS))

    def _ranking_family(self) -> ModelFamily:
        """Return the model at twice the size, if there is one and the finalists can afford it."""
        if self._dear_rule_leads_by_far():
            return self._context.family  # Its runs would take minutes on a larger model.
        larger = self._context.family.larger()
        if larger is not None and build_model(larger).n_spins <= MAX_SEARCHED_SPINS:
            return larger
        return self._context.family

    def _dear_rule_leads_by_far(self) -> bool:
        dear = cheap = math.inf
        for trial in self._trials:
            if not trial.measurement.is_ok:
                continue
            if self._context.space.is_dear(trial.point):
                dear = min(dear, self._context.score(trial.measurement))
            else:
                cheap = min(cheap, self._context.score(trial.measurement))
        return _SAFE_LEAD * dear < cheap

    def _may_succeed_in_longer_run(self, trial: Trial) -> bool:
        return (
            trial.measurement.status in ("ok", "too-short")
            and self._context.score(trial.measurement) < math.inf
            and trial not in self._disqualified
        )

    def _contest(self, candidates: list[Trial], conditions: _Conditions) -> FinalsResult:
        """Race the best candidates, and replace those that drop out, until one is confirmed."""
        baselines = self._measure_baselines(conditions)
        # A baseline that was too slow for a trial's budget may yet be the best.
        late_entries = [trial for trial in self._trials_of(baselines) if trial not in candidates]
        candidates = candidates + late_entries

        while candidates:
            finalists = choose_finalists(candidates, self._context)
            self._race(finalists, conditions)
            leader = self._preferred(finalists)
            if leader is None:
                # Fast but wrong trials may have filled the finals. Only then do others get a turn.
                if not any(self._results[trial].status in _WRONG_STATUSES for trial in finalists):
                    break
                eliminated = finalists
            else:
                confirmation = confirm(
                    leader, baselines, conditions.final_plan, self._context, self._runner
                )
                if confirmation.best.measurement.is_ok:
                    comparison = [confirmation.best, *baselines]
                    return self._result(leader, confirmation.verified, comparison, conditions)
                eliminated = self._reject(leader, confirmation, candidates)
            self._disqualified.update(trial for trial in eliminated if self._is_wrong(trial))
            candidates = [trial for trial in candidates if trial not in eliminated]
        return self._result(None, "unverified", baselines, conditions)

    def _measure_baselines(self, conditions: _Conditions) -> list[Diagnosis]:
        requests = [
            RunRequest(name, algorithm, self._context.family, conditions.baseline_plan)
            for name, algorithm in self._context.baselines.items()
        ]
        return self._runner.diagnose("baselines", requests)

    def _trials_of(self, baselines: Sequence[Diagnosis]) -> list[Trial]:
        """Return the trials of those baselines that have now come out `ok`."""
        names = [each.measurement.algorithm for each in baselines if each.measurement.is_ok]
        return [trial for trial in self._trials if trial.is_baseline and trial.label in names]

    def _reject(
        self, leader: Trial, confirmation: Confirmation, candidates: list[Trial]
    ) -> list[Trial]:
        """Record why the leader was not confirmed, and return the candidates that drop out."""
        refusal = confirmation.best.measurement
        losers = [leader]
        if confirmation.beaten_by is not None:
            # The trials ran at the size asked for too. One that was clearly behind this baseline
            # would be beaten in its turn, after a long run and a verify of its own.
            rival = self._context.objective_of(confirmation.beaten_by)
            for trial in candidates:
                own = self._context.objective_of(trial.measurement)
                if not trial.is_baseline and not is_level(own, rival, errors=2):
                    losers.append(trial)
        for trial in losers:
            if trial is leader or (trial in self._results and self._results[trial].is_ok):
                result = self._results[trial]
                self._results[trial] = replace(result, status=refusal.status, note=refusal.note)
        if refusal.status != "failed":
            return losers
        # An algorithm that fails verify is likely to be wrong at other values too, perhaps by less.
        wrong_structure = structure_of(leader.algorithm(self._context))
        relatives = [
            trial
            for trial in candidates
            if not trial.is_baseline
            and structure_of(trial.algorithm(self._context)) == wrong_structure
        ]
        self._disqualified.update(relatives)
        return [leader, *relatives]

    def _is_wrong(self, eliminated: Trial) -> bool:
        """Return whether a trial dropped out for being wrong, rather than for being slow."""
        return eliminated in self._results and self._results[eliminated].status in _WRONG_STATUSES

    def _race(self, finalists: list[Trial], conditions: _Conditions) -> None:
        """Give each new finalist a short heat, and a long run if it may be the best."""
        newcomers = [trial for trial in finalists if trial not in self._results]
        heat_plans = dict.fromkeys(newcomers, conditions.heat_plan)
        self._measure_again("first runs of the finalists", conditions.family, heat_plans)

        contenders = self._level_with_best(finalists, errors=2, statuses=("ok", "too-short"))
        if not contenders:
            return
        is_any_resolved = any(is_resolved(self._results[trial]) for trial in contenders)
        if not is_any_resolved and conditions.family is not self._context.family:
            return  # The larger model is too hard for all. They are ranked at the size asked for.
        leader = contenders[0]
        if len(contenders) == 1 and self._results[leader].is_ok:
            return
        # The other contenders stop once they are `ok` and clearly behind the leader.
        lead = self._context.objective_of(self._results[leader])
        cutoff = (self._context.objective, lead.value + lead.error)
        leading_plan = replace(conditions.final_plan, quits_if_out_of_reach=True)
        chasing_plan = replace(leading_plan, cutoff=cutoff, patient=True)
        plans = {
            trial: leading_plan if trial is leader else chasing_plan
            for trial in contenders
            if trial in newcomers
        }
        self._measure_again("long runs of the finalists", conditions.family, plans)

    def _measure_again(self, stage: str, family: ModelFamily, plans: dict[Trial, Plan]) -> None:
        requests = [
            RunRequest(trial.label, trial.algorithm(self._context), family, plan)
            for trial, plan in plans.items()
        ]
        measurements = self._runner.measure(stage, requests)
        for trial, measurement in zip(plans, measurements, strict=True):
            if not trial.is_baseline:
                baselines = [result for other, result in self._results.items() if other.is_baseline]
                measurement = checked_for_bias(measurement, baselines)
            self._results[trial] = measurement

    def _level_with_best(
        self, finalists: list[Trial], errors: float, statuses: Sequence[str]
    ) -> list[Trial]:
        """Return the best finalist, and then those that are at most `errors` errors behind it.

        Only finalists with one of the `statuses` count. One that is `ok` ranks above the others.
        """
        eligible = [trial for trial in finalists if self._results[trial].status in statuses]
        if not eligible:
            return []
        objectives = {trial: self._context.objective_of(self._results[trial]) for trial in eligible}

        def rank(trial: Trial) -> tuple[bool, float, float]:
            objective = objectives[trial]
            return not self._results[trial].is_ok, objective.value, objective.error

        ranked = sorted(eligible, key=rank)
        best = objectives[ranked[0]]
        return [trial for trial in ranked if is_level(objectives[trial], best, errors)]

    def _preferred(self, finalists: list[Trial]) -> Trial | None:
        """Return the best finalist that is `ok`. Ties go to the cheaper, then the simpler."""

        def preference(trial: Trial) -> tuple[float, int, int]:
            rules = all_rules(trial.algorithm(self._context))
            changed_settings = sum(len(rule.model_dump(exclude_defaults=True)) for rule in rules)
            return self._results[trial].cost, tuned_values(trial.point), changed_settings

        ties = self._level_with_best(finalists, errors=1, statuses=("ok",))
        return min(ties, key=preference, default=None)

    def _result(
        self,
        winner: Trial | None,
        verified: Verification,
        comparison: list[Diagnosis],
        conditions: _Conditions,
    ) -> FinalsResult:
        wrong = [trial for trial, run in self._results.items() if run.status in _WRONG_STATUSES]
        disqualified = self._disqualified.union(wrong)
        return FinalsResult(
            winner, verified, comparison, dict(self._results), conditions.family, disqualified
        )
