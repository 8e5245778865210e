import math

from bmexplore import Model, Terms
from bmexplore_plugins.models.lattices import SQUARE, OnLattice

#: Tc / |J| by K / |J|. 0.2 is from Wang (2017); 0.5 and 1 are numerical estimates.
CRITICAL = {0.0: SQUARE.ising_tc, 0.2: 2.4955, 0.5: 2.8144, 1.0: 3.306}


class PlaquetteIsing(OnLattice):
    """H = −J Σ s_i s_j − K Σ s_i s_j s_k s_l on the square lattice, Eq. (6) of Wang (2017)."""

    name = "plaquette-ising"
    J: float = 1.0
    K: float = 0.2

    def build(self, beta: float) -> Model:
        terms = {
            "link": Terms(self.links(), self.J),
            "plaquette": Terms(self.grid().place(*SQUARE.cells["plaquette"]), self.K),
        }
        return self.assemble(beta, terms, self.staggered() if self.J < 0 else None)

    def critical_temperature(self) -> float | None:
        for ratio, tc in CRITICAL.items():
            if tc and self.J and math.isclose(self.K, ratio * abs(self.J)):
                return tc * abs(self.J)
        return None
