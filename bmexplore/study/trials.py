"""The trials of a search: baselines, a scan of structures, their exact values, and then TPE."""

import math
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from bmexplore.errors import InputError
from bmexplore.machine.rules import Algorithm, NamedAlgorithm, resolve
from bmexplore.model.family import ModelFamily
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.sampling.runs import Objective, Plan
from bmexplore.sampling.summary import Row, disagreement
from bmexplore.study.jobs import Job, Progress, make_job, measure
from bmexplore.study.space import Point, Space

#: The column that each objective minimises.
COLUMN = {"sweeps": "tau", "seconds": "seconds_per_sample"}
TRIAL_STREAM, FINALS_STREAM, _SAMPLER_STREAM = range(3)

#: Trials under way at once. More workers than this raise it, which changes a search's course.
LAG = 6
_STRUCTURES_KEPT = 3
_TRIAL_STEPS = 80_000
#: A trial is pruned once it is clearly this many times slower than the best. A structure gets more
#: room, as it has yet to be tuned; a baseline runs on, as the others' means are checked against it.
_CUTOFF = {"baseline": math.inf, "structure": 3.0, "corner": 1.15, "tpe": 1.05}
_PRECISION = {"baseline": 0.12, "structure": 0.12, "corner": 0.07, "tpe": 0.07}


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

    def algorithm(self, setting: Setting) -> Algorithm:
        if self.stage == "baseline":
            return resolve(setting.baselines[self.row["algorithm"]], setting.model)
        return setting.space.algorithm_at(self.point)


def finished_trials(study: optuna.Study) -> list[Trial]:
    return [
        Trial(each.number, each.user_attrs["stage"], each.params, restored(each.user_attrs["row"]))
        for each in study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED))
    ]


def storable(row: Row) -> Row:
    """JSON has no NaN."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def restored(row: Row) -> Row:
    return {key: math.nan if value is None else value for key, value in row.items()}


def measure_safely(job: Job) -> Row:
    """A plugin that raises must cost a search no more than its own trial."""
    try:
        return measure(job)
    except Exception as error:
        note = f"{type(error).__name__}: {error}"
        return {"algorithm": job.label, "status": "failed", "note": note}


def checked(row: Row, baselines: list[Row]) -> Row:
    """The row, marked `biased` if its means are not those of the baselines that are `ok`."""
    for baseline in baselines if row["status"] == "ok" else []:
        if baseline["status"] == "ok" and (note := disagreement(row, baseline)):
            return row | {"status": "biased", "note": note}
    return row


class Driver:
    """Runs the trials so that a seed repeats them, on any workers and through any interruption.

    A trial is proposed knowing the results of all but the `LAG` − 1 before it. That knowledge is
    kept in a study in memory, through which a resumed search replays its stored trials. The stored
    study only ever gets finished trials.
    """

    def __init__(
        self, study: optuna.Study, setting: Setting, pool: Executor, jobs: int, progress: Progress
    ) -> None:
        self._stored, self._setting, self._pool, self._progress = study, setting, pool, progress
        self._memory, self._lag = optuna.create_study(), max(LAG, jobs)
        self._asked: list[tuple[optuna.Trial, str, Future[Row]]] = []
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
        while True:
            yield "tpe", {}

    def _promise(self, trial: Trial) -> tuple[bool, float]:
        return trial.row["status"] not in ("ok", "too-short"), self._setting.score(trial.row)

    def _ask(self, number: int, stage: str, proposal: Any) -> None:
        setting, is_baseline = self._setting, stage == "baseline"
        replayed = self._finished[number] if number < len(self._finished) else None
        fixed = {} if is_baseline else replayed.point if replayed else proposal
        self._memory.sampler = _sampler(setting.seed, number, fixed)
        trial, label = self._memory.ask(), proposal if is_baseline else "trial"
        try:
            algorithm = setting.baselines[label] if is_baseline else setting.space.algorithm(trial)
        except InputError as error:
            future = _ready({"algorithm": label, "status": "not-applicable", "note": str(error)})
        else:
            twin = next((t for t in self._known if t.point and t.point == trial.params), None)
            if replayed:
                future = _ready(replayed.row)
            elif twin:
                future = _ready(twin.row | {"note": f"the same as trial {twin.number}"})
            else:
                job = setting.job(
                    setting.family, label, algorithm, (TRIAL_STREAM, number), self._plan(stage)
                )
                future = self._pool.submit(measure_safely, job)
        self._asked.append((trial, stage, future))

    def _plan(self, stage: str) -> Plan:
        setting = self._setting
        scores = [setting.score(t.row) for t in self._known if t.row["status"] == "ok"]
        return Plan(
            precision=_PRECISION[stage],
            most_steps=_TRIAL_STEPS,
            cutoff=(setting.objective, _CUTOFF[stage] * min(scores, default=math.inf)),
        )

    def _store(self, count: int) -> None:
        """Store the first `count` trials, waiting for them, and any after them that are done."""
        for trial, stage, future in self._asked[len(self._finished) :]:
            if trial.number >= count and not future.done():
                break
            baselines = [t.row for t in self._finished if t.stage == "baseline" != stage]
            row = checked(future.result(), baselines)
            state, value, rank = self._verdict(row)
            self._stored.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    intermediate_values=rank,
                    params=trial.params,
                    distributions=trial.distributions,
                    user_attrs={"stage": stage, "row": storable(row)},
                )
            )
            self._finished.append(Trial(trial.number, stage, trial.params, row))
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


def _ready(row: Row) -> Future[Row]:
    future: Future[Row] = Future()
    future.set_result(row)
    return future


def _sampler(seed: int, position: int, fixed: Point) -> optuna.samplers.BaseSampler:
    """A sampler of its own for each trial, so that a resumed study replays no proposal."""
    own = int(
        np.random.SeedSequence(seed, spawn_key=(_SAMPLER_STREAM, position)).generate_state(1)[0]
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        if fixed:
            return optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler(own))
        return optuna.samplers.TPESampler(seed=own, group=True)
