"""The Potts model and the clock model, whose sites take the values 0 to q − 1."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from bmexplore import Model
from bmexplore_plugins.models.couplings import has_ratio
from bmexplore_plugins.models.lattices import ising_tc
from bmexplore_plugins.models.many_valued import ManyValued

NumberOfValues = Annotated[int, Field(ge=2, le=16)]


def potts_tc(lattice: str, q: int, coupling: float) -> float | None:
    """Return the Potts model's Tc without a field, or None where it is not known."""
    if q == 2:
        return ising_tc(lattice, coupling / 2)  # δ(x, y) is (1 + s s')/2
    # Duality and the star-triangle relation make v = e^(βJ) − 1 the positive root of these.
    polynomials = {
        "square": [1, 0, -q],
        "triangular": [1, 3, 0, -q],
        "honeycomb": [1, 0, -3 * q, -(q**2)],
    }
    if coupling <= 0 or lattice not in polynomials:
        return None
    return coupling / math.log1p(np.roots(polynomials[lattice]).real.max())


class Potts(ManyValued):
    """H = −J Σ δ(x_i, x_j) − h Σ δ(x_i, 0), with x = 0 to q − 1.

    Args:
        L: The linear size. Its default depends on the lattice.
        lattice: The name of the lattice.
        q: The number of values, from 2 to 16.
        J: The coupling between nearest neighbours. A positive one is ferromagnetic.
        h: The field, which favours the value 0.
    """

    name = "potts"
    q: NumberOfValues = 3
    J: float = 1.0
    h: float = 0.0

    def site_values(self) -> Sequence[int]:
        """Return the values 0 to q − 1."""
        return range(self.q)

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        delta = np.eye(self.q)
        swaps = []
        for first, second in itertools.combinations(range(self.q), 2):
            swap = list(range(self.q))
            swap[first], swap[second] = second, first
            swaps.append(swap)
        return self.from_tables(
            beta,
            -self.J * delta,
            -self.h * delta[0],
            symmetries=swaps,
            is_antiferromagnet=self.J < 0,
        )

    def critical_temperature(self) -> float | None:
        """Return the exact Tc of a planar ferromagnet without a field, and Ising's for q = 2."""
        if not has_ratio(self.h, 0, self.J):
            return None
        return potts_tc(self.lattice, self.q, self.J)


class Clock(ManyValued):
    """H = −J Σ cos(2π(x_i − x_j)/q), with x = 0 to q − 1.

    Args:
        L: The linear size. Its default depends on the lattice.
        lattice: The name of the lattice.
        q: The number of values, from 2 to 16.
        J: The coupling between nearest neighbours. A positive one is ferromagnetic.
    """

    name = "clock"
    q: NumberOfValues = 6
    J: float = 1.0

    def site_values(self) -> Sequence[int]:
        """Return the values 0 to q − 1."""
        return range(self.q)

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        values = np.arange(self.q)
        angles = 2 * np.pi * values / self.q
        # Going the shorter way round makes the energies of equal angles equal to the last bit.
        difference = np.abs(values[:, None] - values)
        link = -self.J * np.cos(angles)[np.minimum(difference, self.q - difference)]
        hands = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        reflections = [((axis - values) % self.q).tolist() for axis in values]
        return self.from_tables(
            beta, link, symmetries=reflections, vectors=hands, is_antiferromagnet=self.J < 0
        )

    def critical_temperature(self) -> float | None:
        """Return Tc for q up to 4, where the model is a Potts model or one or two Ising models."""
        if self.q == 2:
            return ising_tc(self.lattice, self.J)
        if self.q == 3:
            return potts_tc(self.lattice, 3, 1.5 * self.J)
        if self.q == 4:
            return ising_tc(self.lattice, self.J / 2)
        return None
