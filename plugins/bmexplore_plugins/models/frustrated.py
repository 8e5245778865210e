"""Models with competing couplings: Villain's model, the J1-J2 model and a spin glass."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from bmexplore import Model, Terms
from bmexplore_plugins.models.couplings import has_ratio
from bmexplore_plugins.models.lattices import ONSAGER_TC, LatticeName, OnLattice

#: Tc / |J1| for each J2 / |J1| at which it is known. The second is a numerical estimate.
_J1_J2_CRITICAL = {0.0: ONSAGER_TC, -0.2: 1.608}
#: Below this J2 / |J1| the ground states are stripes.
_STRIPE_BOUNDARY = -0.5


class FullyFrustrated(OnLattice):
    """Villain's model: the square lattice with one coupling −J on every plaquette.

    Args:
        L: The linear size, which must be even.
        J: The coupling. The links along y have −J in every second column.
    """

    name = "fully-frustrated"
    J: float = 1.0

    @field_validator("L")
    @classmethod
    def _require_even_size(cls, size: int) -> int:
        if size % 2 != 0:
            raise ValueError("should be even, so that every plaquette is frustrated")
        return size

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        x, _, _ = self.grid().coordinates()
        signs_along_x = np.ones(len(x))
        signs_along_y = 1 - 2 * (x % 2)
        couplings = self.J * np.concatenate([signs_along_x, signs_along_y])
        return self.assemble(
            beta, {"link": Terms(self.links(), couplings)}, self.four_sublattices()
        )

    def smaller(self) -> Self:
        """Return the model at L = 4, the smallest even size."""
        return self.model_copy(update={"L": 4})


class J1J2(OnLattice):
    """The square lattice with J1 on links and J2 on diagonals; a negative J2 competes.

    Args:
        L: The linear size.
        J1: The coupling between nearest neighbours. A positive one is ferromagnetic.
        J2: The coupling across each diagonal of a plaquette.
    """

    name = "j1-j2"
    J1: float = 1.0
    J2: float = -0.2

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        diagonals = self.grid().place([(0, 0), (1, 1)], [(1, 0), (0, 1)])
        terms = {"link": Terms(self.links(), self.J1), "diagonal": Terms(diagonals, self.J2)}
        return self.assemble(beta, terms, self._order_parameter())

    def _order_parameter(self) -> NDArray[Any] | None:
        """Return the weights that measure the order of the ground states, or None for m."""
        if has_ratio(self.J2, _STRIPE_BOUNDARY, self.J1):
            return self.four_sublattices()  # No one order is favoured.
        if self.J2 < _STRIPE_BOUNDARY * abs(self.J1):
            x_and_y = self.grid().coordinates()[:2]
            stripes = 1 - 2 * (x_and_y % 2)
            return stripes / self.L**2
        if has_ratio(self.J1, 0, self.J2):
            return self.four_sublattices()  # The two checkerboards order independently.
        return self.staggered() if self.J1 < 0 else None

    def critical_temperature(self) -> float | None:
        """Return Tc if it is known for this J2 / |J1|, and otherwise None."""
        for ratio, tc in _J1_J2_CRITICAL.items():
            if self.J1 != 0 and has_ratio(self.J2, ratio, self.J1):
                return tc * abs(self.J1)
        return None


class EdwardsAnderson(OnLattice):
    """A spin glass: each link's coupling is ±1, or Gaussian with unit variance.

    Args:
        L: The linear size.
        lattice: The name of the lattice.
        couplings: "bimodal" for ±1, or "gaussian".
        disorder_seed: The number that selects one sample of the couplings.
    """

    name = "edwards-anderson"
    lattice: LatticeName = "square"
    couplings: Literal["bimodal", "gaussian"] = "bimodal"
    disorder_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        links = self.links()
        # numpy keeps this generator's stream fixed, so a seed names the same glass for good.
        values = np.random.RandomState(self.disorder_seed).standard_normal(len(links))
        couplings = values if self.couplings == "gaussian" else np.copysign(1.0, values)
        return self.assemble(beta, {"link": Terms(links, couplings)}, "overlap")
