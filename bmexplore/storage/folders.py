"""Folders that hold resumable work: their lock, and the definition that they must match."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.model.model import log_weights
from bmexplore.model.object_model import ObjectModel
from bmexplore.storage.files import check_format


def fresh_seed() -> int:
    return secrets.randbelow(2**31)


@contextmanager
def claimed(folder: Path, what: str, *marks: str) -> Iterator[None]:
    """Lock a folder that is new, is empty, or has one of the files that mark it as `what`'s."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if names and not names & {*marks}:
            raise InputError(f"{folder} holds files but no {what}; choose another folder")
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another {what} is running in {folder}") from None
    except OSError as error:
        raise InputError(f"cannot use {folder} for a {what}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def model_definition(family: ModelFamily) -> dict[str, Any]:
    """A file is known by its name and its content, so that it can be moved with its results."""
    files = {key: value.name for key, value in family if isinstance(value, Path)}
    definition: dict[str, Any] = {
        "model": family.name,
        "parameters": resolved_parameters(family) | files,
    }
    if files or isinstance(family, ObjectModel):
        definition["fingerprint"] = _fingerprint(family)
    return definition


def _fingerprint(family: ModelFamily) -> str:
    """The energies of a few fixed states. numpy keeps this generator's stream for good."""
    model = build_model(family)
    spins = 1 - 2 * np.random.RandomState(0).randint(2, size=(model.n_spins, 8)).astype(np.int8)
    energies = model.constant - log_weights(model, spins.T) / model.beta
    return f"{model.n_spins} spins, {np.abs(energies) @ np.sqrt(np.arange(2, 10)):.9g}"


def require_same(
    stored: Mapping[str, Any], asked: Mapping[str, Any], where: Path, what: str
) -> None:
    check_format(stored.get("format"), where)
    for key, value in asked.items():
        if stored.get(key) != value:
            difference = _difference(key, stored.get(key), value)
            raise InputError(
                f"{where} holds another {what}, with {difference}; choose another folder"
            )


def _difference(key: str, held: Any, asked: Any) -> str:
    if isinstance(held, dict) and isinstance(asked, dict):
        key = next(name for name in {**held, **asked} if held.get(name) != asked.get(name))
        return _difference(key, held.get(key), asked.get(key))
    if isinstance(held, list) and isinstance(asked, list):
        if all(isinstance(name, str) for name in held + asked):
            for words, names in (
                ("that include", {*held} - {*asked}),
                ("that lack", {*asked} - {*held}),
            ):
                if names:
                    return f"{key} {words} {', '.join(sorted(names))}"
        elif len(held) != len(asked):
            return f"{len(held)} {key}, not {len(asked)}"
        else:
            return _difference(
                key, *next((a, b) for a, b in zip(held, asked, strict=True) if a != b)
            )
    return f"{key} = {held}, not {asked}"
