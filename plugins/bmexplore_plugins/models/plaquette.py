"""The Ising model with a four-spin coupling on each plaquette."""

from bmexplore import Model, Terms
from bmexplore_plugins.models.couplings import has_ratio
from bmexplore_plugins.models.lattices import ONSAGER_TC, SQUARE, OnLattice

#: Tc / |J| for each K / |J| at which it is known. The value at 0.2 is from Wang (2017), and those
#: at 0.5 and 1 are numerical estimates.
CRITICAL = {0.0: ONSAGER_TC, 0.2: 2.4955, 0.5: 2.8144, 1.0: 3.306}


class PlaquetteIsing(OnLattice):
    """H = −J Σ s_i s_j − K Σ s_i s_j s_k s_l on the square lattice, Eq. (6) of Wang (2017).

    Args:
        L: The linear size.
        J: The coupling between nearest neighbours.
        K: The coupling of the four spins around a plaquette.
    """

    name = "plaquette-ising"
    J: float = 1.0
    K: float = 0.2

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        plaquettes = self.grid().place(*SQUARE.cells["plaquette"])
        terms = {"link": Terms(self.links(), self.J), "plaquette": Terms(plaquettes, self.K)}
        order = self.staggered() if self.J < 0 else None
        return self.assemble(beta, terms, order)

    def critical_temperature(self) -> float | None:
        """Return Tc if it is known for this K / |J|, and otherwise None."""
        for ratio, tc in CRITICAL.items():
            if self.J != 0 and has_ratio(self.K, ratio, self.J):
                return tc * abs(self.J)
        return None
