from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from bmexplore import Model, Terms
from bmexplore_plugins.models.lattices import SQUARE, LatticeName, OnLattice


class FullyFrustrated(OnLattice):
    """Villain's model: the square lattice with one coupling −J on every plaquette."""

    name = "fully-frustrated"
    J: float = 1.0

    @field_validator("L")
    @classmethod
    def _even(cls, size: int) -> int:
        if size % 2:
            raise ValueError("should be even, so that every plaquette is frustrated")
        return size

    def build(self, beta: float) -> Model:
        x = self.grid().coordinates()[0]
        signs = np.concatenate([np.ones(len(x)), 1 - 2 * (x % 2)])  # along x, then along y
        terms = {"link": Terms(self.links(), self.J * signs)}
        return self.assemble(beta, terms, self.four_sublattices())

    def smaller(self) -> Self:
        return self.model_copy(update={"L": 4})


class J1J2(OnLattice):
    """The square lattice with J1 on links and J2 on diagonals; a negative J2 competes."""

    name = "j1-j2"
    J1: float = 1.0
    J2: float = -0.2

    def build(self, beta: float) -> Model:
        diagonals = self.grid().place([(0, 0), (1, 1)], [(1, 0), (0, 1)])
        terms = {"link": Terms(self.links(), self.J1), "diagonal": Terms(diagonals, self.J2)}
        if self.J2 < -abs(self.J1) / 2:  # the ground states are stripes, along x or along y
            stripes = 1 - 2 * (self.grid().coordinates()[:2] % 2)
            return self.assemble(beta, terms, stripes / self.L**2)
        if self.J1 == 0 or self.J2 == -abs(self.J1) / 2:  # no one order is favoured
            return self.assemble(beta, terms, self.four_sublattices())
        return self.assemble(beta, terms, self.staggered() if self.J1 < 0 else None)

    def critical_temperature(self) -> float | None:
        if self.J1 and SQUARE.ising_tc and self.J2 == 0:
            return SQUARE.ising_tc * abs(self.J1)
        # A numerical estimate.
        return 1.608 * abs(self.J1) if self.J1 and self.J2 == -0.2 * abs(self.J1) else None


class EdwardsAnderson(OnLattice):
    """A spin glass: each link's coupling is ±1, or Gaussian with unit variance."""

    name = "edwards-anderson"
    lattice: LatticeName = "square"
    couplings: Literal["bimodal", "gaussian"] = "bimodal"
    disorder_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def build(self, beta: float) -> Model:
        links = self.links()
        # numpy keeps this generator's stream fixed, so a seed names the same glass for good.
        values = np.random.RandomState(self.disorder_seed).standard_normal(len(links))
        couplings = values if self.couplings == "gaussian" else np.copysign(1.0, values)
        return self.assemble(beta, {"link": Terms(links, couplings)}, "overlap")
