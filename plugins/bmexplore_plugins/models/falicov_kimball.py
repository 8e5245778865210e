"""The Falicov–Kimball model, an example of a model whose weight is not a polynomial."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit

from bmexplore import Model, Terms
from bmexplore_plugins.models.lattices import SQUARE, OnLattice


class FalicovKimball(OnLattice):
    """H = −Σ (c†c + h.c.) + U Σ (n − ½)(x − ½), with the fermions traced out; x = (1 + s)/2.

    Args:
        L: The linear size. It is limited, because each weight needs the eigenvalues of an
            L² × L² matrix.
        U: The interaction between a fermion and the classical particle x on the same site.
    """

    name = "falicov-kimball"
    L: int = Field(8, le=32)
    U: float = 4.0

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        grid = self.grid()
        links = self.links()
        hopping = np.zeros((grid.n_sites, grid.n_sites))
        hopping[links[:, 0], links[:, 1]] = -1
        hopping[links[:, 1], links[:, 0]] = -1

        # As x − ½ = s/2, a fermion sees the potential U s/2, and −U Σ s/4 is left over.
        def fermion_levels(spins: NDArray[Any]) -> NDArray[Any]:
            return np.linalg.eigvalsh(hopping + np.diag(self.U / 2 * spins))

        def log_weight(spins: NDArray[Any]) -> float:
            log_fermion_trace = np.logaddexp(0, -beta * fermion_levels(spins)).sum()
            return log_fermion_trace + beta * self.U / 4 * spins.sum()

        def energy(spins: NDArray[Any]) -> float:
            levels = fermion_levels(spins)
            occupations = expit(-beta * levels)
            return levels @ occupations - self.U / 4 * spins.sum()

        return Model(
            grid.n_sites,
            beta,
            # The links have no coupling. They only say which sites are neighbours.
            terms={"link": Terms(links, 0.0)},
            cells={"plaquette": grid.place(*SQUARE.cells["plaquette"])},
            order=self.staggered(),
            shape=grid.shape,
            log_weight=log_weight,
            energy=energy,
        )

    def larger(self) -> Self | None:
        """Return None, because a sweep at twice the size costs 256 times as much."""
        return None
