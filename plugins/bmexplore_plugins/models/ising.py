import numpy as np

from bmexplore import Model, Terms
from bmexplore_plugins.models.lattices import LatticeName, OnLattice


class Ising(OnLattice):
    """H = −J Σ s_i s_j − h Σ s_i on a periodic lattice."""

    name = "ising"
    J: float = 1.0
    h: float = 0.0
    lattice: LatticeName = "square"

    def build(self, beta: float) -> Model:
        terms = {"link": Terms(self.links(), self.J)}
        if self.h:
            terms["field"] = Terms(np.arange(self.grid().n_sites)[:, None], self.h)
        if self.J >= 0:
            return self.assemble(beta, terms)
        if self.lattice == "triangular":
            x, y, _ = self.grid().coordinates()
            return self.assemble(beta, terms, self.sublattices((x + y) % 3))
        return self.assemble(beta, terms, self.staggered())

    def critical_temperature(self) -> float | None:
        tc = self.geometry().ising_tc
        frustrated = self.J < 0 and self.lattice == "triangular"
        return None if tc is None or frustrated or self.h or not self.J else tc * abs(self.J)
