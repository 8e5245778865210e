"""The permutations of a many-valued model's values that keep the weight of every state.

They play the part that flipping all spins plays in a model of two values. An orbit is a set of
values that they turn into each other. Phases that are ordered in two values of one orbit are mere
copies, so a chain need not pass between them. A symmetry that is missed here only makes the
statuses of runs stricter.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from bmexplore.kernels.jit import Array
from bmexplore.model.symmetries import RELATIVE_TOLERANCE
from bmexplore.model.tables import Tables, largest_energy

#: Most permutations change one of the first few tables of a stack, so those are tried first.
_TABLES_TRIED_FIRST = 4


def find_exact_symmetries(
    groups: Iterable[Tables], n_values: int, known: Sequence[Sequence[int]]
) -> Array:
    """Return permutations that keep all the tables, fields too, shaped (permutation, value).

    They are looked for among the `known` permutations, the swaps of two values, and the
    reflections and the rotation of the values on a circle.
    """
    values = np.arange(n_values)
    candidates = [*known, np.roll(values, 1)]
    candidates += [(axis - values) % len(values) for axis in values]
    for first, second in itertools.combinations(values, 2):
        swap = values.copy()
        swap[[first, second]] = second, first
        candidates.append(swap)
    permutations = np.unique(np.array(candidates), axis=0)
    for tables in groups:
        permutations = permutations[_keep(permutations, tables)]
    return permutations


def _keep(permutations: Array, tables: Tables) -> Array:
    """Return a mask of the permutations that change none of the tables."""
    tolerance = RELATIVE_TOLERANCE * largest_energy(tables)
    keeps = np.ones(len(permutations), bool)
    for energies in np.split(tables.energies, [_TABLES_TRIED_FIRST]):
        for index in np.flatnonzero(keeps) if len(energies) else ():
            permuted = energies[(slice(None), *np.ix_(*[permutations[index]] * tables.width))]
            keeps[index] = np.allclose(permuted, energies, rtol=0, atol=tolerance)
    return keeps


def orbits_under(permutations: Array) -> list[list[int]]:
    """Return the orbits under permutations that are shaped (permutation, value)."""
    n_values = permutations.shape[1]
    is_image = np.eye(n_values, dtype=bool)
    is_image[np.arange(n_values), permutations] = True
    n_orbits, orbit_of_value = connected_components(is_image)
    return [np.flatnonzero(orbit_of_value == orbit).tolist() for orbit in range(n_orbits)]
