"""The finals: the best trial is the luckiest, so the finalists are measured again."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from bmexplore.machine.rules import Algorithm, NamedAlgorithm
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row
from bmexplore.study.jobs import Job, Progress, verify_job
from bmexplore.study.space import tuned_values
from bmexplore.study.trials import COLUMN, FINALS_STREAM, Setting, Trial, checked, measure_safely

#: In a larger model, a run's budget ends before even a fast update can be `ok`.
MAX_SEARCHED = 2**17
_FINALISTS, _EXACT_FINALISTS = 6, 3
_HEAT = Plan(precision=0.12, most_steps=60_000)
_FINAL = Plan(precision=0.045, most_steps=240_000)
_BASELINE = Plan(precision=0.06, most_steps=240_000)


@dataclass(frozen=True)
class Outcome:
    """`winner` is a trial's number. `verified` says how far its exactness was checked."""

    winner: int | None
    verified: str
    comparison: list[Row]
    finalists: list[Row]


def choose_finalists(trials: Sequence[Trial], setting: Setting) -> list[Trial]:
    """The best baseline, the best few at exact values, and the best of different structures."""
    ranked = sorted(trials, key=lambda trial: setting.score(trial.row))
    baseline = [trial for trial in ranked if trial.stage == "baseline"][:1]
    ranked = _distinct(ranked, [trial.algorithm(setting) for trial in ranked])
    exact = [trial for trial in ranked if not tuned_values(trial.point)][:_EXACT_FINALISTS]
    varied = _distinct(ranked, [_structure(trial, setting) for trial in ranked])
    chosen = baseline + exact + varied
    return _distinct(chosen, [trial.algorithm(setting) for trial in chosen])[:_FINALISTS]


def _structure(trial: Trial, setting: Setting) -> object:
    return [
        (rule.name, [(layer.features, layer.member) for layer in getattr(rule, "layers", ())])
        for rule in trial.algorithm(setting).moves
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
        larger = setting.family.larger()
        fits = larger and build_model(larger).n_spins <= MAX_SEARCHED
        self._large = larger if larger and fits else setting.family
        self._rows: dict[int, Row] = {}

    def run(self) -> Outcome:
        setting = self._setting
        waiting = [
            self._measure(setting.family, *each, _BASELINE) for each in setting.baselines.items()
        ]
        baselines = self._gather("baselines", waiting)
        candidates = [trial for trial in self._trials if trial.row["status"] == "ok"]
        # Fast but wrong trials may fill the finals; those behind them then get their turn.
        while finalists := choose_finalists(candidates, setting):
            self._race(finalists)
            out = [trial for trial in finalists if self._rows[trial.number]["status"] != "ok"]
            if trial := self._pick(finalists):
                row, verified = self._confirm(trial, baselines)
                if row["status"] == "ok":
                    return Outcome(
                        trial.number, verified, [row, *baselines], [*self._rows.values()]
                    )
                self._rows[trial.number] |= {"status": row["status"], "note": row["note"]}
                out = (
                    [trial, *self._relatives(trial, candidates)]
                    if row["status"] == "failed"
                    else [trial]
                )
            candidates = [each for each in candidates if each not in out]
        return Outcome(None, "unverified", baselines, [*self._rows.values()])

    def _relatives(self, trial: Trial, candidates: list[Trial]) -> list[Trial]:
        """What fails verify is likely to be wrong at other values too, perhaps by less."""
        wrong = _structure(trial, self._setting)
        return [
            t for t in candidates if t.stage != "baseline" and _structure(t, self._setting) == wrong
        ]

    def _race(self, finalists: list[Trial]) -> None:
        """A short heat for all, then a longer run for those that it cannot tell from the best."""
        new = [trial for trial in finalists if trial.number not in self._rows]
        self._remeasure("heats", [(trial, _HEAT) for trial in new])
        close = self._level_with_best(finalists, errors=2, statuses=("ok", "too-short"))
        if len(close) == 1 and self._rows[close[0].number]["status"] == "ok":
            return
        for leader in close[:1]:
            value, error = self._objective(leader)
            chasing = replace(_FINAL, cutoff=(self._setting.objective, value + error), patient=True)
            self._remeasure(
                "finalists", [(t, _FINAL if t is leader else chasing) for t in close if t in new]
            )

    def _remeasure(self, stage: str, entries: list[tuple[Trial, Plan]]) -> None:
        waiting = [
            self._measure(self._large, _label(trial), trial.algorithm(self._setting), plan)
            for trial, plan in entries
        ]
        for (trial, _), row in zip(entries, self._gather(stage, waiting), strict=True):
            known = [r for r in self._rows.values() if r["algorithm"] in self._setting.baselines]
            self._rows[trial.number] = checked(row, [] if trial.stage == "baseline" else known)
            self._rows[trial.number]["trial"] = trial.number

    def _objective(self, trial: Trial) -> tuple[float, float]:
        row, column = self._rows[trial.number], COLUMN[self._setting.objective]
        return row[column], row[f"{column}_err"]

    def _level_with_best(
        self, trials: list[Trial], errors: float, statuses: Sequence[str]
    ) -> list[Trial]:
        """The best that is `ok`, if any is, and then those that may be no slower."""
        status = {trial.number: self._rows[trial.number]["status"] for trial in trials}
        ranked = [trial for trial in trials if status[trial.number] in statuses]
        ranked.sort(key=lambda trial: (status[trial.number] != "ok", self._objective(trial)))
        values = [*map(self._objective, ranked)]
        return [
            trial
            for trial, (value, error) in zip(ranked, values, strict=True)
            if value - values[0][0] <= errors * math.hypot(error, values[0][1])
        ]

    def _pick(self, finalists: list[Trial]) -> Trial | None:
        """The best; among ties the cheaper, and then the simpler."""

        def preference(trial: Trial) -> tuple[float, int, int]:
            moves = trial.algorithm(self._setting).moves
            settings = sum(len(rule.model_dump(exclude_defaults=True)) for rule in moves)
            return self._rows[trial.number]["cost"], tuned_values(trial.point), settings

        ties = self._level_with_best(finalists, errors=1, statuses=("ok",))
        return min(ties, key=preference, default=None)

    def _confirm(self, trial: Trial, baselines: list[Row]) -> tuple[Row, str]:
        """The winner's row, from random numbers that had no part in choosing it."""
        family, algorithm = self._setting.family, trial.algorithm(self._setting)
        verdict = self._pool.submit(_verify_safely, self._job(family, "best", algorithm, Plan()))
        waiting = [self._measure(family, "best", algorithm, _FINAL)]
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
        return self._setting.job(family, label, algorithm, stream, plan)

    def _measure(
        self, family: ModelFamily, label: str, algorithm: Algorithm | NamedAlgorithm, plan: Plan
    ) -> Future[Row]:
        return self._pool.submit(measure_safely, self._job(family, label, algorithm, plan))

    def _gather(self, stage: str, waiting: list[Future[Row]]) -> list[Row]:
        rows: list[Row] = []
        for future in waiting:
            self._progress(stage, len(rows), len(waiting))
            rows.append(future.result())
            self._progress(stage, len(rows), len(waiting))
        return rows


def _verify_safely(job: Job) -> list[Row]:
    try:
        return verify_job(job)
    except Exception as error:
        return [{"check": "verify", "status": "failed", "note": f"{type(error).__name__}: {error}"}]


def _label(trial: Trial) -> str:
    return trial.row["algorithm"] if trial.stage == "baseline" else f"trial {trial.number}"
