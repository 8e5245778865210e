"""What a study is a study of. A folder is continued only by a search with the same definition."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from bmexplore.inputs.request import Request
from bmexplore.model.family import ModelFamily
from bmexplore.registry import Registry
from bmexplore.storage.fingerprints import (
    Fingerprints,
    accept_format_1,
    require_unedited,
    take_fingerprints,
)
from bmexplore.storage.folders import (
    fresh_seed,
    model_definition,
    require_same,
    updated_model_definition,
)
from bmexplore.storage.formats import FOLDER_FORMAT, check_format
from bmexplore.storage.study_files import SearchOptions


@dataclass(frozen=True)
class Contents:
    """The names of what a search tries.

    A member's name is that of its feature set, a space, and its own name: "parity link".
    """

    rules: Sequence[str]
    members: Sequence[str]
    baselines: Sequence[str]


@dataclass(frozen=True)
class Definition:
    """What stays the same whenever a study is continued."""

    contents: Contents
    seed: int


def define_study(
    study: optuna.Study,
    folder: Path,
    request: Request,
    family: ModelFamily,
    options: SearchOptions,
    offered: Contents,
) -> Definition:
    """Store the definition of a new study, or check that an existing study has this definition.

    Args:
        study: The optuna study, whose attribute "definition" is written or read.
        folder: The study's folder, for messages.
        request: What the user asked for. It gives the plugins and the seed.
        family: The model to search.
        options: The search's options.
        offered: What today's plugins offer for this model.

    Returns:
        The study's seed, and the part of `offered` that the study tries.

    Raises:
        InputError: If the study is defined otherwise, or its model or plugins were edited.
    """
    registry = request.registry
    if "definition" not in study.user_attrs:
        seed = fresh_seed() if request.seed is None else request.seed
        definition = {
            "format": FOLDER_FORMAT,
            **_as_json(family, options, offered, seed),
            "fingerprints": _fingerprints(registry, family, offered).to_json(),
        }
        study.set_user_attr("versions", registry.versions())
        study.set_user_attr("definition", definition)
        return Definition(offered, seed)

    stored = study.user_attrs["definition"]
    check_format(stored.get("format"), folder)
    seed = stored["seed"] if request.seed is None else request.seed
    contents = Contents(
        _names_to_keep(offered.rules, stored["update rules"], "update rule", registry),
        _names_to_keep(offered.members, stored["members"], "feature set", registry),
        _names_to_keep(offered.baselines, stored["baselines"], "algorithm", registry),
    )
    updated = stored | updated_model_definition(stored, family)
    require_same(updated, _as_json(family, options, contents, seed), folder, "study")

    fingerprints = _fingerprints(registry, family, contents)
    if "fingerprints" in stored:
        require_unedited(stored["fingerprints"], fingerprints, folder, "study")
    else:
        accept_format_1([stored], [family], fingerprints, folder, "study")
        study.set_user_attr("definition", stored | {"fingerprints": fingerprints.to_json()})
    return Definition(contents, seed)


def _as_json(
    family: ModelFamily, options: SearchOptions, contents: Contents, seed: int
) -> dict[str, Any]:
    return {
        **model_definition(family),
        "objective": options.objective,
        "without": sorted(set(options.without)),
        "update rules": list(contents.rules),
        "members": list(contents.members),
        "baselines": list(contents.baselines),
        "seed": seed,
    }


def _names_to_keep(
    offered: Sequence[str], stored: Sequence[str], kind: str, registry: Registry
) -> list[str]:
    """Return the offered names in the study's own order, without built-ins that are new to it.

    So a study keeps its space when an upgrade of bmexplore brings more. A new name from a user's
    plugin stays in the list, and the study is then refused.
    """
    names = [name for name in stored if name in offered]
    for name in offered:
        if name not in stored and not registry.is_built_in(kind, _plugin_name(name)):
            names.append(name)
    return names


def _plugin_name(name: str) -> str:
    """Return the feature set in a member's name. The name of a rule or baseline has no space."""
    return name.split()[0]


def _fingerprints(registry: Registry, family: ModelFamily, contents: Contents) -> Fingerprints:
    rules = [registry.find("update rule", name) for name in contents.rules]
    feature_sets = [registry.find("feature set", _plugin_name(name)) for name in contents.members]
    baselines = [registry.find("algorithm", name)() for name in contents.baselines]
    return take_fingerprints([family], baselines, searched_classes=rules + feature_sets)
