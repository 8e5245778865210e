"""Published algorithms, each of which is a setting of the built-in rules.

The numbers of equations and appendices are those of Wang (2017).
"""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bmexplore import Layer, Model, NamedAlgorithm, NotApplicable, UpdateRule
from bmexplore_plugins.features.cell_energy import CellEnergy
from bmexplore_plugins.features.link_sum import LinkSum
from bmexplore_plugins.features.parity import Parity
from bmexplore_plugins.features.subsets import links_in
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster

#: Unlike other numbers, a bias may be infinite.
Bias = Annotated[float, Field(allow_inf_nan=True)]


class Metropolis(NamedAlgorithm):
    """Single-site Metropolis in a fixed order, taking a free flip with probability ½."""

    name = "metropolis"
    baseline = True

    def moves(self, model: Model) -> list[UpdateRule]:
        return [Local()]


class Gibbs(NamedAlgorithm):
    """Single-site heat bath in a fixed order."""

    name = "gibbs"

    def moves(self, model: Model) -> list[UpdateRule]:
        return [Local(method="gibbs")]


class SwendsenWang(NamedAlgorithm):
    """Swendsen and Wang (1987), for terms of any order and sign; odd terms go to a ghost.

    Args:
        ghost: Whether odd terms, such as a field, tie sites to a ghost spin. Without the ghost,
            they decide each cluster by a heat bath, as in Osindero's talk (2004).
        antithetic: The probability that a bond mirrors its last value, in place of a fresh draw.
        contrary: The probability that a cluster takes the opposite decision, to flip or not, to
            the site before its first site.
    """

    name = "swendsen-wang"
    baseline = True
    ghost: bool = True
    antithetic: float = 0.0
    contrary: float = 0.5

    def moves(self, model: Model) -> list[UpdateRule]:
        return [MultiCluster(ghost=self.ghost, antithetic=self.antithetic, contrary=self.contrary)]


class Wolff(NamedAlgorithm):
    """Wolff's single cluster (1989)."""

    name = "wolff"
    baseline = True

    def moves(self, model: Model) -> list[UpdateRule]:
        return [SingleCluster()]


class Niedermayer(NamedAlgorithm):
    """Eqs. (3)-(5) at any b (Niedermayer, 1988); with a raw W, Eq. (1) accepts the move.

    Args:
        b: The bias of the hidden unit on each term. At −∞ this is Swendsen-Wang, and a larger b
            gives larger clusters.
        W: The weight of those units. By default it solves Eq. (5), and no move is rejected.
        flip: "all" decides every cluster, and "one" grows single clusters.
    """

    name = "niedermayer"
    b: Bias = -2.0
    W: float | None = None
    flip: Literal["all", "one"] = "all"

    @model_validator(mode="after")
    def _check_bias(self) -> Self:
        is_never_on = self.W is not None and self.b == -math.inf
        if math.isnan(self.b) or is_never_on:
            raise ValueError(f"b = {self.b} should be a number, and above -inf if W is given")
        return self

    def moves(self, model: Model) -> list[UpdateRule]:
        layers = tuple(
            Layer(features=Parity(), member=term_name, weight=self.W, bias=self.b)
            for term_name in (model.terms if model.n_values == 2 else model.tables)
        )
        rule = MultiCluster if self.flip == "all" else SingleCluster
        if self.W is None:
            return [rule(layers=layers)]
        return [rule(layers=layers, bonds=0, closure="accept")]


class HubbardStratonovich(NamedAlgorithm):
    """Eqs. (7)-(9): a random breakup of each plaquette, passed down to Swendsen-Wang bonds."""

    name = "hubbard-stratonovich"
    baseline = True

    def moves(self, model: Model) -> list[UpdateRule]:
        layers = []
        for cell_name, cells in model.cells.items():
            if cells.shape[1] != 4:
                continue
            term_names = model.terms_in(cell_name)
            four_spin_term = term_names.get((0, 1, 2, 3))
            has_opposite_links = (0, 1) in term_names and (2, 3) in term_names
            if four_spin_term and has_opposite_links:
                member = f"{cell_name}:01+23"
                layers.append(Layer(features=LinkSum(), member=member, term=four_spin_term))
        if not layers:
            raise NotApplicable("it breaks up four-spin plaquette terms, and this model has none")
        return [MultiCluster(layers=tuple(layers))]


class KandelDomany(NamedAlgorithm):
    """Appendix B and a local sweep; b = -inf is Kandel, Ben-Av and Domany (1990).

    Args:
        b: The bias of the hidden unit on each frustrated cell.
        local: Whether a Metropolis sweep follows each cluster step. Without the sweep the update is
            still exact, but it is all but stuck at low temperature.
    """

    name = "kandel-domany"
    baseline = True
    b: Bias = -math.inf
    local: bool = True

    def moves(self, model: Model) -> list[UpdateRule]:
        for cell_name in model.cells:
            if not _are_evenly_frustrated(model, cell_name):
                continue
            layer = Layer(features=CellEnergy(), member=cell_name, bias=self.b)
            moves: list[UpdateRule] = [MultiCluster(layers=(layer,))]
            if self.local:
                moves.append(Local())
            return moves
        raise NotApplicable(
            "it needs squares or triangles that are all frustrated, with couplings of one size"
        )


def _are_evenly_frustrated(model: Model, cell_name: str) -> bool:
    """Return whether these cells are all frustrated triangles or squares, with a single |J|."""
    cells = model.cells[cell_name]
    width = cells.shape[1]
    links = links_in(model, cell_name)
    if width > 4 or len(links) != width:
        return False
    couplings = np.array([model.couplings(cells[:, link]) for link in links])  # (link, cell)
    is_frustrated = np.sign(couplings).prod(axis=0) < 0
    has_one_magnitude = np.ptp(np.abs(couplings)) == 0
    return bool(is_frustrated.all() and has_one_magnitude)


class PartialDecoupling(NamedAlgorithm):
    """Higdon (1998): bonds on the fraction delta of each term, a heat bath on the rest.

    Args:
        delta: The fraction of each even term that bonds take. At 0 this is a single-site heat bath.
    """

    name = "partial-decoupling"
    delta: Annotated[float, Field(ge=0, le=1)] = 0.5

    def moves(self, model: Model) -> list[UpdateRule]:
        return [MultiCluster(bonds=self.delta, ghost=False, closure="clusters")]
