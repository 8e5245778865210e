"""Finding a model's faces: short cycles that hold its terms, with at most two on any link.

Every choice of such faces gives an exact worm, so this search is free to guess. It tries a few
guesses in turn, and keeps the first that makes a plane, a cylinder or a torus.
"""

import hashlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore import Model, NotApplicable
from bmexplore_plugins.kernel_move import require_no_tables
from bmexplore_plugins.worm.graph import Array, Graph, TooManyPaths, count_in, pair_keys, side_keys
from bmexplore_plugins.worm.surface import NoSurface, Surface, join_faces

#: The most sides of a face. A longer cycle can only be a hole.
MOST_SIDES = 6
#: The most spins of a model. The search for faces takes some kilobytes of memory for each.
MOST_SPINS = 2**20
#: The most winding parities. Each doubles the number of sectors in which a worm can close.
MOST_WINDINGS = 4
_WINDINGS_OF_TORUS = 2
#: Hexagons with all their chords have six pair terms for each site.
_MOST_PAIRS_PER_SITE = 6
#: In a graph of up to this many links, short cycles may wind round a torus and pass for faces.
#: Each guess is then repeated with the cycles in other orders.
_SMALL_GRAPH = 100
_ORDERS_OF_SMALL_GRAPH = 8
#: A larger graph is not two-dimensional if its links lie on more short cycles than this on average.
_MOST_CYCLES_PER_LINK = 3
#: If the pair terms have up to this many sizes, those of each size are tried as the links.
_MOST_SIZES = 3
#: The three different cycles through four sites.
_WAYS_ROUND = np.array([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]])

#: The surface that was found last, by the digest of its model. Tempering asks for it at each T.
_last_surface: dict[bytes, Surface] = {}


class _Guess(NamedTuple):
    """A way to choose faces: first among `seeds`, then among the cycles of `links`."""

    links: Graph
    seeds: Array
    #: Only cycles with at least this many sides are tried, and only if `chords` has none of theirs.
    fewest_sides: int
    chords: Graph


def find_surface(model: Model) -> Surface:
    """Return the faces of a model, joined to each other. Raise NotApplicable if it has none."""
    terms = _checked_terms(model)
    digest = _digest(model)
    surface = _last_surface.get(digest)
    if surface is None:
        surface = _best_surface(model, terms)
        _last_surface.clear()
        _last_surface[digest] = surface
    return surface


def _checked_terms(model: Model) -> dict[int, Array]:
    """Return the sites of the terms of each order, without those whose coupling is zero."""
    require_no_tables(model, "worms")
    if model.log_weight is not None:
        raise NotApplicable(
            "a worm needs all of the energy as terms, not as an opaque weight (a log_weight)"
        )
    if model.has_odd_terms:
        raise NotApplicable(
            "a worm flips links, which cannot express a field or another term of odd order; "
            "a clamped site acts as a field"
        )
    if model.n_spins > MOST_SPINS:
        raise NotApplicable(f"a worm takes up to {MOST_SPINS:,} spins, not {model.n_spins:,}")
    terms = {2: np.empty((0, 2), np.int64), 4: np.empty((0, 4), np.int64)}
    for group in model.terms.values():
        sites = group.sites[model.couplings(group.sites) != 0]
        if len(sites) > 0:
            terms[group.order] = np.vstack([terms.get(group.order, sites[:0]), sites])
    if not any(len(sites) for sites in terms.values()):
        raise NotApplicable("a worm needs links, and this model has no couplings")
    if max(terms) > MOST_SIDES:
        raise NotApplicable(
            f"a term of {max(terms)} spins fits no face, since a worm's faces have up to "
            f"{MOST_SIDES} sides"
        )
    if len(terms[2]) > _MOST_PAIRS_PER_SITE * model.n_spins:
        raise NotApplicable("a worm needs a two-dimensional model, and this one has too many links")
    return terms


def _digest(model: Model) -> bytes:
    """Return a digest of all that the search for faces reads. That does not include T."""
    arrays = [np.array([model.n_spins]), *model.cells.values()]
    for terms in model.terms.values():
        arrays += [terms.sites, terms.couplings]
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.digest()


def _best_surface(model: Model, terms: dict[int, Array]) -> Surface:
    """Return the first surface that is no worse than a torus, or else the best of them all."""
    surfaces = []
    for faces in _choices_of_faces(model, terms):
        try:
            surface = join_faces(faces, terms, model.n_spins, MOST_WINDINGS)
        except NoSurface:
            continue
        if surface.n_windings <= _WINDINGS_OF_TORUS:
            return surface
        surfaces.append(surface)
    if not surfaces:
        raise NotApplicable(
            "a worm needs a two-dimensional model, with each term within a face and at most two "
            "faces on each link, and no such faces were found"
        )
    return min(surfaces, key=lambda surface: surface.n_windings)


def _choices_of_faces(model: Model, terms: dict[int, Array]) -> Iterator[list[Array]]:
    """Yield choices of faces, the likeliest first. A choice has a table for each size of face."""
    for cells in model.cells.values():
        if 3 <= cells.shape[1] <= MOST_SIDES and len(cells) > 0:
            _, cells_on_link = np.unique(side_keys(cells), return_counts=True)
            if (cells_on_link == 2).all():
                yield [cells]

    is_small = sum(len(sites) for sites in terms.values()) <= _SMALL_GRAPH
    rng = np.random.default_rng(0)
    for _ in range(_ORDERS_OF_SMALL_GRAPH if is_small else 1):
        for guess in _guesses(model, terms):
            try:
                yield _choose_faces(guess, rng)
            except TooManyPaths:
                continue


def _guesses(model: Model, terms: dict[int, Array]) -> Iterator[_Guess]:
    keys = pair_keys(*terms[2].T)
    pairs = Graph(keys)
    try:
        plaquettes = _plaquettes(model, pairs, terms[4])
    except TooManyPaths:
        return
    if len(plaquettes) > 0:
        diagonals = pair_keys(plaquettes[:, :2], plaquettes[:, 2:]).ravel()
        sides = side_keys(plaquettes).ravel()
        other_pairs = pairs.keys[count_in(np.sort(diagonals), pairs.keys) == 0]
        links = Graph(np.append(other_pairs, sides))
        yield _Guess(links, plaquettes, 3, Graph(np.append(links.keys, diagonals)))
    if len(keys) == 0:
        return
    no_seeds = plaquettes[:0]
    # The shortest cycles of a narrow torus wind round it, so they are left out in turn.
    for fewest_sides in (3, 4, 6):
        yield _Guess(pairs, no_seeds, fewest_sides, pairs)
    # The pairs of one size may be the links, and the other pairs their faces' chords.
    sizes = np.abs(model.couplings(terms[2]))
    distinct_sizes = np.unique(sizes)
    if 1 < len(distinct_sizes) <= _MOST_SIZES:
        for size, fewest_sides in itertools.product(distinct_sizes[::-1], (3, 4)):
            links = Graph(keys[sizes == size])
            yield _Guess(links, no_seeds, fewest_sides, links)


def _plaquettes(model: Model, pairs: Graph, four_spin_terms: Array) -> Array:
    """Return the sets of four sites that must be faces, each in its likeliest order.

    These are the four-spin terms, and the squares whose two diagonals cross. The sides of such a
    plaquette are the pairs that it shares with other plaquettes. If that leaves a tie, they are the
    pairs that lie on empty squares, as on the checkerboard lattice, and then the strongest pairs.
    """
    blocks = np.unique(np.vstack([pairs.tetrahedra(), np.sort(four_spin_terms)]), axis=0)
    if len(blocks) == 0:
        return blocks
    first, second = np.triu_indices(4, 1)
    pairs_of_blocks = np.sort(pair_keys(blocks[:, first], blocks[:, second]), axis=None)
    ways = blocks[:, _WAYS_ROUND]  # (block, way round, site)
    sides = side_keys(ways)
    ends = np.stack([ways, np.roll(ways, -1, axis=-1)], axis=-1).reshape(-1, 2)
    strength = np.abs(model.couplings(ends)).reshape(ways.shape).sum(axis=-1)
    shared = count_in(pairs_of_blocks, sides).sum(axis=-1)
    on_squares = np.zeros_like(shared)
    # The search for squares is slow, so it is left out unless there is a tie to break.
    if (shared == shared.max(axis=1, keepdims=True)).sum() > len(blocks):
        sides_of_squares = np.sort(side_keys(pairs.cycles(4, pairs)), axis=None)
        on_squares = count_in(sides_of_squares, sides).sum(axis=-1)
    best_way = np.lexsort([strength, on_squares, shared])[:, -1]
    return ways[np.arange(len(blocks)), best_way]


def _choose_faces(guess: _Guess, rng: np.random.Generator) -> list[Array]:
    """Take the seeds, and then ever longer cycles on the links that still lack a face."""
    room = np.full(len(guess.links.keys), 2)
    faces = [_take(guess.seeds, guess.links, room, rng)]
    for length in range(guess.fewest_sides, MOST_SIDES + 1):
        cycles = Graph(guess.links.keys[room > 0]).cycles(length, guess.chords)
        faces.append(_take(cycles, guess.links, room, rng))
    return faces


def _take(cycles: Array, links: Graph, room: Array, rng: np.random.Generator) -> Array:
    """Return as many of the cycles as fit, and reduce the `room` for faces on each of their links.

    Where cycles compete for a link, those with the fewest rivals come first.
    """
    sides = np.searchsorted(links.keys, side_keys(cycles))
    if len(room) > _SMALL_GRAPH and sides.size > _MOST_CYCLES_PER_LINK * len(room):
        raise TooManyPaths
    excess = np.bincount(sides.ravel(), minlength=len(room)) - room
    rivals = np.maximum(excess, 0)[sides].sum(axis=1)
    is_taken = rivals == 0
    np.subtract.at(room, sides[is_taken], 1)
    contested = rng.permutation(np.flatnonzero(rivals))
    for cycle in contested[np.argsort(rivals[contested], kind="stable")]:
        if room[sides[cycle]].all():
            room[sides[cycle]] -= 1
            is_taken[cycle] = True
    return cycles[is_taken]
