"""The search space, built from what the plugins declare.

A point of the space is a dict of optuna parameters, such as

    {"rule": "multi-cluster", "layers": 1, "layer1.member": "parity link", "then": "local"}

A value that a point lacks is the plainest one. So the empty dict is the first rule with no layers,
and a point needs to name only what it changes.
"""

import copy
import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from bmexplore.errors import InputError
from bmexplore.machine.features import Draw
from bmexplore.machine.layers import Layer, unused_keys
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.study.choices import (
    TUNED,
    TUNED_SUFFIX,
    USUAL,
    Chooser,
    PlainestChooser,
    Point,
    choose_fields,
)
from bmexplore.study.ingredients import UsableMember, usable_members, usable_rules
from bmexplore.updates.algorithm import Algorithm
from bmexplore.updates.machine_rule import MachineRule

MAX_LAYERS = 2
#: Under each rule, a structure is tried at no more than this many mixes of exact values.
_MOST_CORNERS = 8
_NO_COMPANION = "none"


class Space:
    """The algorithms that a search can try on one model.

    Each has a rule, up to `MAX_LAYERS` layers if that rule describes a machine, and perhaps a
    companion rule that runs after it. Rules and feature sets that are named in `without` are left
    out.
    """

    def __init__(self, registry: Registry, model: Model, without: Sequence[str] = ()) -> None:
        self._model = model
        self._rules = usable_rules(registry, model, without)
        if not self._rules:
            raise InputError("without leaves no update rule to search")
        self._members: dict[str, UsableMember] = {}
        if self._machine_rules:
            self._members = usable_members(registry, model, without)

    @property
    def rule_names(self) -> list[str]:
        return list(self._rules)

    @property
    def member_names(self) -> list[str]:
        return list(self._members)

    @property
    def _machine_rules(self) -> list[str]:
        return [name for name, rule in self._rules.items() if issubclass(rule, MachineRule)]

    @property
    def _companion_rules(self) -> list[str]:
        # With an opaque weight, a local sweep would cost many times as much as the move before it.
        if self._model.log_weight is not None:
            return []
        return [name for name, rule in self._rules.items() if rule.companion]

    def narrowed(self, rule_names: Sequence[str], member_names: Sequence[str]) -> "Space":
        """Return the part of this space that has only the named rules and members."""
        space = copy.copy(self)
        space._rules = {name: self._rules[name] for name in rule_names}
        space._members = {name: self._members[name] for name in member_names}
        return space

    def algorithm(self, chooser: Chooser) -> Algorithm:
        """Ask the chooser for each choice in turn, and return the algorithm that results.

        Raises:
            InputError: A rule refuses the chosen values.
        """
        name = chooser.suggest_categorical("rule", self.rule_names)
        fixed = {}
        if name in self._machine_rules:
            fixed["layers"] = self._choose_layers(chooser)
        companion = _NO_COMPANION
        if name not in self._companion_rules:
            companion = chooser.suggest_categorical("then", [_NO_COMPANION, *self._companion_rules])

        is_only_move = companion == _NO_COMPANION
        first = choose_fields(self._rules[name], name, chooser, self._model, fixed, is_only_move)
        if is_only_move:
            return Algorithm([first])
        second = choose_fields(
            self._rules[companion], f"then.{companion}", chooser, self._model, {}, is_only_move
        )
        return Algorithm([first, second])

    def algorithm_at(self, point: Point) -> Algorithm:
        """Return the algorithm that a point stands for."""
        return self.algorithm(PlainestChooser(point))

    def structures(self) -> list[Point]:
        """Return the points that a search scans first. All their values are the plainest ones.

        The first machine rule is tried without layers, and with each member as its one layer. Each
        rule that is no machine is tried too. Then all of these are tried with each companion.
        """
        single_moves: list[Point] = []
        if self._machine_rules:
            rule = self._machine_rules[0]
            single_moves.append({"rule": rule})
            for member in self._members:
                single_moves.append({"rule": rule, "layers": 1, "layer1.member": member})
        for rule in self._rules:
            if rule not in self._machine_rules:
                single_moves.append({"rule": rule})

        with_companions = []
        for companion in self._companion_rules:
            for point in single_moves:
                if point["rule"] not in self._companion_rules:
                    with_companions.append(point | {"then": companion})
        return [self._walk_through(point).point for point in single_moves + with_companions]

    def corners(self, structure: Point) -> list[Point]:
        """Return the structure under each rule that takes it, at each mix of exact values."""
        is_machine = structure["rule"] in self._machine_rules
        rules = self._machine_rules if is_machine else [structure["rule"]]
        corners = []
        for rule in rules:
            start = structure | {"rule": rule}
            exact_choices = self._exact_choices_of_rule(start)
            mixes = itertools.product(*exact_choices.values())
            for mix in itertools.islice(mixes, _MOST_CORNERS):
                changes = dict(zip(exact_choices, mix, strict=True))
                corner = self._walk_through(start | changes).point
                if corner != structure and corner not in corners:
                    corners.append(corner)
        return corners

    def neighbour(self, point: Point, rng: np.random.Generator) -> Point:
        """Return the point with one choice changed at random.

        If that choice becomes `tuned`, the result lacks the tuned value, for a sampler to draw.
        """
        offered = self._walk_through(point).offered
        changeable = [name for name, choices in offered.items() if len(choices) > 1]
        if not changeable:
            return point
        name = changeable[rng.integers(len(changeable))]
        # A choice that is `tuned` may stay so, because it then gets a new value.
        others = [
            choice for choice in offered[name] if choice != point.get(name) or choice == TUNED
        ]
        changed = point | {name: others[rng.integers(len(others))]}
        changed.pop(name + TUNED_SUFFIX, None)

        # The change may bring new choices, such as those of a new layer. They take their plainest
        # values, except that tuned values are left open.
        chooser = PlainestChooser(changed)
        try:
            self.algorithm(chooser)
        except InputError:  # a rule refuses the values, and the point's trial will record why
            return changed
        return {
            key: value
            for key, value in chooser.point.items()
            if key in changed or not key.endswith(TUNED_SUFFIX)
        }

    def _walk_through(self, point: Point) -> PlainestChooser:
        """Make all the choices of a point, and return the chooser, which has recorded them."""
        chooser = PlainestChooser(point)
        # A rule may refuse the values. The point's trial will then record why.
        with suppress(InputError):
            self.algorithm(chooser)
        return chooser

    def _exact_choices_of_rule(self, point: Point) -> dict[str, list[Any]]:
        """Return the exact values that each field of the point's rule offers."""
        exact_choices = {}
        for name, choices in self._walk_through(point).offered.items():
            if name.startswith(f"{point['rule']}."):
                exact_choices[name] = [choice for choice in choices if choice != TUNED]
        return exact_choices

    def _choose_layers(self, chooser: Chooser) -> list[Layer]:
        if not self._members:
            return []
        count = chooser.suggest_categorical("layers", range(MAX_LAYERS + 1))
        return [self._choose_layer(chooser, f"layer{number + 1}") for number in range(count)]

    def _choose_layer(self, chooser: Chooser, prefix: str) -> Layer:
        usable = self._members[chooser.suggest_categorical(f"{prefix}.member", self.member_names)]
        member = usable.member
        fixed: dict[str, Any] = {
            "features": usable.features,
            "member": member.name,
            "term": usable.term,
        }
        for key in unused_keys(member):
            fixed[key] = None
        if len(member.variants) > 1 and "draw" not in fixed:
            draw = chooser.suggest_categorical(f"{prefix}.draw", [USUAL, *get_args(Draw)])
            fixed["draw"] = member.draw if draw == USUAL else draw

        layer = choose_fields(Layer, prefix, chooser, self._model, fixed)
        if layer.bias is None and "bias" not in fixed:
            # The usual bias is written out, so that the algorithm file shows it.
            return layer.model_copy(update={"bias": member.bias})
        return layer
