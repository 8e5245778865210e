"""Turning proposals into stored trials, in a way that a seed repeats."""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property, partial

import optuna
from optuna.trial import TrialState

from bmexplore.errors import InputError
from bmexplore.execution.batches import wait_for
from bmexplore.execution.jobs import Failure, Progress, attempt_in_search, make_job
from bmexplore.execution.workers import Pool, ready
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.choices import Point
from bmexplore.study.context import SAMPLER_STREAM, TRIAL_STREAM, SearchContext
from bmexplore.study.effort import effort_for
from bmexplore.study.proposals import Proposal, propose
from bmexplore.study.race import Race, RaceResult
from bmexplore.study.trial_job import Duplicate, TrialResult, run_trial
from bmexplore.study.trials import Trial, finished_trials, rating_of, store_trial
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm

_log = logging.getLogger("bmexplore")

#: This many proposals may be under way at once. A pool with more workers raises the number, which
#: changes the course of a search.
TRIALS_AT_ONCE = 6
#: After this many proposals in a row that made no trial, the space is taken to hold nothing new.
_MOST_FRUITLESS_IN_A_ROW = 40


@dataclass(frozen=True)
class _Skip:
    """A proposal that made no trial: it repeats the trial `twin`, or else it does not apply."""

    twin: int | None


_Answer = TrialResult | Duplicate | Failure | Trial | _Skip


@dataclass(frozen=True)
class _StartedProposal:
    proposal: Proposal
    optuna_trial: optuna.Trial
    #: A worker's answer. For a proposal that is replayed, it is the stored trial or skip.
    answer: Future[_Answer]


class TrialRunner:
    """Runs the trials so that a seed repeats them, on any workers and through any interruption.

    Workers finish in an order that no seed controls. So a proposal never uses a result just
    because it has arrived. It uses the results of all proposals but the `TRIALS_AT_ONCE` − 1 before
    it, and waits for those results if need be. A proposal is skipped, and makes no trial, if it is
    a duplicate or does not apply.

    There are two optuna studies. The stored study receives only finished trials, each with a list
    of the skips before it. A study in memory holds what the proposals may know. A resumed search
    replays its trials and skips through the study in memory, and so arrives where an unbroken
    search would be.
    """

    def __init__(
        self, study: optuna.Study, context: SearchContext, pool: Pool, progress: Progress
    ) -> None:
        self.context = context
        #: See `proposals.History`.
        self.known_trials: list[Trial] = []
        self.proposed_points: list[Point] = []
        self._stored_study = study
        self._study_in_memory = optuna.create_study()
        self._pool = pool
        self._progress = progress
        self._at_once = TRIALS_AT_ONCE if pool.size <= TRIALS_AT_ONCE else 2 * pool.size
        self._total = 0

        self._to_replay: list[Trial | _Skip] = []
        for trial in finished_trials(study):
            self._to_replay += [_Skip(twin) for twin in trial.skips_before]
            self._to_replay.append(trial)

        # A proposal is first started, then settled as a trial or a skip, and then learnt from.
        self._started: list[_StartedProposal] = []
        self._settled: list[Trial | _Skip] = []
        self._learnt_count = 0
        self._fruitless_in_a_row = 0
        self._trials: list[Trial] = []
        self._skips_since_last_trial: list[int | None] = []

    def run(self, total: int) -> list[Trial]:
        """Run trials until the study holds `total` of them, and return them all.

        There are fewer if the space has no more algorithms to offer.
        """
        self._total = total
        proposals = self.proposals()
        while self._needs_another_proposal():
            proposal = next(proposals, None)
            if proposal is None:
                break
            # A structure needs only the race, so all the structures can be under way at once.
            if proposal.stage != "structure":
                self._learn_first(len(self._started) - self._at_once + 1)
            if self._fruitless_in_a_row >= _MOST_FRUITLESS_IN_A_ROW:
                _log.info("the search ends early, because it finds no new candidate to try")
                break
            self._start(proposal)
        self._settle_first(len(self._started))
        return self._trials

    def proposals(self) -> Iterator[Proposal]:
        """Yield one proposal after another."""
        return propose(self.context, self)

    def wait_for_all(self) -> None:
        """Wait until all proposals so far have results, and make those results known."""
        self._learn_first(len(self._started))

    def sampler_for(self, number: int, fixed: Point) -> optuna.samplers.BaseSampler:
        """Return the optuna sampler that chooses those values of a proposal that are not `fixed`.

        Each proposal has a sampler with a seed of its own. With one seeded sampler for all, a
        resumed study would make its first proposals again.
        """
        seed = int(self.context.seed_sequence(SAMPLER_STREAM, number).generate_state(1)[0])
        experimental = optuna.exceptions.ExperimentalWarning
        with warnings.catch_warnings(action="ignore", category=experimental):
            if not fixed:
                # With a constant liar, TPE would see more of a running trial than of its replay.
                return optuna.samplers.TPESampler(seed=seed, group=True, constant_liar=False)
            return optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler(seed))

    def _needs_another_proposal(self) -> bool:
        """Return whether the study would lack trials even if all open proposals became trials."""
        while True:
            while self._next_to_settle_is_done():
                self._settle_first(len(self._settled) + 1)
            open_count = len(self._started) - len(self._settled)
            if len(self._trials) + open_count < self._total:
                return True
            if open_count == 0:
                return False
            self._settle_first(len(self._settled) + 1)

    def _next_to_settle_is_done(self) -> bool:
        number = len(self._settled)
        return number < len(self._started) and self._started[number].answer.done()

    def _start(self, proposal: Proposal) -> None:
        """Start a proposal. If the study holds its result already, replay that result instead."""
        number = len(self._started)
        stored = self._to_replay[number] if number < len(self._to_replay) else None
        if isinstance(stored, Trial):
            proposal = replace(_proposal_that_repeats(stored), withheld=proposal.withheld)
        self._study_in_memory.sampler = self.sampler_for(number, proposal.point)
        optuna_trial = self._study_in_memory.ask()
        try:
            algorithm = self._choose_algorithm(proposal, optuna_trial)
        except InputError as error:
            answer = ready(stored or Failure("not-applicable", str(error)))
        else:
            if stored is not None:
                answer = ready(stored)
            elif proposal.baseline is None and optuna_trial.params in self.proposed_points:
                answer = ready(Duplicate())
            else:
                answer = self._submit(number, proposal, algorithm)
        self._started.append(_StartedProposal(proposal, optuna_trial, answer))
        self.proposed_points.append(optuna_trial.params)

    def _choose_algorithm(
        self, proposal: Proposal, optuna_trial: optuna.Trial
    ) -> Algorithm | NamedAlgorithm:
        if proposal.baseline is not None:
            return self.context.baselines[proposal.baseline]
        return self.context.space.withholding(proposal.withheld).algorithm(optuna_trial)

    @cached_property
    def _race(self) -> RaceResult:
        """The race of all structures, numbered as their proposals are.

        It does not depend on how many trials were asked for, so a study can be extended.
        """
        context = self.context
        baselines = [trial for trial in self._trials if trial.is_baseline]
        if context.model.log_weight is not None:
            # Even a short run is dear with an opaque weight, and a learned rule would train twice.
            return RaceResult({}, [trial.measurement for trial in baselines])
        algorithms = {}
        for number, point in enumerate(context.space.structures(), start=len(context.baselines)):
            try:
                algorithms[number] = context.space.algorithm_at(point)
            except InputError:
                continue  # A rule refuses its plainest values, and the proposal will be skipped.
        return Race(baselines, context, self._pool, self._progress).run(algorithms)

    def _submit(
        self, number: int, proposal: Proposal, algorithm: Algorithm | NamedAlgorithm
    ) -> Future[_Answer]:
        context = self.context
        known = [trial.measurement for trial in self.known_trials]
        if proposal.stage == "structure":
            if number in self._race.dropped:
                return ready(self._race.dropped[number])
            known = list(self._race.measurements)
        effort = effort_for(proposal.stage, known, context)
        job = make_job(
            context.registry,
            context.family,
            proposal.label,
            algorithm,
            context.seed,
            stream=(TRIAL_STREAM, number),
            plan=effort.plan,
        )
        # Which forms are known by now depends on the clock. That decides only whether a duplicate
        # is run in vain, because `_outcome_of` looks for its twin again.
        forms = frozenset(trial.form for trial in self._trials)
        trial_job = partial(run_trial, known_forms=forms, price_cutoff=effort.price_cutoff)
        return self._pool.submit(partial(attempt_in_search, trial_job), job, context.timeout)

    def _settle_first(self, count: int) -> None:
        """Wait for the first `count` proposals, and store those of them that are new trials."""
        for started in self._started[len(self._settled) : count]:
            is_replayed = len(self._settled) < len(self._to_replay)
            outcome = self._outcome_of(started)
            self._settled.append(outcome)
            if isinstance(outcome, _Skip):
                self._skips_since_last_trial.append(outcome.twin)
                continue
            if not is_replayed:
                rating = rating_of(outcome.measurement, self.context)
                store_trial(self._stored_study, outcome, rating, started.optuna_trial.distributions)
            self._trials.append(outcome)
            self._skips_since_last_trial = []
            self._progress("trials", len(self._trials), self._total)

    def _outcome_of(self, started: _StartedProposal) -> Trial | _Skip:
        proposal = started.proposal
        point = started.optuna_trial.params
        answer = wait_for(started.answer)
        if isinstance(answer, Trial | _Skip):
            return answer
        if proposal.baseline is None:
            is_run = isinstance(answer, TrialResult)
            twin = self._twin("" if isinstance(answer, Failure) else answer.form, point)
            has_failed = isinstance(answer, Failure) and answer.status == "failed"
            if not has_failed and (twin is not None or not is_run):
                if not self._is_users_structure(proposal):
                    return _Skip(twin)
                answer = self._explained(answer, twin)

        if isinstance(answer, Failure):
            family = self.context.family
            answer = TrialResult(answer.as_measurement(proposal.label, family, self.context.seed))
        assert isinstance(answer, TrialResult)
        measurement = answer.measurement
        if proposal.baseline is None:
            baselines = [trial.measurement for trial in self._trials if trial.is_baseline]
            measurement = checked_for_bias(measurement, baselines)
        return Trial(
            number=len(self._trials),
            stage=proposal.stage,
            point=point,
            measurement=measurement,
            description=answer.description,
            form=answer.form,
            skips_before=tuple(self._skips_since_last_trial),
        )

    def _is_users_structure(self, proposal: Proposal) -> bool:
        """Return whether the proposal is a structure with a plugin that is not built in.

        Such a structure always gets a row, so that its author can see what became of it.
        """
        if proposal.stage != "structure":
            return False
        registry = self.context.registry
        if not registry.is_built_in("update rule", proposal.point["rule"]):
            return True
        member = proposal.point.get("layer1.member")
        return member is not None and not registry.is_built_in("feature set", member.split()[0])

    def _explained(
        self, answer: TrialResult | Duplicate | Failure, twin: int | None
    ) -> TrialResult | Failure:
        """Return the row of a proposal that needs no run: its twin's row, or else the reason."""
        if twin is not None:
            trial = self._trials[twin]
            note = f"the same as trial {twin}"
            if trial.measurement.note:
                note += f": {trial.measurement.note}"
            measurement = replace(trial.measurement, algorithm="trial", note=note)
            return TrialResult(measurement, trial.description, trial.form)
        if isinstance(answer, Duplicate):
            return Failure("not-applicable", answer.reason)
        return answer

    def _twin(self, form: str, point: Point) -> int | None:
        """Return the number of the trial that has this form, or that this point has led to."""
        for trial in self._trials:
            if form and trial.form == form:
                return trial.number
        for earlier_point, outcome in zip(self.proposed_points, self._settled, strict=False):
            if earlier_point == point:
                return outcome.twin if isinstance(outcome, _Skip) else outcome.number
        return None

    def _learn_first(self, count: int) -> None:
        """Wait for the first `count` proposals, and let later proposals use their results."""
        while self._learnt_count < count:
            self._settle_first(self._learnt_count + 1)
            self._learn(self._started[self._learnt_count], self._settled[self._learnt_count])
            self._learnt_count += 1

    def _learn(self, started: _StartedProposal, outcome: Trial | _Skip) -> None:
        optuna_trial = started.optuna_trial
        if isinstance(outcome, Trial):
            self._fruitless_in_a_row = 0
        elif started.proposal.stage != "structure":
            self._fruitless_in_a_row += 1

        if isinstance(outcome, Trial):
            trial = outcome
        elif outcome.twin is None:
            self._study_in_memory.tell(optuna_trial, state=TrialState.PRUNED)
            return
        else:
            twin = self._trials[outcome.twin]
            trial = replace(twin, stage=started.proposal.stage, point=optuna_trial.params)
        rating = rating_of(trial.measurement, self.context)
        for step, estimate in rating.intermediate_values.items():
            optuna_trial.report(estimate, step)
        self._study_in_memory.tell(optuna_trial, rating.value, rating.state)
        self.known_trials.append(trial)


def _proposal_that_repeats(trial: Trial) -> Proposal:
    if trial.is_baseline:
        return Proposal(trial.stage, baseline=trial.measurement.algorithm)
    return Proposal(trial.stage, trial.point)
