"""What a user asks for, checked before any work: a target, its parameters and algorithms."""

import contextlib
import itertools
import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import loky
from pydantic import Field

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable
from bmexplore.machine.features import FeatureSet
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.hamiltonian import Hamiltonian
from bmexplore.model.model import Model, has_couplings
from bmexplore.model.object_model import ObjectModel
from bmexplore.parameters import Parameters, check
from bmexplore.registry import Registry
from bmexplore.sampling.clusters import CLUSTER_COLUMNS
from bmexplore.sampling.measurement import COLUMNS, YIELDING_COLUMNS
from bmexplore.storage.files import (
    RunOptions,
    SearchOptions,
    Seed,
    StudyFile,
    read_algorithm,
    read_study,
)
from bmexplore.updates.rules import (
    Algorithm,
    LabelledAlgorithms,
    MachineRule,
    NamedAlgorithm,
    UpdateRule,
    resolve,
)

_log = logging.getLogger("bmexplore")

Target = str | os.PathLike[str] | Hamiltonian | Model | ModelFamily | type[ModelFamily]
AnyAlgorithm = str | os.PathLike[str] | Algorithm | NamedAlgorithm | UpdateRule | FeatureSet | type
MAX_GRID = 10_000
_OTHER_COLUMNS = ("algorithm", "model", "check", "trial", "stage", "description")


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
        plugins: Sequence[object],
        seed: int | None,
        jobs: int | None,
    ) -> None:
        self.file, self.registry = _open(target, plugins)
        kind = self.registry.find("model", self.file.model)
        reserved = {*_OTHER_COLUMNS, *CLUSTER_COLUMNS, *COLUMNS} - set(YIELDING_COLUMNS)
        if taken := set(kind.model_fields) & reserved:
            raise InputError(
                f"the model {kind.name} has a parameter named like the column {min(taken)!r}"
            )
        self.overrides = dict(parameters or {})
        replaced = {"T", "beta"} if {"T", "beta"} & set(self.overrides) else set()
        kept = {key: value for key, value in self.file.parameters.items() if key not in replaced}
        for key, declared in kind.model_fields.items():
            if self.file.path and key in kept and declared.annotation is Path:
                kept[key] = [self.file.path.parent / str(each) for each in _values(kept[key])]
        self._parameters = kept | self.overrides
        common = check_common(self.file.seed if seed is None else seed, jobs)
        self.seed, self.jobs, self.jobs_given = common.seed, common.jobs, jobs is not None

    def grid(self) -> list[ModelFamily]:
        """One model for each combination of the parameters' values."""
        axes = {key: _values(value) for key, value in self._parameters.items()}
        size = math.prod(map(len, axes.values()))
        if not 0 < size <= MAX_GRID:
            raise InputError(f"the parameters make {size:,} models; it must be 1 to {MAX_GRID:,}")
        families = [
            self.registry.model(self.file.model, dict(zip(axes, point, strict=True)))
            for point in itertools.product(*axes.values())
        ]
        for line in dict.fromkeys(family.describe() for family in families):
            if line:
                _log.info("%s", line)
        return families

    def family(self) -> ModelFamily:
        for key, value in self._parameters.items():
            if len(_values(value)) > 1:
                raise InputError(f"{key} has several values, but only compare takes a grid")
        return self.grid()[0]

    def search_options(self, **given: Any) -> SearchOptions:
        return _options(SearchOptions, self.file.search, **given)

    def run_options(self, **given: Any) -> RunOptions:
        return _options(RunOptions, self.file.run, **given)

    def algorithms(self, given: Sequence[AnyAlgorithm], family: ModelFamily) -> LabelledAlgorithms:
        """Those given, else the study file's, by label. Their values are checked on `family`."""
        base = self.file.path.parent if self.file.path and not given else Path()
        labelled = label_algorithms(given or self.run_options().algorithms, self.registry, base)
        model = build_model(family.smaller())
        for algorithm in labelled.values():
            with contextlib.suppress(NotApplicable):
                resolve(algorithm, model)
        return labelled


def _open(target: Target, plugins: Sequence[object]) -> tuple[StudyFile, Registry]:
    if isinstance(target, str | os.PathLike):
        text, registry = os.fspath(target), Registry(plugins, quiet=True)
        if text.lower().endswith(".toml"):
            file = read_study(Path(text))
            listed = [Path(text).parent / each for each in file.plugins]
            return file, Registry([*listed, *registry.extra])
        if text not in registry.classes["model"] and os.path.isfile(text):
            readers = [
                n for n, kind in registry.classes["model"].items() if "path" in kind.model_fields
            ]
            ways = " or ".join(f"`{name} -p path={text}`" for name in readers)
            raise InputError(f"{text} is no study file (.toml); for a model's file, write {ways}")
        return StudyFile(model=text), Registry(plugins)
    registry = Registry(plugins)
    if isinstance(target, Hamiltonian | Model):
        return StudyFile(model=registry.adopt(ObjectModel), parameters={"source": target}), registry
    if isinstance(target, ModelFamily):
        values = {key: [value] for key, value in target if key in target.model_fields_set}
        return StudyFile(model=registry.adopt(target), parameters=values), registry
    if isinstance(target, type) and issubclass(target, ModelFamily):
        return StudyFile(model=registry.adopt(target)), registry
    raise InputError(
        f"a {type(target).__name__} is no target; make a bmexplore.Hamiltonian of it, "
        "or give a model's name or a study file"
    )


def _adopted(given: object, registry: Registry) -> Algorithm | NamedAlgorithm:
    """An algorithm from a Python object, with the classes in it made known to workers."""
    if isinstance(given, type) and issubclass(given, UpdateRule | NamedAlgorithm):
        given = check(given, {}, given.__name__)
    given = Algorithm([given]) if isinstance(given, UpdateRule) else given
    if isinstance(given, Algorithm):
        registry.adopt_parts(given)
        return given
    name = registry.adopt(given)
    if isinstance(given, NamedAlgorithm):
        return given
    return registry.layer_alone(name, {})


def label_algorithms(
    given: Sequence[AnyAlgorithm], registry: Registry, base: Path = Path()
) -> LabelledAlgorithms:
    labelled: LabelledAlgorithms = {}
    for number, each in enumerate([given] if isinstance(given, str) else given, 1):
        if isinstance(each, str | os.PathLike):
            label = os.fspath(each)
            algorithm = read_algorithm(label, registry, base)
        else:
            label = f"{getattr(each, 'name', 'algorithm')} #{number}"
            algorithm = _adopted(each, registry)
        if label in labelled:
            raise InputError(f"the algorithm {label} is given twice")
        labelled[label] = algorithm
    return labelled


def named_defaults(registry: Registry) -> LabelledAlgorithms:
    """Every named algorithm that needs no values."""
    return {
        name: kind()
        for name, kind in registry.classes["algorithm"].items()
        if not any(field.is_required() for field in kind.model_fields.values())
    }


def applicable(registry: Registry, family: ModelFamily, baselines_only: bool) -> LabelledAlgorithms:
    """Those of `named_defaults` that apply to this model."""
    model, found = build_model(family), {}
    can_freeze = model.log_weight is None or has_couplings(model)
    for name, algorithm in named_defaults(registry).items():
        if registry.find("algorithm", name).baseline or not baselines_only:
            try:
                rules = resolve(algorithm, model).moves
                if can_freeze or not any(isinstance(rule, MachineRule) for rule in rules):
                    found[name] = algorithm
            except FaultyPlugin as error:
                _log.warning("left out: %s", error)
            except NotApplicable:
                continue
    return found


def _values(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if several else [value]


def _options(kind: type[Any], stored: Mapping[str, Any], **given: Any) -> Any:
    return check(kind, {**stored, **{k: v for k, v in given.items() if v is not None}}, "option")
