"""The base class of the quantum models, which cuts imaginary time into slices."""

import math
from abc import abstractmethod
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from bmexplore_plugins.models.lattices import OnLattice

Array = NDArray[Any]

#: The most classical spins. A model takes about 300 bytes for each while it is built.
_MAX_SPINS = 2**24
_FEWEST_DEFAULT_SLICES = 4
#: `verify` enumerates at most this many spins, or else the fewest slices that a model allows.
_ENUMERABLE_SPINS = 16


class OnSlices(OnLattice):
    """A quantum model on a periodic lattice, with a line of classical spins for each site.

    A line has `spins_per_slice` spins in each slice. Its spins have successive numbers, because
    they are nearly always tied to each other, and the lattice engine handles a run of tied spins
    as one.
    """

    slices: Annotated[int, Field(ge=2)] | None = None

    @abstractmethod
    def default_time_step(self) -> float:
        """Return the largest Δτ that the model takes if `slices` is left out."""

    def spins_per_slice(self) -> int:
        """Return the number of classical spins that one site has in one slice."""
        return 1

    @model_validator(mode="after")
    def _fill_in_slices(self) -> Self:
        slices: float | None = self.slices
        if slices is None:
            # Without the rounding, a T of 1/3 could get one slice more than a β of 3.
            slices = max(round(self._beta() / self.default_time_step(), 9), _FEWEST_DEFAULT_SLICES)
        n_spins = self.grid().n_sites * self.spins_per_slice() * slices
        if n_spins > _MAX_SPINS:
            raise ValueError(
                f"L = {self.L} with {slices:.6g} slices gives {n_spins:.3g} spins, past the limit "
                f"of {_MAX_SPINS:,}; ask for a smaller L, a higher T or fewer slices"
            )
        # The value counts as given, so that a Sampler keeps its spins when T changes.
        object.__setattr__(self, "slices", math.ceil(slices))
        self.model_fields_set.add("slices")
        return self

    def _beta(self) -> float:
        if self.beta is not None:
            return self.beta
        assert self.T is not None
        return 1 / self.T

    def n_slices(self) -> int:
        """Return the Trotter number."""
        assert self.slices is not None
        return self.slices

    def line_length(self) -> int:
        """Return the number of classical spins of one site."""
        return self.n_slices() * self.spins_per_slice()

    def spins_of(self, sites: Array, steps: Array | int = 0) -> Array:
        """Repeat rows of lattice sites in every slice.

        Args:
            sites: Lattice sites, shaped (row, position).
            steps: How far along its line each spin lies from the start of the slice. It is
                broadcast to the shape of `sites`.

        Returns:
            Rows of classical spins, through all the slices of the first row, then of the second.
        """
        length = self.line_length()
        starts = np.arange(0, length, self.spins_per_slice())[:, None]
        times = (starts + np.broadcast_to(steps, sites.shape)[:, None]) % length
        return (sites[:, None].astype(np.int64) * length + times).reshape(-1, sites.shape[1])

    def shape(self) -> tuple[int, ...]:
        """Return the shape of the classical spins, whose last axis is imaginary time."""
        return (*self.grid().shape, self.line_length())

    def describe(self) -> str:
        """State Δτ."""
        time_step = self._beta() / self.n_slices()
        return f"{self.slices} slices, dtau = {time_step:.4g}; averages are off by order dtau^2"

    def smaller(self) -> Self:
        """Return the model on a few sites and slices, at the same Δτ and so at a higher T."""
        small = self
        if self.grid().n_sites * self.line_length() > _ENUMERABLE_SPINS:
            small = self.model_copy(update={"L": self.enumerable_size()})
        spins_in_slice = small.grid().n_sites * self.spins_per_slice()
        # A line needs two spins, or else a spin would be linked to itself.
        fewest_slices = math.ceil(2 / self.spins_per_slice())
        slices = min(self.n_slices(), max(_ENUMERABLE_SPINS // spins_in_slice, fewest_slices))
        beta = self._beta() * slices / self.n_slices()
        return small.model_copy(update={"slices": slices, "beta": beta, "T": None})

    def enumerable_size(self) -> int:
        """Return the L of the small instance. At L = 2 each link is placed and counted twice."""
        if self.geometry().dimensions > 1:
            return 2
        # An update may connect the states of an even ring, and not those of an odd one.
        return min(self.L, 3 if self.L % 2 == 1 else 4)
