"""The search space, built from what the plugins declare.

A point of the space is a dict of optuna parameters, such as

    {"rule": "multi-cluster", "layers": 1, "layer1.member": "parity link", "then": "local"}

A value that a point lacks is the plainest one. So the empty dict is the first rule with no layers,
and a point needs to name only what it changes.
"""

import copy
import itertools
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from bmexplore.errors import InputError, NotApplicable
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
    wrapping_field,
)
from bmexplore.study.ingredients import UsableMember, usable_members, usable_rules
from bmexplore.updates.algorithm import Algorithm
from bmexplore.updates.machine_rule import MachineRule
from bmexplore.updates.update_rule import UpdateRule

MAX_LAYERS = 2
#: Under each rule, a structure is tried at no more than this many mixes of exact values.
_MOST_CORNERS = 8
#: The choice of no companion, or of no wrapper.
_NONE = "none"
#: The choices of a point that name rules.
_KEYS_OF_RULES = ("wrapper", "rule", "then")


class Space:
    """The algorithms that a search can try on one model.

    Each has a rule, up to `MAX_LAYERS` layers if that rule describes a machine, and perhaps a
    companion rule that runs after it. A wrapper, such as tempering, may then hold all of that.
    Rules and feature sets that are named in `without` are left out.

    Wrappers, and rules that set `search_above_tau`, are *dear*. They are not among the structures,
    and a search uses them only if it needs them.
    """

    def __init__(self, registry: Registry, model: Model, without: Sequence[str] = ()) -> None:
        self._model = model
        self._rules = usable_rules(registry, model, without)
        #: The dear rules that the search has found no need for.
        self._withheld: frozenset[str] = frozenset()
        if not self._first_rules:
            raise InputError(
                "the option without leaves no update rule to search; leave out fewer rules"
            )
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
    def dear_rules(self) -> dict[str, float]:
        """The τ above which each dear rule is tried, from the lowest up."""
        taus = {name: rule.search_above_tau for name, rule in self._rules.items()}
        if all(taus[name] > 0 for name in self._first_rules):
            taus |= dict.fromkeys(self._first_rules, 0)  # There is nothing cheaper to try first.
        dear = [name for name in taus if taus[name] > 0 or name in self._wrappers]
        return {name: taus[name] for name in sorted(dear, key=taus.__getitem__)}

    @property
    def _wrappers(self) -> list[str]:
        return [name for name, rule in self._rules.items() if wrapping_field(rule)]

    @property
    def _first_rules(self) -> list[str]:
        """The rules that can make an algorithm's first move."""
        wrappers = self._wrappers
        return [name for name in self._rules if name not in wrappers]

    @property
    def _machine_rules(self) -> list[str]:
        return [name for name in self._first_rules if issubclass(self._rules[name], MachineRule)]

    @property
    def _companion_rules(self) -> list[str]:
        # With an opaque weight, a local sweep would cost many times as much as the move before it.
        if self._model.log_weight is not None:
            return []
        return [name for name in self._first_rules if self._rules[name].companion]

    def is_dear(self, point: Point) -> bool:
        """Return whether the point names a dear rule."""
        dear_rules = self.dear_rules
        return any(point.get(key) in dear_rules for key in _KEYS_OF_RULES)

    def allows(self, point: Point) -> bool:
        """Return whether the point names no rule that is withheld."""
        return not any(self._is_withheld(key, choice) for key, choice in point.items())

    def narrowed(self, rule_names: Sequence[str], member_names: Sequence[str]) -> "Space":
        """Return the part of this space that has only the named rules and members."""
        space = copy.copy(self)
        space._rules = {name: self._rules[name] for name in rule_names}
        space._members = {name: self._members[name] for name in member_names}
        return space

    def withholding(self, dear_rules: Collection[str]) -> "Space":
        """Return this space, but one that refuses the named dear rules."""
        space = copy.copy(self)
        space._withheld = frozenset(dear_rules)
        return space

    def algorithm(self, chooser: Chooser) -> Algorithm:
        """Ask the chooser for each choice in turn, and return the algorithm that results.

        Raises:
            InputError: A rule refuses the chosen values, or is withheld.
        """
        wrapper = _NONE
        if not self._withheld.issuperset(self._wrappers):
            wrapper = self._choose_rule(chooser, "wrapper", [_NONE, *self._wrappers])
        moves = self._choose_moves(chooser, is_wrapped=wrapper != _NONE)
        if wrapper == _NONE:
            return Algorithm(moves)
        rule = self._rules[wrapper]
        fixed = {str(wrapping_field(rule)): tuple(moves)}
        return Algorithm([choose_fields(rule, wrapper, chooser, self._model, fixed)])

    def _choose_rule(self, chooser: Chooser, key: str, choices: Sequence[str]) -> str:
        # optuna needs the same choices in every trial, so a withheld rule stays among them.
        name: str = chooser.suggest_categorical(key, choices)
        if name in self._withheld:
            raise NotApplicable(
                f"the rule {name} is not tried, because cheaper rules are already too fast for it "
                "to win"
            )
        return name

    def _choose_moves(self, chooser: Chooser, is_wrapped: bool) -> list[UpdateRule]:
        name = self._choose_rule(chooser, "rule", self._first_rules)
        fixed = {}
        if name in self._machine_rules:
            fixed["layers"] = self._choose_layers(chooser)
        companion = _NONE
        if name not in self._companion_rules:
            companion = self._choose_rule(chooser, "then", [_NONE, *self._companion_rules])

        is_only_move = companion == _NONE and not is_wrapped
        first = choose_fields(self._rules[name], name, chooser, self._model, fixed, is_only_move)
        if companion == _NONE:
            return [first]
        second = choose_fields(
            self._rules[companion], f"then.{companion}", chooser, self._model, {}, is_only_move
        )
        return [first, second]

    def algorithm_at(self, point: Point) -> Algorithm:
        """Return the algorithm that a point stands for."""
        return self.algorithm(PlainestChooser(point))

    def structures(self) -> list[Point]:
        """Return the points that a search scans first. All their values are the plainest ones.

        The first machine rule is tried without layers, and with each member as its one layer. Each
        rule that is no machine is tried too. Then all of these are tried with each companion. The
        dear rules are left out.
        """
        dear = self.dear_rules
        machine_rules = [rule for rule in self._machine_rules if rule not in dear]
        companions = [rule for rule in self._companion_rules if rule not in dear]
        single_moves: list[Point] = []
        if machine_rules:
            rule = machine_rules[0]
            single_moves.append({"rule": rule})
            for member in self._members:
                single_moves.append({"rule": rule, "layers": 1, "layer1.member": member})
        for rule in self._rules:
            if rule not in machine_rules and rule not in dear:
                single_moves.append({"rule": rule})

        with_companions = []
        for companion in companions:
            for point in single_moves:
                if point["rule"] not in self._companion_rules:
                    with_companions.append(point | {"then": companion})
        return [self._walk_through(point).point for point in single_moves + with_companions]

    def dear_structures(self, rule: str, leaders: Sequence[Point]) -> list[Point]:
        """Return the points at which a dear rule is first tried.

        A wrapper is put around each companion rule, and around each of the `leaders`.
        """
        points: list[Point] = [{"rule": rule}]
        if rule in self._wrappers:
            inner = [*({"rule": name} for name in self._companion_rules), *leaders]
            points = [point | {"wrapper": rule} for point in inner]
        return [self._walk_through(point).point for point in points]

    def corners(self, structure: Point) -> list[Point]:
        """Return the structure under each rule that takes it, at each mix of exact values.

        If the structure has a wrapper, only the wrapper's values vary.
        """
        structure = self._walk_through(structure).point
        rules = [structure["rule"]]
        if structure["rule"] in self._machine_rules and not _is_wrapped(structure):
            rules = [rule for rule in self._machine_rules if rule not in self._withheld]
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
        start = self._walk_through(point)
        point = start.point | point
        offered = {
            name: [choice for choice in choices if not self._is_withheld(name, choice)]
            for name, choices in start.offered.items()
        }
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

    def _is_withheld(self, key: str, choice: Any) -> bool:
        return key in _KEYS_OF_RULES and choice in self._withheld

    def _walk_through(self, point: Point) -> PlainestChooser:
        """Make all the choices of a point, and return the chooser, which has recorded them."""
        chooser = PlainestChooser(point)
        # A rule may refuse the values. The point's trial will then record why.
        with suppress(InputError):
            self.algorithm(chooser)
        return chooser

    def _exact_choices_of_rule(self, point: Point) -> dict[str, list[Any]]:
        """Return the exact values that each field of the point's outermost rule offers."""
        rule = point["wrapper"] if _is_wrapped(point) else point["rule"]
        exact_choices = {}
        for name, choices in self._walk_through(point).offered.items():
            if name.startswith(f"{rule}."):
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


def _is_wrapped(point: Point) -> bool:
    return bool(point.get("wrapper", _NONE) != _NONE)
