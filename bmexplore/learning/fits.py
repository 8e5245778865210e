"""The work of `bmexplore.fit`: get the samples, fit a machine, and report the result."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from bmexplore.errors import InputError, NotApplicable
from bmexplore.learning.fitting import Method, default_sample_count, fit_family
from bmexplore.learning.learned_rule import LearnedRule
from bmexplore.learning.samples import draw_training_set, read_training_set
from bmexplore.learning.selection import Features, select_features
from bmexplore.machine.features import FeatureSet
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.model.model import Model
from bmexplore.parameters import Parameters
from bmexplore.registry import Registry
from bmexplore.updates.algorithm import Algorithm

_log = logging.getLogger("bmexplore")


class FitOptions(Parameters):
    """The checked options of `bmexplore.fit`, which describes them."""

    method: Method = "supervised"
    samples: Annotated[int, Field(ge=1)] | None = None
    shared: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """What `bmexplore.fit` returns.

    Attributes:
        algorithm: The update that proposes from the fitted machine, and accepts by the true weight.
        table: One row that gives the size of the fit, its errors and its CPU time.
        couplings: A row for each term of log p / β, with its `sites`, its `fitted` coupling and the
            coupling that the `model` has there. It is empty for a restricted Boltzmann machine.
        about: The model, the fit and the versions, as the algorithm file records them.
    """

    algorithm: Algorithm
    table: pd.DataFrame
    couplings: pd.DataFrame
    about: dict[str, Any]

    def __repr__(self) -> str:
        return self.table.iloc[0].to_string()


def run_fit(
    registry: Registry,
    model_family: ModelFamily,
    features: Features | Sequence[Features],
    states: object,
    options: FitOptions,
    seed: int,
) -> FitResult:
    """Fit `features` to `states`, or to states drawn here if that is None. Return the result."""
    if states is not None and options.samples is not None:
        raise InputError("samples is unused where states are given; give one or the other")
    model = build_model(model_family)
    if model.n_values > 2:
        raise NotApplicable(
            f"fit learns machines of spins, and this model's sites take {model.n_values} values"
        )
    if model.has_forbidden_states:
        raise NotApplicable("fit cannot learn a model with forbidden states, whose log π is −inf")
    feature_list = [features] if isinstance(features, str | FeatureSet | type) else list(features)
    selection = select_features(registry, model, feature_list, options.shared, seed)
    machine_family = selection.rule.machine_family(model, selection.scope)

    if states is None:
        count = options.samples or default_sample_count(machine_family, options.method)
        training = draw_training_set(model, count, seed)
    else:
        training = read_training_set(model, states)

    fitted = fit_family(machine_family, training, options.method, seed)
    if fitted.spread > 0 and fitted.held_out_error >= fitted.spread:
        _log.warning(
            "warning: on held-out samples the fit is no better than no machine at all; "
            "its update is exact, but will be slow"
        )
    rule = selection.rule.with_fields(machine_family.rule_fields(fitted.theta))

    feature_names = [each if isinstance(each, str) else each.name for each in feature_list]
    summary = {
        "features": " ".join(feature_names),
        "method": options.method,
        "parameters": len(fitted.theta),
        "samples": len(training.states),
        "held_out_error": fitted.held_out_error,
        "training_error": fitted.training_error,
        "spread": fitted.spread,
        "training_seconds": fitted.seconds,
        "seed": seed,
    }
    about = {
        "model": model_family.name,
        "parameters": resolved_parameters(model_family),
        "fit": summary,
        **registry.versions(),
    }
    return FitResult(
        algorithm=Algorithm([rule]),
        table=pd.DataFrame([summary]),
        couplings=_couplings_table(rule, model),
        about=about,
    )


def _couplings_table(rule: LearnedRule, model: Model) -> pd.DataFrame:
    """Return the terms of log p / β, beside the model's couplings on the same sites."""
    tables = []
    for terms in rule.marginal_terms(model):
        columns = {
            "sites": [tuple(sites) for sites in np.sort(terms.sites).tolist()],
            "fitted": terms.couplings / model.beta,
            "model": model.couplings(terms.sites),
        }
        tables.append(pd.DataFrame(columns))
    if not tables:
        return pd.DataFrame({"sites": [], "fitted": [], "model": []})
    return pd.concat(tables, ignore_index=True)
