"""The base class of update rules, and the checked calls of a rule's methods."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable, cause_of
from bmexplore.machine.layers import Layer
from bmexplore.model.model import Model
from bmexplore.moves import Move
from bmexplore.parameters import Plugin

#: The methods that make a rule's move. The last two are those of a `MachineRule`.
_BUILDING_METHODS = frozenset({"build", "flip_all", "flip_one"})


class UpdateRule(Plugin):
    """The base class of plugins that build a move for a model.

    A subclass sets `name` and defines `build`. Its annotated fields are its parameters.

    Attributes:
        companion: If true, a search tries this rule after each other rule, as well as alone.
        search_above_tau: Set this if the rule's step is expensive. A search then tries the rule
            only if the cheaper rules leave τ above this many sweeps. By default a search always
            tries the rule.
        opaque: Whether the rule's move honours a model's `log_weight`. A rule that does not is
            never run on a model that has one.
        honours_forbidden_states: Whether the rule's move never enters a state that the model's
            `tables` forbid. A rule that does not say so is never run on such a model.
        handles_many_values: Whether the rule's move works on sites with more than two values.
            Its array of spins then holds each site's index in the model's `values`. A rule that
            does not say so is only ever given spins of ±1.

    A subclass that defines its own `build`, `flip_all` or `flip_one` does not inherit the last two
    attributes. It must set them again, because they are promises about the move that it makes.
    """

    companion: ClassVar[bool] = False
    opaque: ClassVar[bool] = False
    search_above_tau: ClassVar[float] = 0.0
    honours_forbidden_states: ClassVar[bool] = False
    handles_many_values: ClassVar[bool] = False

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
            By default True, unless the model has an opaque weight, forbidden states or many values
            that the rule does not handle.
        """
        return unsupported_trait(cls, model) is None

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

    def describe_details(self, model: Model) -> Iterable[str]:
        """Give the details that `describe` leaves out, so that a reader can reimplement the move.

        Args:
            model: The model on which the move runs.

        Returns:
            The lines that follow the description in a recipe, such as `best.txt`. Each should be
            indented by two spaces or more. By default there are none.
        """
        return ()

    def describe_correction(self, model: Model) -> str:
        """Describe any correction that makes the step exact, such as a final acceptance test.

        This method is for a base class that adds such a correction to the moves of its subclasses.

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


def unsupported_trait(rule: type[UpdateRule], model: Model) -> str | None:
    """Return why a rule's attributes bar it from a model, as the end of a sentence, or None."""
    if model.log_weight is not None and not rule.opaque:
        return "does not say that it handles an opaque weight (a log_weight), which this model has"
    if model.n_values > 2 and not _promises(rule, "handles_many_values"):
        return f"is written for two values, and this model's sites take {model.n_values}"
    if model.has_forbidden_states and not _promises(rule, "honours_forbidden_states"):
        return "does not say that it honours forbidden states, which this model has"
    return None


def _promises(rule: type[UpdateRule], attribute: str) -> bool:
    """Return whether the attribute is set by the class that makes the move, or by a subclass."""
    for base in rule.__mro__:
        if attribute in vars(base):
            return vars(base)[attribute] is True
        if not _BUILDING_METHODS.isdisjoint(vars(base)):
            break
    return False


def build_move(rule: UpdateRule, model: Model) -> Move:
    """Return the rule's move on a model. Raise FaultyPlugin if the rule's code misbehaves."""
    reason = unsupported_trait(type(rule), model)
    if reason is not None:
        raise NotApplicable(f"{rule_label(rule)} {reason}")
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


def details_of_rule(rule: UpdateRule, model: Model) -> list[str]:
    """Return the rule's lines of a recipe. Raise FaultyPlugin if the rule's code misbehaves."""
    with reporting_faults(rule_label(rule)):
        details = rule.describe_details(model)
        lines = details.splitlines() if isinstance(details, str) else list(details)
    if not all(isinstance(line, str) for line in lines):
        raise FaultyPlugin(f"{rule_label(rule)}: describe_details gave {lines!r:.80}, not text")
    return lines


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
