"""The base class of the lattice models whose sites take more than two values."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bmexplore import Model, Tables
from bmexplore_plugins.models.lattices import GEOMETRIES, LatticeName, OnLattice

#: The small instance of a model has at most this many states.
_MAX_ENUMERABLE_STATES = 2**19
#: With many values, even two unit cells along each axis of these lattices have too many states.
#: A plane of the cubic lattice stands in for it, and a zigzag line for the honeycomb lattice.
_STAND_INS = {"cubic": "square", "honeycomb": "chain"}


class ManyValued(OnLattice):
    """A model whose H is a table on each link and perhaps a table on each site."""

    lattice: LatticeName = "square"

    @abstractmethod
    def site_values(self) -> Sequence[int]:
        """Return the values that a site takes."""

    def from_tables(
        self,
        beta: float,
        link: NDArray[Any],
        site: NDArray[Any] | None = None,
        *,
        symmetries: Sequence[Sequence[int]],
        vectors: NDArray[Any] | None = None,
        is_antiferromagnet: bool,
    ) -> Model:
        """Make a model on this lattice.

        Args:
            beta: The inverse temperature.
            link: The energy of a link, for each pair of values.
            site: The energy of a site, for each value.
            symmetries: The permutations of the values by which cluster updates reflect sites.
            vectors: The vector that stands for each value in the order parameter.
            is_antiferromagnet: Whether the order parameter must tell the sublattices apart.

        Returns:
            The model, with the cells and the shape of the lattice.
        """
        tables = {"link": Tables(self.links(), link)}
        if site is not None and site.any():
            every_site = np.arange(self.grid().n_sites).reshape(-1, 1)
            tables["field"] = Tables(every_site, site)
        order = self.antiferromagnetic_order() if is_antiferromagnet else None
        bare_lattice = self.assemble(beta, {}, order)
        values = self.site_values()
        if len(values) == 2:  # These are spins, which need neither symmetries nor vectors.
            return replace(bare_lattice, tables=tables, values=values)
        return replace(
            bare_lattice, tables=tables, values=values, symmetries=symmetries, value_vectors=vectors
        )

    def smaller(self) -> Self:
        """Return the model at the largest size that can be enumerated, unless it is that small."""
        if self._is_enumerable():
            return self
        for lattice in (self.lattice, _STAND_INS.get(self.lattice, self.lattice)):
            # At L = 2 each link is placed twice, and counts twice.
            for size in range(GEOMETRIES[lattice].enumerable_size, 1, -1):
                small = self.model_copy(update={"lattice": lattice, "L": size})
                if small._is_enumerable():
                    return small.model_copy(update=self._temperature_to_keep(lattice))
        raise AssertionError("four sites of 16 values can be enumerated")

    def _is_enumerable(self) -> bool:
        n_sites = self.grid().n_sites
        return n_sites <= 16 and len(self.site_values()) ** n_sites <= _MAX_ENUMERABLE_STATES

    def _temperature_to_keep(self, new_lattice: str) -> Mapping[str, float | None]:
        """A temperature that is left out means Tc, and another lattice has another Tc."""
        if new_lattice == self.lattice or self.T is not None or self.beta is not None:
            return {}
        return {"T": self.critical_temperature()}
