"""Proposing and running the trials: baselines, structures, their exact values, and then tuning."""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import optuna

from bmexplore.errors import InputError
from bmexplore.execution.batches import wait_for
from bmexplore.execution.jobs import Failure, Progress, attempt_in_search, make_job
from bmexplore.execution.workers import Pool, ready
from bmexplore.sampling.plan import Plan
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.choices import Point
from bmexplore.study.context import NEIGHBOUR_STREAM, SAMPLER_STREAM, TRIAL_STREAM, SearchContext
from bmexplore.study.trial_job import TrialResult, run_trial
from bmexplore.study.trials import Trial, finished_trials, rating_of, store_trial
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm

#: This many trials may be under way at once. A pool with more workers raises the number, which
#: changes the course of a search.
TRIALS_AT_ONCE = 6
#: Corners and neighbours are derived from this many of the best trials.
_PARENTS = 3
_MOST_STEPS = 80_000


@dataclass(frozen=True)
class _Effort:
    """How long the trials of a stage run.

    A trial runs until its objective has the relative error `precision`. It is pruned before that
    if it is clearly `cutoff` times slower than the best trial so far.
    """

    precision: float
    cutoff: float


_TUNING_EFFORT = _Effort(precision=0.07, cutoff=1.05)
_EFFORT_BY_STAGE = {
    # A baseline is never pruned, because the averages of other trials are checked against it.
    "baseline": _Effort(precision=0.12, cutoff=math.inf),
    # A structure gets more room, because it has yet to be tuned.
    "structure": _Effort(precision=0.12, cutoff=3.0),
    "corner": _Effort(precision=0.07, cutoff=1.15),
}


@dataclass(frozen=True)
class Proposal:
    """What the next trial should run: the named `baseline`, or else a point of the space.

    `point` may be incomplete. An optuna sampler chooses the values that it lacks.
    """

    stage: str
    point: Point = field(default_factory=dict)
    baseline: str | None = None

    @property
    def label(self) -> str:
        """The value of the trial's column `algorithm`."""
        return self.baseline or "trial"


@dataclass(frozen=True)
class _StartedTrial:
    proposal: Proposal
    optuna_trial: optuna.Trial
    result: Future[TrialResult | Failure]


class TrialRunner:
    """Runs the trials so that a seed repeats them, on any workers and through any interruption.

    Workers finish in an order that no seed controls. So a proposal never uses a result just
    because it has arrived. It uses the results of all trials but the `TRIALS_AT_ONCE` − 1 before
    it, and waits for those results if need be.

    There are two optuna studies. The stored study receives only finished trials. A study in memory
    holds what the proposals may know. A resumed search replays its stored trials through the study
    in memory, and so arrives where an unbroken search would be.
    """

    def __init__(
        self, study: optuna.Study, context: SearchContext, pool: Pool, progress: Progress
    ) -> None:
        self.context = context
        #: The finished trials whose results the next proposal may use.
        self.known_trials: list[Trial] = []
        self._stored_study = study
        self._study_in_memory = optuna.create_study()
        self._pool = pool
        self._progress = progress
        self._at_once = TRIALS_AT_ONCE if pool.size <= TRIALS_AT_ONCE else 2 * pool.size
        self._started_trials: list[_StartedTrial] = []
        self._stored_trials = finished_trials(study)
        self._total = 0

    def run(self, total: int) -> list[Trial]:
        """Run trials until the study holds `total` of them, and return them all."""
        self._total = total
        for number, proposal in enumerate(itertools.islice(self.proposals(), total)):
            self._learn_first(number - self._at_once + 1)
            self._start(number, proposal)
            self._store_finished(at_least=0)
        self._store_finished(at_least=total)
        return self._stored_trials

    def proposals(self) -> Iterator[Proposal]:
        """Yield a proposal for each trial in turn, without end."""
        space = self.context.space
        for name in self.context.baselines:
            yield Proposal("baseline", baseline=name)
        for point in space.structures():
            yield Proposal("structure", point)

        self._learn_first(len(self._started_trials))
        structures = [trial for trial in self.known_trials if trial.stage == "structure"]
        for parent in self._most_promising(structures):
            for point in space.corners(parent.point):
                yield Proposal("corner", point)

        self._learn_first(len(self._started_trials))
        while True:
            # TPE alone seldom keeps all that is good in a trial, so it takes turns with neighbours.
            yield Proposal("neighbour", self._neighbour_of_a_good_trial())
            yield Proposal("tpe")

    def sampler_for(self, number: int, fixed: Point) -> optuna.samplers.BaseSampler:
        """Return the optuna sampler that chooses those values of a trial that are not `fixed`.

        Each trial has a sampler with a seed of its own. With one seeded sampler for all trials, a
        resumed study would make its first proposals again.
        """
        seed = int(self.context.seed_sequence(SAMPLER_STREAM, number).generate_state(1)[0])
        experimental = optuna.exceptions.ExperimentalWarning
        with warnings.catch_warnings(action="ignore", category=experimental):
            if not fixed:
                return optuna.samplers.TPESampler(seed=seed, group=True)
            return optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler(seed))

    def _neighbour_of_a_good_trial(self) -> Point:
        number = len(self._started_trials)
        rng = np.random.default_rng(self.context.seed_sequence(NEIGHBOUR_STREAM, number))
        measured = [trial for trial in self.known_trials if trial.point and trial.description]
        parents = self._most_promising(measured)
        point = parents[rng.integers(len(parents))].point if parents else {}
        return self.context.space.neighbour(point, rng)

    def _most_promising(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the best few trials. A run that is merely too short counts by its estimate."""

        def rank(trial: Trial) -> tuple[bool, float]:
            is_doubtful = trial.measurement.status not in ("ok", "too-short")
            return is_doubtful, self.context.score(trial.measurement)

        return sorted(trials, key=rank)[:_PARENTS]

    def _start(self, number: int, proposal: Proposal) -> None:
        """Start a trial. If the study holds that trial already, replay it instead."""
        if number < len(self._stored_trials):
            proposal = _proposal_that_repeats(self._stored_trials[number])
        self._study_in_memory.sampler = self.sampler_for(number, proposal.point)
        optuna_trial = self._study_in_memory.ask()
        try:
            algorithm = self._choose_algorithm(proposal, optuna_trial)
        except InputError as error:
            result = ready(Failure("not-applicable", str(error)))
        else:
            earlier = self._earlier_result(number, optuna_trial.params)
            result = (
                self._submit(number, proposal, algorithm) if earlier is None else ready(earlier)
            )
        self._started_trials.append(_StartedTrial(proposal, optuna_trial, result))

    def _choose_algorithm(
        self, proposal: Proposal, optuna_trial: optuna.Trial
    ) -> Algorithm | NamedAlgorithm:
        if proposal.baseline is not None:
            return self.context.baselines[proposal.baseline]
        return self.context.space.algorithm(optuna_trial)

    def _earlier_result(self, number: int, point: Point) -> TrialResult | None:
        """Return the result of this trial if it is stored, or of a known trial at this point."""
        if number < len(self._stored_trials):
            stored = self._stored_trials[number]
            return TrialResult(stored.measurement, stored.description)
        for twin in self.known_trials:
            if not twin.is_baseline and twin.point == point:
                note = f"the same as trial {twin.number}"
                if twin.measurement.note:
                    note += f": {twin.measurement.note}"
                return TrialResult(replace(twin.measurement, note=note), twin.description)
        return None

    def _submit(
        self, number: int, proposal: Proposal, algorithm: Algorithm | NamedAlgorithm
    ) -> Future[TrialResult | Failure]:
        context = self.context
        job = make_job(
            context.registry,
            context.family,
            proposal.label,
            algorithm,
            context.seed,
            stream=(TRIAL_STREAM, number),
            plan=self._plan_for(proposal.stage),
        )
        return self._pool.submit(partial(attempt_in_search, run_trial), job, context.timeout)

    def _plan_for(self, stage: str) -> Plan:
        effort = _EFFORT_BY_STAGE.get(stage, _TUNING_EFFORT)
        scores = [
            self.context.score(trial.measurement)
            for trial in self.known_trials
            if trial.measurement.is_ok
        ]
        best_score = min(scores, default=math.inf)
        return Plan(
            precision=effort.precision,
            most_steps=_MOST_STEPS,
            cutoff=(self.context.objective, effort.cutoff * best_score),
        )

    def _store_finished(self, at_least: int) -> None:
        """Store finished trials in order, and wait for them until `at_least` are stored."""
        for started in self._started_trials[len(self._stored_trials) :]:
            if len(self._stored_trials) >= at_least and not started.result.done():
                break
            trial = self._wait_for_trial(started)
            rating = rating_of(trial.measurement, self.context)
            store_trial(self._stored_study, trial, rating, started.optuna_trial.distributions)
            self._stored_trials.append(trial)
            self._progress("trials", len(self._stored_trials), self._total)

    def _wait_for_trial(self, started: _StartedTrial) -> Trial:
        proposal = started.proposal
        result = wait_for(started.result)
        if isinstance(result, Failure):
            family = self.context.family
            result = TrialResult(result.as_measurement(proposal.label, family, self.context.seed))
        measurement = result.measurement
        if proposal.baseline is None:
            baselines = [trial.measurement for trial in self._stored_trials if trial.is_baseline]
            measurement = checked_for_bias(measurement, baselines)
        return Trial(
            number=started.optuna_trial.number,
            stage=proposal.stage,
            point=started.optuna_trial.params,
            measurement=measurement,
            description=result.description,
        )

    def _learn_first(self, count: int) -> None:
        """Wait for the first `count` trials, and let later proposals use their results."""
        for number in range(len(self.known_trials), count):
            self._store_finished(at_least=number + 1)
            trial = self._stored_trials[number]
            optuna_trial = self._started_trials[number].optuna_trial
            rating = rating_of(trial.measurement, self.context)
            for step, estimate in rating.intermediate_values.items():
                optuna_trial.report(estimate, step)
            self._study_in_memory.tell(optuna_trial, rating.value, rating.state)
            self.known_trials.append(trial)


def _proposal_that_repeats(trial: Trial) -> Proposal:
    if trial.is_baseline:
        return Proposal(trial.stage, baseline=trial.measurement.algorithm)
    return Proposal(trial.stage, trial.point)
