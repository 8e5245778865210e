"""The base classes of update rules, and algorithms made of them."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field, ValidationError

from bmexplore.engines.choice import all_clusters, local_sweep, single_clusters
from bmexplore.errors import FaultyPlugin, InputError, NotApplicable, cause_of
from bmexplore.machine.cell_graphs import graph_units
from bmexplore.machine.features import has_graphs
from bmexplore.machine.layers import Layer, describe_layer, find_member
from bmexplore.machine.remainder import CompiledMachine, Remainder
from bmexplore.machine.units import layer_units
from bmexplore.machine.variants import variant_tables
from bmexplore.model.model import Model, has_couplings, log_weights
from bmexplore.moves import Mixture, Move, Schedule
from bmexplore.moves.corrected import CORRECTION, CorrectedProposal
from bmexplore.parameters import Plugin, Search, explain

#: Each combination of lattice-wide variants is compiled on its own.
MAX_COMBINATIONS = 16


class UpdateRule(Plugin):
    """Builds a move from a model and its own parameters."""

    #: A search tries a companion after each other rule, as well as alone.
    companion: ClassVar[bool] = False
    #: Whether its move honours a model's `log_weight`. No other rule is run on such a model.
    opaque: ClassVar[bool] = False

    @abstractmethod
    def build(self, model: Model) -> Move:
        """The move. Raises NotApplicable, with the reason, if there is none for this model."""

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Return whether a search on `model` should try this rule."""
        return model.log_weight is None or cls.opaque

    def describe(self, model: Model) -> str:
        """What a step does, as a phrase in the imperative."""
        settings = ", ".join(f"{key} = {value}" for key, value in self.model_dump().items())
        return f"apply the rule {self.name}" + (f" ({settings})" if settings else "")


class MachineRule(UpdateRule):
    """A rule that describes a Boltzmann machine: its layers, and how its remainder is closed.

    The fraction `bonds` of each term is closed by bonds, odd terms only if `ghost` is set. What
    that leaves open is closed by `closure`.
    """

    opaque = True

    layers: tuple[Layer, ...] = ()
    bonds: Annotated[float, Field(ge=0, le=1), Search(0.0, 1.0, exact=(1.0,))] = 1.0
    ghost: Annotated[bool, Search(when=lambda _, model: model.has_odd_terms)] = True
    closure: Annotated[
        Literal["clusters", "accept"],
        Search(when=lambda values, _: values["bonds"] < 1 or not values["ghost"]),
    ] = "clusters"

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Return False for a model whose weight is all opaque, as it has no terms to freeze."""
        return super().joins_search(model) and (model.log_weight is None or has_couplings(model))

    def flip_all(self, model: Model, antithetic: float = 0.0, contrary: float = 0.5) -> Move:
        """The move that draws every unit and decides every cluster."""
        if antithetic and model.log_weight is not None:
            raise NotApplicable("antithetic units are unused with an opaque weight")
        settings = (self.closure == "accept", antithetic, contrary)
        moves = [all_clusters(each, *settings) for each in machines_of(self, model)]
        return self._whole(moves, model)

    def flip_one(self, model: Model) -> Move:
        """The move that grows and flips one cluster at a time."""
        moves = single_clusters(machines_of(self, model), self.closure == "accept")
        return self._whole(moves, model)

    def _whole(self, moves: Sequence[Move], model: Model) -> Move:
        move = moves[0] if len(moves) == 1 else Mixture(moves)
        if model.log_weight is None:
            return move
        if not has_couplings(model):
            raise NotApplicable("the model's weight is all opaque, so there is nothing to freeze")
        if self.closure != "accept" and (self.bonds < 1 or not self.ghost):
            raise NotApplicable('an opaque weight needs the closure "accept"')
        terms = dataclasses.replace(model, log_weight=None, energy=None)
        return CorrectedProposal(
            model, move, 1, lambda s: log_weights(terms, s[None])[0], local_sweep(model)
        )

    def describe(self, model: Model) -> str:
        parts = [describe_layer(layer, model) for layer in self.layers]
        subject = "what is left" if parts else "the model's terms"
        if self.bonds > 0:
            fraction = f"{self.bonds:.3g} of " if self.bonds < 1 else ""
            odd = "" if self.ghost else " (odd terms excepted)"
            parts.append(f"Swendsen-Wang bonds on {fraction}{subject}{odd}")
        text = "draw " + (", then ".join(parts) or "no hidden units")
        if self.bonds < 1 or not self.ghost:
            way = "Metropolis acceptance" if self.closure == "accept" else "a heat bath on clusters"
            text += f", leaving the rest to {way}"
        return text

    def _remainders(self, model: Model) -> list[Remainder]:
        """One for each combination of lattice-wide variants: never their average."""
        remainders = [Remainder.of(model)]
        for layer in self.layers:
            member = find_member(layer, model)
            label = f"the feature {layer.features.name} {member.name}"
            tables = variant_tables(member, model, label)
            lattice_wide = (layer.draw or member.draw) == "lattice"
            choices = [[table] for table in tables] if lattice_wide else [tables]
            if len(choices) * len(remainders) > MAX_COMBINATIONS:
                raise NotApplicable(
                    f"over {MAX_COMBINATIONS} combinations of lattice-wide variants"
                )
            try:
                remainders = [
                    left.after(
                        graph_units(layer, choice, left.fixed)
                        if has_graphs(member)
                        else layer_units(layer, member, choice, model, left.fixed)
                    )
                    for left in remainders
                    for choice in choices
                ]
            except InputError as error:
                raise type(error)(f"{label}: {error}") from None
        return remainders


def layers_of(rule: UpdateRule) -> list[Layer]:
    """Return the layers that a rule holds, whatever its fields are called."""
    layers: list[Layer] = []
    for _, value in rule:
        items = value if isinstance(value, tuple | list) else [value]
        layers += [item for item in items if isinstance(item, Layer)]
    return layers


def machines_of(rule: MachineRule, model: Model) -> list[CompiledMachine]:
    return [each.close(rule.bonds, rule.ghost) for each in rule._remainders(model)]


class NamedAlgorithm(Plugin):
    """A schedule of rules with a name, such as a published algorithm."""

    #: A search measures every baseline that applies, and checks candidates' means against them.
    baseline: ClassVar[bool] = False

    @abstractmethod
    def moves(self, model: Model) -> Sequence[UpdateRule]:
        """The rules of one step. Raises NotApplicable, with the reason, if there are none."""


@dataclass(frozen=True)
class Algorithm:
    """A schedule: a step is one step of each of `moves`, in turn."""

    moves: Sequence[UpdateRule]

    def __post_init__(self) -> None:
        object.__setattr__(self, "moves", tuple(self.moves))
        if not self.moves:
            raise InputError("an algorithm needs at least one move")

    def build(self, model: Model) -> Move:
        moves = [_built(rule, model) for rule in self.moves]
        return moves[0] if len(moves) == 1 else Schedule(moves)

    def describe(self, model: Model) -> str:
        """What one step does, in a sentence."""
        text = "; then ".join(described(rule, model) for rule in self.moves)
        return f"{text[0].upper()}{text[1:]}."


def described(rule: UpdateRule, model: Model) -> str:
    corrected = isinstance(rule, MachineRule) and model.log_weight is not None
    return rule.describe(model) + f", as a proposal; {CORRECTION}" * corrected


def _built(rule: UpdateRule, model: Model) -> Move:
    if model.log_weight is not None and not rule.opaque:
        raise NotApplicable(f"the rule {rule.name} does not say that it handles an opaque weight")
    try:
        move = rule.build(model)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise FaultyPlugin(f"the rule {rule.name}: {cause_of(error)}") from error
    if not isinstance(move, Move):
        raise FaultyPlugin(f"the rule {rule.name}: build gave {move!r:.80}, not a Move")
    return move


def resolve(algorithm: Algorithm | NamedAlgorithm, model: Model) -> Algorithm:
    if isinstance(algorithm, Algorithm):
        return algorithm
    try:
        return Algorithm(algorithm.moves(model))
    except ValidationError as error:  # the name's values are passed on to its rules
        raise InputError(f"the algorithm {algorithm.name}: {explain(error)}") from None
    except InputError:
        raise
    except Exception as error:
        raise FaultyPlugin(f"the algorithm {algorithm.name}: {cause_of(error)}") from error


LabelledAlgorithms = dict[str, Algorithm | NamedAlgorithm]
