"""The base class of update rules, and the checked calls of a rule's methods."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable, cause_of
from bmexplore.machine.layers import Layer
from bmexplore.model.model import Model
from bmexplore.moves import Move
from bmexplore.parameters import Plugin


class UpdateRule(Plugin):
    """The base class of plugins that build a move for a model.

    A subclass sets `name` and defines `build`. Its annotated fields are its parameters.

    Attributes:
        companion: If true, a search tries this rule after each other rule, as well as alone.
        opaque: Whether the rule's move honours a model's `log_weight`. A rule that does not is
            never run on a model that has one.
        search_above_tau: For a rule whose step is dear. A search tries the rule only if the cheaper
            rules have not brought τ down to this many sweeps. By default it always tries the rule.
    """

    companion: ClassVar[bool] = False
    opaque: ClassVar[bool] = False
    search_above_tau: ClassVar[float] = 0.0

    @abstractmethod
    def build(self, model: Model) -> Move:
        """Build the rule's move.

        Args:
            model: The model whose distribution the move must keep.

        Returns:
            The move.

        Raises:
            NotApplicable: If the rule has no move for this model. The message gives the reason.
        """

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether a search should try this rule.

        Args:
            model: The model of the search.

        Returns:
            By default True, unless the model has an opaque weight that the rule does not honour.
        """
        return model.log_weight is None or cls.opaque

    def describe(self, model: Model) -> str:
        """Say what one step of the rule's move does.

        Args:
            model: The model on which the move runs.

        Returns:
            A phrase in the imperative, such as "make one Metropolis sweep". By default it names
            the rule and its parameters.
        """
        settings = []
        for key, value in self.model_dump().items():
            wrapped = getattr(self, key, None)
            if isinstance(wrapped, UpdateRule):
                settings.append(f"{key}: {wrapped.describe(model)}")
            else:
                settings.append(f"{key} = {value}")
        if not settings:
            return f"apply the rule {self.name}"
        return f"apply the rule {self.name} ({', '.join(settings)})"

    def describe_correction(self, model: Model) -> str:
        """Say what a step does after what `describe` says, in order to be exact on this model.

        A base class that wraps the moves of its subclasses describes its own part here.

        Args:
            model: The model on which the move runs.

        Returns:
            Text to append to the description. By default it is empty.
        """
        return ""


def layers_of(rule: UpdateRule) -> list[Layer]:
    """Return the layers that a rule holds, whatever its fields are called."""
    layers: list[Layer] = []
    for value in dict(rule).values():
        items = value if isinstance(value, tuple | list) else [value]
        layers.extend(item for item in items if isinstance(item, Layer))
    return layers


def wrapped_rules(rule: UpdateRule) -> dict[str, tuple[UpdateRule, ...]]:
    """Return the rules that a rule holds, by the name of the field that holds them."""
    by_field = {}
    for name, value in rule:
        items = value if isinstance(value, tuple | list) else [value]
        if wrapped := tuple(item for item in items if isinstance(item, UpdateRule)):
            by_field[name] = wrapped
    return by_field


def build_move(rule: UpdateRule, model: Model) -> Move:
    """Return the rule's move on a model. Raise FaultyPlugin if the rule's code misbehaves."""
    if model.log_weight is not None and not rule.opaque:
        raise NotApplicable(f"the rule {rule.name} does not say that it handles an opaque weight")
    with reporting_faults(rule_label(rule)):
        move = rule.build(model)
    if not isinstance(move, Move):
        raise FaultyPlugin(f"{rule_label(rule)}: build gave {move!r:.80}, not a Move")
    return move


def describe_rule(rule: UpdateRule, model: Model) -> str:
    """Return the rule's whole description. Raise FaultyPlugin if the rule's code misbehaves."""
    with reporting_faults(rule_label(rule)):
        text = rule.describe(model)
        if not isinstance(text, str):
            raise FaultyPlugin(f"{rule_label(rule)}: describe gave {text!r:.80}, not text")
        return text + rule.describe_correction(model)


def rule_label(rule: UpdateRule) -> str:
    """Return the words by which messages name a rule. An unregistered rule may have no name."""
    return f"the rule {getattr(rule, 'name', type(rule).__name__)}"


@contextmanager
def reporting_faults(plugin: str) -> Iterator[None]:
    """Turn whatever a rule's or an algorithm's code raises into a FaultyPlugin that names it.

    A plugin that calls `sys.exit` is at fault too, and must not end the program. Unlike
    `errors.blaming`, this lets every InputError through, because these plugins check values that
    the user gave them.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise FaultyPlugin(f"{plugin}: {cause_of(error)}") from error
