"""Folders that hold resumable work: their lock, and the definition that they must match.

A definition is a dict of plain values that says what work a folder holds: its models, its options
and its seed. The folder is continued only by a command that has the same definition.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily, resolved_parameters
from bmexplore.plugin_files import is_built_in_module


def fresh_seed() -> int:
    """Return a random seed, for a command that was given none."""
    return secrets.randbelow(2**31)


@contextmanager
def claimed(folder: Path, what: str, *marks: str) -> Iterator[None]:
    """Lock a folder for `what`, which is "study" or "comparison", and make the folder if need be.

    A folder that holds files is refused, unless one of them has a name in `marks`.
    """
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if names and names.isdisjoint(marks):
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
    """Return a model's name and parameters, as a definition holds them.

    A file is given by its name alone, so that it can be moved. Fingerprints cover its content.
    """
    file_names = {key: value.name for key, value in family if isinstance(value, Path)}
    return {"model": family.name, "parameters": resolved_parameters(family) | file_names}


def updated_model_definition(stored: Mapping[str, Any], family: ModelFamily) -> dict[str, Any]:
    """Return a stored model's definition as today's bmexplore would have written it.

    An upgrade may have added a parameter to a built-in model. The stored model then had that
    parameter's default.
    """
    parameters = dict(stored["parameters"])
    for base in type(family).__mro__:
        if not issubclass(base, ModelFamily) or not is_built_in_module(base.__module__):
            continue
        for key, value in resolved_parameters(family).items():
            field = base.model_fields.get(key)
            if field and getattr(family, key) == field.get_default(call_default_factory=True):
                parameters.setdefault(key, value)
    return {"model": stored["model"], "parameters": parameters}


def require_same(
    stored: Mapping[str, Any], asked: Mapping[str, Any], folder: Path, what: str
) -> None:
    """Raise an InputError that names the first key of `asked` whose stored value is different."""
    for key, value in asked.items():
        if stored.get(key) != value:
            difference = _difference(key, stored.get(key), value)
            raise InputError(
                f"{folder} holds another {what}, with {difference}; choose another folder"
            )


def _difference(key: str, stored: Any, asked: Any) -> str:
    """Describe the innermost place where two unequal values differ, such as "L = 4, not 6"."""
    if isinstance(stored, dict) and isinstance(asked, dict):
        for name in stored | asked:
            if stored.get(name) != asked.get(name):
                return _difference(name, stored.get(name), asked.get(name))
    if isinstance(stored, list) and isinstance(asked, list):
        if all(isinstance(item, str) for item in stored + asked):
            return _difference_of_names(key, stored, asked)
        if len(stored) != len(asked):
            return f"{len(stored)} {key}, not {len(asked)}"
        for stored_item, asked_item in zip(stored, asked, strict=True):
            if stored_item != asked_item:
                return _difference(key, stored_item, asked_item)
    return f"{key} = {stored}, not {asked}"


def _difference_of_names(key: str, stored: list[str], asked: list[str]) -> str:
    if only_stored := set(stored) - set(asked):
        return f"{key} that include {', '.join(sorted(only_stored))}"
    if only_asked := set(asked) - set(stored):
        return f"{key} that lack {', '.join(sorted(only_asked))}"
    return f"{key} = {stored}, not {asked}"
