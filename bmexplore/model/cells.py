"""The cells of a bare graph, from its terms alone."""

from collections.abc import Mapping

import numpy as np

from bmexplore.kernels.cycles import short_cycles
from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import RowIndex
from bmexplore.model.model import MAX_CELL_WIDTH
from bmexplore.model.terms import Polynomial, Terms

#: Four-cycles with no chord, with the chord 0-2, and with both.
_BY_CHORDS = ("square", "rhombus", "tetrahedron")
#: The three ways around four sites.
_CYCLES = np.array([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]])


def find_cells(terms: Mapping[str, Terms], n_spins: int) -> dict[str, Array]:
    """Triangles, four-cycles, and the terms of three or more sites that are neither."""
    polynomial, cells = Polynomial(terms.values()), {}
    for links in (each for each in polynomial if each.order == 2):
        strongest_first = links.sites[np.argsort(-np.abs(links.couplings), kind="stable")]
        cells["triangle"], cycles = short_cycles(strongest_first, n_spins)
        cells |= _sorted_by_chords(cycles, polynomial)
    for name, each in terms.items():
        if 3 <= each.order <= MAX_CELL_WIDTH:
            new = each.sites
            for known in [table for table in cells.values() if table.shape[1] == each.order]:
                new = new[RowIndex.of(known).find(new) < 0]
            cells[name] = new
    return {name: table for name, table in cells.items() if len(table)}


def _sorted_by_chords(cycles: Array, polynomial: Polynomial) -> dict[str, Array]:
    def chords(rows: Array) -> Array:
        return np.abs([polynomial.couplings_on(rows[:, start::2]) for start in (0, 1)])

    # In a dense graph some chords were dropped, so one set of sites can have come several times.
    cycles = np.delete(cycles, RowIndex.of(cycles).repeats()[0], axis=0)
    present = chords(cycles) > 0
    square, rhombus, whole = (cycles[present.sum(axis=0) == count] for count in range(3))
    turned = present[1, present.sum(axis=0) == 1, None]
    rhombus = np.where(turned, np.roll(rhombus, 1, axis=1), rhombus)
    weakest = np.argmin([chords(whole[:, cycle]).sum(axis=0) for cycle in _CYCLES], axis=0)
    whole = np.take_along_axis(whole, _CYCLES[weakest], axis=1)
    return dict(zip(_BY_CHORDS, (square, rhombus, whole), strict=True))
