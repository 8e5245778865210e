"""Graphs of sites, and their short cycles.

A cycle is a row of sites in the order in which its sides join them. A pair of sites is known by one
integer, its key.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

#: A search for cycles gives up if it has more paths than this for each link, beside a fixed number.
_PATHS_PER_LINK = 24
_FIXED_PATHS = 20_000


def pair_keys(first: Array, second: Array) -> Array:
    """Return the key of each pair of sites. It does not depend on their order."""
    lower = np.minimum(first, second).astype(np.int64)
    return (lower << 32) | np.maximum(first, second)


def ends_of(keys: Array) -> tuple[Array, Array]:
    """Return the lower and the higher site of each pair."""
    return keys >> 32, keys & (2**32 - 1)


def side_keys(cycles: Array) -> Array:
    """Return the keys of the cycles' sides. Side j joins the sites at positions j and j + 1."""
    return pair_keys(cycles, np.roll(cycles, -1, axis=-1))


def distinct(keys: Array) -> Array:
    """Return each key once, in ascending order. `np.unique` takes many times as long."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def count_in(sorted_keys: Array, keys: Array) -> Array:
    """Return how often each of `keys` occurs in `sorted_keys`."""
    return np.searchsorted(sorted_keys, keys, "right") - np.searchsorted(sorted_keys, keys)


def row_numbers(columns: Iterable[Array]) -> Array:
    """Number the distinct rows of a table, which is given column by column, from 0."""
    numbers = np.zeros(1, np.int64)
    for column in columns:
        _, codes = np.unique(column, return_inverse=True)
        _, numbers = np.unique((numbers << 32) | codes, return_inverse=True)
    return numbers


class TooManyPaths(Exception):
    """A graph branches much more than a two-dimensional lattice does."""


class Graph:
    """The graph whose links are some pairs of sites, which are given by their keys."""

    def __init__(self, keys: Array) -> None:
        self.keys = distinct(keys)
        lower, higher = ends_of(self.keys)
        sources = np.concatenate([lower, higher])
        by_source = np.argsort(sources, kind="stable")
        self._sources = sources[by_source]
        self._targets = np.concatenate([higher, lower])[by_source]

    def joins(self, first: Array, second: Array) -> Array:
        """Return whether each pair of sites is a link."""
        keys = pair_keys(first, second)
        return self.keys.take(np.searchsorted(self.keys, keys), mode="clip") == keys

    def extended(self, paths: Array) -> Array:
        """Return every path that adds one link to one of `paths`, and still starts lowest."""
        starts = np.searchsorted(self._sources, paths[:, -1])
        degrees = count_in(self._sources, paths[:, -1])
        if degrees.sum() > _PATHS_PER_LINK * len(self.keys) + _FIXED_PATHS:
            raise TooManyPaths
        old_paths = np.repeat(np.arange(len(paths)), degrees)
        branches = np.arange(len(old_paths)) - (degrees.cumsum() - degrees)[old_paths]
        new_sites = self._targets[starts[old_paths] + branches]
        is_new = (new_sites > paths[old_paths, 0]) & (new_sites != paths[old_paths, -2])
        return np.column_stack([paths[old_paths[is_new]], new_sites[is_new]])

    def cycles(self, length: int, chords: "Graph") -> Array:
        """Return each cycle of this length once, unless a link of `chords` cuts across it.

        `chords` must hold all the links of this graph.
        """
        paths = np.column_stack(ends_of(self.keys))
        for n_sites in range(3, length + 1):
            paths = self.extended(paths)
            is_complete = n_sites == length
            # The link from the last site to the first is a side of a complete cycle.
            for position in range(1 if is_complete else 0, n_sites - 2):
                paths = paths[~chords.joins(paths[:, position], paths[:, -1])]
        paths = paths[paths[:, 1] < paths[:, -1]]  # The other paths go round the other way.
        return paths[self.joins(paths[:, 0], paths[:, -1])]

    def tetrahedra(self) -> Array:
        """Return each set of four sites that are all linked to each other, in ascending order."""
        paths = self.extended(self.cycles(3, self))
        paths = paths[paths[:, 3] > paths[:, 2]]
        return paths[self.joins(paths[:, 0], paths[:, 3]) & self.joins(paths[:, 1], paths[:, 3])]
