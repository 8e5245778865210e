"""The two kinds of learned rule: proposals by a cluster update, and by block Gibbs sampling."""

from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from bmexplore.engines.choice import single_clusters
from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.learning.clusters import ClusterFamily
from bmexplore.learning.family import MachineFamily
from bmexplore.learning.learned_rule import FitScope, LearnedRule, Proposal
from bmexplore.learning.marginal import marginal_of
from bmexplore.learning.pairs import MAX_REACH
from bmexplore.learning.restricted import BlockGibbs, RestrictedFamily
from bmexplore.learning.samples import plain_cluster_move
from bmexplore.machine.layers import Layer, describe_layer
from bmexplore.model.model import MAX_STRENGTH, Model
from bmexplore.model.terms import Polynomial, Terms
from bmexplore.model.values import Vartype
from bmexplore.moves.corrected import CORRECTION
from bmexplore.parameters import Search

Weight = Annotated[float, Field(ge=-MAX_STRENGTH, le=MAX_STRENGTH)]


class LearnedClustersRule(LearnedRule):
    """The base class of rules that propose by the cluster update of a learned machine.

    The machine has pairwise couplings, layers of hidden units, or both. A rule that is given
    neither fits pairwise couplings when it is built. A subclass sets `name`, and sets `features`
    to the name by which `fit` should know these couplings.

    Args:
        layers: Layers of hidden units. Each must give its `weight`, and not a share.
        couplings: For each class of fields or pairs, one J or a J for each of its terms. A class
            is a named term of the model, or a name such as "d2p1": 2 links apart, by 1 shortest
            path.
        reach: A fit couples pairs that are up to this many links apart. The default is 1.
        flip: "all", the default, proposes by Swendsen-Wang steps. "one" proposes by Wolff steps.
        steps: The machine's steps per proposal. The default is 1, or 16 on an opaque weight.
        samples: The number of states that the rule draws to fit itself.
        shared: Whether that fit gives each class one coupling, and not one for each term.
        training_seed: The seed of that fit.

    Attributes:
        features: The name by which `fit` knows the rule's own features. If a subclass does not set
            it, `fit` does not offer the rule.
        takes_layers: Whether feature sets can be fitted together with the rule's own features.
    """

    takes_layers = True

    layers: tuple[Layer, ...] = ()
    couplings: dict[str, Weight | tuple[Weight, ...]] | None = None
    reach: Annotated[int, Field(ge=1, le=MAX_REACH), Search(exact=(1, 2, 3, 4))] = 1
    flip: Literal["all", "one"] = "all"

    def machine_family(self, model: Model, scope: FitScope) -> MachineFamily:
        """Return the family of machines from which a fit picks one.

        Args:
            model: The model to which the machine is fitted.
            scope: Which parameters the fit is to find.

        Returns:
            The machines that have the layers of `scope`, and pairwise couplings if it wants them.
        """
        reach = self.reach if scope.own_features else 0
        return ClusterFamily(model, scope.layers, reach, scope.shared)

    def marginal_terms(self, model: Model) -> list[Terms]:
        """List the couplings of the machine that the rule holds.

        Args:
            model: The model on whose sites the machine sits.

        Returns:
            The terms of log p, which include those that summing out the layers gives.
        """
        return list(marginal_of(model, self.layers, self.couplings or {}).log_p)

    def describe(self, model: Model) -> str:
        """Say what one step does.

        Args:
            model: The model on which the move runs.

        Returns:
            A phrase in the imperative.
        """
        parts = [describe_layer(layer, model) for layer in self.layers]
        if self.couplings or not self.layers:
            bonds = "bonds on fitted pairwise couplings"
            if self.reach > 1:
                bonds += f", up to {self.reach} links apart"
            parts.append(bonds)
        update = "Swendsen-Wang" if self.flip == "all" else "Wolff"
        return (
            f"propose by {self._steps_per_proposal(model)} {update} steps of "
            f"{' and '.join(parts)}, and {CORRECTION}"
        )

    def _proposal(self, model: Model) -> Proposal | None:
        if self.couplings is None and not self.layers:
            return None
        marginal = marginal_of(model, self.layers, self.couplings or {})
        if self.flip == "all":
            move = plain_cluster_move(marginal.machine)
        else:
            (move,) = single_clusters([marginal.machine], accept=False)
        return Proposal(move, partial(_value_in_state, marginal.log_p))

    def _remarks_on_machine(self) -> list[str]:
        couplings = self.couplings or {}
        # A class that has a coupling for each of its terms is too long to show.
        shown = [
            f"{name} {value:.3g}" for name, value in couplings.items() if isinstance(value, float)
        ]
        return [f"couplings: {', '.join(shown)}"] if shown else []


class LearnedGibbsRule(LearnedRule):
    """The base class of rules that propose by block Gibbs sampling of a restricted machine.

    The machine's weight is exp(Σ W_ij v_i h_j + Σ a_i v_i + Σ c_j h_j). A rule that is given no
    weights fits them when it is built. A subclass sets `name`, and sets `features` to the name by
    which `fit` should know this machine.

    Args:
        hidden: The least number of hidden units in a fit. The default is the number of spins.
        weights: The matrix W, shaped (visible, hidden).
        visible_biases: The bias a of each spin.
        hidden_biases: The bias c of each hidden unit.
        vartype: The values of all units v and h in that weight: "spin" for ±1, or "binary" for 0
            and 1. It is given together with the weights and the biases.
        steps: The machine's steps per proposal. The default is 1, or 16 on an opaque weight.
        samples: The number of states that the rule draws to fit itself.
        shared: Whether that fit shares weights among the translations that keep the model.
        training_seed: The seed of that fit.

    Attributes:
        features: The name by which `fit` knows the rule's own features. If a subclass does not set
            it, `fit` does not offer the rule.
        takes_layers: Whether feature sets can be fitted together with the rule's own features.
    """

    hidden: Annotated[int | None, Field(ge=1), Search(8, 256, exact=(None,))] = None
    weights: tuple[tuple[Weight, ...], ...] | None = None
    visible_biases: tuple[Weight, ...] | None = None
    hidden_biases: tuple[Weight, ...] | None = None
    vartype: Vartype | None = None

    @field_validator("weights", "visible_biases", "hidden_biases", mode="before")
    @classmethod
    def _accept_arrays(cls, value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else value

    @model_validator(mode="after")
    def _check_machine(self) -> Self:
        parts = (self.weights, self.visible_biases, self.hidden_biases, self.vartype)
        is_given = [part is not None for part in parts]
        if any(is_given) and not all(is_given):
            raise ValueError("give weights, visible_biases, hidden_biases and vartype together")
        if self.weights is None:
            return self

        n_visible = len(self.visible_biases or ())
        n_hidden = len(self.hidden_biases or ())
        if _has_shape(self.weights, n_visible, n_hidden):
            return self
        message = f"weights must be (visible, hidden), which the biases make {n_visible, n_hidden}"
        if _has_shape(self.weights, n_hidden, n_visible):
            message += "; they have the opposite shape, so give their transpose"
        raise ValueError(message)

    def machine_family(self, model: Model, scope: FitScope) -> MachineFamily:
        """Return the family of machines from which a fit picks one.

        Args:
            model: The model to which the machine is fitted.
            scope: Which parameters the fit is to find. It holds no layers.

        Returns:
            The restricted Boltzmann machines that have at least `hidden` hidden units.
        """
        return RestrictedFamily(model, self.hidden, scope.shared, self.training_seed)

    def describe(self, model: Model) -> str:
        """Say what one step does.

        Args:
            model: The model on which the move runs.

        Returns:
            A phrase in the imperative.
        """
        if self.hidden_biases:
            n_hidden = str(len(self.hidden_biases))
        else:
            n_hidden = f"at least {self.hidden or model.n_spins}"
        return (
            f"propose by {self._steps_per_proposal(model)} block Gibbs steps of a restricted "
            f"Boltzmann machine with {n_hidden} hidden units, and {CORRECTION}"
        )

    def _proposal(self, model: Model) -> Proposal | None:
        if self.weights is None:
            return None
        if len(self.weights) != model.n_spins:
            raise NotApplicable(f"it has {len(self.weights)} visible units, not {model.n_spins}")
        weights = np.array(self.weights)
        visible_biases = np.array(self.visible_biases)
        hidden_biases = np.array(self.hidden_biases)
        if self.vartype == "binary":
            # Put (1 + s)/2 for every unit of 0 and 1, and collect the terms in s = ±1.
            visible_biases = visible_biases / 2 + weights.sum(axis=1) / 4
            hidden_biases = hidden_biases / 2 + weights.sum(axis=0) / 4
            weights = weights / 4
        move = BlockGibbs(weights, visible_biases, hidden_biases)
        return Proposal(move, move.log_p)


def _value_in_state(polynomial: Polynomial, spins: Array) -> float:
    return polynomial.evaluate(spins.reshape(-1, 1))[0]


def _has_shape(matrix: tuple[tuple[float, ...], ...], n_rows: int, n_columns: int) -> bool:
    return len(matrix) == n_rows and all(len(row) == n_columns for row in matrix)
