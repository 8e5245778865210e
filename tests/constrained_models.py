"""Small models with forbidden states, which many tests share."""

import itertools

import numpy as np

from bmexplore import Model, Tables, Terms

#: Two neighbours may not both be occupied.
NOT_BOTH = [[0, 0], [0, np.inf]]


def ring_links(n_sites):
    sites = np.arange(n_sites)
    return np.stack([sites, np.roll(sites, -1)], axis=1)


def square_links(length):
    sites = np.arange(length**2).reshape(length, length)
    ends = [np.stack([sites, np.roll(sites, -1, axis)], axis=-1) for axis in (1, 0)]
    return np.concatenate(ends).reshape(-1, 2)


def hard_core(links, field=0.3, **fields):
    n_sites = links.max() + 1
    terms = {"field": Terms(np.arange(n_sites)[:, None], field)}
    tables = {"core": Tables(links, NOT_BOTH)}
    return Model(n_sites, 1.0, terms, vartype="binary", tables=tables, **fields)


def xxz_weights(step, delta):
    """The plaquette's weights, with the axes: below left, below right, above left, above right."""
    weights = np.zeros((2, 2, 2, 2))
    for spin in (0, 1):
        other = 1 - spin
        weights[spin, spin, spin, spin] = np.exp(-step * delta / 4)
        weights[spin, other, spin, other] = np.exp(step * delta / 4) * np.cosh(step / 2)
        weights[spin, other, other, spin] = np.exp(step * delta / 4) * np.sinh(step / 2)
    return weights


def world_lines(length=4, layers=4, step=0.8, delta=1.0, **fields):
    """The Trotter lattice of an XXZ ring."""
    plaquettes = np.array(
        [
            [(t + up) % layers * length + (x + right) % length for up in (0, 1) for right in (0, 1)]
            for t, x in itertools.product(range(layers), range(length))
            if (t + x) % 2 == 0
        ]
    )
    tables = {"plaquette": Tables.from_weights(plaquettes, xxz_weights(step, delta))}
    return Model(length * layers, 1.0, {}, {"plaquette": plaquettes}, tables=tables, **fields)


def random_tables(seed, n_sites=9, widths=(1, 2, 3, 3, 4), is_symmetric=False):
    """Random tables with a quarter of their entries zero, of which one planted state is allowed."""
    rng = np.random.default_rng(seed)
    planted = rng.integers(2, size=n_sites)
    tables = {}
    for number, width in enumerate(widths):
        sites = rng.permutation(n_sites)[:width]
        weights = rng.uniform(0.5, 2, [2] * width) * (rng.random([2] * width) > 0.25)
        weights[tuple(planted[sites])] = 1
        if is_symmetric:
            weights[tuple(1 - planted[sites])] = 1
            weights = weights * np.flip(weights)
        tables[f"table{number}"] = Tables.from_weights([sites], weights)
    # One cell holds the last table and more, in another order.
    others = np.setdiff1d(np.arange(n_sites), sites)
    cells = {"cell": rng.permutation(np.append(sites, others[:1]))[None]}
    return Model(n_sites, 1.0, {"link": Terms(ring_links(n_sites), 0.2)}, cells, tables=tables)


def vertex_model(length, n_occupied):
    """Links of a torus, of which `n_occupied` meet at each vertex: 1 for dimers, 2 for ice."""
    right = np.arange(length**2).reshape(length, length)
    up = right + length**2
    vertices = np.stack([right, up, np.roll(right, 1, 1), np.roll(up, 1, 0)], axis=-1)
    weights = np.indices([2] * 4).sum(axis=0) == n_occupied
    tables = {"vertex": Tables.from_weights(vertices.reshape(-1, 4), weights)}
    return Model(2 * length**2, 1.0, {}, vartype="binary", tables=tables)


def colouring(links, n_colours):
    """Neighbours must differ."""
    tables = {"link": Tables.from_weights(links, 1 - np.eye(n_colours))}
    values = (0, 1) if n_colours == 2 else range(n_colours)
    return Model(links.max() + 1, 1.0, {}, tables=tables, values=values)
