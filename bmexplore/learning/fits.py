"""A fit from end to end: features by name, samples, and the algorithm that results."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from bmexplore.errors import InputError, NotApplicable, unknown
from bmexplore.learning.clusters import ClusterFamily, marginal_machine
from bmexplore.learning.fitting import Family, Method, fit_family
from bmexplore.learning.rules import LearnedClustersRule, LearnedRule
from bmexplore.learning.samples import draw_training, given_training
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import Layer, members_of
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.model.model import Model
from bmexplore.parameters import Parameters, check, parse_assignments
from bmexplore.registry import Registry
from bmexplore.updates.rules import Algorithm

Features = str | FeatureSet | type[FeatureSet]


class FitOptions(Parameters):
    method: Method = "supervised"
    samples: Annotated[int, Field(ge=1)] | None = None
    shared: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """`table` has one row. `couplings` has the machine's beside the model's, for each term."""

    algorithm: Algorithm
    table: pd.DataFrame
    couplings: pd.DataFrame
    about: dict[str, Any]

    def __repr__(self) -> str:
        return self.table.iloc[0].to_string()


def run_fit(
    registry: Registry,
    family: ModelFamily,
    features: Features | Sequence[Features],
    states: object,
    options: FitOptions,
    seed: int,
) -> FitResult:
    if states is not None and options.samples:
        raise InputError("samples is unused where states are given")
    model = build_model(family)
    given = [features] if isinstance(features, str | FeatureSet | type) else [*features]
    rule, machines = _machines(registry, model, given, options.shared, seed)
    if states is None:
        training = draw_training(model, options.samples or machines.enough(options.method), seed)
    else:
        training = given_training(model, states)
    fitted = fit_family(machines, training, options.method, seed)
    if fitted.held_out_error >= fitted.spread > 0:
        logging.getLogger("bmexplore").warning(
            "warning: on held-out samples the fit is no better than no machine at all; "
            "its update is exact, but will be slow"
        )
    rule = rule._holding(machines.values(fitted.theta))
    row = {
        "features": " ".join(str(getattr(each, "name", each)) for each in given),
        "method": options.method,
        "parameters": len(fitted.theta),
        "samples": len(training.states),
        "held_out_error": float(fitted.held_out_error),
        "training_error": float(fitted.training_error),
        "spread": float(fitted.spread),
        "training_seconds": fitted.seconds,
        "seed": seed,
    }
    about = {"model": family.name, "parameters": resolved_parameters(family), "fit": row}
    about |= registry.versions()
    return FitResult(Algorithm([rule]), pd.DataFrame([row]), _couplings(rule, model), about)


def _machines(
    registry: Registry, model: Model, given: list[Any], shared: bool, seed: int
) -> tuple[LearnedRule, Family]:
    """Each of `given` is a feature set, or the `features` of a learned rule."""
    learned = [k for k in registry.classes["update rule"].values() if issubclass(k, LearnedRule)]
    own, sets = {kind.features: kind for kind in reversed(learned)}, registry.classes["feature set"]
    if not given:
        raise InputError(f"fit needs features; choose from: {', '.join([*sets, *own])}")
    rules, layers = [], []
    for each in given:
        name, _, text = (
            each.partition(":") if isinstance(each, str) else (registry.adopt(each), "", "")
        )
        values = parse_assignments(text.split(",") if text else [])
        if name in own:
            fixed = {"shared": shared, "training_seed": seed}
            for key in values.keys() & {"samples", *fixed}:
                raise InputError(f"the features {name}: {key} is set by fit's own options")
            rules.append(check(own[name], values | fixed, f"the features {name}"))
        elif name in sets:
            layers += _layers(sets[name](), values, model)
        else:
            raise InputError(unknown("features", name, [*sets, *own]))
    rule = rules[0] if rules else next(k for k in learned if issubclass(k, LearnedClustersRule))()
    if len(rules) > 1 or (layers and not isinstance(rule, LearnedClustersRule)):
        alone = next((r for r in rules if not isinstance(r, LearnedClustersRule)), rule)
        raise InputError(
            f"the features {alone.features} cannot be fitted together with these others"
        )
    if layers:
        return rule, ClusterFamily(model, layers, rule.reach if rules else 0, shared)
    return rule, rule._family(model)


def _layers(features: FeatureSet, values: dict[str, str], model: Model) -> list[Layer]:
    for key in values.keys() - {"member"}:
        raise InputError(f"the features {features.name}: {unknown('key', key, ['member'])}")
    names = [values["member"]] if values else [each.name for each in members_of(features, model)]
    if not names:
        raise NotApplicable(f"the feature set {features.name!r} has no member on this model")
    return [Layer(features=features, member=name) for name in names]


def _couplings(rule: LearnedRule, model: Model) -> pd.DataFrame:
    """The terms of log p over β. A restricted machine's marginal is no short polynomial."""
    parts = [pd.DataFrame({"sites": [], "fitted": [], "model": []})]
    if isinstance(rule, LearnedClustersRule):
        parts = [
            pd.DataFrame(
                {
                    "sites": [*map(tuple, np.sort(terms.sites).tolist())],
                    "fitted": terms.couplings / model.beta,
                    "model": model.couplings(terms.sites),
                }
            )
            for terms in marginal_machine(model, rule.layers, rule.couplings or {})[0]
        ] or parts
    return pd.concat(parts, ignore_index=True)
