"""The lattices of the built-in models, as patterns of offsets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from bmexplore import Lattice, Model, ModelFamily, Terms

Pattern = Sequence[Sequence[int]]
LatticeName = Literal["square", "chain", "triangular", "honeycomb", "cubic"]


@dataclass(frozen=True)
class Geometry:
    dimensions: int
    links: Sequence[Pattern]
    cells: Mapping[str, Sequence[Pattern]]
    ising_tc: float | None
    default_size: int = 16
    enumerable_size: int = 3
    basis: int = 1


GEOMETRIES = {
    "chain": Geometry(1, [[(0,), (1,)]], {}, None, default_size=64, enumerable_size=8),
    "square": Geometry(
        2,
        [[(0, 0), (1, 0)], [(0, 0), (0, 1)]],
        {"plaquette": [[(0, 0), (1, 0), (1, 1), (0, 1)]]},
        2 / math.log(1 + math.sqrt(2)),
    ),
    "triangular": Geometry(
        2,
        [[(0, 0), (1, 0)], [(0, 0), (0, 1)], [(0, 0), (1, 1)]],
        {"triangle": [[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]]},
        4 / math.log(3),
        default_size=18,
    ),
    "honeycomb": Geometry(
        2,
        [[(0, 0, 0), (0, 0, 1)], [(0, 0, 1), (1, 0, 0)], [(0, 0, 1), (0, 1, 0)]],
        {"hexagon": [[(0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0)]]},
        2 / math.log(2 + math.sqrt(3)),
        default_size=12,
        basis=2,
    ),
    "cubic": Geometry(
        3,
        [[(0, 0, 0), (1, 0, 0)], [(0, 0, 0), (0, 1, 0)], [(0, 0, 0), (0, 0, 1)]],
        {
            "plaquette": [
                [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)],
                [(0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1)],
                [(0, 0, 0), (0, 0, 1), (1, 0, 1), (1, 0, 0)],
            ]
        },
        1 / 0.221654626,
        default_size=8,
        enumerable_size=2,  # each link then stands twice, and counts twice
    ),
}


class OnLattice(ModelFamily):
    """A model on a periodic lattice of linear size L; square unless it has a `lattice` field."""

    L: int = 16

    @model_validator(mode="before")
    @classmethod
    def _default_size(cls, values: Any) -> Any:
        geometry = GEOMETRIES.get(str(values.get("lattice")))
        return {"L": geometry.default_size, **values} if geometry else values

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.L < 3:
            raise ValueError(f"L = {self.L} is too small: a periodic lattice needs L of at least 3")
        self.grid()
        return self

    def geometry(self) -> Geometry:
        return GEOMETRIES[getattr(self, "lattice", "square")]

    def grid(self) -> Lattice:
        return Lattice(self.L, self.geometry().dimensions, self.geometry().basis)

    def links(self) -> NDArray[Any]:
        return self.grid().place(*self.geometry().links)

    def assemble(self, beta: float, terms: Mapping[str, Terms], order: Any = None) -> Model:
        grid = self.grid()
        cells = {name: grid.place(*patterns) for name, patterns in self.geometry().cells.items()}
        return Model(grid.n_sites, beta, terms, cells, order, grid.shape)

    def staggered(self) -> NDArray[Any]:
        """The order parameter of an antiferromagnet: one row of alternating signs."""
        *axes, place = self.grid().coordinates()
        return (1 - 2 * ((place if place.any() else np.sum(axes, axis=0)) % 2))[None] / len(place)

    def sublattices(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Rows whose squares add up to the mean squared magnetisation of the sublattices."""
        rows = labels == np.arange(labels.max() + 1)[:, None]
        return rows / rows.sum(axis=1, keepdims=True) / math.sqrt(len(rows))

    def four_sublattices(self) -> NDArray[Any]:
        x, y, _ = self.grid().coordinates()
        return self.sublattices(x % 2 + 2 * (y % 2))

    def larger(self) -> Self | None:
        return self.model_copy(update={"L": 2 * self.L})

    def smaller(self) -> Self:
        """An instance that is small already is checked as it is."""
        if self.grid().n_sites <= 16:
            return self
        return self.model_copy(update={"L": self.geometry().enumerable_size})


SQUARE = GEOMETRIES["square"]
