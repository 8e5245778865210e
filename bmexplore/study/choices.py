"""Choosing a value for each searchable field of a rule or a layer.

Every choice lists its plainest value first. That is a field's first exact value, or its default.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, get_args

from pydantic.fields import FieldInfo

from bmexplore.model.model import Model
from bmexplore.parameters import Parameters, Search, check
from bmexplore.updates.update_rule import UpdateRule

#: A place in the search space, as the names and values of optuna parameters.
Point = dict[str, Any]
#: The choice that stands for a value from a range. That value has the suffix below on its name.
TUNED = "tuned"
TUNED_SUFFIX = ".value"
#: The choice that stands for None, which leaves a value to the member's own default.
USUAL = "usual"

_Chosen = TypeVar("_Chosen", bound=Parameters)


class Chooser(Protocol):
    """The methods with which an optuna trial picks values."""

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any: ...
    def suggest_float(self, name: str, low: float, high: float) -> float: ...
    def suggest_int(self, name: str, low: int, high: int) -> int: ...


@dataclass
class PlainestChooser:
    """A chooser that picks the values in `given`, and otherwise the plainest ones.

    It records what it picked in `point`, and the lists that it picked from in `offered`.
    """

    given: Mapping[str, Any]
    point: Point = field(default_factory=dict)
    offered: dict[str, Sequence[Any]] = field(default_factory=dict)

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        self.offered[name] = choices
        return self._pick(name, choices[0])

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self._pick(name, (low + high) / 2))

    def suggest_int(self, name: str, low: int, high: int) -> int:
        return int(self._pick(name, low))

    def _pick(self, name: str, plainest: Any) -> Any:
        self.point[name] = self.given.get(name, plainest)
        return self.point[name]


def tuned_values(point: Point) -> int:
    """Return how many of a point's values come from a range, and are not exact ones."""
    return list(point.values()).count(TUNED)


def wrapping_field(rule: type[UpdateRule]) -> str | None:
    """Return the field that a search fills with other rules, or None if the rule is no wrapper."""
    for name, declared in rule.model_fields.items():
        if declared.annotation == tuple[UpdateRule, ...] and Search() in declared.metadata:
            return name
    return None


def search_marker(declared: FieldInfo) -> Search | None:
    """Return the `Search` with which a field is marked, if that offers any value to choose."""
    for marker in declared.metadata:
        if isinstance(marker, Search) and (
            marker.low is not None or _exact_values(marker, declared)
        ):
            return marker
    return None


def choose_fields(
    kind: type[_Chosen],
    prefix: str,
    chooser: Chooser,
    model: Model,
    fixed: Mapping[str, Any],
    is_only_move: bool = True,
) -> _Chosen:
    """Return an instance of `kind`, with a chosen value for each field that is marked `Search`.

    Args:
        kind: The class of a rule, or `Layer`.
        prefix: The chooser is asked for the field `share` under the name `prefix.share`.
        chooser: Picks the values.
        model: The model, on which it may depend whether a field has an effect.
        fixed: The values of the fields that are not to be chosen.
        is_only_move: Whether the rule is the only move of a step.

    Raises:
        InputError: The class refuses the chosen values.
    """
    values = dict(fixed)
    for name, declared in kind.model_fields.items():
        if name in fixed:
            continue
        marker = search_marker(declared)
        if marker is not None and _has_effect(marker, values, model, is_only_move):
            values[name] = _choose_value(chooser, f"{prefix}.{name}", marker, declared)
        elif not declared.is_required():
            values[name] = declared.get_default(call_default_factory=True, validated_data=values)
        elif marker is not None:
            # The field has no effect here, but it has no default either. Any value will do.
            values[name] = _choose_value(PlainestChooser({}), name, marker, declared)
    return check(kind, values, f"the search space of {prefix}")


def _has_effect(
    marker: Search, earlier_values: Mapping[str, Any], model: Model, is_only_move: bool
) -> bool:
    if marker.alone and not is_only_move:
        return False
    return marker.when is None or marker.when(earlier_values, model)


def _exact_values(marker: Search, declared: FieldInfo) -> Sequence[Any]:
    """Return the marker's exact values. A bare marker offers all values of a bool or a Literal."""
    if marker.exact or marker.low is not None:
        return marker.exact
    options = (True, False) if declared.annotation is bool else get_args(declared.annotation)
    return sorted(options, key=lambda option: option != declared.default)  # the default first


def _choose_value(chooser: Chooser, name: str, marker: Search, declared: FieldInfo) -> Any:
    # optuna stores choices as JSON, which has no infinity. So it is given the values' names.
    exact_by_name = {
        USUAL if value is None else str(value): value for value in _exact_values(marker, declared)
    }
    choices = list(exact_by_name)
    if marker.low is not None:
        choices.append(TUNED)
    choice = chooser.suggest_categorical(name, choices)
    if choice != TUNED:
        return exact_by_name[choice]
    assert marker.low is not None and marker.high is not None
    if declared.annotation in (int, int | None):
        return chooser.suggest_int(name + TUNED_SUFFIX, int(marker.low), int(marker.high))
    return chooser.suggest_float(name + TUNED_SUFFIX, marker.low, marker.high)
