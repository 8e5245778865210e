"""The finals: the best trial is the luckiest, so the finalists are measured again."""

import itertools
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass

from bmexplore.machine.rules import Algorithm, NamedAlgorithm
from bmexplore.model.family import ModelFamily
from bmexplore.model.model import MAX_SPINS
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row
from bmexplore.study.jobs import Job, Progress, make_job, verify_job
from bmexplore.study.space import tuned_values
from bmexplore.study.trials import COLUMN, FINALS_STREAM, Setting, Trial, checked, measure_safely

_FINALISTS = 6
_HEAT_PRECISION, _FINAL_PRECISION = 0.1, 0.045
_HEAT_STEPS, _FINAL_STEPS = 60_000, 240_000


@dataclass(frozen=True)
class Outcome:
    """`winner` is a trial's number. `verified` says how far its exactness was checked."""

    winner: int | None
    verified: str
    comparison: list[Row]
    finalists: list[Row]


def choose_finalists(trials: Sequence[Trial], setting: Setting) -> list[Trial]:
    """The best baseline, the best few at exact values, and the best of different structures."""
    ranked = sorted(
        (t for t in trials if t.row["status"] == "ok"), key=lambda t: setting.score(t.row)
    )
    ranked = _distinct(ranked, [trial.algorithm(setting) for trial in ranked])
    baseline = [
        trial for trial in trials if trial.stage == "baseline" and trial.row["status"] == "ok"
    ]
    exact = [trial for trial in ranked if not tuned_values(trial.point)]
    varied = _distinct(ranked, [_structure(trial.algorithm(setting)) for trial in ranked])
    chosen = sorted(baseline, key=lambda t: setting.score(t.row))[:1] + exact[:3] + varied
    return _distinct(chosen, [trial.algorithm(setting) for trial in chosen])[:_FINALISTS]


def _structure(algorithm: Algorithm) -> object:
    return [
        (rule.name, [(layer.features, layer.member) for layer in getattr(rule, "layers", ())])
        for rule in algorithm.moves
    ]


def _distinct(trials: Sequence[Trial], keys: Sequence[object]) -> list[Trial]:
    return [trial for index, trial in enumerate(trials) if keys.index(keys[index]) == index]


class Finals:
    """Ranks at twice the size, verifies the best, and measures it beside the baselines."""

    def __init__(
        self, trials: Sequence[Trial], setting: Setting, pool: Executor, progress: Progress
    ) -> None:
        self._trials, self._setting, self._pool, self._progress = trials, setting, pool, progress
        self._streams = itertools.count()
        larger = setting.family.larger() if 8 * setting.model.n_spins <= MAX_SPINS else None
        self._large = larger or setting.family
        self._rows: dict[int, Row] = {}

    def run(self) -> Outcome:
        setting = self._setting
        waiting = [
            self._measure(setting.family, name, algorithm, _FINAL_PRECISION, _FINAL_STEPS)
            for name, algorithm in setting.baselines.items()
        ]
        baselines = self._gather("baselines", waiting)
        candidates = list(self._trials)
        # Fast but wrong trials may fill the finals; those behind them then get their turn.
        while finalists := choose_finalists(candidates, setting):
            self._race(finalists)
            trial = self._pick(finalists)
            if trial is None:
                candidates = [each for each in candidates if each.number not in self._rows]
                continue
            row, verified = self._confirm(trial, baselines)
            if row["status"] == "ok":
                return Outcome(trial.number, verified, [row, *baselines], [*self._rows.values()])
            self._rows[trial.number] |= {"status": row["status"], "note": row["note"]}
            # Whatever is wrong with it is likely wrong with its structure at other values too.
            wrong = row["status"] == "failed" and _structure(trial.algorithm(setting))
            candidates = [
                each
                for each in candidates
                if each is not trial
                and each.row["status"] == "ok"
                and (each.stage == "baseline" or _structure(each.algorithm(setting)) != wrong)
            ]
        return Outcome(None, "unverified", baselines, [*self._rows.values()])

    def _race(self, finalists: list[Trial]) -> None:
        """A short heat for all, then a longer run for those that it cannot tell from the best."""
        new = [trial for trial in finalists if trial.number not in self._rows]
        self._remeasure("heats", new, _HEAT_PRECISION, _HEAT_STEPS)
        close = self._level_with_best(finalists, errors=2, statuses=("ok", "too-short"))
        if len(close) > 1 or any(self._rows[trial.number]["status"] != "ok" for trial in close):
            close = [trial for trial in close if trial in new]
            self._remeasure("finalists", close, _FINAL_PRECISION, _FINAL_STEPS)

    def _remeasure(self, stage: str, trials: list[Trial], precision: float, steps: int) -> None:
        waiting = [
            self._measure(self._large, _label(t), t.algorithm(self._setting), precision, steps)
            for t in trials
        ]
        for trial, row in zip(trials, self._gather(stage, waiting), strict=True):
            self._rows[trial.number] = row | {"trial": trial.number}
        baselines = [
            self._rows[t.number]
            for t in self._trials
            if t.stage == "baseline" and t.number in self._rows
        ]
        for trial in trials:
            if trial.stage != "baseline":
                self._rows[trial.number] = checked(self._rows[trial.number], baselines)

    def _level_with_best(
        self, trials: list[Trial], errors: float, statuses: Iterable[str] = ("ok",)
    ) -> list[Trial]:
        column = COLUMN[self._setting.objective]
        rows = [
            (t, self._rows[t.number]) for t in trials if self._rows[t.number]["status"] in statuses
        ]
        best = min(
            (row for _, row in rows), key=lambda r: (r["status"] != "ok", r[column]), default={}
        )
        return [
            trial
            for trial, row in rows
            if row[column] - best[column]
            <= errors * math.hypot(row[f"{column}_err"], best[f"{column}_err"])
        ]

    def _pick(self, finalists: list[Trial]) -> Trial | None:
        """The best; among ties the cheaper, and then the simpler."""

        def preference(trial: Trial) -> tuple[float, int, float]:
            row = self._rows[trial.number]
            return row["cost"], tuned_values(trial.point), self._setting.score(row)

        return min(self._level_with_best(finalists, errors=1), key=preference, default=None)

    def _confirm(self, trial: Trial, baselines: list[Row]) -> tuple[Row, str]:
        """The winner's row, from random numbers that had no part in choosing it."""
        family, algorithm = self._setting.family, trial.algorithm(self._setting)
        verdict = self._pool.submit(verify_job, self._job(family, "best", algorithm, Plan()))
        waiting = [self._measure(family, "best", algorithm, _FINAL_PRECISION, _FINAL_STEPS)]
        row = checked(self._gather("verifying the winner", waiting)[0], baselines)
        for check in verdict.result():
            if check["status"] == "failed":
                return row | {"status": "failed", "note": f"{check['check']}: {check['note']}"}, ""
        if verdict.result()[0]["status"] == "passed":
            return row, "enumeration"
        return row, "baselines" if any(b["status"] == "ok" for b in baselines) else "unverified"

    def _job(
        self, family: ModelFamily, label: str, algorithm: Algorithm | NamedAlgorithm, plan: Plan
    ) -> Job:
        stream = (FINALS_STREAM, len(self._trials), next(self._streams))
        setting = self._setting
        return make_job(setting.registry, family, label, algorithm, setting.seed, stream, plan)

    def _measure(
        self,
        family: ModelFamily,
        label: str,
        algorithm: Algorithm | NamedAlgorithm,
        precision: float,
        steps: int,
    ) -> Future[Row]:
        plan = Plan(precision=precision, most_steps=steps)
        return self._pool.submit(measure_safely, self._job(family, label, algorithm, plan))

    def _gather(self, stage: str, waiting: list[Future[Row]]) -> list[Row]:
        rows: list[Row] = []
        for future in waiting:
            self._progress(stage, len(rows), len(waiting))
            rows.append(future.result())
        if rows:
            self._progress(stage, len(rows), len(waiting))
        return rows


def _label(trial: Trial) -> str:
    return trial.row["algorithm"] if trial.stage == "baseline" else f"trial {trial.number}"
