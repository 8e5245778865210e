"""The finals: the best trial is the luckiest, so the finalists are measured again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bmexplore.execution.jobs import Job, measure, verify_job
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row, disagreement, with_disputes
from bmexplore.study.bench import Bench
from bmexplore.study.space import tuned_values
from bmexplore.study.trials import COLUMN, Setting, Trial, checked, row_of

#: In a larger model, a run's budget ends before even a fast update can be `ok`.
MAX_SEARCHED = 2**17
_FINALISTS, _EXACT_FINALISTS = 6, 3
_HEAT = Plan(precision=0.12)
_FINAL = Plan(precision=0.045, most_steps=240_000)
_BASELINE = Plan(precision=0.06)
#: Where nothing is `ok` within those, the finals are run again with this many steps.
_LONG_STEPS = 2**21
_WRONG = ("failed", "biased", "not-applicable")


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

    def __init__(self, trials: Sequence[Trial], bench: Bench) -> None:
        self._trials, self._bench, self._setting = trials, bench, bench.setting
        self._rows: dict[int, Row] = {}
        self._wrong: list[Trial] = []

    def run(self) -> Outcome:
        family, score = self._setting.family, self._setting.score
        larger = family.larger()
        fits = larger and build_model(larger).n_spins <= MAX_SEARCHED
        ok = [trial for trial in self._trials if trial.row["status"] == "ok"]
        if ok:
            outcome = self._contest(ok, larger if larger and fits else family, _FINAL.most_steps)
            if outcome.winner is not None:
                return outcome
        # A hard model: the most promising get much longer runs, at the size asked for.
        slow = [t for t in self._trials if t.row["status"] in ("ok", "too-short")]
        slow = [t for t in slow if t not in self._wrong and score(t.row) < math.inf]
        self._rows = {number: row for number, row in self._rows.items() if row["status"] in _WRONG}
        return self._contest(choose_finalists(slow, self._setting), family, _LONG_STEPS)

    def _contest(self, candidates: list[Trial], family: ModelFamily, steps: int) -> Outcome:
        setting = self._setting
        self._family, self._final = family, replace(_FINAL, most_steps=steps)
        plan = replace(_BASELINE, most_steps=steps)
        entries = [(setting.family, *each, plan) for each in setting.baselines.items()]
        baselines = self._bench.measure("baselines", entries)
        # A baseline that was too slow for a trial's budget may yet be the best.
        proven = [row["algorithm"] for row in baselines if row["status"] == "ok"]
        late = [t for t in self._trials if t.stage == "baseline" and t.row["algorithm"] in proven]
        candidates = candidates + [trial for trial in late if trial not in candidates]
        # Fast but wrong trials may fill the finals; those behind them then get their turn.
        while finalists := choose_finalists(candidates, setting):
            self._race(finalists)
            out = [trial for trial in finalists if self._rows[trial.number]["status"] != "ok"]
            if trial := self._pick(finalists):
                row, verified = self._confirm(trial, baselines)
                if row["status"] == "ok":
                    rows = with_disputes([row, *baselines])
                    return Outcome(trial.number, verified, rows, [*self._rows.values()])
                self._rows[trial.number] |= {"status": row["status"], "note": row["note"]}
                out = [trial, *self._relatives(trial, candidates) * (row["status"] == "failed")]
            elif not any(self._rows[each.number]["status"] in _WRONG for each in out):
                break
            excused = [number for number, row in self._rows.items() if row["status"] not in _WRONG]
            self._wrong += [each for each in out if each.number not in excused]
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
        heat = replace(_HEAT, most_steps=self._final.most_steps // 4)
        self._remeasure("heats", [(trial, heat) for trial in new])
        close = self._level_with_best(finalists, errors=2, statuses=("ok", "too-short"))
        if len(close) == 1 and self._rows[close[0].number]["status"] == "ok":
            return
        for leader in close[:1]:
            value, error = self._objective(leader)
            final = self._final
            chasing = replace(final, cutoff=(self._setting.objective, value + error), patient=True)
            self._remeasure(
                "finalists", [(t, final if t is leader else chasing) for t in close if t in new]
            )

    def _remeasure(self, stage: str, entries: list[tuple[Trial, Plan]]) -> None:
        runs = [(self._family, _label(t), t.algorithm(self._setting), plan) for t, plan in entries]
        for (trial, _), row in zip(entries, self._bench.measure(stage, runs, measure), strict=True):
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
        """The winner's row, from random numbers that had no part in ranking it."""
        family, algorithm = self._setting.family, trial.algorithm(self._setting)
        entry = (family, "best", algorithm, self._final)
        waiting = self._bench.submit(_verdict, entry)
        # Two figures for one algorithm would read as a gain or a loss.
        own = [b | {"algorithm": "best"} for b in baselines if b["algorithm"] == _label(trial)]
        rows = own or self._bench.measure("verifying the winner", [entry])
        row = checked(rows[0], [] if own else baselines)
        verdict = row_of(waiting, "best")
        if verdict["status"] == "failed":
            return row | {"status": "failed", "note": verdict["note"]}, ""
        column = COLUMN[self._setting.objective]
        others = [b for b in baselines if b["algorithm"] != _label(trial)]
        rivals = [
            b for b in others if b["status"] == row["status"] == "ok" and not disagreement(row, b)
        ]
        for rival in rivals:
            if row[column] - rival[column] > math.hypot(
                row[f"{column}_err"], rival[f"{column}_err"]
            ):
                note = f"at the size asked for, {rival['algorithm']} is faster"
                return row | {"status": "beaten", "note": note}, ""
        if verdict["status"] == "passed":
            return row, "enumeration"
        return row, "baselines" if rivals else "unverified"


def _verdict(job: Job) -> Row:
    """The first check that failed, or else any."""
    check = min(verify_job(job), key=lambda each: each["status"] != "failed")
    return check | {"note": f"{check['check']}: {check['note']}"}


def _label(trial: Trial) -> str:
    return trial.row["algorithm"] if trial.stage == "baseline" else f"trial {trial.number}"
