"""What a study found, as tables and in words. It needs neither the model nor its plugins."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from bmexplore.reporting.frames import results_frame
from bmexplore.reporting.tables import with_error
from bmexplore.sampling.clusters import CLUSTER_COLUMNS
from bmexplore.sampling.summary import DISPUTED, Row, restored
from bmexplore.study.trials import COLUMN, finished_trials

_VERIFIED = {
    "enumeration": "It passed verify against exact enumeration of a small instance.",
    "baselines": "Its means agree with the baselines'; no small instance could be enumerated.",
    "unverified": "It is UNVERIFIED: it has no small instance, and no other ok baseline agrees.",
}
_DISPUTE = "WARNING: rows that are ok disagree on a mean, so one is stuck; see their notes."


@dataclass(frozen=True, eq=False)
class Findings:
    folder: Path
    finished: bool
    about: dict[str, Any]
    description: str
    baseline: str  # the winner's name, if it is one
    moves: str  # as TOML
    recipe: list[str]
    comparison: pd.DataFrame
    finalists: pd.DataFrame
    diagnostics: pd.DataFrame
    scaling: pd.DataFrame
    trials: pd.DataFrame
    curves: dict[str, Any]  # for each row of the comparison, lags and ρ
    picture: Row  # the winner's row at the largest size that is `ok`

    @property
    def column(self) -> str:
        return COLUMN[self.about["objective"]]


def findings_of(study: optuna.Study, folder: Path) -> Findings:
    notes, trials = study.user_attrs, finished_trials(study)
    outcome = notes.get("outcome", {})
    outcome = outcome if outcome.get("trials") == len(trials) else {}
    comparison, finalists, parts, scaling = (
        [*map(restored, outcome.get(key, ()))]
        for key in ("comparison", "finalists", "parts", "scaling")
    )
    keys = ("model", "parameters", "objective", "without", "seed")
    about = {key: notes["definition"][key] for key in keys} | {"trials": len(trials)}
    about |= {"verified": outcome.get("verified"), "trial": outcome.get("winner")}
    rows = [
        trial.row | {"trial": trial.number, "stage": trial.stage, "description": trial.description}
        for trial in trials
    ]
    points = pd.DataFrame([trial.point for trial in trials]).add_prefix("param.")
    pictured = [row for row in comparison + scaling if "_picture" in row and row["status"] == "ok"]
    return Findings(
        folder=folder,
        finished=bool(outcome),
        about=about | notes["versions"],
        description=outcome.get("description", ""),
        baseline=outcome.get("baseline", ""),
        moves=outcome.get("moves", ""),
        recipe=outcome.get("recipe", []),
        comparison=results_frame(comparison),
        finalists=results_frame(finalists, ["trial"]),
        diagnostics=results_frame(comparison[:1] + parts + comparison[1:], CLUSTER_COLUMNS),
        scaling=results_frame(comparison + scaling, CLUSTER_COLUMNS),
        trials=results_frame(rows, ["trial", "stage", "description"]).join(points),
        curves={row["algorithm"]: row["_curve"] for row in comparison if row.get("_curve")},
        picture=pictured[-1] if pictured else {},
    )


def ratios(frame: pd.DataFrame, column: str) -> list[str]:
    """Each row's value over the first's, where both are `ok`."""
    best, *others = frame.to_dict("records")

    def ratio(row: Any) -> str:
        if not row["status"] == best["status"] == "ok":
            return "-"
        value = row[column] / best[column]
        error = math.hypot(*(each[f"{column}_err"] / each[column] for each in (row, best)))
        return with_error(value, value * error)

    return ["1", *map(ratio, others)]


def verdict(found: Findings) -> list[str]:
    if not found.finished:
        return [
            f"The study is unfinished, with {len(found.trials)} trials; its search continues it."
        ]
    if not found.moves:
        return ["No algorithm came out ok and exact; the notes in the tables say why."]
    gains = zip(ratios(found.comparison, found.column), found.comparison["algorithm"], strict=True)
    known = [
        f"{ratio} over {name}"
        for ratio, name in [*gains][1:]
        if ratio != "-" and name != found.baseline
    ]
    return [
        f"The winner: {found.description}",
        *[f"That is the baseline {found.baseline}; no trial beat it."] * bool(found.baseline),
        *[f"Gain in {found.column}: {', '.join(known)}."] * bool(known),
        _VERIFIED[found.about["verified"]],
        *[_DISPUTE] * bool(found.comparison["note"].str.startswith(DISPUTED).any()),
        *_cheaper(found),
    ]


def _cheaper(found: Findings) -> list[str]:
    """Sweeps differ in price, so the winner in sweeps need not be the winner on the clock."""
    ok = found.finalists[found.finalists["status"] == "ok"]
    seconds = ok.set_index("trial")["seconds_per_sample"]
    ratio = seconds[found.about["trial"]] / seconds.min()
    if found.about["objective"] == "seconds" or ratio < 1.5:
        return []
    return [
        f"In CPU time, finalist trial {seconds.idxmin()} is about {ratio:.2g} times faster; "
        "the objective seconds searches for that."
    ]
