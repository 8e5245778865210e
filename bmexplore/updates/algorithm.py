"""Algorithms: lists of update rules that take turns."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from pydantic import ValidationError

from bmexplore.errors import FaultyPlugin, InputError
from bmexplore.machine.layers import Layer
from bmexplore.model.model import Model
from bmexplore.moves import Move, Schedule
from bmexplore.moves.renumbered import combined
from bmexplore.parameters import Parameters, Plugin, explain
from bmexplore.updates.recipe import recipe
from bmexplore.updates.update_rule import UpdateRule, build_move, describe_rule, reporting_faults


class NamedAlgorithm(Plugin):
    """The base class of plugins that give a name to a list of rules, as a published algorithm does.

    A subclass sets `name` and defines `moves`. Its annotated fields are its parameters.

    Attributes:
        baseline: If true, a search measures this algorithm wherever it applies. The search then
            checks that its candidates give the same averages as this algorithm.
    """

    baseline: ClassVar[bool] = False

    @abstractmethod
    def moves(self, model: Model) -> Sequence[UpdateRule]:
        """List the rules that make up one step.

        Args:
            model: The model on which the algorithm is to run.

        Returns:
            One or more rules, in the order in which a step applies them.

        Raises:
            NotApplicable: If the algorithm does not suit the model. The message gives the reason.
        """


@dataclass(frozen=True)
class Algorithm:
    """A list of update rules. One step of the algorithm is one step of each rule's move, in turn.

    Args:
        moves: One or more instances of `UpdateRule`.

    Raises:
        InputError: If `moves` is empty, or is anything but a list of rules.
    """

    moves: Sequence[UpdateRule]

    def __post_init__(self) -> None:
        object.__setattr__(self, "moves", _checked_rules(self.moves))

    def build(self, model: Model) -> Move:
        """Build the move that runs the algorithm.

        Args:
            model: The model whose distribution the move keeps.

        Returns:
            A move whose step applies the move of each rule once.

        Raises:
            NotApplicable: If one of the rules has no move for this model.
        """
        moves = [build_move(rule, model) for rule in self.moves]
        return combined(Schedule, moves)

    def describe(self, model: Model) -> str:
        """Say what one step does.

        Args:
            model: The model on which the algorithm runs.

        Returns:
            One sentence that joins the descriptions of the rules.
        """
        text = "; then ".join(describe_rule(rule, model) for rule in self.moves)
        return f"{text[:1].upper()}{text[1:]}."

    def recipe(self, model: Model) -> list[str]:
        """Spell one step out, as a study's `best.txt` does.

        Args:
            model: The model on which the algorithm runs. The numbers hold at its temperature.

        Returns:
            Lines of text with the tables and probabilities of each rule.
        """
        return recipe(self, model)


#: Algorithms by the labels that their rows have in a table of results.
LabelledAlgorithms = dict[str, Algorithm | NamedAlgorithm]


def resolve(algorithm: Algorithm | NamedAlgorithm, model: Model) -> Algorithm:
    """Return the rules that a named algorithm chooses for a model. An `Algorithm` is kept as is."""
    if isinstance(algorithm, Algorithm):
        return algorithm
    label = f"the algorithm {algorithm.name}"
    with reporting_faults(label):
        try:
            moves = algorithm.moves(model)
            if isinstance(moves, Iterator):
                moves = list(moves)  # The code of a generator runs, and may fail, only now.
        except ValidationError as error:
            # An algorithm passes the user's values on to its rules, which check them.
            raise InputError(f"{label}: {explain(error)}") from None
    try:
        return Algorithm(moves)
    except InputError as error:
        raise FaultyPlugin(f"{label}: moves() gave the wrong thing: {error}") from None


def _checked_rules(moves: object) -> tuple[UpdateRule, ...]:
    """Return `moves` as a tuple of rules, or raise an InputError that says what to write."""
    if isinstance(moves, UpdateRule):
        example = f"[{type(moves).__name__}(...)]"
        raise InputError(f"an algorithm takes a list of update rules; write {example}")
    # Text, mappings and pydantic's models can be iterated over too, but they hold no rules.
    if isinstance(moves, str | bytes | Mapping | Parameters) or not isinstance(moves, Iterable):
        raise InputError(f"an algorithm takes a list of update rules, but {_diagnosis(moves)}")
    rules = tuple(moves)
    if not rules:
        raise InputError("an algorithm needs at least one move")
    for rule in rules:
        if not isinstance(rule, UpdateRule):
            raise InputError(f"an algorithm's moves must be update rules, but {_diagnosis(rule)}")
    return rules


def _diagnosis(given: object) -> str:
    """Say what was given in place of a rule, and what to write instead."""
    if isinstance(given, str):
        return (
            f"{given!r:.80} is a name; give the name itself to compare, sample or verify, "
            "or list instances of the rules in bmexplore_plugins.rules"
        )
    if isinstance(given, type) and issubclass(given, UpdateRule):
        return f"{given.__name__} is a class; list an instance of it, {given.__name__}()"
    kind = given if isinstance(given, type) else type(given)
    if issubclass(kind, NamedAlgorithm):
        return (
            f"{kind.__name__} is a named algorithm; use it in place of the Algorithm, "
            f"or take its rules from {kind.__name__}().moves(model)"
        )
    if isinstance(given, Algorithm):
        return "an Algorithm was given; take its rules from its attribute moves"
    if isinstance(given, Layer):
        return "a Layer was given; put it in the layers of a MachineRule, and list that rule"
    if isinstance(given, Move):
        return f"{kind.__name__} is a Move; list an UpdateRule whose build returns it"
    return f"{given!r:.80} was given; list instances of subclasses of UpdateRule"
