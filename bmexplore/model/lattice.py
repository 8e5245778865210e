"""Periodic lattices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.model import MAX_SPINS


@dataclass(frozen=True)
class Lattice:
    """`size` unit cells along each of `dimensions` periodic axes, with `basis` sites in each.

    Sites are numbered with the basis fastest, then x, y and z.
    """

    size: int
    dimensions: int = 2
    basis: int = 1

    def __post_init__(self) -> None:
        what, estimate = f"L = {self.size} gives {self.n_sites:,} spins", self._bytes_per_site
        if self.n_sites > MAX_SPINS:
            raise InputError(
                f"{what}, past the limit of {MAX_SPINS:,}; "
                f"they would need about {self.n_sites * estimate >> 30:,} GiB of memory"
            )
        require_memory(self.n_sites * estimate, f"{what}, which", "ask for a smaller L")

    @property
    def _bytes_per_site(self) -> int:
        """Roughly, for its links, its cells and a few chains."""
        return 40 + 12 * self.dimensions**2

    @property
    def n_sites(self) -> int:
        return self.size**self.dimensions * self.basis

    @property
    def shape(self) -> tuple[int, ...]:
        """The sites as an array, with x last."""
        return (self.size,) * (self.dimensions - 1) + (self.size * self.basis,)

    def coordinates(self) -> Array:
        """Rows x, y, ... and, last, the place in the basis; one column per site."""
        grid = np.indices((self.size,) * self.dimensions + (self.basis,), np.int32)
        return np.roll(grid[::-1], -1, axis=0).reshape(self.dimensions + 1, -1)

    def place(self, *patterns: Sequence[Sequence[int]]) -> Array:
        """One row of sites for every translation of each pattern, pattern after pattern.

        A pattern lists offsets (x, y, ...), each followed by its place in the basis if there is
        one. `place([(0, 0), (1, 0)], [(0, 0), (0, 1)])` gives the links of the square lattice.
        """
        shape = (self.size,) * self.dimensions
        origins = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape) * self.basis
        axes = tuple(reversed(range(self.dimensions)))

        def shifted(offset: Sequence[int]) -> Array:
            steps = [-step for step in offset[: self.dimensions]]
            return np.roll(origins, steps, axes).ravel() + sum(offset[self.dimensions :])

        rows = np.empty((len(patterns), origins.size, len(patterns[0])), np.uint32)
        for placed, pattern in zip(rows, patterns, strict=True):
            for column, offset in zip(placed.T, pattern, strict=True):
                column[:] = shifted(offset)
        return rows.reshape(-1, rows.shape[-1])
