"""The Ashkin-Teller model: two Ising models whose links are coupled to each other."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq

from bmexplore import Model
from bmexplore_plugins.models.couplings import has_ratio
from bmexplore_plugins.models.lattices import ising_tc
from bmexplore_plugins.models.many_valued import ManyValued
from bmexplore_plugins.models.potts import potts_tc

#: The two spins of a site, for each of its values 0 to 3.
SIGMA = np.array([1.0, 1.0, -1.0, -1.0])
TAU = np.array([1.0, -1.0, 1.0, -1.0])
#: What reversing σ, and what reversing τ, makes of each value.
_FLIPS = [(2, 3, 0, 1), (1, 0, 3, 2)]


class AshkinTeller(ManyValued):
    """H = −J Σ (σ_i σ_j + τ_i τ_j) − K Σ σ_i σ_j τ_i τ_j, with two spins σ and τ on each site.

    The values 0, 1, 2 and 3 of a site stand for (σ, τ) = (+, +), (+, −), (−, +) and (−, −).

    Args:
        L: The linear size. Its default depends on the lattice.
        lattice: The name of the lattice.
        J: The coupling between neighbouring spins of one kind. A positive one is ferromagnetic.
        K: The coupling of the four spins of a link.
    """

    name = "ashkin-teller"
    J: float = 1.0
    K: float = 0.5

    def site_values(self) -> Sequence[int]:
        """Return the values 0 to 3."""
        return range(4)

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        sigmas, taus = np.outer(SIGMA, SIGMA), np.outer(TAU, TAU)
        link = -self.J * (sigmas + taus) - self.K * sigmas * taus
        if abs(self.K) > abs(self.J):
            # The product στ then orders at a higher temperature than σ and τ do, if they ever do.
            vectors, coupling = (SIGMA * TAU)[:, None], self.K
        else:
            vectors, coupling = np.stack([SIGMA, TAU], axis=1) / math.sqrt(2), self.J
        return self.from_tables(
            beta, link, symmetries=_FLIPS, vectors=vectors, is_antiferromagnet=coupling < 0
        )

    def critical_temperature(self) -> float | None:
        """Return Tc on the square lattice's self-dual line, and at the Ising and Potts points."""
        if has_ratio(self.K, 0, self.J):
            return ising_tc(self.lattice, self.J)
        # On a bipartite lattice, reversing σ and τ on one sublattice changes the sign of J.
        coupling = self.J if self.lattice == "triangular" else abs(self.J)
        if has_ratio(self.K, 1, self.J):
            return potts_tc(self.lattice, 4, 4 * coupling)
        if self.lattice != "square" or abs(self.K) >= coupling:
            return None
        ratio = self.K / coupling

        def distance_from_line(x: float) -> float:
            """Return ln(sinh 2βJ) + 2βK at x = 2βJ, in a form that cannot overflow."""
            return (1 + ratio) * x + math.log(-math.expm1(-2 * x) / 2)

        return 2 * coupling / brentq(distance_from_line, 0.1, 2 / (1 + ratio), xtol=1e-15)
