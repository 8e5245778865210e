"""Deciding what `verify` checks, and on which models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bmexplore.api.common import seed_or_fresh
from bmexplore.errors import FaultyPlugin, InputError, NotApplicable
from bmexplore.execution.jobs import Job, make_job
from bmexplore.inputs.algorithms import AnyAlgorithm, label_algorithms
from bmexplore.inputs.request import Request
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import members_of
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.sampling.checks import CHECKS
from bmexplore.storage.default_algorithms import applicable, named_defaults
from bmexplore.updates.algorithm import Algorithm, LabelledAlgorithms, NamedAlgorithm, resolve

#: Without a target, a model whose Tc is not known is checked at this inverse temperature.
_FALLBACK_BETA = 0.5
#: A member is checked at the first of these settings that applies to the model.
_MEMBER_SETTINGS: tuple[dict[str, float], ...] = ({}, {"share": 0.2}, {"weight": 0.5, "bias": 0})
#: A member alone need not be ergodic, because a search may add a local sweep to it.
_MEMBER_CHECKS = ("distribution",)


@dataclass(frozen=True)
class _Selection:
    """What the user asked to check. A feature set stands for each of its members."""

    algorithms: list[AnyAlgorithm]
    feature_sets: list[FeatureSet]


@dataclass(frozen=True)
class _Batch:
    """Algorithms that get the same checks on the same model."""

    family: ModelFamily
    algorithms: LabelledAlgorithms
    checks: Sequence[str]


@dataclass(frozen=True)
class _DefaultModel:
    """A model at its default parameters, and its small instance."""

    family: ModelFamily
    small_model: Model


def jobs_on_target(
    request: Request, given: Sequence[AnyAlgorithm], checks: Sequence[str] | None = None
) -> list[Job]:
    """Return the jobs that check algorithms on the request's model.

    The algorithms are those `given`, or else those of the study file, or else every algorithm and
    every member that applies. By default, each gets all the `checks` that suit it.
    """
    registry = request.registry
    family = request.family()
    selection = _select(given, registry)
    feature_sets = selection.feature_sets
    algorithms: LabelledAlgorithms = {}
    if selection.algorithms or not feature_sets:
        algorithms = request.algorithms(selection.algorithms, family)
    user_chose = bool(algorithms or feature_sets)
    if not user_chose:
        algorithms = applicable(registry, family.smaller(), baselines_only=False)
        feature_sets = _all_feature_sets(registry)

    batches = [_Batch(family, algorithms, checks or CHECKS)]
    for features in feature_sets:
        members = _member_algorithms(registry, features, build_model(family.smaller()))
        if user_chose and not members:
            members = _stand_in(registry, features)
        batches.append(_Batch(family, members, checks or _MEMBER_CHECKS))
    return _jobs(registry, batches, request.seed)


def jobs_on_any_model(
    registry: Registry, given: Sequence[AnyAlgorithm], seed: int | None
) -> list[Job]:
    """Return the jobs that check each algorithm on the first model to which it applies.

    The algorithms are those `given`, or else every algorithm and every member.
    """
    if given:
        selection = _select(given, registry)
        algorithms = label_algorithms(selection.algorithms, registry)
        feature_sets = selection.feature_sets
    else:
        algorithms = named_defaults(registry)
        feature_sets = _all_feature_sets(registry)

    models = _default_models(registry)
    batches = []
    for label, algorithm in algorithms.items():
        family = _first_family_for(algorithm, models)
        batches.append(_Batch(family, {label: algorithm}, CHECKS))
    for features in feature_sets:
        batches.append(_members_on_first_model(registry, features, models))
    return _jobs(registry, batches, seed)


def _jobs(registry: Registry, batches: Sequence[_Batch], seed: int | None) -> list[Job]:
    seed = seed_or_fresh(seed)
    jobs: list[Job] = []
    for batch in batches:
        for label, algorithm in batch.algorithms.items():
            job = make_job(registry, batch.family, label, algorithm, seed, stream=(len(jobs),))
            jobs.append(replace(job, checks=batch.checks))
    return jobs


def _select(given: Sequence[AnyAlgorithm], registry: Registry) -> _Selection:
    """Tell the feature sets that are given without settings from the other algorithms."""
    items = [given] if isinstance(given, str) else given
    algorithms = []
    feature_sets = []
    for item in items:
        name = registry.adopt(item) if isinstance(item, type | FeatureSet) else item
        if isinstance(name, str) and registry.is_feature_set(name):
            feature_sets.append(registry.find("feature set", name)())
        else:
            algorithms.append(item)
    return _Selection(algorithms, feature_sets)


def _all_feature_sets(registry: Registry) -> list[FeatureSet]:
    return [feature_set_class() for feature_set_class in registry.classes["feature set"].values()]


def _default_models(registry: Registry) -> list[_DefaultModel]:
    """Return each model that needs no parameter other than a temperature."""
    models = []
    for name in registry.classes["model"]:
        for parameters in ({}, {"beta": _FALLBACK_BETA}):
            try:
                family = registry.model(name, parameters)
                models.append(_DefaultModel(family, build_model(family.smaller())))
                break
            except InputError:
                continue
    return models


def _first_family_for(
    algorithm: Algorithm | NamedAlgorithm, models: Sequence[_DefaultModel]
) -> ModelFamily:
    for model in models:
        if _applies(algorithm, model.small_model):
            return model.family
    return models[0].family  # the algorithm's row will say why it does not apply there


def _members_on_first_model(
    registry: Registry, features: FeatureSet, models: Sequence[_DefaultModel]
) -> _Batch:
    for model in models:
        members = _member_algorithms(registry, features, model.small_model)
        if members:
            return _Batch(model.family, members, _MEMBER_CHECKS)
    return _Batch(models[0].family, _stand_in(registry, features), _MEMBER_CHECKS)


def _member_algorithms(
    registry: Registry, features: FeatureSet, model: Model
) -> LabelledAlgorithms:
    """Return an algorithm for each member that the feature set has on this model."""
    try:
        members = members_of(features, model)
    except FaultyPlugin:
        return _stand_in(registry, features)
    except NotApplicable:
        return {}
    algorithms: LabelledAlgorithms = {}
    for member in members:
        values = _layer_values(registry, features, member.name, model)
        settings = ",".join(f"{key}={value}" for key, value in values.items())
        algorithms[f"{features.name}:{settings}"] = registry.layer_alone(features.name, values)
    return algorithms


def _layer_values(
    registry: Registry, features: FeatureSet, member_name: str, model: Model
) -> Mapping[str, Any]:
    """Return the first values at which a layer of this member applies, or else the plainest."""
    candidates = [{"member": member_name, **settings} for settings in _MEMBER_SETTINGS]
    for values in candidates:
        if _applies(registry.layer_alone(features.name, values), model):
            return values
    return candidates[0]


def _stand_in(registry: Registry, features: FeatureSet) -> LabelledAlgorithms:
    """Return one algorithm for a feature set that has no member to check. Its row will say why."""
    return {features.name: registry.layer_alone(features.name, {})}


def _applies(algorithm: Algorithm | NamedAlgorithm, model: Model) -> bool:
    """Return False only if the algorithm says that it does not apply.

    A broken algorithm counts as applying, so that its job is run and reports the fault.
    """
    try:
        resolve(algorithm, model).build(model)
    except NotApplicable as error:
        return isinstance(error, FaultyPlugin)
    except KeyboardInterrupt:
        raise
    except BaseException:  # even SystemExit, which would end the command in silence
        return True
    return True
