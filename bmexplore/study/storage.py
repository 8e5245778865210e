"""A study's folder, and the optuna study in it."""

import importlib.metadata
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock
import optuna
import sqlalchemy

from bmexplore.errors import InputError
from bmexplore.registry import Registry
from bmexplore.study.files import FORMAT, check_format

DATABASE, _LOCK = "study.db", ".lock"
RESULT_FILES = ("trials.csv", "finalists.csv", "comparison.csv", "best.toml", "report.html")
_STUDY_NAME = "bmexplore"


def fresh_seed() -> int:
    return secrets.randbelow(2**31)


def versions(registry: Registry) -> dict[str, Any]:
    packages = ("bmexplore", "numpy", "numba", "optuna", "scipy")
    return {
        "packages": {name: importlib.metadata.version(name) for name in packages},
        "plugins": sorted(set(registry.sources.values())),
    }


@contextmanager
def open_study(
    folder: Path, definition: Mapping[str, Any], seed: int | None, registry: Registry
) -> Iterator[optuna.Study]:
    """A new study, or the one in `folder` if it has this definition. Nothing else is touched."""
    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if {*folder.iterdir()} - {folder / _LOCK} and not (folder / DATABASE).exists():
                raise InputError(f"{folder} holds files but no study; choose another folder")
            stack.enter_context(filelock.FileLock(folder / _LOCK, timeout=0))
            url = sqlalchemy.URL.create("sqlite", database=str(folder / DATABASE))
            storage = optuna.storages.RDBStorage(url.render_as_string())
        except filelock.Timeout:
            raise InputError(f"another search is running in {folder}") from None
        except (OSError, sqlalchemy.exc.DatabaseError) as error:
            reason = getattr(error, "strerror", None) or getattr(error, "orig", error)
            raise InputError(f"cannot use {folder} for a study: {reason}") from None
        stack.callback(storage.engine.dispose)
        if set(optuna.get_all_study_names(storage)) - {_STUDY_NAME}:
            raise InputError(f"{folder / DATABASE} is not a bmexplore study; choose another folder")
        study = optuna.create_study(storage=storage, study_name=_STUDY_NAME, load_if_exists=True)
        if "definition" not in study.user_attrs:
            new = {"format": FORMAT, **definition, "seed": fresh_seed() if seed is None else seed}
            study.set_user_attr("versions", versions(registry))
            study.set_user_attr("definition", new)
        stored = study.user_attrs["definition"]
        check_format(stored["format"], folder)
        for key, value in {**definition, "seed": stored["seed"] if seed is None else seed}.items():
            if stored.get(key) != value:
                raise InputError(
                    f"{folder} holds another study, with {key} = {stored.get(key)}, not {value}; "
                    "choose another folder"
                )
        yield study


def set_aside(folder: Path, name: str) -> None:
    """Move the results of a study that has since been extended into a folder of their own."""
    (folder / name).mkdir(exist_ok=True)
    for file in RESULT_FILES:
        if (folder / file).exists():
            (folder / file).rename(folder / name / file)
