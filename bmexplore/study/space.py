"""The search space, built from what the plugins declare.

A point is a dict of optuna parameters. Every choice lists its plainest value first, so the empty
dict is the first rule with no layers, and a scan needs to name only what it changes.
"""

import copy
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, get_args

import numpy as np

from bmexplore.errors import InputError, NotApplicable
from bmexplore.machine.features import Draw, FeatureSet, Member, has_graphs
from bmexplore.machine.layers import Layer, members_of, unused_keys
from bmexplore.machine.units import reached_terms
from bmexplore.machine.variants import variant_tables
from bmexplore.model.model import Model
from bmexplore.parameters import Parameters, Search, check
from bmexplore.registry import Registry
from bmexplore.updates.rules import Algorithm, MachineRule, UpdateRule

_log = logging.getLogger("bmexplore")

Point = dict[str, Any]
MAX_LAYERS = 2
_MOST_CORNERS = 8
_TUNED, _NONE, _USUAL = "tuned", "none", "usual"


class Chooser(Protocol):
    """The part of an optuna trial that picks values."""

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any: ...
    def suggest_float(self, name: str, low: float, high: float) -> float: ...
    def suggest_int(self, name: str, low: int, high: int) -> int: ...


@dataclass
class _Plainest:
    """Picks the values in `given`, else the first choice, and notes all that it was offered."""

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


@dataclass(frozen=True)
class _Offer:
    features: FeatureSet
    member: Member
    term: str | None


class Space:
    """A rule, its layers if it describes a machine, and perhaps a companion rule after it."""

    def __init__(self, registry: Registry, model: Model, without: Sequence[str] = ()) -> None:
        self._model = model
        self._rules: dict[str, type[UpdateRule]] = {
            name: rule
            for name, rule in registry.classes["update rule"].items()
            if name not in without and rule.joins_search(model)
        }
        if not self._rules:
            raise InputError("without leaves no update rule to search")
        self._offers = {
            f"{offer.features.name} {offer.member.name}": offer
            for name, kind in registry.classes["feature set"].items()
            if name not in without and self._machines
            for offer in _offers(kind(), model)
        }

    @property
    def _companions(self) -> list[str]:
        """None where the weight is opaque: a sweep would cost many times the move before it."""
        cheap = self._model.log_weight is None
        return [name for name, rule in self._rules.items() if rule.companion and cheap]

    @property
    def _machines(self) -> list[str]:
        return [name for name, rule in self._rules.items() if issubclass(rule, MachineRule)]

    def narrowed(self, rules: Sequence[str], members: Sequence[str]) -> "Space":
        space = copy.copy(self)
        space._rules = {name: self._rules[name] for name in rules}
        space._offers = {name: self._offers[name] for name in members}
        return space

    def signature(self) -> dict[str, list[str]]:
        """What must not change while a study lasts."""
        return {"update rules": list(self._rules), "members": list(self._offers)}

    def algorithm(self, chooser: Chooser) -> Algorithm:
        name = chooser.suggest_categorical("rule", list(self._rules))
        fixed = {"layers": self._layers(chooser)} if name in self._machines else {}
        then = _NONE
        if name not in self._companions:
            then = chooser.suggest_categorical("then", [_NONE, *self._companions])
        moves = [self._settle(self._rules[name], name, chooser, fixed, alone=then == _NONE)]
        if then != _NONE:
            moves.append(self._settle(self._rules[then], f"then.{then}", chooser, {}, alone=False))
        return Algorithm(moves)

    def algorithm_at(self, point: Point) -> Algorithm:
        return self.algorithm(_Plainest(point))

    def structures(self) -> list[Point]:
        """Each member alone at its exact values and each other rule; then each with a companion."""
        alone: list[Point] = []
        for rule in self._machines[:1]:
            alone = [{"rule": rule}]
            alone += [{"rule": rule, "layers": 1, "layer1.member": name} for name in self._offers]
        alone += [{"rule": name} for name in self._rules if name not in self._machines]
        paired = [
            point | {"then": then}
            for then in self._companions
            for point in alone
            if point["rule"] not in self._companions
        ]
        return [self._complete(point).point for point in alone + paired]

    def corners(self, structure: Point) -> list[Point]:
        """The structure under each rule that takes it, at each mix of that rule's exact values."""
        points = []
        for rule in self._machines if structure["rule"] in self._machines else [structure["rule"]]:
            start = structure | {"rule": rule}
            exact = {
                name: [choice for choice in choices if choice != _TUNED]
                for name, choices in self._complete(start).offered.items()
                if name.startswith(f"{rule}.")
            }
            for values in itertools.islice(itertools.product(*exact.values()), _MOST_CORNERS):
                point = self._complete(start | dict(zip(exact, values, strict=True))).point
                if point != structure and point not in points:
                    points.append(point)
        return points

    def neighbour(self, point: Point, rng: np.random.Generator) -> Point:
        """The point with one choice changed. A value that is newly to be tuned is left open."""
        offered = self._complete(point).offered
        changes = [
            (name, [each for each in choices if each != point.get(name) or each == _TUNED])
            for name, choices in offered.items()
            if len(choices) > 1
        ]
        if not changes:
            return point
        name, others = changes[rng.integers(len(changes))]
        given = point | {name: others[rng.integers(len(others))]}
        given.pop(f"{name}.value", None)
        with suppress(InputError):  # its trial will record why it is no algorithm
            whole = self._complete(given).point
            return {k: v for k, v in whole.items() if k in given or not k.endswith(".value")}
        return given

    def _complete(self, given: Point) -> _Plainest:
        chooser = _Plainest(given)
        self.algorithm(chooser)
        return chooser

    def _layers(self, chooser: Chooser) -> list[Layer]:
        count = chooser.suggest_categorical("layers", range(MAX_LAYERS + 1)) if self._offers else 0
        layers = []
        for prefix in (f"layer{number + 1}" for number in range(count)):
            offer = self._offers[chooser.suggest_categorical(f"{prefix}.member", [*self._offers])]
            fixed = {"features": offer.features, "member": offer.member.name, "term": offer.term}
            fixed |= dict.fromkeys(unused_keys(offer.member))
            if len(offer.member.variants) > 1 and "draw" not in fixed:
                draw = chooser.suggest_categorical(f"{prefix}.draw", [_USUAL, *get_args(Draw)])
                fixed["draw"] = offer.member.draw if draw == _USUAL else draw
            layer = self._settle(Layer, prefix, chooser, fixed)
            usual = layer.bias is None and "bias" not in fixed
            layers.append(layer.model_copy(update={"bias": offer.member.bias} if usual else {}))
        return layers

    def _settle(
        self,
        kind: type[Parameters],
        prefix: str,
        chooser: Chooser,
        fixed: Mapping[str, Any],
        alone: bool = True,
    ) -> Any:
        """An instance of `kind`, with a value chosen for each field that is marked `Search`."""
        values = dict(fixed)
        for key, declared in kind.model_fields.items():
            search = next((x for x in declared.metadata if isinstance(x, Search)), None)
            is_open = search and key not in fixed and (alone or not search.alone)
            if search and is_open and (search.when is None or search.when(values, self._model)):
                values[key] = _choose(chooser, f"{prefix}.{key}", search, declared)
            elif not declared.is_required():
                values.setdefault(key, declared.get_default(call_default_factory=True))
        return check(kind, values, f"the search space of {prefix}")


def tuned_values(point: Point) -> int:
    """How many of a point's values are not exact ones."""
    return sum(value == _TUNED for value in point.values())


def _choose(chooser: Chooser, name: str, search: Search, declared: Any) -> Any:
    exact = search.exact
    if not exact and search.low is None:
        options = (True, False) if declared.annotation is bool else get_args(declared.annotation)
        exact = tuple(sorted(options, key=lambda option: option != declared.default))
    # optuna stores choices as JSON, which has no infinity; so it is given their names.
    named = {_USUAL if value is None else str(value): value for value in exact}
    choice = chooser.suggest_categorical(name, [*named, *[_TUNED] * (search.low is not None)])
    if choice != _TUNED:
        return named[choice]
    assert search.low is not None and search.high is not None
    if declared.annotation in (int, int | None):
        return chooser.suggest_int(f"{name}.value", int(search.low), int(search.high))
    return chooser.suggest_float(f"{name}.value", search.low, search.high)


def _offers(features: FeatureSet, model: Model) -> Iterator[_Offer]:
    """The members that can take a share of one of the model's terms."""
    try:
        members = members_of(features, model)
    except NotApplicable as error:
        _log.warning("left out of the search: %s", error)
        return
    idle = []
    for member in members:
        label = f"the feature {features.name} {member.name}"
        try:
            tables = variant_tables(member, model, label)
            if has_graphs(member):
                yield _Offer(features, member, None)
            elif terms := reached_terms(tables, model):
                yield _Offer(features, member, terms[0])
            else:
                idle.append(label)
        except NotApplicable as error:
            _log.warning("left out of the search: %s", error)
    if idle and len(idle) == len(members):
        _log.warning("left out of the search: %s reaches none of the model's terms", idle[0])
