"""The Ising model with nearest-neighbour couplings and a field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmexplore import Model, Terms
from bmexplore_plugins.models.couplings import has_ratio
from bmexplore_plugins.models.lattices import LatticeName, OnLattice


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
        return self.assemble(beta, terms, self._order_parameter())

    def _order_parameter(self) -> NDArray[Any] | None:
        """Return the weights that measure an antiferromagnet's order, or None for m."""
        if self.J >= 0:
            return None
        if self.lattice == "triangular":
            x, y, _ = self.grid().coordinates()
            return self.sublattices((x + y) % 3)
        return self.staggered()

    def critical_temperature(self) -> float | None:
        """Return Tc, or None in a field, on a chain and for the triangular antiferromagnet."""
        tc = self.geometry().ising_tc
        is_frustrated = self.J < 0 and self.lattice == "triangular"
        has_field = not has_ratio(self.h, 0, self.J)
        if tc is None or is_frustrated or has_field or self.J == 0:
            return None
        return tc * abs(self.J)
