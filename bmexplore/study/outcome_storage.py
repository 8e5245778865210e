"""Where a study keeps its outcome.

An outcome can be large, because it holds pictures, curves and perhaps a fitted winner's weights.
On MySQL, an attribute of an optuna study holds only 65,535 bytes. So the outcome is a file in the
study's folder, and the study's attribute "outcome" only says that this file is ready. In a study of
format 1, that attribute holds the outcome itself.
"""

import json
import logging
from pathlib import Path

import optuna

from bmexplore.errors import InputError
from bmexplore.storage.formats import FOLDER_FORMAT, read_json
from bmexplore.storage.writing import write_text
from bmexplore.study.outcome import Outcome

_log = logging.getLogger("bmexplore")

OUTCOME_FILE = "outcome.json"


def store_outcome(study: optuna.Study, folder: Path, outcome: Outcome, trials_asked: int) -> None:
    """Store the outcome, in place of any that the study had.

    The outcome follows fewer trials than were asked for if the search ran out of new algorithms.
    """
    # The file is whole before the study points to it, so a kill leaves no half of an outcome.
    write_text(folder / OUTCOME_FILE, json.dumps({"format": FOLDER_FORMAT, **outcome.to_json()}))
    attribute = {"trials": outcome.trial_count, "asked": trials_asked, "kept in": OUTCOME_FILE}
    study.set_user_attr("outcome", attribute)


def is_finished(study: optuna.Study, folder: Path, trial_count: int, trials_asked: int) -> bool:
    """Return whether the study, which holds `trial_count` trials, has the outcome asked for."""
    asked_before = study.user_attrs.get("outcome", {}).get("asked", trial_count)
    if trials_asked > max(trial_count, asked_before):
        return False
    return load_outcome(study, folder, trial_count) is not None


def load_outcome(study: optuna.Study, folder: Path, trial_count: int) -> Outcome | None:
    """Return the outcome that followed `trial_count` trials, or None if the study has none."""
    attribute = study.user_attrs.get("outcome")
    if attribute is None or attribute["trials"] != trial_count:
        return None
    if "kept in" not in attribute:
        return Outcome.from_json(attribute)

    path = folder / OUTCOME_FILE
    if not path.exists():
        _log.warning(
            "%s is missing, so the study is unfinished until the same search measures its best "
            "candidates again",
            path,
        )
        return None
    try:
        outcome = Outcome.from_json(read_json(path))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error!r}); remove it and repeat the search, which keeps its "
            "trials and measures the best candidates again"
        ) from None
    # The file is of another time than the database if only one of them came from a backup.
    return outcome if outcome.trial_count == trial_count else None


def trials_at_last_outcome(study: optuna.Study) -> int:
    """Return how many trials the study had when it was last finished, or 0 if it never was."""
    return int(study.user_attrs.get("outcome", {}).get("trials", 0))
