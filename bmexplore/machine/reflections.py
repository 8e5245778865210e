"""The reflections by which a cluster update changes sites that have more than two values.

A *reflection* is a permutation of the values that is its own inverse, such as a swap of two Potts
colours or a mirror of the clock. Its *orbits* are the pairs of values that it exchanges, and the
single values that it leaves fixed. A step keeps every site in its orbit, so a spin of ±1 says which
value the site has. This is the embedding of Wolff (1989).

Every pair of values gets a reflection that exchanges it, so a site can go from any value to any
other. Symmetries are preferred, because what a reflection changes ties clusters to the ghost.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.symmetries import RELATIVE_TOLERANCE, interactions
from bmexplore.model.tables import largest_energy
from bmexplore.model.terms import number_rows

#: For each pair of values, the best of at most this many symmetries is taken.
_MOST_CANDIDATES = 8
#: The search for one pair's symmetries ends after this many tests. It may then miss one, which
#: makes the update slower but no less exact.
_MOST_TESTS = 500
#: The couplings by which reflections are compared come from this many kinds of each pair table.
_SAMPLED_KINDS = 64
_UNASSIGNED = -1

Images = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Reflections:
    """The reflections of a model. A value is given by its index, as chains hold it.

    Attributes:
        images: The value that each value becomes, shaped (reflection, value).
        exchanging: The reflection that exchanges two different values, shaped (value, value).
        orbits: The number of each value's orbit, shaped (reflection, value).
        members: The values of the spins +1 and −1, shaped (reflection, orbit, 2). Both are the same
            for a fixed value. A reflection with fewer orbits than another repeats its first.
        n_in_turn: This many reflections, from the first on, are enough to reach every value.
    """

    images: Array
    exchanging: Array
    orbits: Array
    members: Array
    n_in_turn: int

    def __len__(self) -> int:
        return len(self.images)

    @property
    def n_values(self) -> int:
        """The number of values that a site takes."""
        return self.images.shape[1]

    @property
    def n_orbits(self) -> int:
        """The most orbits that any of the reflections has."""
        return self.members.shape[1]

    def patterns(self, width: int) -> Array:
        """Return every pattern of orbits on `width` sites, shaped (pattern, position)."""
        return np.indices((self.n_orbits,) * width).reshape(width, -1).T

    def number_patterns(self, orbits: Array) -> Array:
        """Return the row of `patterns` for orbits that are shaped (..., position)."""
        return orbits @ self.n_orbits ** np.arange(orbits.shape[-1])[::-1]

    def cell_values(self, width: int) -> Array:
        """Return the values of a cell, shaped (reflection, pattern, state, position)."""
        is_down = (np.arange(2**width)[:, None] >> np.arange(width)) & 1
        return self.members[:, self.patterns(width)[:, None], is_down]


def find_reflections(model: Model) -> Reflections:
    """Return reflections of a many-valued model that together exchange every pair of values."""
    n_values = model.n_values
    classes = _entry_classes(model)
    couplings = _pair_energies(model)
    rounds = _round_robin(n_values)
    chosen = _Cover(n_values)

    given = [tuple(images) for images in model.symmetries or () if _is_reflection(images)]
    # If all values are alike, single swaps would be a poor choice: they leave most sites fixed.
    swap, shift = (1, 0, *range(2, n_values)), (*range(1, n_values), 0)
    if not (_keeps(classes, swap) and _keeps(classes, shift)):
        for images in given:
            chosen.add(images)
    # A site that may not take some values cannot pass through them on its way to others.
    are_enough = chosen.connects_all() and not model.has_forbidden_states
    n_enough = len(chosen.reflections) if are_enough else None
    if not all(_keeps(classes, images) for images in rounds):
        for first, second in itertools.combinations(range(n_values), 2):
            if not chosen.exchanges(first, second):
                search = _SymmetrySearch(classes, chosen)
                candidates = list(itertools.islice(search.of(first, second), _MOST_CANDIDATES))
                if candidates:
                    chosen.add(min(candidates, key=lambda images: _rank(images, couplings)))
    for images in rounds:
        chosen.add(images if _keeps(classes, images) else chosen.without_known_pairs(images))
    return _with_orbits(chosen, couplings, n_enough or len(chosen.reflections))


class _Cover:
    """The reflections that are chosen so far, and the first one that exchanges each pair."""

    def __init__(self, n_values: int) -> None:
        self.reflections: list[Images] = []
        self.exchanging = np.full((n_values, n_values), _UNASSIGNED)
        np.fill_diagonal(self.exchanging, 0)

    def exchanges(self, first: int, second: int) -> bool:
        return bool(self.exchanging[first, second] != _UNASSIGNED)

    def connects_all(self) -> bool:
        """Return whether the reflections, one after another, lead from any value to any other."""
        return bool(csgraph.connected_components(self.exchanging != _UNASSIGNED)[0] == 1)

    def without_known_pairs(self, images: Images) -> Images:
        """Return the reflection that exchanges only those pairs that no chosen one does."""
        return tuple(
            value if self.exchanges(value, image) else image for value, image in enumerate(images)
        )

    def add(self, images: Images) -> None:
        """Choose a reflection, unless all its pairs have one already."""
        new_pairs = [pair for pair in enumerate(images) if not self.exchanges(*pair)]
        for pair in new_pairs:
            self.exchanging[pair] = len(self.reflections)
        if new_pairs:
            self.reflections.append(images)


def _is_reflection(images: Sequence[int]) -> bool:
    return all(images[image] == value for value, image in enumerate(images))


def _round_robin(n_values: int) -> list[Images]:
    """Return the rounds of a tournament, in which every two values meet exactly once."""
    n_rounds = n_values if n_values % 2 == 1 else n_values - 1
    rounds = []
    for number in range(n_rounds):
        images = [(number - value) % n_rounds for value in range(n_rounds)]
        if n_values > n_rounds:
            # One value would have met itself. It meets the last value instead.
            (resting,) = (value for value, image in enumerate(images) if value == image)
            images[resting] = n_rounds
            images.append(resting)
        rounds.append(tuple(images))
    return rounds


def _entry_classes(model: Model) -> list[Array]:
    """For each group of tables, number its entries so that equal numbers mean equal interactions.

    One such table stands for all the kinds of a group, so a test is quick even on a glass.
    """
    classes = []
    for tables in model.tables.values():
        if tables.width == 1 or len(tables.sites) == 0:
            continue
        energies = interactions(tables)
        is_forbidden = np.isinf(energies)
        # Entries that differ in any kind differ in a sum over the kinds with generic weights.
        weights = np.random.default_rng(0).uniform(1, 2, len(energies)) / len(energies)
        sums = np.tensordot(weights, np.where(is_forbidden, 0.0, energies), axes=1)
        forbidden_sums = np.tensordot(weights, is_forbidden, axes=1)
        columns = [
            _numbered(sums.ravel(), RELATIVE_TOLERANCE * largest_energy(tables)),
            _numbered(forbidden_sums.ravel(), RELATIVE_TOLERANCE),
        ]
        classes.append(number_rows(columns)[0].reshape(sums.shape))
    return classes


def _numbered(values: Array, tolerance: float) -> Array:
    """Number the values in increasing order. Those within `tolerance` get the same number."""
    order = np.argsort(values)
    numbers = np.empty(len(values), int)
    numbers[order] = np.append(0, np.cumsum(np.diff(values[order]) > tolerance))
    return numbers


def _keeps(classes: Sequence[Array], images: Sequence[int]) -> bool:
    """Return whether a permutation keeps the interactions of the values that it has assigned."""
    values = [value for value, image in enumerate(images) if image != _UNASSIGNED]
    moved = [images[value] for value in values]
    return all(
        np.array_equal(table[np.ix_(*[values] * table.ndim)], table[np.ix_(*[moved] * table.ndim)])
        for table in classes
    )


class _SymmetrySearch:
    """Finds symmetric reflections by backtracking. Those with the most new pairs come first."""

    def __init__(self, classes: Sequence[Array], chosen: _Cover) -> None:
        self._classes = classes
        self._chosen = chosen
        self._tests_left = _MOST_TESTS

    def of(self, first: int, second: int) -> Iterator[Images]:
        """Yield the symmetries that exchange two values."""
        return self._completions([_UNASSIGNED] * len(self._chosen.exchanging), first, second)

    def _completions(self, known: list[int], first: int, second: int) -> Iterator[Images]:
        images = known.copy()
        images[first], images[second] = second, first
        self._tests_left -= 1
        if self._tests_left < 0 or not _keeps(self._classes, images):
            return
        unassigned = [value for value, image in enumerate(images) if image == _UNASSIGNED]
        if not unassigned:
            yield tuple(images)
            return
        value, *others = unassigned
        others.sort(key=lambda other: self._chosen.exchanges(value, other))
        for partner in (*others, value):
            yield from self._completions(images, value, partner)


def _pair_energies(model: Model) -> Array:
    """Return a sample of the model's pair tables, shaped (table, value, value), without inf."""
    stacks = [np.zeros((1, model.n_values, model.n_values))]
    for tables in model.tables.values():
        if tables.width == 2:
            stacks.append(tables.energies[:_SAMPLED_KINDS])
    return np.nan_to_num(np.concatenate(stacks), posinf=0.0)


def _embedded_couplings(images: Images, energies: Array) -> Array:
    """Return 4J between two sites whose values count as up, shaped (table, value, value)."""
    differences = energies[:, list(images)] - energies
    return differences - differences[:, :, list(images)]


def _rank(images: Images, energies: Array) -> tuple[float, int]:
    """Prefer the reflection with weaker couplings, whose clusters are smaller, and then more pairs.

    On a clock this prefers a mirror to the half turn.
    """
    n_moved = sum(value != image for value, image in enumerate(images))
    strength = np.abs(_embedded_couplings(images, energies)).sum() / n_moved
    return round(float(strength / max(np.abs(energies).max(), 1e-300)), 9), -n_moved


def _with_orbits(chosen: _Cover, energies: Array, n_in_turn: int) -> Reflections:
    members_by_reflection = [_oriented_orbits(images, energies) for images in chosen.reflections]
    n_orbits = max(len(members) for members in members_by_reflection)
    images = np.array(chosen.reflections)
    orbits = np.empty_like(images)
    padded = []
    for row, members in zip(orbits, members_by_reflection, strict=True):
        for number, pair in enumerate(members):
            row[list(pair)] = number
        padded.append(members + members[:1] * (n_orbits - len(members)))
    return Reflections(images, chosen.exchanging, orbits, np.array(padded), n_in_turn)


def _oriented_orbits(images: Images, energies: Array) -> list[tuple[int, int]]:
    """Return each orbit's values for up and down, such that a ferromagnet stays a ferromagnet."""
    couplings = _embedded_couplings(images, energies)
    # The trace gives a table's own sign, so that an antiferromagnet also stays one.
    signs = np.sign(np.trace(couplings, axis1=1, axis2=2))
    agreement = np.tensordot(signs, couplings, axes=1)
    members: list[tuple[int, int]] = []
    for value, image in enumerate(images):
        if value <= image:
            is_up = sum(agreement[value, up] for up, _ in members) >= 0
            members.append((value, image) if is_up else (image, value))
    return members
