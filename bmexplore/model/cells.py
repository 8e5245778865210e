"""Finding the cells of a model that has no lattice, from its terms alone.

A four-cycle is a row of four sites in the order in which its links join them. Its chords are the
two diagonals: the pair at positions 0 and 2, and the pair at positions 1 and 3.
"""

from collections.abc import Mapping

import numpy as np

from bmexplore.kernels.cycles import short_cycles
from bmexplore.kernels.jit import Array
from bmexplore.kernels.rows import RowIndex
from bmexplore.model.listing import name_of_order
from bmexplore.model.model import MAX_CELL_WIDTH
from bmexplore.model.tables import Tables
from bmexplore.model.terms import Polynomial, Terms, strongest, unchecked_terms

#: The three different cycles through four sites that are all linked to each other.
_WAYS_ROUND = np.array([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]])


def find_cells(
    terms: Mapping[str, Terms], n_spins: int, tables: Mapping[str, Tables] | None = None
) -> dict[str, Array]:
    """Return a table of sites for each kind of cell that the terms and the tables have.

    The kinds are triangles, four-cycles, and the terms of three or more sites that are neither.
    """
    if tables:
        terms = _with_rows_of_tables(terms, tables)
    polynomial = Polynomial(terms.values())
    cells: dict[str, Array] = {}
    for group in polynomial:
        if group.order == 2:
            strongest_first = np.argsort(-np.abs(group.couplings), kind="stable")
            triangles, four_cycles = short_cycles(group.sites[strongest_first], n_spins)
            cells["triangle"] = triangles
            cells.update(_classify_by_chords(four_cycles, polynomial))

    for name, group in terms.items():
        if not 3 <= group.order <= MAX_CELL_WIDTH:
            continue
        new_rows = group.sites
        for known in cells.values():
            if known.shape[1] == group.order:
                new_rows = new_rows[RowIndex.of(known).find(new_rows) < 0]
        cells[name] = new_rows
    return {name: table for name, table in cells.items() if len(table) > 0}


def _with_rows_of_tables(
    terms: Mapping[str, Terms], tables: Mapping[str, Tables]
) -> dict[str, Terms]:
    """Return terms with the sizes of the couplings, and a strong term for each row of a table."""
    strength = max([1.0, *map(strongest, terms.values())])
    parts = [unchecked_terms(each.sites, np.abs(each.couplings)) for each in terms.values()]
    parts += [Terms(each.sites, strength) for each in tables.values()]
    return {name_of_order(each.order): each for each in Polynomial(parts)}


def _classify_by_chords(cycles: Array, polynomial: Polynomial) -> dict[str, Array]:
    """Return the four-cycles with no chord, with one and with two, each in a standard order."""
    # In a dense graph the search drops some links, so it can find one set of sites several times.
    repeats, _ = RowIndex.of(cycles).repeats()
    cycles = np.delete(cycles, repeats, axis=0)
    has_chord = _chord_strengths(cycles, polynomial) > 0
    n_chords = has_chord.sum(axis=0)

    # A rhombus is turned so that its chord joins positions 0 and 2.
    rhombi = cycles[n_chords == 1]
    must_turn = has_chord[1, n_chords == 1]
    rhombi[must_turn] = np.roll(rhombi[must_turn], 1, axis=1)

    # A tetrahedron is ordered so that its chords are the weakest two opposite links.
    tetrahedra = cycles[n_chords == 2]
    strengths = []
    for way_round in _WAYS_ROUND:
        strengths.append(_chord_strengths(tetrahedra[:, way_round], polynomial).sum(axis=0))
    weakest = np.argmin(strengths, axis=0)
    tetrahedra = np.take_along_axis(tetrahedra, _WAYS_ROUND[weakest], axis=1)
    return {"square": cycles[n_chords == 0], "rhombus": rhombi, "tetrahedron": tetrahedra}


def _chord_strengths(cycles: Array, polynomial: Polynomial) -> Array:
    """Return |J| on the two chords of each four-cycle, shaped (2, cycles)."""
    first_chord = polynomial.couplings_on(cycles[:, 0::2])
    second_chord = polynomial.couplings_on(cycles[:, 1::2])
    return np.abs([first_chord, second_chord])
