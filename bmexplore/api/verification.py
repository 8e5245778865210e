"""What `verify` checks, and on which models."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable
from bmexplore.execution.batches import run_jobs
from bmexplore.execution.jobs import Failure, Job, Progress, make_job
from bmexplore.execution.verification import CheckResult, unchecked, verify_job
from bmexplore.inputs.request import (
    AnyAlgorithm,
    Request,
    applicable,
    label_algorithms,
    named_defaults,
)
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import members_of
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.sampling.checks import CHECKS
from bmexplore.storage.folders import fresh_seed
from bmexplore.updates.rules import Algorithm, LabelledAlgorithms, NamedAlgorithm, resolve

#: Where no model is given and a model's Tc is not known.
_SOME_BETA = 0.5
#: A member is checked at the first of these that it can take.
_SETTINGS: tuple[dict[str, float], ...] = ({}, {"share": 0.2}, {"weight": 0.5, "bias": 0})
#: A member alone need not mix; a search may give it a local sweep.
_FOR_MEMBERS = ("distribution",)
_Case = tuple[ModelFamily, str, Algorithm | NamedAlgorithm, Sequence[str]]


def jobs_on_target(
    request: Request, given: Sequence[AnyAlgorithm], checks: Sequence[str] | None = None
) -> list[Job]:
    """Those given, else the study file's, else every algorithm and member that applies."""
    registry, family = request.registry, request.family()
    named, sets = _split(given, registry)
    chosen = request.algorithms(named, family) if named or not sets else {}
    asked = bool(chosen or sets)
    if not asked:
        chosen = applicable(registry, family.smaller(), baselines_only=False)
        sets = _all_sets(registry)
    cases: list[_Case] = [(family, *each, checks or CHECKS) for each in chosen.items()]
    for features in sets:
        members = _members(registry, features, build_model(family.smaller()))
        if asked and not members:
            members = {features.name: registry.layer_alone(features.name, {})}
        cases += [(family, *each, checks or _FOR_MEMBERS) for each in members.items()]
    return _jobs(registry, cases, request.seed)


def jobs_on_any_model(
    registry: Registry, given: Sequence[AnyAlgorithm], seed: int | None
) -> list[Job]:
    """Each on the first model, at its default parameters, to which it applies."""
    named, sets = _split(given, registry)
    chosen = label_algorithms(named, registry) if given else named_defaults(registry)
    models = [*_default_models(registry)]
    cases: list[_Case] = []
    for label, algorithm in chosen.items():
        family = next((f for f, model in models if _applies(algorithm, model)), models[0][0])
        cases.append((family, label, algorithm, CHECKS))
    for features in sets if given else _all_sets(registry):
        found = ((f, each) for f, model in models if (each := _members(registry, features, model)))
        nowhere = (models[0][0], {features.name: registry.layer_alone(features.name, {})})
        family, members = next(found, nowhere)
        cases += [(family, *each, _FOR_MEMBERS) for each in members.items()]
    return _jobs(registry, cases, seed)


def checks_table(jobs: Sequence[Job], processes: int, progress: Progress) -> pd.DataFrame:
    """Run the jobs' checks, and return a table with a row for each check of each job."""
    results: dict[int, list[CheckResult]] = {}

    def keep(position: int, result: list[CheckResult] | Failure) -> None:
        if isinstance(result, Failure):
            result = [unchecked(jobs[position], result)]
        results[position] = result

    run_jobs(verify_job, jobs, keep, processes, "algorithms", progress)
    in_order = [check for position in sorted(results) for check in results[position]]
    return _checks_frame(in_order)


def _checks_frame(checks: Sequence[CheckResult]) -> pd.DataFrame:
    """Return the table of checks, with a column for each parameter of any of their models."""

    def columns(*fields: str) -> pd.DataFrame:
        return pd.DataFrame({name: [getattr(check, name) for check in checks] for name in fields})

    parameters = pd.DataFrame([check.parameters for check in checks])
    results = columns("n_spins", "check", "status", "seed", "note")
    return pd.concat([columns("algorithm", "model"), parameters, results], axis="columns")


def _jobs(registry: Registry, cases: Sequence[_Case], seed: int | None) -> list[Job]:
    seed = fresh_seed() if seed is None else seed
    return [
        replace(make_job(registry, family, label, algorithm, seed, (stream,)), checks=checks)
        for stream, (family, label, algorithm, checks) in enumerate(cases)
    ]


def _split(
    given: Sequence[AnyAlgorithm], registry: Registry
) -> tuple[list[AnyAlgorithm], list[FeatureSet]]:
    """A feature set with no settings stands for all its members."""
    named, sets = [], []
    for each in [given] if isinstance(given, str) else given:
        name = registry.adopt(each) if isinstance(each, type | FeatureSet) else each
        if isinstance(name, str) and registry.is_feature_set(name):
            sets.append(registry.find("feature set", name)())
        else:
            named.append(each)
    return named, sets


def _all_sets(registry: Registry) -> list[FeatureSet]:
    return [kind() for kind in registry.classes["feature set"].values()]


def _members(registry: Registry, features: FeatureSet, model: Model) -> LabelledAlgorithms:
    try:
        names = [member.name for member in members_of(features, model)]
    except FaultyPlugin:  # its job will report it
        return {features.name: registry.layer_alone(features.name, {})}
    except NotApplicable:
        return {}
    labelled: LabelledAlgorithms = {}
    for name in names:
        options = [{"member": name, **values} for values in _SETTINGS]
        built = [(each, registry.layer_alone(features.name, each)) for each in options]
        values, algorithm = next((each for each in built if _applies(each[1], model)), built[0])
        labelled[f"{features.name}:{','.join(f'{k}={v}' for k, v in values.items())}"] = algorithm
    return labelled


def _default_models(registry: Registry) -> Iterator[tuple[ModelFamily, Model]]:
    for name in registry.classes["model"]:
        for values in ({}, {"beta": _SOME_BETA}):
            with suppress(InputError):
                family = registry.model(name, values)
                yield family, build_model(family.smaller())
                break


def _applies(algorithm: Algorithm | NamedAlgorithm, model: Model) -> bool:
    try:
        return bool(resolve(algorithm, model).build(model))
    except InputError as error:
        return isinstance(error, FaultyPlugin) or not isinstance(error, NotApplicable)
