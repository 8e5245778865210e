"""The trials of a search: baselines, a scan of structures, their exact values, then tuning."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from bmexplore.errors import InputError, NotApplicable
from bmexplore.execution.jobs import Job, Progress, failed, heading_of, make_job, measure, safely
from bmexplore.execution.workers import Lost, Pool, ready
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.sampling.runs import Objective, Plan, Run
from bmexplore.sampling.summary import Row, disagreement, restored, storable
from bmexplore.study.space import Point, Space
from bmexplore.updates.rules import Algorithm, MachineRule, NamedAlgorithm, machines_of, resolve

#: The column that each objective minimises.
COLUMN = {"sweeps": "tau", "seconds": "seconds_per_sample"}
TRIAL_STREAM, FINALS_STREAM, _SAMPLER_STREAM, _NEIGHBOUR_STREAM = range(4)

#: Trials under way at once. More workers than this raise it, which changes a search's course.
LAG = 6
_STRUCTURES_KEPT = 3
_TRIAL_STEPS = 80_000
_ALWAYS_OFF = 1 - 1e-9
#: A trial is pruned once it is clearly this many times slower than the best. A structure gets more
#: room, as it has yet to be tuned; a baseline runs on, as the others' means are checked against it.
_CUTOFF = {"baseline": math.inf, "structure": 3.0, "corner": 1.15}
_PRECISION = {"baseline": 0.12, "structure": 0.12}
_TUNING_CUTOFF, _TUNING_PRECISION = 1.05, 0.07


@dataclass(frozen=True)
class Setting:
    """What stays the same throughout a search."""

    registry: Registry
    family: ModelFamily
    model: Model
    space: Space
    baselines: Mapping[str, Algorithm | NamedAlgorithm]
    objective: Objective
    seed: int
    timeout: float

    def job(
        self,
        family: ModelFamily,
        label: str,
        algorithm: Algorithm | NamedAlgorithm,
        stream: tuple[int, ...],
        plan: Plan,
    ) -> Job:
        return make_job(self.registry, family, label, algorithm, self.seed, stream, plan)

    def score(self, row: Row) -> float:
        """The objective; infinite where it is unknown, or is not to be believed."""
        value = row.get(COLUMN[self.objective])
        return value if value and value > 0 and row["status"] != "biased" else math.inf


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    stage: str
    point: Point
    row: Row
    description: str = ""

    def algorithm(self, setting: Setting) -> Algorithm:
        if self.stage == "baseline":
            return resolve(setting.baselines[self.row["algorithm"]], setting.model)
        return setting.space.algorithm_at(self.point)


def finished_trials(study: optuna.Study) -> list[Trial]:
    return [
        Trial(
            each.number, notes["stage"], each.params, restored(notes["row"]), notes["description"]
        )
        for each in study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED))
        for notes in [each.user_attrs]
    ]


def row_of(future: Future[Row], label: str) -> Row:
    try:
        return future.result()
    except Lost as error:
        return failed(label, str(error))


def checked(row: Row, baselines: list[Row]) -> Row:
    """The row, marked `biased` if its means are not those of the baselines that are `ok`.

    Where those disagree, as when one is stuck unnoticed, it need agree with only one.
    """
    ok = [each for each in baselines if each["status"] == row["status"] == "ok"]
    notes = [note for each in ok if (note := disagreement(row, each))]
    divided = any(disagreement(a, b) for a, b in itertools.combinations(ok, 2))
    if notes and (len(notes) == len(ok) or not divided):
        return row | {"status": "biased", "note": notes[0]}
    return row


class Driver:
    """Runs the trials so that a seed repeats them, on any workers and through any interruption.

    A trial is proposed knowing the results of all but the `LAG` − 1 before it. That knowledge is
    kept in a study in memory, through which a resumed search replays its stored trials. The stored
    study only ever gets finished trials.
    """

    def __init__(
        self, study: optuna.Study, setting: Setting, pool: Pool, progress: Progress
    ) -> None:
        self._stored, self._setting, self._pool, self._progress = study, setting, pool, progress
        self._memory, self._lag = optuna.create_study(), LAG if pool.size <= LAG else 2 * pool.size
        self._asked: list[tuple[optuna.Trial, str, str, Future[Row]]] = []
        self._finished = finished_trials(study)
        self._known: list[Trial] = []

    def run(self, total: int) -> list[Trial]:
        self._total = total
        for number, (stage, proposal) in zip(range(total), self._proposals(), strict=False):
            self._learn(number - self._lag + 1)
            self._ask(number, stage, proposal)
            self._store(0)
        self._store(total)
        return self._finished

    def _proposals(self) -> Iterator[tuple[str, Any]]:
        setting = self._setting
        yield from (("baseline", name) for name in setting.baselines)
        yield from (("structure", point) for point in setting.space.structures())
        self._learn(len(self._asked))
        structures = [trial for trial in self._known if trial.stage == "structure"]
        for trial in sorted(structures, key=self._promise)[:_STRUCTURES_KEPT]:
            yield from (("corner", point) for point in setting.space.corners(trial.point))
        self._learn(len(self._asked))
        for turn in itertools.count():
            yield ("tpe", {}) if turn % 2 else ("neighbour", self._neighbour())

    def _neighbour(self) -> Point:
        """Of one of the best trials. TPE alone seldom keeps all that is good in one."""
        key = (_NEIGHBOUR_STREAM, len(self._asked))
        rng = np.random.default_rng(np.random.SeedSequence(self._setting.seed, spawn_key=key))
        points = [trial for trial in self._known if trial.point and trial.description]
        best = sorted(points, key=self._promise)[:_STRUCTURES_KEPT]
        parent = best[rng.integers(len(best))].point if best else {}
        return self._setting.space.neighbour(parent, rng)

    def _promise(self, trial: Trial) -> tuple[bool, float]:
        return trial.row["status"] not in ("ok", "too-short"), self._setting.score(trial.row)

    def _ask(self, number: int, stage: str, proposal: Any) -> None:
        replayed = self._finished[number] if number < len(self._finished) else None
        if replayed:
            stage = replayed.stage
            proposal = replayed.row["algorithm"] if stage == "baseline" else replayed.point
        setting, is_baseline = self._setting, stage == "baseline"
        self._memory.sampler = self._sampler(number, {} if is_baseline else proposal)
        trial, label = self._memory.ask(), proposal if is_baseline else "trial"
        try:
            algorithm = setting.baselines[label] if is_baseline else setting.space.algorithm(trial)
        except InputError as error:
            future = ready({"algorithm": label, "status": "not-applicable", "note": str(error)})
        else:
            point = trial.params
            twin = next((t for t in self._known if point and t.point == point), None)
            if replayed:
                future = ready(replayed.row)
            elif twin:
                note = f"the same as trial {twin.number}: {twin.row['note']}".removesuffix(": ")
                future = ready(twin.row | {"note": note, "_description": twin.description})
            else:
                job = setting.job(
                    setting.family, label, algorithm, (TRIAL_STREAM, number), self._plan(stage)
                )
                future = self._pool.submit(partial(safely, _measure), job, setting.timeout)
        self._asked.append((trial, stage, label, future))

    def _sampler(self, number: int, fixed: Point) -> optuna.samplers.BaseSampler:
        """A sampler of its own for each trial, so that a resumed study replays no proposal."""
        own = np.random.SeedSequence(self._setting.seed, spawn_key=(_SAMPLER_STREAM, number))
        seed = int(own.generate_state(1)[0])
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            if fixed:
                return optuna.samplers.PartialFixedSampler(
                    fixed, optuna.samplers.RandomSampler(seed)
                )
            return optuna.samplers.TPESampler(seed=seed, group=True)

    def _plan(self, stage: str) -> Plan:
        setting = self._setting
        scores = [setting.score(t.row) for t in self._known if t.row["status"] == "ok"]
        cutoff = _CUTOFF.get(stage, _TUNING_CUTOFF) * min(scores, default=math.inf)
        return Plan(
            precision=_PRECISION.get(stage, _TUNING_PRECISION),
            most_steps=_TRIAL_STEPS,
            cutoff=(setting.objective, cutoff),
        )

    def _store(self, count: int) -> None:
        """Store the first `count` trials, waiting for them, and any after them that are done."""
        for trial, stage, label, future in self._asked[len(self._finished) :]:
            if trial.number >= count and not future.done():
                break
            baselines = [t.row for t in self._finished if t.stage == "baseline" != stage]
            row = checked(row_of(future, label), baselines)
            description = row.pop("_description", "")
            state, value, rank = self._verdict(row)
            self._stored.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    intermediate_values=rank,
                    params=trial.params,
                    distributions=trial.distributions,
                    user_attrs={"stage": stage, "row": storable(row), "description": description},
                )
            )
            self._finished.append(Trial(trial.number, stage, trial.params, row, description))
            self._progress("trials", len(self._finished), self._total)

    def _learn(self, count: int) -> None:
        """Let later proposals know the results of the first `count` trials."""
        for number in range(len(self._known), count):
            self._store(number + 1)
            trial, finished = self._asked[number][0], self._finished[number]
            state, value, rank = self._verdict(finished.row)
            for step, estimate in rank.items():
                trial.report(estimate, step)
            self._memory.tell(trial, value, state)
            self._known.append(finished)

    def _verdict(self, row: Row) -> tuple[TrialState, float | None, dict[int, float]]:
        """A trial that is not `ok` has no value; TPE ranks it by its estimate, if it has one."""
        value = math.log(self._setting.score(row))
        if row["status"] == "ok":
            return TrialState.COMPLETE, value, {}
        return TrialState.PRUNED, None, {0: value} if math.isfinite(value) else {}


def _measure(job: Job) -> Row:
    def described(run: Run) -> Row:
        return {"_description": resolve(job.unpack()[1], run.model).describe(run.model)}

    family, algorithm, _ = job.unpack()
    if isinstance(algorithm, Algorithm):
        with suppress(NotApplicable):  # measure reports that
            if note := _idle_part(algorithm, build_model(family)):
                return heading_of(job) | {"status": "not-applicable", "note": note}
    return measure(job, more=described)


def _idle_part(algorithm: Algorithm, model: Model) -> str | None:
    """Such an algorithm is a simpler one in disguise, and could beat it only by luck."""
    for rule in (rule for rule in algorithm.moves if isinstance(rule, MachineRule) and rule.layers):
        machines = machines_of(rule, model)
        units = [
            unit_group.probabilities
            for unit_group in machines[0].unit_groups
            if not unit_group.by_parity
        ]
        if any(table[..., 0].min() > _ALWAYS_OFF for table in units):
            return "a layer has nothing to take"
        if (rule.bonds < 1 or not rule.ghost) and all(each.all_bonded for each in machines):
            return "the layers leave nothing to close"
    return None
