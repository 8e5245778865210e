"""Permutations of a site's values that leave the interactions between sites unchanged.

A permutation is an array that takes the value at the place i of the model's `values` to the value
at the place `permutation[i]`. It acts on all sites at once. A field, or any other energy of single
sites, may break a symmetry.
"""

from collections.abc import Mapping

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.tables import Tables, largest_energy

#: Two energies are equal if they differ by less than this part of the largest one.
RELATIVE_TOLERANCE = 1e-11


def interactions(tables: Tables) -> Array:
    """Return the tables' energies less all that is a sum over single sites.

    A table with forbidden states has no such sum, and is returned as it is.
    """
    axes = tuple(range(1, tables.width + 1))
    is_finite = np.isfinite(tables.energies).all(axis=axes, keepdims=True)
    finite = np.where(is_finite, tables.energies, 0.0)
    for axis in axes:
        other_axes = tuple(other for other in axes if other != axis)
        finite -= finite.mean(axis=other_axes, keepdims=True)
    return np.where(is_finite, finite, tables.energies)


def checked_symmetries(
    symmetries: object, groups: Mapping[str, Tables], n_values: int
) -> tuple[tuple[int, ...], ...]:
    """Return a model's `symmetries` as tuples. Raise an InputError unless each is a symmetry."""
    if n_values == 2:
        raise InputError("symmetries are unused in a model of two values")
    permutations = _as_permutations(symmetries, n_values)
    for name, tables in groups.items():
        energies = interactions(tables)
        tolerance = RELATIVE_TOLERANCE * largest_energy(tables)
        for permutation in permutations:
            permuted = energies[np.ix_(range(len(energies)), *[permutation] * tables.width)]
            if not np.allclose(permuted, energies, rtol=0, atol=tolerance):
                raise InputError(
                    f"{permutation} is no symmetry, since it changes the tables {name!r}; "
                    "a symmetry may change only the energies of single sites"
                )
    return permutations


def _as_permutations(symmetries: object, n_values: int) -> tuple[tuple[int, ...], ...]:
    try:
        rows = [np.asarray(row) for row in symmetries]  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        raise InputError(f"symmetries must list permutations, not {symmetries!r:.80}") from None
    places = list(range(n_values))
    for row in rows:
        if row.ndim != 1 or row.dtype.kind not in "iu" or sorted(row.tolist()) != places:
            raise InputError(
                f"each of the symmetries must list the places 0 to {n_values - 1} in the model's "
                f"values, in some order, and {row.tolist()!r:.80} does not"
            )
    return tuple(tuple(row.tolist()) for row in rows)
