"""Two-dimensional models that are given by their terms alone, as a file would give them."""

import numpy as np

from bmexplore import Model, Terms

#: For each lattice, the sites in a unit cell, and the patterns (x, y, place) of each coupling.
_SQUARE = [[(0, 0, 0), (1, 0, 0)], [(0, 0, 0), (0, 1, 0)]]
_DIAGONALS = [[(0, 0, 0), (1, 1, 0)], [(1, 0, 0), (0, 1, 0)]]
_PLAQUETTE = [[(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]]
_HONEYCOMB = [[(0, 0, 0), (0, 0, 1)], [(0, 0, 1), (1, 0, 0)], [(0, 0, 1), (0, 1, 0)]]
_HEXAGON = [(0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0)]
_CHORDS = [[_HEXAGON[corner], _HEXAGON[corner - 2]] for corner in range(6)]
_KAGOME = [
    [triangle[corner], triangle[corner - 1]]
    for triangle in ([(0, 0, 0), (0, 0, 1), (0, 0, 2)], [(1, 1, 0), (0, 1, 1), (1, 0, 2)])
    for corner in range(3)
]
LATTICES = {
    "square": (1, [(_SQUARE, 1.0)]),
    "triangular": (1, [([*_SQUARE, _DIAGONALS[0]], -1.0)]),
    "honeycomb": (2, [(_HONEYCOMB, 1.0)]),
    "honeycomb-j2": (2, [(_HONEYCOMB, 1.0), (_CHORDS, -0.2), ([_HEXAGON], 0.3)]),
    "kagome": (3, [(_KAGOME, -1.0)]),
    "j1-j2": (1, [(_SQUARE, 1.0), (_DIAGONALS, -0.4)]),
    "j1-j2-equal": (1, [(_SQUARE, 1.0), (_DIAGONALS, -1.0)]),
    "plaquette": (1, [(_SQUARE, 1.0), (_PLAQUETTE, -0.6)]),
    "plaquette-only": (1, [(_PLAQUETTE, 1.0)]),
}


def planar_model(lattice, width, height, T=2.0, periodic=(True, True), glass=False, kept=1.0):
    """A lattice in a random gauge, with shuffled sites and no cells.

    A glass has Gaussian factors on its couplings, and `kept` is the fraction of terms that stay.
    """
    rng = np.random.default_rng(1)
    basis, groups = LATTICES[lattice]
    n_spins = width * height * basis
    names = rng.permutation(n_spins).reshape(width, height, basis)
    gauge = rng.choice([-1, 1], n_spins)
    origins = np.indices((width, height, 1)).reshape(3, -1).T
    terms = {}
    for index, (patterns, coupling) in enumerate(groups):
        places = np.concatenate([origins[:, None] + pattern for pattern in patterns])
        for axis, size in enumerate((width, height)):
            if not periodic[axis]:
                places = places[(places[..., axis] < size).all(axis=1)]
        sites = names[places[..., 0] % width, places[..., 1] % height, places[..., 2]]
        sites = rng.permuted(rng.permutation(sites[rng.random(len(sites)) < kept]), axis=1)
        couplings = coupling * gauge[sites].prod(axis=1)
        if glass:
            couplings = couplings * rng.standard_normal(len(sites))
        terms[f"group-{index}"] = Terms(sites, couplings)
    return Model(n_spins, 1 / T, terms)
