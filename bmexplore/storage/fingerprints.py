"""Noticing that a model, a plugin or a data file was edited since a folder's work began.

A folder's definition names its model and its algorithms, but the same names can come to mean
something else. So a folder also stores fingerprints of whatever the user can edit.
"""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bmexplore.errors import InputError
from bmexplore.hookspecs import class_of, kind_of
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import Model
from bmexplore.model.object_model import ObjectModel
from bmexplore.model.user_observables import AnyObservable, Observable
from bmexplore.parameters import Plugin
from bmexplore.plugin_files import is_built_in_module
from bmexplore.registry import all_rules
from bmexplore.storage.model_digests import (
    ModelFingerprint,
    fingerprint_of_format_1,
    model_fingerprint,
)
from bmexplore.storage.source_digests import function_digest, source_digest
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm, resolve
from bmexplore.updates.update_rule import layers_of

_log = logging.getLogger("bmexplore")


@dataclass(frozen=True)
class Fingerprints:
    """The fingerprints of all that a folder's results depend on, and that a user can edit."""

    #: One for each model of the folder. It is None if the model's parameters identify it.
    models: list[ModelFingerprint | None]
    #: The hashes of plugins and data files, by a phrase such as "the source of the model ladder".
    hashes: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        """Return the fingerprints as plain values."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Fingerprints":
        """Return the fingerprints that `to_json` stored."""
        models = [None if each is None else ModelFingerprint(**each) for each in stored["models"]]
        return cls(models, stored["hashes"])

    def changes_since(self, old: "Fingerprints") -> list[str]:
        """Return in words what differs from the `old` fingerprints of the same definition."""
        changes = []
        for model, old_model in zip(self.models, old.models, strict=True):
            # If only one is None, a plugin and a built-in have traded places. The hashes show that.
            if model and old_model and (change := model.change_since(old_model)):
                changes.append(change)
                break
        for subject in old.hashes | self.hashes:
            if subject not in self.hashes:
                changes.append(f"{subject} is no longer used")
            elif subject not in old.hashes:
                changes.append(f"{subject} was not used before")
            elif self.hashes[subject] != old.hashes[subject]:
                changes.append(f"{subject} has changed")
        return changes


def take_fingerprints(
    families: Sequence[ModelFamily],
    algorithms: Iterable[Algorithm | NamedAlgorithm],
    searched_classes: Iterable[type] = (),
    observables: Mapping[str, AnyObservable] | None = None,
) -> Fingerprints:
    """Return the fingerprints of some models, and of the algorithms that are run on them.

    `searched_classes` are the rules and feature sets from which a search makes more algorithms.
    """
    algorithms = list(algorithms)
    model_fingerprints = []
    parts: list[object] = [*searched_classes]
    hashes = {}
    for family in families:
        model = build_model(family)
        model_fingerprints.append(_fingerprint_if_editable(family, model))
        if isinstance(family, ObjectModel) and model.estimators is not None:
            hashes["the code of the model's estimators"] = function_digest(model.estimators)
        parts.append(type(family))
        for algorithm in algorithms:
            parts += _parts_of(algorithm, model)

    for name, observable in (observables or {}).items():
        if isinstance(observable, Observable):
            parts.append(observable)
        else:
            hashes[f"the function of the observable {name}"] = function_digest(observable)
    # The dicts drop repeats, of which a grid has many, and keep the order.
    for plugin_class in dict.fromkeys(class_of(part) for part in parts):
        if digest := source_digest(plugin_class):
            name = getattr(plugin_class, "name", plugin_class.__name__)
            hashes[f"the source of the {kind_of(plugin_class)} {name}"] = digest
    for path in dict.fromkeys(path for part in parts for path in _files_named_by(part)):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        # A file is known by its name, so that it can be moved. Files may share a name.
        subject = f"the content of {path.name}"
        hashes[subject] = hashes.get(subject, "") + digest
    return Fingerprints(model_fingerprints, hashes)


def describe_observables(observables: Mapping[str, AnyObservable]) -> dict[str, Any]:
    """Return a user's observables as a folder's definition holds them. Hashes cover their code."""
    described: dict[str, Any] = {}
    for name, observable in observables.items():
        if isinstance(observable, Observable):
            values = observable.model_dump(mode="json", exclude_defaults=True, fallback=str)
            described[name] = {"plugin": observable.name, **values}
        else:
            described[name] = "a function"
    return described


def _fingerprint_if_editable(family: ModelFamily, model: Model) -> ModelFingerprint | None:
    if isinstance(family, ObjectModel):
        # The cells of a Hamiltonian are found by bmexplore, which may find others after an upgrade.
        return model_fingerprint(model, with_cells=isinstance(family.source, Model))
    reads_a_file = any(isinstance(value, Path) for _, value in family)
    if reads_a_file or not is_built_in_module(type(family).__module__):
        return model_fingerprint(model, with_cells=False)
    return None


def _parts_of(algorithm: Algorithm | NamedAlgorithm, model: Model) -> list[object]:
    """Return an algorithm itself, and the rules and feature sets that it uses on a model."""
    parts: list[object] = [algorithm] if isinstance(algorithm, NamedAlgorithm) else []
    with suppress(InputError):  # The algorithm's row will say why it cannot be run.
        for rule in all_rules(resolve(algorithm, model)):
            parts.append(rule)
            parts += [layer.features for layer in layers_of(rule)]
    return parts


def _files_named_by(part: object) -> Iterator[Path]:
    """Yield the existing files that the parameters of a rule or a named algorithm name."""
    if not isinstance(part, Plugin):
        return
    for _, value in part:
        for item in value if isinstance(value, tuple | list) else [value]:
            # Text counts only if it has a suffix, so that a choice such as "all" names no file.
            is_path = isinstance(item, Path) or (isinstance(item, str) and Path(item).suffix)
            if is_path and os.path.isfile(item):
                yield Path(item)


def require_unedited(stored: Mapping[str, Any], now: Fingerprints, folder: Path, what: str) -> None:
    """Raise an InputError that says what has changed since the fingerprints were `stored`."""
    if changes := now.changes_since(Fingerprints.from_json(stored)):
        raise _edited(folder, what, changes)


def accept_format_1(
    stored_models: Sequence[Mapping[str, Any]],
    families: Sequence[ModelFamily],
    now: Fingerprints,
    folder: Path,
    what: str,
) -> None:
    """Check what little a folder of format 1 can show, and warn if that leaves a doubt.

    The caller then stores the fingerprints `now`, so the warning is given only once.
    """
    for stored, family in zip(stored_models, families, strict=True):
        if "fingerprint" not in stored:
            continue
        if stored["fingerprint"] != fingerprint_of_format_1(build_model(family)):
            raise _edited(folder, what, ["the model's energies have changed"])
    if now.hashes or any(now.models):
        _log.warning(
            "warning: %s was written by an older bmexplore (format 1), so it cannot prove that "
            "its model and plugins are unchanged. If you have edited them since, choose another "
            "folder. From now on, edits are noticed",
            folder,
        )


def _edited(folder: Path, what: str, changes: Sequence[str]) -> InputError:
    return InputError(
        f"{folder} holds another {what}, with fingerprints that no longer match: "
        f"{'; '.join(changes)}. Undo the change, or choose another folder"
    )
