"""The update rule `held-clusters`, and the named algorithm that runs it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from bmexplore import Model, Move, NamedAlgorithm, NotApplicable, Search, UpdateRule
from bmexplore_plugins.held.kernel import take_turns
from bmexplore_plugins.held.links import active_terms, structure_of
from bmexplore_plugins.kernel_move import KernelMove
from bmexplore_plugins.rules import MAX_PROBABILITY

_CONTRARY = 0.95
#: With more colour classes than this, most terms are only fields on the free sites.
_MOST_USEFUL_CLASSES = 5
#: Nanoseconds for a free site, for a link, and for each site that the terms of a link read.
_NODE_PRICE = 9.0
_LINK_PRICE = 9.0
_READ_PRICE = 1.5

Contrary = Annotated[
    float, Field(ge=0.5, le=MAX_PROBABILITY), Search(0.5, MAX_PROBABILITY, exact=(_CONTRARY,))
]


class HeldClusters(UpdateRule):
    """Hold all colour classes but two fixed, and make a Swendsen-Wang step on those two.

    Terms of three or more spins then act as links. The method is that of Novotny and Evertz (1993).

    Args:
        contrary: The probability that a cluster takes the opposite decision, to flip or not, to a
            neighbouring cluster. At ½, the decisions are independent.
    """

    name = "held-clusters"
    contrary: Contrary = _CONTRARY

    def build(self, model: Model) -> Move:
        return HeldMove(model, self.contrary)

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
        return (
            "colour the sites so that no term holds two of one colour, and for each pair of "
            "colours in turn hold all other spins fixed (Novotny and Evertz, 1993): make one link "
            "of all the terms that have the same free sites, with a fixed ghost as the other end "
            "of a single site; tie each link with probability 1 − exp(−2β Σ J Π s) if that is "
            "positive; then go through the free sites breadth first, and let each new cluster "
            "but the ghost's do the opposite, flip or stay, of the site from which it was reached "
            f"with probability {self.contrary:.3g}, and else the same (a first site tosses a coin)"
        )


class HeldClusterUpdate(NamedAlgorithm):
    """Clusters on two colour classes at a time, for three-spin terms (Novotny and Evertz, 1993).

    Args:
        contrary: As for the rule `HeldClusters`.
    """

    name = "held-clusters"
    contrary: Contrary = _CONTRARY

    def moves(self, model: Model) -> list[UpdateRule]:
        structure_of(model)  # This raises NotApplicable, with the reason.
        return [HeldClusters(contrary=self.contrary)]


class HeldMove(KernelMove):
    """A step frees each pair of classes once. With C classes, that is C − 1 sweeps."""

    def __init__(self, model: Model, contrary: float) -> None:
        self.structure = structure = structure_of(model)
        strengths = 2 * model.beta * np.concatenate([each for _, each in active_terms(model)])
        tables = (structure, strengths, float(contrary))
        super().__init__(model.n_spins, take_turns, tables, scratch_size=model.n_spins + 1)

        n_nodes = len(structure.nodes)
        n_reads = int((structure.term_sites >= 0).sum(axis=1)[structure.terms].sum())
        price = _NODE_PRICE * n_nodes + _LINK_PRICE * len(structure.links) + _READ_PRICE * n_reads
        self.sweeps_per_step = n_nodes / model.n_spins
        self.sweep_price = price / self.sweeps_per_step
        self.cost = n_reads / n_nodes


def is_mostly_high_order(model: Model) -> bool:
    """Return whether terms of three or more spins have more than half of Σ |J|."""
    sizes = [(terms.order, np.abs(terms.couplings).sum()) for terms in model.terms.values()]
    return bool(sum(size if order > 2 else -size for order, size in sizes) > 0)
