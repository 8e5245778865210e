"""What a study is a study of. A folder is continued only by a search with the same definition."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from bmexplore.inputs.request import Request
from bmexplore.model.family import ModelFamily
from bmexplore.registry import Registry
from bmexplore.storage.files import FORMAT, SearchOptions
from bmexplore.storage.folders import fresh_seed, model_definition, require_same

_PARTS = {"update rules": "update rule", "members": "feature set", "baselines": "algorithm"}


@dataclass(frozen=True)
class Contents:
    """The names of what a search tries. A member is named by its feature set and its own name."""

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
    """Store the definition of a new study, or refuse a study that is defined otherwise."""
    asked = model_definition(family)
    asked |= {"objective": options.objective, "without": sorted(set(options.without))}
    parts = {
        "update rules": list(offered.rules),
        "members": list(offered.members),
        "baselines": list(offered.baselines),
    }
    if "definition" not in study.user_attrs:
        seed = fresh_seed() if request.seed is None else request.seed
        study.set_user_attr("versions", request.registry.versions())
        study.set_user_attr("definition", {"format": FORMAT, **asked, **parts, "seed": seed})
    stored = study.user_attrs["definition"]
    parts = _as_stored(parts, stored, request.registry)
    asked |= parts | ({} if request.seed is None else {"seed": request.seed})
    require_same(stored, asked, folder, "study")
    contents = Contents(parts["update rules"], parts["members"], parts["baselines"])
    return Definition(contents, stored["seed"])


def _as_stored(
    parts: dict[str, list[str]], stored: dict[str, Any], registry: Registry
) -> dict[str, list[str]]:
    """A study keeps its space when a later bmexplore brings more."""
    return {
        key: [
            name
            for name in names
            if name in stored.get(key, ()) or not registry.is_built_in(_PARTS[key], name.split()[0])
        ]
        for key, names in parts.items()
    }
