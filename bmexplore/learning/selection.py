"""From the `features` that a user names to the learned rule and the layers that `fit` fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bmexplore.errors import InputError, NotApplicable, unknown
from bmexplore.learning.learned_rule import FitScope, LearnedRule
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import Layer, members_of
from bmexplore.model.model import Model
from bmexplore.parameters import check, parse_assignments
from bmexplore.registry import Registry

#: A feature set, or text of the form NAME or NAME:KEY=VALUE,... The name is that of a feature set,
#: or the `features` of a learned rule.
Features = str | FeatureSet | type[FeatureSet]


@dataclass(frozen=True)
class Selection:
    """The rule that will hold the fitted machine, and the parameters that the fit is to find."""

    rule: LearnedRule
    scope: FitScope


def select_features(
    registry: Registry, model: Model, given: Sequence[Features], shared: bool, seed: int
) -> Selection:
    """Return what to fit for the `given` features. Raise InputError if they do not go together."""
    learned_rules = [
        rule for rule in registry.classes["update rule"].values() if issubclass(rule, LearnedRule)
    ]
    rule_by_features = _by_features(learned_rules)
    feature_sets = registry.classes["feature set"]
    if not given:
        choices = ", ".join([*feature_sets, *rule_by_features])
        raise InputError(f"fit needs features; choose from: {choices}")

    named_rules = []
    layers: list[Layer] = []
    for features in given:
        name, values = _name_and_values(features, registry)
        if name in rule_by_features:
            named_rules.append(_make_rule(rule_by_features[name], values, shared, seed))
        elif name in feature_sets:
            layers.extend(_make_layers(feature_sets[name](), values, model))
        else:
            raise InputError(unknown("features", name, [*feature_sets, *rule_by_features]))

    if named_rules:
        _require_one_machine(named_rules, layers)
        rule = named_rules[0]
    else:
        rule = _default_rule_for_layers(learned_rules)
    scope = FitScope(own_features=bool(named_rules), layers=tuple(layers), shared=shared)
    return Selection(rule, scope)


def _by_features(rules: Sequence[type[LearnedRule]]) -> dict[str, type[LearnedRule]]:
    """Index the rules by the names of their features. Of two with one name, the first has it."""
    by_features: dict[str, type[LearnedRule]] = {}
    for rule in rules:
        if rule.features is not None:
            by_features.setdefault(rule.features, rule)
    return by_features


def _name_and_values(features: Features, registry: Registry) -> tuple[str, dict[str, str]]:
    if not isinstance(features, str):
        return registry.adopt(features), {}
    name, _, assignments = features.partition(":")
    if not assignments:
        return name, {}
    return name, parse_assignments(assignments.split(","))


def _make_rule(
    rule: type[LearnedRule], values: Mapping[str, str], shared: bool, seed: int
) -> LearnedRule:
    label = f"the features {rule.features}"
    for key in values:
        if key in ("samples", "shared", "training_seed"):
            raise InputError(f"{label}: {key} is set by fit's own options")
    return check(rule, {**values, "shared": shared, "training_seed": seed}, label)


def _make_layers(features: FeatureSet, values: Mapping[str, str], model: Model) -> list[Layer]:
    """Return a layer of the member that `values` names, or else a layer of every member."""
    for key in values:
        if key != "member":
            raise InputError(f"the features {features.name}: {unknown('key', key, ['member'])}")
    if "member" in values:
        return [Layer(features=features, member=values["member"])]
    members = members_of(features, model)
    if not members:
        raise NotApplicable(f"the feature set {features.name!r} has no member on this model")
    return [Layer(features=features, member=member.name) for member in members]


def _require_one_machine(rules: Sequence[LearnedRule], layers: Sequence[Layer]) -> None:
    """Refuse features that no single rule can hold."""
    if len(rules) == 1 and (rules[0].takes_layers or not layers):
        return
    # Blame a rule that can only be fitted alone, if there is one.
    fitted_alone = [rule for rule in rules if not rule.takes_layers]
    culprit = fitted_alone[0] if fitted_alone else rules[0]
    raise InputError(f"the features {culprit.features} cannot be fitted together with these others")


def _default_rule_for_layers(rules: Sequence[type[LearnedRule]]) -> LearnedRule:
    for rule in rules:
        if rule.takes_layers:
            return rule()
    raise InputError("no learned rule that is installed can hold the layers of a feature set")
