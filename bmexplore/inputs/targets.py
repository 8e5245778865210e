"""Targets: the ways in which a user can say which model to work on."""

import os
from collections.abc import Sequence
from pathlib import Path

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily
from bmexplore.model.hamiltonian import Hamiltonian
from bmexplore.model.model import Model
from bmexplore.model.object_model import ObjectModel
from bmexplore.registry import Registry, plugin_list
from bmexplore.storage.study_files import StudyFile, read_study

#: A model's name, a study file's path, or a Python object that describes a model.
Target = str | os.PathLike[str] | Hamiltonian | Model | ModelFamily | type[ModelFamily]


def open_target(target: Target, plugins: Sequence[object]) -> tuple[StudyFile, Registry]:
    """Return the study file that a target stands for, and a registry that knows its model."""
    if isinstance(target, str | os.PathLike):
        return _open_text(os.fspath(target), plugins)
    registry = Registry(plugins)
    if isinstance(target, Hamiltonian | Model):
        return StudyFile(model=registry.adopt(ObjectModel), parameters={"source": target}), registry
    if isinstance(target, ModelFamily):
        # Each value is put in a list, so that a value such as a tuple is not taken for a grid.
        values = {key: [value] for key, value in target if key in target.model_fields_set}
        return StudyFile(model=registry.adopt(target), parameters=values), registry
    if isinstance(target, type) and issubclass(target, ModelFamily):
        return StudyFile(model=registry.adopt(target)), registry
    raise InputError(
        f"a {type(target).__name__} cannot be used as a model; make a bmexplore.Hamiltonian of "
        "it, or give a model's name or a study file"
    )


def _open_text(text: str, plugins: Sequence[object]) -> tuple[StudyFile, Registry]:
    if text.lower().endswith(".toml"):
        path = Path(text)
        study_file = read_study(path)
        listed_plugins = [path.parent / plugin for plugin in study_file.plugins]
        return study_file, Registry([*listed_plugins, *plugin_list(plugins)])
    registry = Registry(plugins)
    if text not in registry.classes["model"] and os.path.isfile(text):
        ways = " or ".join(_ways_to_read(text, registry))
        raise InputError(
            f"{text} is not a study file (.toml); to read a model from this file, write {ways}"
        )
    return StudyFile(model=text), registry


def _ways_to_read(path: str, registry: Registry) -> list[str]:
    """Return the arguments that would give this file to each of the models that take one."""
    ways = []
    for name, family_class in registry.classes["model"].items():
        for key in path_parameters(family_class):
            ways.append(f"`{name} -p {key}={path}`")
    return ways


def path_parameters(family_class: type[ModelFamily]) -> list[str]:
    """Return the names of a model's parameters that are declared as paths."""
    return [key for key, field in family_class.model_fields.items() if field.annotation is Path]
