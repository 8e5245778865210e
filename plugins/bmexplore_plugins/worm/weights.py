"""The weight of each state of each face.

A face's state has a bit for each side. The bit is set if the side's link variable differs from the
sign of its coupling. A change of gauge leaves such states alone, so a regular model has only a few
kinds of face in any gauge.
"""

from typing import NamedTuple

import numpy as np

from bmexplore import Model
from bmexplore_plugins.worm.graph import Array, row_numbers
from bmexplore_plugins.worm.surface import Surface

_KINDS_PER_GROUP = 512


class FaceKinds(NamedTuple):
    """The faces of a model, sorted into kinds that have the same weights."""

    kind_of_face: Array
    #: The state of each face when all the spins are equal.
    aligned_states: Array
    n_sides: Array
    #: The parity of the number of set bits, which is the same in all the states of a kind.
    parities: Array
    #: Each kind's shares of the couplings, shaped (kind, term), in the gauge of the states.
    couplings: Array
    #: For each of those terms, the bits of the sides whose product it is.
    sides_of_terms: Array

    def negative_energies(self, kinds: Array, states: Array) -> Array:
        """Return Σ J Π s over the shares of a face, shaped (kind, *states.shape)."""
        products = 1.0 - 2 * parity(states[..., None] & self.sides_of_terms)
        # This is not left to BLAS, whose rounding may depend on its number of threads.
        return np.einsum("kt,...t->k...", self.couplings[kinds], products)


def parity(bits: Array) -> Array:
    """Return 1 where an odd number of bits is set, and 0 elsewhere."""
    return np.bitwise_count(bits).astype(np.int64) % 2


def sort_faces(model: Model, surface: Surface) -> FaceKinds:
    """Give each face its share of the model's terms, and sort the faces into kinds."""
    sites = surface.sites
    aligned_states = np.zeros(len(sites), np.int64)
    for side in range(sites.shape[1]):
        faces = np.flatnonzero(surface.n_sides > side)
        ends = sites[faces][:, [side, (side + 1) % sites.shape[1]]]
        aligned_states[faces[model.couplings(ends) < 0]] |= 1 << side

    columns = [surface.n_sides, parity(aligned_states)]
    sides_of_terms = []
    for positions, faces, fractions in surface.shares:
        shares = np.zeros(len(sites))
        shares[faces] = fractions * model.couplings(sites[faces][:, positions])
        if shares.any():
            # The product of two spins is that of the sides between them.
            sides = sum(2**end for end in positions[1::2]) - sum(2**end for end in positions[::2])
            sides_of_terms.append(sides)
            columns.append(shares * (1 - 2 * parity(aligned_states & sides)))

    kind_of_face = row_numbers(columns)
    _, examples = np.unique(kind_of_face, return_index=True)
    n_sides, parities, *couplings = (column[examples] for column in columns)
    return FaceKinds(
        kind_of_face,
        aligned_states,
        n_sides,
        parities,
        np.column_stack(couplings),
        np.array(sides_of_terms),
    )


def frustrated_fraction(kinds: FaceKinds) -> float:
    """Return the fraction of the faces that have no state in which all their terms are content."""
    is_frustrated = np.zeros(len(kinds.n_sides), bool)
    for chosen, states in states_of_kinds(kinds):
        best = kinds.negative_energies(chosen, states).max(axis=1)
        is_frustrated[chosen] = best < (1 - 1e-9) * np.abs(kinds.couplings[chosen]).sum(axis=1)
    return float(is_frustrated[kinds.kind_of_face].mean())


def states_of_kinds(kinds: FaceKinds) -> list[tuple[Array, Array]]:
    """Return groups of kinds, each with the states that its kinds can have, in ascending order."""
    groups = []
    for n_sides in np.unique(kinds.n_sides):
        states = np.arange(2**n_sides)
        for each_parity in (0, 1):
            chosen = np.flatnonzero((kinds.n_sides == n_sides) & (kinds.parities == each_parity))
            # Small groups keep the temporary arrays of a large glass small.
            for first in range(0, len(chosen), _KINDS_PER_GROUP):
                group = chosen[first : first + _KINDS_PER_GROUP]
                groups.append((group, states[parity(states) == each_parity]))
    return groups
