"""What a study found, as tables and in words. Neither needs the model or its plugins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from bmexplore.reporting.frames import measurements_frame
from bmexplore.reporting.numbers import with_error
from bmexplore.sampling.disputes import DISPUTED
from bmexplore.study.context import OBJECTIVE_COLUMNS
from bmexplore.study.diagnosis import ClusterSizes, Diagnosis
from bmexplore.study.outcome import Finalist, Outcome, Winner
from bmexplore.study.outcome_storage import load_outcome
from bmexplore.study.repeat_command import RepeatCommand, load_repeat_command
from bmexplore.study.trials import Trial, finished_trials

_VERIFIED = {
    "enumeration": "It passed verify against exact enumeration of a small instance.",
    "baselines": "Its means agree with the baselines'; no small instance could be enumerated.",
    "unverified": "It is UNVERIFIED: it has no small instance, and no other ok baseline agrees.",
}
_DISPUTE = "WARNING: rows that are ok disagree on a mean, so one is stuck; see their notes."
#: The verdict names a finalist that needs this many times less CPU time than the winner.
_NOTABLE_SAVING = 1.5


@dataclass(frozen=True, eq=False)
class Findings:
    """A study's results. `SearchResult` describes `about` and the tables.

    An unfinished study has no `outcome`, and only its table of `trials` has rows.
    """

    folder: Path
    about: dict[str, Any]
    outcome: Outcome | None
    repeat_command: RepeatCommand
    comparison: pd.DataFrame
    finalists: pd.DataFrame
    diagnostics: pd.DataFrame
    scaling: pd.DataFrame
    trials: pd.DataFrame

    @property
    def winner(self) -> Winner | None:
        return None if self.outcome is None else self.outcome.winner

    @property
    def objective_column(self) -> str:
        """The column that the search minimised."""
        return OBJECTIVE_COLUMNS[self.about["objective"]]


def findings_of(study: optuna.Study, folder: Path) -> Findings:
    """Read the results of the study whose folder is `folder`, and return them."""
    trials = finished_trials(study)
    outcome = load_outcome(study, folder, len(trials))
    comparison = list(outcome.comparison) if outcome else []
    ablations = list(outcome.ablations) if outcome else []
    larger_sizes = list(outcome.larger_sizes) if outcome else []
    return Findings(
        folder=folder,
        about=_about(study, len(trials), outcome),
        outcome=outcome,
        repeat_command=load_repeat_command(study, len(trials)),
        comparison=measurements_frame([each.measurement for each in comparison]),
        finalists=_finalists_frame(outcome.finalists if outcome else []),
        # The winner's row comes first, and its ablations stand between it and the baselines.
        diagnostics=_diagnoses_frame(comparison[:1] + ablations + comparison[1:]),
        scaling=_diagnoses_frame(comparison + larger_sizes),
        trials=_trials_frame(trials),
    )


def speed_ratios(table: pd.DataFrame, column: str) -> list[str]:
    """Return each row's value divided by the first row's, as text with its error.

    The text is a dash unless both rows are `ok`.
    """
    first, *others = table.to_dict("records")
    error_column = f"{column}_err"
    ratios = ["1"]
    for row in others:
        if row["status"] == "ok" and first["status"] == "ok":
            ratio = row[column] / first[column]
            relative_error = math.hypot(
                row[error_column] / row[column], first[error_column] / first[column]
            )
            ratios.append(with_error(ratio, ratio * relative_error))
        else:
            ratios.append("-")
    return ratios


def verdict(found: Findings) -> list[str]:
    """Return a few sentences that say what won, by how much, and how far it can be trusted."""
    if found.outcome is None:
        return [
            f"The study is unfinished, with {len(found.trials)} trials; its search continues it."
        ]
    winner = found.outcome.winner
    if winner is None:
        return ["No algorithm came out ok and exact; the notes in the tables say why."]

    sentences = [f"The winner: {winner.description}"]
    if winner.baseline:
        sentences.append(f"That is the baseline {winner.baseline}; no trial beat it.")
    gains = _gains_over_baselines(found, winner)
    if gains:
        sentences.append(f"Gain in {found.objective_column}: {', '.join(gains)}.")
    sentences.append(_VERIFIED[found.outcome.verified])
    if found.comparison["note"].str.startswith(DISPUTED).any():
        sentences.append(_DISPUTE)
    if found.about["objective"] == "sweeps":
        sentences += _advice_on_cpu_time(found.outcome.finalists, winner)
    return sentences


def _gains_over_baselines(found: Findings, winner: Winner) -> list[str]:
    ratios = speed_ratios(found.comparison, found.objective_column)
    names = list(found.comparison["algorithm"])
    return [
        f"{ratio} over {name}"
        for ratio, name in zip(ratios[1:], names[1:], strict=True)
        if ratio != "-" and name != winner.baseline
    ]


def _advice_on_cpu_time(finalists: Sequence[Finalist], winner: Winner) -> list[str]:
    """Return a sentence if another finalist needs much less CPU time than the winner.

    One update's sweep can take much more time than another's, so the lowest τ may not be fastest.
    """
    seconds = {
        finalist.trial: finalist.measurement.seconds_per_sample.value
        for finalist in finalists
        if finalist.measurement.is_ok
    }
    fastest = min(seconds, key=lambda trial: seconds[trial])
    saving = seconds[winner.trial] / seconds[fastest]
    if saving < _NOTABLE_SAVING:
        return []
    return [
        f"In CPU time, finalist trial {fastest} is about {saving:.2g} times faster; "
        "the objective seconds searches for that."
    ]


def _about(study: optuna.Study, trial_count: int, outcome: Outcome | None) -> dict[str, Any]:
    definition = study.user_attrs["definition"]
    about = {
        key: definition[key] for key in ("model", "parameters", "objective", "without", "seed")
    }
    about["trials"] = trial_count
    about["verified"] = outcome.verified if outcome else None
    about["trial"] = outcome.winner.trial if outcome and outcome.winner else None
    about.update(study.user_attrs["versions"])
    return about


def _finalists_frame(finalists: Sequence[Finalist]) -> pd.DataFrame:
    measurements = [finalist.measurement for finalist in finalists]
    return measurements_frame(measurements, {"trial": [finalist.trial for finalist in finalists]})


def _diagnoses_frame(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    cluster_columns = {
        name: [each.clusters.as_columns()[name] for each in diagnoses]
        for name in ClusterSizes().as_columns()
    }
    return measurements_frame([each.measurement for each in diagnoses], cluster_columns)


def _trials_frame(trials: Sequence[Trial]) -> pd.DataFrame:
    trial_columns: dict[str, Sequence[Any]] = {
        "trial": [trial.number for trial in trials],
        "stage": [trial.stage for trial in trials],
        "description": [trial.description for trial in trials],
    }
    results = measurements_frame([trial.measurement for trial in trials], trial_columns)
    points = pd.DataFrame([trial.point for trial in trials]).add_prefix("param.")
    return results.join(points)
