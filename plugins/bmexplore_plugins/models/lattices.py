"""The lattices of the built-in models, and the base class of the models that live on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from bmexplore import Lattice, Model, ModelFamily, Terms

#: A list of offsets, as `Lattice.place` takes it.
Pattern = Sequence[Sequence[int]]
LatticeName = Literal["square", "chain", "triangular", "honeycomb", "cubic"]

ONSAGER_TC = 2 / math.log(1 + math.sqrt(2))
#: A model of up to this many sites is enumerated as it is.
_MAX_ENUMERABLE_SITES = 16


@dataclass(frozen=True)
class Geometry:
    """One kind of lattice, with its links and cells as patterns of offsets."""

    dimensions: int
    links: Sequence[Pattern]
    cells: Mapping[str, Sequence[Pattern]]
    #: The critical temperature of the Ising ferromagnet with J = 1, if it has one.
    ising_tc: float | None
    default_size: int = 16
    #: The size at which `verify` enumerates a model.
    enumerable_size: int = 3
    #: The number of sites in a unit cell.
    basis: int = 1


GEOMETRIES = {
    "chain": Geometry(
        dimensions=1,
        links=[[(0,), (1,)]],
        cells={},
        ising_tc=None,
        default_size=64,
        enumerable_size=8,
    ),
    "square": Geometry(
        dimensions=2,
        links=[[(0, 0), (1, 0)], [(0, 0), (0, 1)]],
        cells={"plaquette": [[(0, 0), (1, 0), (1, 1), (0, 1)]]},
        ising_tc=ONSAGER_TC,
    ),
    "triangular": Geometry(
        dimensions=2,
        links=[[(0, 0), (1, 0)], [(0, 0), (0, 1)], [(0, 0), (1, 1)]],
        cells={"triangle": [[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]]},
        ising_tc=4 / math.log(3),
        default_size=18,
    ),
    # The third number of each offset is the site's place in the unit cell.
    "honeycomb": Geometry(
        dimensions=2,
        links=[[(0, 0, 0), (0, 0, 1)], [(0, 0, 1), (1, 0, 0)], [(0, 0, 1), (0, 1, 0)]],
        cells={"hexagon": [[(0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0)]]},
        ising_tc=2 / math.log(2 + math.sqrt(3)),
        default_size=12,
        basis=2,
    ),
    "cubic": Geometry(
        dimensions=3,
        links=[[(0, 0, 0), (1, 0, 0)], [(0, 0, 0), (0, 1, 0)], [(0, 0, 0), (0, 0, 1)]],
        cells={
            "plaquette": [
                [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)],
                [(0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1)],
                [(0, 0, 0), (0, 0, 1), (1, 0, 1), (1, 0, 0)],
            ]
        },
        ising_tc=1 / 0.221654626,
        default_size=8,
        enumerable_size=2,  # At this size each link is placed twice, and counts twice.
    ),
}
SQUARE = GEOMETRIES["square"]


def ising_tc(lattice: str, coupling: float) -> float | None:
    """Return Tc without a field, or None on a chain and for the triangular antiferromagnet."""
    tc = GEOMETRIES[lattice].ising_tc
    is_frustrated = coupling < 0 and lattice == "triangular"
    if tc is None or is_frustrated or coupling == 0:
        return None
    return tc * abs(coupling)


class OnLattice(ModelFamily):
    """A model on a periodic lattice of linear size L; square unless it has a `lattice` field."""

    L: int = 16

    @model_validator(mode="before")
    @classmethod
    def _fill_in_default_size(cls, values: Any) -> Any:
        geometry = GEOMETRIES.get(str(values.get("lattice")))
        if geometry is None:
            return values
        return {"L": geometry.default_size, **values}

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.L < 3:
            raise ValueError(f"L = {self.L} is too small: a periodic lattice needs L of at least 3")
        self.grid()  # A Lattice refuses a size that is too large.
        return self

    def geometry(self) -> Geometry:
        """Return the kind of lattice that the model lives on."""
        return GEOMETRIES[getattr(self, "lattice", "square")]

    def grid(self) -> Lattice:
        """Return the lattice at the model's size."""
        geometry = self.geometry()
        return Lattice(self.L, geometry.dimensions, geometry.basis)

    def links(self) -> NDArray[Any]:
        """Return a row of two sites for each link. The links of one direction come together."""
        return self.grid().place(*self.geometry().links)

    def assemble(self, beta: float, terms: Mapping[str, Terms], order: Any = None) -> Model:
        """Make a model on this lattice.

        Args:
            beta: The inverse temperature.
            terms: The terms of H, by name.
            order: The order parameter, as `Model` takes it. By default it is the magnetisation.

        Returns:
            The model, with the cells and the shape of the lattice.
        """
        grid = self.grid()
        cells = {name: grid.place(*patterns) for name, patterns in self.geometry().cells.items()}
        return Model(grid.n_sites, beta, terms, cells, order, grid.shape)

    def antiferromagnetic_order(self) -> NDArray[Any]:
        """Return the weights that measure order on two sublattices, or on three if triangular."""
        if getattr(self, "lattice", None) == "triangular":
            x, y, _ = self.grid().coordinates()
            return self.sublattices((x + y) % 3)
        return self.staggered()

    def staggered(self) -> NDArray[Any]:
        """Return the order parameter of an antiferromagnet: one row of weights ±1/N."""
        *axes, place_in_basis = self.grid().coordinates()
        # If a unit cell has two sites, they are the two sublattices. Otherwise x + y + ... decides.
        parity = place_in_basis if place_in_basis.any() else np.sum(axes, axis=0)
        signs = 1 - 2 * (parity % 2)
        return signs.reshape(1, -1) / len(signs)

    def sublattices(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Make the order parameter whose square is the mean of the sublattices' m².

        Args:
            labels: For each site, the number of its sublattice, counted from 0.

        Returns:
            One row of weights for each sublattice.
        """
        n_sublattices = labels.max() + 1
        is_member = labels == np.arange(n_sublattices).reshape(-1, 1)
        sizes = is_member.sum(axis=1, keepdims=True)
        return is_member / sizes / math.sqrt(n_sublattices)

    def four_sublattices(self) -> NDArray[Any]:
        """Return the order parameter of any pattern that repeats after two steps in x and y."""
        x, y, _ = self.grid().coordinates()
        return self.sublattices(x % 2 + 2 * (y % 2))

    def larger(self) -> Self | None:
        """Return the same model at twice the linear size."""
        return self.model_copy(update={"L": 2 * self.L})

    def smaller(self) -> Self:
        """Return the same model at a size that can be enumerated, unless it is that small now."""
        if self.grid().n_sites <= _MAX_ENUMERABLE_SITES:
            return self
        return self.model_copy(update={"L": self.geometry().enumerable_size})
