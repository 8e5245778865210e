"""What a user asks for, checked before any work: a target, its parameters and algorithms."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import loky
from pydantic import Field

from bmexplore.errors import InputError, NotApplicable
from bmexplore.machine.rules import Algorithm, NamedAlgorithm, resolve
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.parameters import Parameters, check
from bmexplore.registry import Registry
from bmexplore.sampling.summary import COLUMNS
from bmexplore.study.files import (
    RunOptions,
    SearchOptions,
    Seed,
    StudyFile,
    read_algorithm,
    read_study,
)

Target = str | os.PathLike[str]
AnyAlgorithm = str | os.PathLike[str] | Algorithm | NamedAlgorithm
Labelled = dict[str, Algorithm | NamedAlgorithm]
MAX_GRID = 10_000


class _Common(Parameters):
    seed: Seed | None = None
    jobs: Annotated[int, Field(ge=1, le=256)] = Field(default_factory=loky.cpu_count)


def check_common(seed: int | None, jobs: int | None) -> _Common:
    return _options(_Common, {}, seed=seed, jobs=jobs)


class Request:
    """Arguments that are given win over the study file, which wins over the defaults."""

    def __init__(
        self,
        target: Target,
        parameters: Mapping[str, Any] | None,
        registry: Registry,
        seed: int | None,
        jobs: int | None,
    ) -> None:
        self.registry, text = registry, os.fspath(target)
        is_file = text.lower().endswith(".toml")
        self.file = read_study(Path(text)) if is_file else StudyFile(model=text)
        kind = registry.find("model", self.file.model)
        if taken := set(kind.model_fields) & {"algorithm", "model", "check", "trial", *COLUMNS}:
            raise InputError(
                f"the model {kind.name} has a parameter named like the column {min(taken)!r}"
            )
        self.overrides = dict(parameters or {})
        replaced = {"T", "beta"} if {"T", "beta"} & set(self.overrides) else set()
        kept = {key: value for key, value in self.file.parameters.items() if key not in replaced}
        self._parameters = kept | self.overrides
        common = check_common(self.file.seed if seed is None else seed, jobs)
        self.seed, self.jobs, self.jobs_given = common.seed, common.jobs, jobs is not None

    def grid(self) -> list[ModelFamily]:
        """One model for each combination of the parameters' values."""
        axes = {key: _values(value) for key, value in self._parameters.items()}
        size = math.prod(map(len, axes.values()))
        if not 0 < size <= MAX_GRID:
            raise InputError(f"the parameters make {size:,} models; it must be 1 to {MAX_GRID:,}")
        return [
            self.registry.model(self.file.model, dict(zip(axes, point, strict=True)))
            for point in itertools.product(*axes.values())
        ]

    def family(self) -> ModelFamily:
        for key, value in self._parameters.items():
            if len(_values(value)) > 1:
                raise InputError(f"{key} has several values, but only compare takes a grid")
        return self.grid()[0]

    def search_options(self, **given: Any) -> SearchOptions:
        return _options(SearchOptions, self.file.search, **given)

    def run_options(self, **given: Any) -> RunOptions:
        return _options(RunOptions, self.file.run, **given)

    def algorithms(self, given: Sequence[AnyAlgorithm], family: ModelFamily) -> Labelled:
        """Those given, else the study file's, by label. Their values are checked on `family`."""
        base = self.file.path.parent if self.file.path and not given else Path()
        labelled = label_algorithms(given or self.run_options().algorithms, self.registry, base)
        model = build_model(family.smaller())
        for algorithm in labelled.values():
            with contextlib.suppress(NotApplicable):
                resolve(algorithm, model)
        return labelled


def label_algorithms(
    given: Sequence[AnyAlgorithm], registry: Registry, base: Path = Path()
) -> Labelled:
    labelled: Labelled = {}
    for number, each in enumerate([given] if isinstance(given, str) else given, 1):
        if isinstance(each, Algorithm | NamedAlgorithm):
            label, algorithm = f"{getattr(each, 'name', 'algorithm')} #{number}", each
        else:
            label = os.fspath(each)
            algorithm = read_algorithm(label, registry, base)
        if label in labelled:
            raise InputError(f"the algorithm {label} is given twice")
        labelled[label] = algorithm
    return labelled


def named_defaults(registry: Registry) -> Labelled:
    """Every named algorithm that needs no values."""
    return {
        name: kind()
        for name, kind in registry.classes["algorithm"].items()
        if not any(field.is_required() for field in kind.model_fields.values())
    }


def applicable(registry: Registry, family: ModelFamily, baselines_only: bool) -> Labelled:
    """Those of `named_defaults` that apply to this model."""
    model, found = build_model(family), {}
    for name, algorithm in named_defaults(registry).items():
        if registry.find("algorithm", name).baseline or not baselines_only:
            with contextlib.suppress(NotApplicable):
                resolve(algorithm, model)
                found[name] = algorithm
    return found


def _values(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if several else [value]


def _options(kind: type[Any], stored: Mapping[str, Any], **given: Any) -> Any:
    return check(kind, {**stored, **{k: v for k, v in given.items() if v is not None}}, "option")
