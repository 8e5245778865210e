"""The algorithms that a command runs when the user names none."""

import logging

from bmexplore.errors import FaultyPlugin, NotApplicable
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.updates.algorithm import LabelledAlgorithms, resolve
from bmexplore.updates.update_rule import UpdateRule

_log = logging.getLogger("bmexplore")


def named_defaults(registry: Registry) -> LabelledAlgorithms:
    """Return every named algorithm that needs no values, with its defaults."""
    algorithms: LabelledAlgorithms = {}
    for name, algorithm_class in registry.classes["algorithm"].items():
        if not any(field.is_required() for field in algorithm_class.model_fields.values()):
            algorithms[name] = algorithm_class()
    return algorithms


def applicable(registry: Registry, family: ModelFamily, baselines_only: bool) -> LabelledAlgorithms:
    """Return those of `named_defaults` that apply to a model, or only the baselines among them."""
    model = build_model(family)
    algorithms: LabelledAlgorithms = {}
    for name, algorithm in named_defaults(registry).items():
        if baselines_only and not registry.find("algorithm", name).baseline:
            continue
        try:
            rules = resolve(algorithm, model).moves
        except FaultyPlugin as error:
            _log.warning("an algorithm is left out, because its plugin failed: %s", error)
            continue
        except NotApplicable:
            continue
        if not any(_declines_opaque_weight(rule, model) for rule in rules):
            algorithms[name] = algorithm
    return algorithms


def _declines_opaque_weight(rule: UpdateRule, model: Model) -> bool:
    """Return whether a rule handles opaque weights in general, but has no use for this model's.

    On a polynomial the question is not asked: a rule that stays out of a search may still apply.
    """
    return model.log_weight is not None and rule.opaque and not rule.joins_search(model)
