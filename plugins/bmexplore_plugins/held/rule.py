"""The update rule `held-clusters`, and the named algorithm that runs it."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from bmexplore import Model, NamedAlgorithm, NotApplicable, Search, UpdateRule
from bmexplore_plugins.held.description import held_recipe
from bmexplore_plugins.held.links import structure_of
from bmexplore_plugins.held.move import HeldMove, has_cells
from bmexplore_plugins.rules import MAX_PROBABILITY

_CONTRARY = 0.95
_EXPONENT = 2.0
#: With more colour classes than this, most terms are only fields on the free sites.
_MOST_USEFUL_CLASSES = 5

Contrary = Annotated[
    float, Field(ge=0.5, le=MAX_PROBABILITY), Search(0.5, MAX_PROBABILITY, exact=(_CONTRARY,))
]
UsesGraphs = Annotated[bool, Search(when=lambda values, model: has_cells(model))]
Exponent = Annotated[
    float,
    Field(ge=0.5, le=4),
    Search(
        1.0,
        3.0,
        exact=(_EXPONENT,),
        when=lambda values, model: values["graphs"] and has_cells(model),
    ),
]


class HeldClusters(UpdateRule):
    """Hold all colour classes but two fixed, and make a cluster step on those two.

    Terms of three or more spins then act as links. The method is that of Novotny and Evertz (1993).

    Args:
        contrary: The probability that a cluster takes the opposite decision, to flip or not, to a
            neighbouring cluster. At ½, the decisions are independent.
        graphs: Whether the links around some of the held sites get cell graphs, if the model
            allows it. All other links get Swendsen-Wang bonds.
        exponent: The graphs are those with the least mean of Σ (size − 1)^exponent over groups.
    """

    name = "held-clusters"
    contrary: Contrary = _CONTRARY
    graphs: UsesGraphs = True
    exponent: Exponent = _EXPONENT

    def build(self, model: Model) -> HeldMove:
        return HeldMove(model, self.contrary, self.graphs, self.exponent)

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether the rule applies to a model and may beat other clusters, without running it.

        Args:
            model: The model. Its temperature does not matter.

        Returns:
            True if the model has few colour classes, and mostly terms of three or more spins.
        """
        if not super().joins_search(model) or not is_mostly_high_order(model):
            return False
        try:
            structure = structure_of(model)
        except NotApplicable:
            return False
        # With C classes, each site is a node in C − 1 turns.
        return len(structure.nodes) < _MOST_USEFUL_CLASSES * model.n_spins

    def describe(self, model: Model) -> str:
        ties = "Swendsen-Wang bonds"
        if self.graphs and has_cells(model):
            ties = f"cell graphs (exponent {self.exponent:.3g}) and bonds"
        return (
            "for each pair of colour classes in turn, hold all other spins fixed (Novotny and "
            f"Evertz, 1993), draw {ties} on the links that are left, and flip the clusters with "
            f"contrary flips (c = {self.contrary:.3g})"
        )

    def describe_details(self, model: Model) -> Iterator[str]:
        return held_recipe(self.build(model), model, self.contrary, self.exponent)


class HeldClusterUpdate(NamedAlgorithm):
    """Clusters on two colour classes at a time, for three-spin terms (Novotny and Evertz, 1993).

    Args:
        contrary: As for the rule `HeldClusters`.
        graphs: As for that rule.
        exponent: As for that rule.
    """

    name = "held-clusters"
    contrary: Contrary = _CONTRARY
    graphs: UsesGraphs = True
    exponent: Exponent = _EXPONENT

    def moves(self, model: Model) -> list[UpdateRule]:
        structure_of(model)  # This raises NotApplicable, with the reason.
        return [HeldClusters(contrary=self.contrary, graphs=self.graphs, exponent=self.exponent)]


def is_mostly_high_order(model: Model) -> bool:
    """Return whether terms of three or more spins have more than half of Σ |J|."""
    sizes = [(terms.order, np.abs(terms.couplings).sum()) for terms in model.terms.values()]
    return bool(sum(size if order > 2 else -size for order, size in sizes) > 0)
