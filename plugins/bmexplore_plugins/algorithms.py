"""Published algorithms, each a setting of the built-in rules. Equations are Wang's (2017)."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bmexplore import Layer, Model, NamedAlgorithm, NotApplicable, UpdateRule
from bmexplore_plugins.features.cell_energy import CellEnergy
from bmexplore_plugins.features.link_sum import LinkSum
from bmexplore_plugins.features.parity import Parity
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster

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
    """Swendsen and Wang (1987), for terms of any order and sign; odd terms go to a ghost."""

    name = "swendsen-wang"
    baseline = True
    #: Without the ghost, biases decide each cluster by heat bath, as in Osindero's talk (2004).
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
    """Eqs. (3)-(5) at any b (Niedermayer, 1988); with a raw W, Eq. (1) accepts the move."""

    name = "niedermayer"
    b: Bias = -2.0
    W: float | None = None
    flip: Literal["all", "one"] = "all"

    @model_validator(mode="after")
    def _weight_needs_a_bias(self) -> Self:
        if math.isnan(self.b) or (self.W is not None and self.b == -math.inf):
            raise ValueError(f"b = {self.b} should be a number, and above -inf if W is given")
        return self

    def moves(self, model: Model) -> list[UpdateRule]:
        layers = tuple(
            Layer(features=Parity(), member=name, weight=self.W, bias=self.b)
            for name in model.terms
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
        layers = tuple(
            Layer(features=LinkSum(), member=f"{cell}:01+23", term=term)
            for cell, sites in model.cells.items()
            if sites.shape[1] == 4 and (term := model.terms_in(cell).get((0, 1, 2, 3)))
            if {(0, 1), (2, 3)} <= model.terms_in(cell).keys()
        )
        if not layers:
            raise NotApplicable("it breaks up four-spin plaquette terms, and this model has none")
        return [MultiCluster(layers=layers)]


class KandelDomany(NamedAlgorithm):
    """Appendix B and a local sweep; b = -inf is Kandel, Ben-Av and Domany (1990)."""

    name = "kandel-domany"
    baseline = True
    b: Bias = -math.inf
    #: Without the sweep the move is exact, but all but stuck at low temperature.
    local: bool = True

    def moves(self, model: Model) -> list[UpdateRule]:
        for cell, sites in model.cells.items():
            links = [link for link in model.terms_in(cell) if len(link) == 2]
            couplings = np.array([model.couplings(sites[:, link]) for link in links])
            loop = len(links) == sites.shape[1] <= 4
            if loop and (np.sign(couplings).prod(axis=0) < 0).all() and not np.ptp(abs(couplings)):
                layer = Layer(features=CellEnergy(), member=cell, bias=self.b)
                return [MultiCluster(layers=(layer,)), *([Local()] if self.local else [])]
        raise NotApplicable(
            "it needs squares or triangles that are all frustrated, with couplings of one size"
        )


class PartialDecoupling(NamedAlgorithm):
    """Higdon (1998): bonds on the fraction delta of each term, a heat bath on the rest."""

    name = "partial-decoupling"
    delta: Annotated[float, Field(ge=0, le=1)] = 0.5

    def moves(self, model: Model) -> list[UpdateRule]:
        return [MultiCluster(bonds=self.delta, ghost=False, closure="clusters")]
