"""The base class of rules that propose from a learned machine, and accept by the true weight."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from bmexplore.engines.choice import local_sweep
from bmexplore.errors import InputError, NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.learning.family import MachineFamily
from bmexplore.learning.fitting import default_sample_count, fit_family
from bmexplore.learning.samples import draw_training_set
from bmexplore.machine.layers import Layer
from bmexplore.model.model import Model
from bmexplore.model.terms import Terms
from bmexplore.moves import Move
from bmexplore.moves.corrected import CorrectedProposal
from bmexplore.parameters import Search, check
from bmexplore.updates.update_rule import UpdateRule

#: The default steps per proposal on an opaque weight, beside which they cost next to nothing.
_STEPS_ON_OPAQUE_WEIGHT = 16


@dataclass(frozen=True)
class FitScope:
    """Which parameters a fit is to find.

    Attributes:
        own_features: Whether to fit the rule's own features. It is false only if there are layers.
        layers: Layers whose W and b are to be fitted. Only a rule that `takes_layers` gets any.
        shared: Whether parameters that a symmetry relates are one parameter.
    """

    own_features: bool
    layers: tuple[Layer, ...]
    shared: bool


@dataclass(frozen=True)
class Proposal:
    """A move that is reversible for a machine's marginal p, and log p as a function of a state."""

    move: Move
    log_p: Callable[[Array], float]


class LearnedRule(UpdateRule):
    """The base class of rules that propose from a machine, and accept by Eq. (1) of Wang (2017).

    A rule that holds no weights fits itself when it is built. Learning therefore ends before
    measuring begins, and the update is exact.

    Args:
        steps: The machine's steps per proposal. The default is 1, or 16 on an opaque weight.
        samples: The number of states that the rule draws to fit itself.
        shared: Whether that fit shares the parameters that a symmetry relates.
        training_seed: The seed of that fit.

    Attributes:
        features: The name by which `fit` knows the rule's own features. A rule that has no such
            name is not offered by `fit`.
        takes_layers: Whether the rule's machine can hold fitted layers of feature sets.
    """

    opaque = True
    features: ClassVar[str | None] = None
    takes_layers: ClassVar[bool] = False

    steps: Annotated[int | None, Field(ge=1, le=10_000), Search(1, 64, exact=(None, 64))] = None
    samples: Annotated[int, Field(ge=1)] | None = None
    shared: bool = True
    training_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @abstractmethod
    def machine_family(self, model: Model, scope: FitScope) -> MachineFamily:
        """Say how the rule is fitted.

        Args:
            model: The model to which the machine is fitted.
            scope: Which parameters the fit is to find.

        Returns:
            The family of machines from which the fit picks one.
        """

    @abstractmethod
    def _proposal(self, model: Model) -> Proposal | None:
        """Return the proposal of the machine that the rule holds, or None if it holds none."""

    def marginal_terms(self, model: Model) -> list[Terms]:
        """List the couplings of the machine that the rule holds.

        Args:
            model: The model on whose sites the machine sits.

        Returns:
            The terms of log p. The default is none, for a log p that is no short polynomial.
        """
        return []

    def with_fields(self, fields: dict[str, Any]) -> Self:
        """Copy the rule, and put a fitted machine into the copy.

        Args:
            fields: The values of the fields that hold the machine. They are checked.

        Returns:
            The copy.
        """
        return check(type(self), dict(self) | fields, f"the fitted {self.name}")

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether a search should try this rule.

        Args:
            model: The model of the search.

        Returns:
            True only for a model with an opaque weight. On a polynomial, a machine that is set by
            shares needs no fit and rejects nothing.
        """
        return model.log_weight is not None and cls.opaque

    def build(self, model: Model) -> Move:
        """Build the rule's move. If the rule holds no machine, fit one first.

        Args:
            model: The model whose distribution the move keeps.

        Returns:
            The move that proposes from the machine, and accepts by the model's weight.

        Raises:
            NotApplicable: If the machine does not suit the model, or cannot be fitted to it.
        """
        proposal = self._proposal(model)
        if proposal is None:
            return self._fit_and_build(model)
        steps = self._steps_per_proposal(model)
        return CorrectedProposal(model, proposal.move, steps, proposal.log_p, local_sweep(model))

    def _fit_and_build(self, model: Model) -> Move:
        scope = FitScope(own_features=True, layers=(), shared=self.shared)
        family = self.machine_family(model, scope)
        count = self.samples or default_sample_count(family, "supervised")
        training = draw_training_set(model, count, self.training_seed)
        try:
            fitted = fit_family(family, training, "supervised", self.training_seed)
        except InputError as error:
            # A fit that fails costs a comparison this rule's row, and the other rows go on.
            raise NotApplicable(str(error)) from None

        fitted_rule = self.with_fields(family.rule_fields(fitted.theta))
        move = fitted_rule.build(model)
        move.training_seconds = fitted.seconds
        move.note = "; ".join([fitted.note, *fitted_rule._remarks_on_machine()])
        return move

    def _remarks_on_machine(self) -> list[str]:
        """Return what a row of results should say about the machine that the rule has fitted."""
        return []

    def _steps_per_proposal(self, model: Model) -> int:
        if self.steps is not None:
            return self.steps
        return 1 if model.log_weight is None else _STEPS_ON_OPAQUE_WEIGHT
