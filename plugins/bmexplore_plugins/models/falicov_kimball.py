from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit

from bmexplore import Model, Terms
from bmexplore_plugins.models.lattices import SQUARE, OnLattice


class FalicovKimball(OnLattice):
    """H = −Σ (c†c + h.c.) + U Σ (n − ½)(x − ½), with the fermions traced out; x = (1 + s)/2."""

    name = "falicov-kimball"
    # Each weight takes the eigenvalues of an L² × L² matrix.
    L: int = Field(8, le=32)
    U: float = 4.0

    def build(self, beta: float) -> Model:
        grid, links = self.grid(), self.links()
        hopping = np.zeros((grid.n_sites, grid.n_sites))
        hopping[links[:, 0], links[:, 1]] = hopping[links[:, 1], links[:, 0]] = -1

        def levels(spins: NDArray[Any]) -> NDArray[Any]:
            return np.linalg.eigvalsh(hopping + np.diag(self.U / 2 * spins))

        def log_weight(spins: NDArray[Any]) -> float:
            return np.logaddexp(0, -beta * levels(spins)).sum() + beta * self.U / 4 * spins.sum()

        def energy(spins: NDArray[Any]) -> float:
            each = levels(spins)
            return each @ expit(-beta * each) - self.U / 4 * spins.sum()

        return Model(
            grid.n_sites,
            beta,
            {"link": Terms(links, 0.0)},  # these only say which sites are neighbours
            {"plaquette": grid.place(*SQUARE.cells["plaquette"])},
            self.staggered(),
            grid.shape,
            log_weight=log_weight,
            energy=energy,
        )

    def larger(self) -> Self | None:
        """None, as a sweep at twice the size costs 256 times as much."""
        return None
