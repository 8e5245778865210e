"""Where a study keeps its outcome."""

from pathlib import Path

import optuna

from bmexplore.study.outcome import Outcome


def store_outcome(study: optuna.Study, folder: Path, outcome: Outcome) -> None:
    """Store the outcome, in place of any that the study had."""
    study.set_user_attr("outcome", outcome.to_json())


def load_outcome(study: optuna.Study, folder: Path, trial_count: int) -> Outcome | None:
    """Return the outcome that followed `trial_count` trials, or None if the study has none."""
    if trials_at_last_outcome(study) != trial_count or "outcome" not in study.user_attrs:
        return None
    return Outcome.from_json(study.user_attrs["outcome"])


def trials_at_last_outcome(study: optuna.Study) -> int:
    """Return how many trials the study had when it was last finished, or 0 if it never was."""
    return int(study.user_attrs.get("outcome", {}).get("trials", 0))
