"""The Ising model with nearest-neighbour couplings and a field."""

import numpy as np

from bmexplore import Model, Terms
from bmexplore_plugins.models.couplings import has_ratio
from bmexplore_plugins.models.lattices import LatticeName, OnLattice, ising_tc


class Ising(OnLattice):
    """H = −J Σ s_i s_j − h Σ s_i on a periodic lattice.

    Args:
        L: The linear size. Its default depends on the lattice.
        J: The coupling between nearest neighbours. A positive one is ferromagnetic.
        h: The uniform field.
        lattice: The name of the lattice.
    """

    name = "ising"
    J: float = 1.0
    h: float = 0.0
    lattice: LatticeName = "square"

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        terms = {"link": Terms(self.links(), self.J)}
        if self.h != 0:
            every_site = np.arange(self.grid().n_sites).reshape(-1, 1)
            terms["field"] = Terms(every_site, self.h)
        return self.assemble(beta, terms, self.antiferromagnetic_order() if self.J < 0 else None)

    def critical_temperature(self) -> float | None:
        """Return Tc, or None in a field, on a chain and for the triangular antiferromagnet."""
        return ising_tc(self.lattice, self.J) if has_ratio(self.h, 0, self.J) else None
