"""The update rule `block-heat-bath`, and the named algorithm that runs it."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bmexplore import Model, NamedAlgorithm, NotApplicable, Search, UpdateRule
from bmexplore_plugins.blocks.description import block_recipe
from bmexplore_plugins.blocks.factors import factors_of
from bmexplore_plugins.blocks.move import BlockMove, ValueBlockMove
from bmexplore_plugins.blocks.plans import count_slots, enclosed_fraction
from bmexplore_plugins.held.rule import is_mostly_high_order

#: At this width, the tables of one block take up to 128 MiB.
MAX_WIDTH = 16
#: Past these sizes, finding the blocks would take more than about half a minute.
MAX_SPINS = 2**17
MAX_TERM_SITES = 2**19
#: If a site is in more terms than this on average, a block holds too few of them to pay.
_MOST_USEFUL_TERMS = 16
#: Blocks pay only if they enclose this fraction of the pairs of neighbours. Strips of a plane
#: enclose 0.75 or more, and rods of a cubic lattice about a half.
_LEAST_ENCLOSED = 0.6
#: On so few spins a strip soon meets itself and encloses less, but it holds much of the model.
_FEW_SPINS = 200
_WIDTH = 8

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH), Search(3, 11, exact=(_WIDTH, 5))]


class BlockHeatBath(UpdateRule):
    """Split the sites into narrow blocks, and draw each block exactly, given all the other spins.

    The method is that of Hamze and de Freitas (2004), and of Selby (2014).

    Args:
        width: The most spins that the transfer matrix of a block keeps at a time. Beyond about 8,
            each further spin doubles the time of a sweep. With more than two values, the matrix
            keeps as many sites as have at most 2^width states.
    """

    name = "block-heat-bath"
    honours_forbidden_states = True
    handles_many_values = True
    #: A sweep costs as much as some eight sweeps of clusters or worms, and τ is seldom below 1.
    search_above_tau = 8.0
    width: Width = _WIDTH

    def build(self, model: Model) -> BlockMove | ValueBlockMove:
        _require_tractable(model)
        if model.n_values > 2:
            return ValueBlockMove(model.n_spins, *factors_of(model), self.width, model.n_values)
        return BlockMove(model.n_spins, *factors_of(model), self.width)

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether blocks apply to a model and may beat frozen clusters.

        Args:
            model: The model. Its temperature does not matter.

        Returns:
            True if the model is frustrated, has tables or mostly has terms of three or more spins,
            and if it is small or its strips enclose most of its links, as they do in a plane.
        """
        if not super().joins_search(model):
            return False
        try:
            _require_tractable(model)
        except NotApplicable:
            return False
        if _count_term_sites(model) > _MOST_USEFUL_TERMS * model.n_spins:
            return False
        if not (model.tables or is_mostly_high_order(model) or _is_frustrated(model)):
            return False
        if model.n_spins <= _FEW_SPINS:
            return True
        scopes, _ = factors_of(model)
        return enclosed_fraction(model.n_spins, scopes, _WIDTH, model.n_values) >= _LEAST_ENCLOSED

    def describe(self, model: Model) -> str:
        slots = count_slots(self.width, model.n_values)
        return (
            f"split the sites into random blocks of width {slots}, and draw each block exactly, "
            "given all other sites (Hamze and de Freitas, 2004; Selby, 2014)"
        )

    def describe_details(self, model: Model) -> Iterator[str]:
        return block_recipe(self.build(model).plan, model, count_slots(self.width, model.n_values))


class BlockGibbs(NamedAlgorithm):
    """A heat bath on strips, drawn exactly (Hamze and de Freitas, 2004; Selby, 2014).

    Args:
        width: As for the rule `BlockHeatBath`.
    """

    name = "block-gibbs"
    width: Width = _WIDTH

    def moves(self, model: Model) -> list[UpdateRule]:
        _require_tractable(model)
        return [BlockHeatBath(width=self.width)]


def _require_tractable(model: Model) -> None:
    if model.log_weight is not None:
        raise NotApplicable(
            "the model's opaque weight (its log_weight) may couple any sites, so no block can be "
            "summed over"
        )
    term_sites = _count_term_sites(model)
    if model.n_spins > MAX_SPINS or term_sites > MAX_TERM_SITES:
        raise NotApplicable(
            f"blocks are found for up to {MAX_SPINS:,} spins whose terms name up to "
            f"{MAX_TERM_SITES:,} sites; this model has {model.n_spins:,} and {term_sites:,}"
        )


def _count_term_sites(model: Model) -> int:
    """Return how many sites the terms and the tables name in all."""
    in_tables = sum(tables.sites.size for tables in model.tables.values())
    return in_tables + sum(terms.sites.size for terms in model.terms.values())


def _is_frustrated(model: Model) -> bool:
    """Return whether no state satisfies all the links and fields.

    Each site is a node once as up and once as down, and a term joins the nodes that satisfy it. A
    field is a link to a ghost site. The model is frustrated if some site's two nodes are connected.
    """
    ghost = model.n_spins
    n_nodes = 2 * (ghost + 1)
    joined = sparse.csr_array((n_nodes, n_nodes), dtype=bool)
    for terms in model.terms.values():
        if terms.order > 2:
            continue
        is_kept = terms.couplings != 0
        first = 2 * terms.sites[is_kept, 0].astype(np.int64)
        second = 2 * (terms.sites[is_kept, 1].astype(np.int64) if terms.order == 2 else ghost)
        second = second + (terms.couplings[is_kept] < 0)
        ends = (np.append(first, first ^ 1), np.append(second, second ^ 1))
        joined += sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=joined.shape)
    _, labels = connected_components(joined, directed=False)
    return bool((labels[0::2] == labels[1::2]).any())
