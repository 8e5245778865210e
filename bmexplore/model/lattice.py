"""Periodic lattices."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.model import MAX_SPINS
from bmexplore.model.reuse import reusable

#: With two cells along each axis, a lattice of more dimensions would have too many spins.
_MAX_DIMENSIONS = int(math.log2(MAX_SPINS))


@dataclass(frozen=True)
class Lattice:
    """A periodic lattice, which makes the arrays of sites for a model's terms and cells.

    In two dimensions, site b of the unit cell at (x, y) has the number b + basis · (x + size · y).
    Further axes continue in the same way.

    Args:
        size: The number of unit cells along each axis. All axes have the same length.
        dimensions: The number of axes.
        basis: The number of sites in a unit cell.

    Raises:
        InputError: If an argument is not a positive integer, or the lattice is too large.
    """

    size: int
    dimensions: int = 2
    basis: int = 1

    def __post_init__(self) -> None:
        self._check_arguments()
        what = f"L = {self.size} gives {self.n_sites:,} spins"
        # This is a rough figure for a site's links, its cells and a few chains.
        n_bytes = self.n_sites * (40 + 12 * self.dimensions**2)
        if self.n_sites > MAX_SPINS:
            raise InputError(
                f"{what}, past the limit of {MAX_SPINS:,}; "
                f"they would need about {n_bytes >> 30:,} GiB of memory"
            )
        require_memory(n_bytes, f"{what}, which", "ask for a smaller L")

    def _check_arguments(self) -> None:
        if isinstance(self.size, tuple | list | np.ndarray):
            raise InputError(
                f"a Lattice's size is one integer, not {self.size!r:.60}, because all its axes "
                "have the same length; write Lattice(L, dimensions)"
            )
        for name in ("size", "dimensions", "basis"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
                raise InputError(f"a Lattice's {name} is a positive integer, not {value!r:.60}")
            # A numpy integer could overflow in `n_sites`, and Python's cannot.
            object.__setattr__(self, name, int(value))
        if self.dimensions > _MAX_DIMENSIONS:
            raise InputError(
                f"a Lattice has at most {_MAX_DIMENSIONS} dimensions, not {self.dimensions}; "
                "its arguments are the size, the number of axes and the sites in a unit cell"
            )

    @property
    def n_sites(self) -> int:
        """The number of sites."""
        return self.size**self.dimensions * self.basis

    @property
    def shape(self) -> tuple[int, ...]:
        """The `shape` to give a `Model`, for pictures. Its last axis holds x and the basis."""
        other_axes = [self.size] * (self.dimensions - 1)
        return (*other_axes, self.size * self.basis)

    def coordinates(self) -> Array:
        """Compute where each site lies.

        Returns:
            Integers with one column per site. The rows are x, y and so on, and the last row is the
            site's place in the basis.
        """
        cells_shape = [self.size] * self.dimensions
        # In numpy the last axis changes fastest, so these come in the order z, y, x, basis.
        *axes, place_in_basis = np.indices([*cells_shape, self.basis], np.int32)
        return np.stack([*reversed(axes), place_in_basis]).reshape(self.dimensions + 1, -1)

    def place(self, *patterns: Sequence[Sequence[int]]) -> Array:
        """Repeat patterns of sites over the lattice, to make the sites of terms or of cells.

        A pattern describes one link, plaquette or other group of sites. It is a list with one
        offset for each site. An offset is a tuple (x, y, ...) with one integer for each axis, which
        counts unit cells from the origin. Offsets may be negative, and they wrap around the
        periodic boundaries.

        On a lattice with a basis, an offset may end in one more integer, which says which site of
        the unit cell is meant. An offset without this integer means site 0.

        Args:
            *patterns: One or more patterns, each as a separate argument. They must all have the
                same number of offsets.

        Returns:
            A uint32 array with one row of site numbers for each pattern at each unit cell. The rows
            of the first pattern come first, in the order of the unit cells. Within a row, the sites
            are in the order of the pattern's offsets.

        Raises:
            InputError: If a pattern is not a list of such offsets, or the patterns differ in
                length.

        Examples:
            The horizontal and the vertical links of a square lattice:

            >>> Lattice(3).place([(0, 0), (1, 0)], [(0, 0), (0, 1)]).shape
            (18, 2)

            Its plaquettes, of which this is the first:

            >>> Lattice(3).place([(0, 0), (1, 0), (1, 1), (0, 1)])[0].tolist()
            [0, 1, 4, 3]

            Links from site 1 of each unit cell to site 0 of the next, on a chain with a basis:

            >>> Lattice(3, dimensions=1, basis=2).place([(0, 1), (1, 0)]).tolist()
            [[1, 2], [3, 4], [5, 0]]
        """
        self._check_patterns(patterns)
        # Lists of integers are what a cache can compare. The caller gets an array of its own.
        offsets = [[[int(step) for step in offset] for offset in each] for each in patterns]
        return self._placed(offsets).copy()

    @reusable
    def _placed(self, patterns: Sequence[Sequence[Sequence[int]]]) -> Array:
        n_cells = self.size**self.dimensions
        first_sites = np.arange(n_cells, dtype=np.uint32) * self.basis
        first_sites = first_sites.reshape([self.size] * self.dimensions)
        axes_from_x = tuple(reversed(range(self.dimensions)))

        sites = np.empty((len(patterns), n_cells, len(patterns[0])), np.uint32)
        for index, pattern in enumerate(patterns):
            for position, offset in enumerate(pattern):
                # Rolling backwards brings the cell at `offset` to the place of the origin.
                shifts = [-int(step) for step in offset[: self.dimensions]]
                shifted = np.roll(first_sites, shifts, axes_from_x).ravel()
                sites[index, :, position] = shifted + self._place_in_basis(offset)
        return sites.reshape(-1, len(patterns[0]))

    def _place_in_basis(self, offset: Sequence[int]) -> int:
        return int(offset[-1]) if len(offset) > self.dimensions else 0

    def _check_patterns(self, patterns: Sequence[Sequence[Sequence[int]]]) -> None:
        if len(patterns) == 0:
            raise InputError("place needs at least one pattern")
        for pattern in patterns:
            is_list_of_offsets = _is_sequence(pattern) and all(map(self._is_offset, pattern))
            if not is_list_of_offsets or len(pattern) == 0:
                raise InputError(
                    f"a pattern is a list of offsets, each of {self.dimensions} integers and "
                    f"perhaps a place in the basis, not {pattern!r:.80}; give each pattern as an "
                    "argument of its own"
                )
            if len(pattern) != len(patterns[0]):
                raise InputError(
                    f"patterns of {len(patterns[0])} and {len(pattern)} offsets do not fit in one "
                    "table; place them in separate calls"
                )
            for offset in pattern:
                if not 0 <= self._place_in_basis(offset) < self.basis:
                    raise InputError(
                        f"the offset {offset} ends in a place in the basis, "
                        f"which must be from 0 to {self.basis - 1}"
                    )

    def _is_offset(self, offset: Sequence[int]) -> bool:
        if not _is_sequence(offset) or len(offset) not in (self.dimensions, self.dimensions + 1):
            return False
        return all(isinstance(step, numbers.Integral) for step in offset)


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim > 0)
