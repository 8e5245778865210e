"""The trials of a search: baselines, a scan of structures, their exact values, and then TPE."""

import math
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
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
    """Asks for trials and tells their results, always in order, so that a seed repeats a study."""

    def __init__(
        self, study: optuna.Study, setting: Setting, pool: Executor, jobs: int, progress: Progress
    ) -> None:
        self._study, self._setting, self._pool, self._progress = study, setting, pool, progress
        self._done = finished_trials(study)
        self._pending: deque[tuple[optuna.Trial, str, Future[Row]]] = deque()
        # Some slack, so that one long trial does not leave the other workers idle.
        self._in_flight = 1 if jobs == 1 else 3 * jobs

    def run(self, total: int) -> list[Trial]:
        self._total, start = total, len(self._done)
        for position, (stage, proposal) in zip(range(total), self._proposals(), strict=False):
            if position >= start:
                self._collect(leave=self._in_flight - 1)
                self._ask(position, stage, proposal)
        self._collect(leave=0)
        return self._done

    def _proposals(self) -> Iterator[tuple[str, Any]]:
        setting = self._setting
        yield from (("baseline", name) for name in setting.baselines)
        yield from (("structure", point) for point in setting.space.structures())
        self._collect(leave=0)
        structures = [trial for trial in self._done if trial.stage == "structure"]
        for trial in sorted(structures, key=self._promise)[:_STRUCTURES_KEPT]:
            yield from (("corner", point) for point in setting.space.corners(trial.point))
        self._collect(leave=0)
        while True:
            yield "tpe", None

    def _promise(self, trial: Trial) -> tuple[bool, float]:
        return trial.row["status"] not in ("ok", "too-short"), self._setting.score(trial.row)

    def _ask(self, position: int, stage: str, proposal: Any) -> None:
        setting, study = self._setting, self._study
        study.sampler = _sampler(
            setting.seed, position, proposal if isinstance(proposal, dict) else {}
        )
        trial, label = study.ask(), proposal if stage == "baseline" else "trial"
        future: Future[Row] = Future()
        try:
            algorithm = (
                setting.baselines[label] if stage == "baseline" else setting.space.algorithm(trial)
            )
        except InputError as error:
            future.set_result({"algorithm": label, "status": "not-applicable", "note": str(error)})
        else:
            twin = next((t for t in self._done if t.point and t.point == trial.params), None)
            if twin:
                future.set_result(twin.row | {"note": f"the same as trial {twin.number}"})
            else:
                stream = (TRIAL_STREAM, position)
                job = make_job(
                    setting.registry, setting.family, label, algorithm, setting.seed, stream
                )
                future = self._pool.submit(measure_safely, replace(job, plan=self._plan(stage)))
        self._pending.append((trial, stage, future))

    def _plan(self, stage: str) -> Plan:
        setting = self._setting
        scores = [setting.score(t.row) for t in self._done if t.row["status"] == "ok"]
        return Plan(
            precision=_PRECISION[stage],
            most_steps=_TRIAL_STEPS,
            cutoff=(setting.objective, _CUTOFF[stage] * min(scores, default=math.inf)),
        )

    def _collect(self, leave: int) -> None:
        while len(self._pending) > leave:
            trial, stage, future = self._pending.popleft()
            row = future.result()
            if stage != "baseline":
                row = checked(row, [each.row for each in self._done if each.stage == "baseline"])
            trial.set_user_attr("stage", stage)
            trial.set_user_attr("row", storable(row))
            value = math.log(self._setting.score(row))
            if row["status"] == "ok":
                self._study.tell(trial, value)
            else:
                if math.isfinite(value):
                    trial.report(value, 0)
                self._study.tell(trial, state=TrialState.PRUNED)
            self._done.append(Trial(trial.number, stage, trial.params, row))
            self._progress("trials", len(self._done), self._total)


def _sampler(seed: int, position: int, fixed: Point) -> optuna.samplers.BaseSampler:
    """A sampler of its own for each trial, so that a resumed study replays no proposal."""
    own = int(
        np.random.SeedSequence(seed, spawn_key=(_SAMPLER_STREAM, position)).generate_state(1)[0]
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        if fixed:
            return optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler(own))
        return optuna.samplers.TPESampler(seed=own, group=True)
