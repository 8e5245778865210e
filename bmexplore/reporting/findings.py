"""What a study found, as tables. Reading them needs neither the model nor its plugins."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from bmexplore.reporting.frames import measurements_frame
from bmexplore.study.context import OBJECTIVE_COLUMNS
from bmexplore.study.diagnosis import ClusterSizes, Diagnosis
from bmexplore.study.outcome import Finalist, Outcome, Winner
from bmexplore.study.outcome_storage import load_outcome
from bmexplore.study.repeat_command import RepeatCommand, load_repeat_command
from bmexplore.study.space import MAX_LAYERS
from bmexplore.study.trials import Trial, finished_trials

#: The subfolder of a study that holds an algorithm file for each finalist.
FINALISTS_FOLDER = "finalists"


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
    def fastest(self) -> Winner | None:
        return None if self.outcome is None else self.outcome.fastest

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
        finalists=_finalists_frame(outcome),
        # The winner's row comes first, and its ablations stand between it and the other rows.
        diagnostics=_diagnoses_frame(comparison[:1] + ablations + comparison[1:]),
        scaling=_diagnoses_frame(comparison + larger_sizes),
        trials=_trials_frame(trials),
    )


def file_of(finalist: Finalist) -> str:
    """Return the finalist's algorithm file within the folder, or nothing if it has none."""
    return f"{FINALISTS_FOLDER}/trial-{finalist.trial}.toml" if finalist.moves else ""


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


def _finalists_frame(outcome: Outcome | None) -> pd.DataFrame:
    finalists = outcome.finalists if outcome else []
    answers = outcome.answers if outcome else {}

    def labels_of(finalist: Finalist) -> str:
        labels = [label for label, answer in answers.items() if answer.trial == finalist.trial]
        return " and ".join(labels)

    measurements = [finalist.measurement for finalist in finalists]
    finalist_columns: dict[str, Sequence[Any]] = {
        "trial": [finalist.trial for finalist in finalists],
        "answer": [labels_of(finalist) for finalist in finalists],
        "algorithm_file": [file_of(finalist) for finalist in finalists],
        "description": [finalist.description for finalist in finalists],
    }
    return measurements_frame(measurements, finalist_columns)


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
    points = pd.DataFrame([trial.point for trial in trials])
    # The choices of a rule come before those of its layers, whichever trial came first.
    layer_prefixes = tuple(f"layer{number + 1}." for number in range(MAX_LAYERS))
    first_point = next((trial.point for trial in trials if trial.point), {})
    leading = [name for name in first_point if not name.startswith(layer_prefixes)]
    points = points[[*leading, *points.columns.drop(leading)]]
    return results.join(points.add_prefix("param."))
