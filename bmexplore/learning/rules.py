"""Rules that propose from a learned machine and accept by Eq. (1) of Wang (2017).

One that holds no weights fits itself when it is built, so learning ends before measuring begins.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from bmexplore.engines.choice import all_clusters, local_sweep, single_clusters
from bmexplore.errors import InputError, NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.learning.clusters import ClusterFamily, marginal_machine
from bmexplore.learning.fitting import Family, fit_family
from bmexplore.learning.pairs import MAX_REACH
from bmexplore.learning.restricted import BlockGibbs, RestrictedFamily
from bmexplore.learning.samples import draw_training
from bmexplore.machine.layers import Layer, describe_layer
from bmexplore.model.model import MAX_STRENGTH, Model, Vartype
from bmexplore.moves import Move
from bmexplore.moves.corrected import CORRECTION, CorrectedProposal
from bmexplore.parameters import Search, check
from bmexplore.updates.rules import UpdateRule

Weight = Annotated[float, Field(ge=-MAX_STRENGTH, le=MAX_STRENGTH)]
#: Inner steps by default where the weight is opaque, and they cost next to nothing.
_FREE_STEPS = 16


class LearnedRule(UpdateRule):
    opaque = True
    #: The name by which `fit` knows this rule's own features.
    features: ClassVar[str]

    steps: Annotated[int | None, Field(ge=1, le=10_000), Search(1, 64, exact=(None, 64))] = None
    samples: Annotated[int, Field(ge=1)] | None = None
    shared: bool = True
    training_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @abstractmethod
    def _family(self, model: Model) -> Family: ...

    @abstractmethod
    def _proposal(self, model: Model) -> tuple[Move, Callable[[Array], float]] | None:
        """The machine's move and its log p, if the rule holds weights."""

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Return True only for a model with an opaque weight.

        On a polynomial, a machine that is set by shares needs no fit and rejects nothing.
        """
        return model.log_weight is not None and cls.opaque

    def _holding(self, values: dict[str, Any]) -> Self:
        return check(type(self), dict(self) | values, f"the fitted {self.name}")

    def _inner_steps(self, model: Model) -> int:
        return self.steps or (1 if model.log_weight is None else _FREE_STEPS)

    def build(self, model: Model) -> Move:
        if proposal := self._proposal(model):
            steps = self._inner_steps(model)
            return CorrectedProposal(model, proposal[0], steps, proposal[1], local_sweep(model))
        family = self._family(model)
        count = self.samples or family.enough("supervised")
        training = draw_training(model, count, self.training_seed)
        try:
            fitted = fit_family(family, training, "supervised", self.training_seed)
        except InputError as error:  # the other rows of a comparison go on
            raise NotApplicable(str(error)) from None
        values = family.values(fitted.theta)
        move = self._holding(values).build(model)
        shown = [
            f"{k} {v:.3g}" for k, v in values.get("couplings", {}).items() if isinstance(v, float)
        ]
        move.training_seconds = fitted.seconds
        move.note = fitted.note + f"; couplings: {', '.join(shown)}" * bool(shown)
        return move


class LearnedClustersRule(LearnedRule):
    """Proposes by the cluster update of pairwise `couplings` and of `layers` with raw weights."""

    layers: tuple[Layer, ...] = ()
    couplings: dict[str, Weight | tuple[Weight, ...]] | None = None
    reach: Annotated[int, Field(ge=1, le=MAX_REACH), Search(exact=(1, 2, 3, 4))] = 1
    flip: Literal["all", "one"] = "all"

    def _family(self, model: Model) -> Family:
        return ClusterFamily(model, (), self.reach, self.shared)

    def _proposal(self, model: Model) -> tuple[Move, Callable[[Array], float]] | None:
        if self.couplings is None and not self.layers:
            return None
        log_p, machine = marginal_machine(model, self.layers, self.couplings or {})
        everything = self.flip == "all"
        move = (
            all_clusters(machine, False, 0.0, 0.5)
            if everything
            else single_clusters([machine], False)[0]
        )
        return move, lambda spins: log_p.evaluate(spins.reshape(-1, 1))[0]

    def describe(self, model: Model) -> str:
        parts = [describe_layer(layer, model) for layer in self.layers]
        if self.couplings or not parts:
            reach = f", up to {self.reach} links apart" * (self.reach > 1)
            parts.append(f"bonds on fitted pairwise couplings{reach}")
        way = "Swendsen-Wang" if self.flip == "all" else "Wolff"
        return (
            f"propose by {self._inner_steps(model)} {way} steps of {' and '.join(parts)}, "
            f"and {CORRECTION}"
        )


class LearnedGibbsRule(LearnedRule):
    """Proposes by block Gibbs sampling of a restricted Boltzmann machine.

    Its weight is exp(Σ W_ij v_i h_j + Σ a_i v_i + Σ c_j h_j), with all units of the `vartype`.
    """

    hidden: Annotated[int | None, Field(ge=1), Search(8, 256, exact=(None,))] = None
    weights: tuple[tuple[Weight, ...], ...] | None = None
    visible_biases: tuple[Weight, ...] | None = None
    hidden_biases: tuple[Weight, ...] | None = None
    vartype: Vartype | None = None

    @field_validator("weights", "visible_biases", "hidden_biases", mode="before")
    @classmethod
    def _from_numpy(cls, value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else value

    @model_validator(mode="after")
    def _whole(self) -> Self:
        parts = (self.weights, self.visible_biases, self.hidden_biases, self.vartype)
        if parts.count(None) not in (0, len(parts)):
            raise ValueError("give weights, visible_biases, hidden_biases and vartype together")
        shape = [len(each or ()) for each in (self.visible_biases, self.hidden_biases)]
        if self.weights is not None and [*map(len, self.weights)] != [shape[1]] * shape[0]:
            raise ValueError(
                f"weights must be (visible, hidden), which the biases make {(*shape,)}"
            )
        return self

    def _family(self, model: Model) -> Family:
        return RestrictedFamily(model, self.hidden, self.shared, self.training_seed)

    def _proposal(self, model: Model) -> tuple[Move, Callable[[Array], float]] | None:
        if self.weights is None:
            return None
        if len(self.weights) != model.n_spins:
            raise NotApplicable(f"it has {len(self.weights)} visible units, not {model.n_spins}")
        w, a, c = map(np.array, (self.weights, self.visible_biases, self.hidden_biases))
        if self.vartype == "binary":
            w, a, c = w / 4, a / 2 + w.sum(axis=1) / 4, c / 2 + w.sum(axis=0) / 4
        machine = BlockGibbs(w, a, c)
        return machine, machine.log_p

    def describe(self, model: Model) -> str:
        hidden = len(self.hidden_biases or ()) or f"at least {self.hidden or model.n_spins}"
        return (
            f"propose by {self._inner_steps(model)} block Gibbs steps of a restricted Boltzmann "
            f"machine with {hidden} hidden units, and {CORRECTION}"
        )
