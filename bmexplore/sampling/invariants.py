"""What a chain shows of the part of the allowed states that it is in.

Each class here learns from blocks of states of one reference chain. Its `unusual` then says in
which respects a block from another chain is unlike them. Blocks are shaped (state, site), and hold
each value's index on the axes of a table.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.tables import forbids_states

#: A frequency is usual if it is within this many standard deviations of the reference's blocks.
_USUAL_DEVIATIONS = 4
#: Frequencies are followed in tables of up to this many entries, and for this many entries in all.
_LARGEST_TABLE = 256
_MOST_FREQUENCIES = 2**18
#: At most this many counts are searched for a conserved sum. The reference has too few states to
#: show that more of them vary.
_MOST_COUNTS = 64
#: The parities of sites are followed if a state has at most this many bits. The work is cubic.
MOST_PARITY_BITS = 4096
#: The reference has shown every parity that it can change once this many states add nothing.
_FUTILE_STATES = 64


class Signature(Protocol):
    """A way to tell that a chain has not reached the reference's states."""

    #: Words that complete "a chain from another start keeps ...".
    what: str

    def unusual(self, block: Array) -> Array:
        """Return for each of some properties whether the block differs from the reference in it."""


def _watched_rows(model: Model) -> list[Array]:
    """Return the single sites as rows, and then the rows of each small table with zeros."""
    constraints = [
        tables.sites
        for tables in model.tables.values()
        if forbids_states(tables) and tables.width > 1 and tables.energies[0].size <= _LARGEST_TABLE
    ]
    return [np.arange(model.n_spins)[:, None], *constraints]


def _entries(block: Array, rows: Array, n_values: int) -> Array:
    """Return the number of each row's local state, shaped (state, row)."""
    entries = np.zeros((len(block), len(rows)), np.uint8)
    for sites in rows.T:
        entries *= np.uint8(n_values)
        entries += block.take(sites, axis=1).view(np.uint8)
    return entries


class LocalFrequencies:
    """How often each site and each constraint has each local state. This finds a stuck region."""

    what = "other values on some sites"

    def __init__(self, model: Model, reference: Sequence[Array]) -> None:
        self._n_values = model.n_values
        self._rows = _watched_rows(model)
        total = sum(len(rows) * model.n_values ** rows.shape[1] for rows in self._rows)
        if total > _MOST_FREQUENCIES:
            rng = np.random.default_rng(0)
            part = _MOST_FREQUENCIES / total
            self._rows = [rows[rng.random(len(rows)) < part] for rows in self._rows]
        by_block = np.array([self._counts(block) for block in reference], np.float32)
        self._mean = by_block.mean(axis=0)
        self._margin = _USUAL_DEVIATIONS * by_block.std(axis=0) + 0.5

    def _counts(self, block: Array) -> Array:
        counts = []
        for rows in self._rows:
            size = self._n_values ** rows.shape[1]
            places = _entries(block, rows, self._n_values) + size * np.arange(len(rows))
            counts.append(np.bincount(places.ravel(), minlength=size * len(rows)))
        return np.concatenate(counts)

    def unusual(self, block: Array) -> Array:
        return np.abs(self._counts(block) - self._mean) > self._margin


class ConservedCounts:
    """The numbers of sites, and of constraints, that are in each local state.

    If the update conserves a weighted sum of these numbers, such as a magnetisation or the winding
    number of world lines, then the reference's numbers all lie in one plane.
    """

    what = "another value of a conserved sum, such as a magnetisation or a winding number"

    def __init__(self, model: Model, reference: Sequence[Array]) -> None:
        self._n_values = model.n_values
        self._rows = []
        n_counts = 0
        for rows in _watched_rows(model):
            size = model.n_values ** rows.shape[1]
            if n_counts + size <= _MOST_COUNTS:
                self._rows.append(rows)
                n_counts += size
        counts = np.concatenate([self.counts(block) for block in reference])
        self._origin = counts[0]
        _, spreads, directions = np.linalg.svd(counts - self._origin, full_matrices=False)
        self._conserved = directions[spreads < 1e-6]

    def counts(self, block: Array) -> Array:
        """Return the numbers, shaped (state, local state)."""
        counts = []
        for rows in self._rows:
            size = self._n_values ** rows.shape[1]
            entries = _entries(block, rows, self._n_values)
            counts.append([np.bincount(of_state, minlength=size) for of_state in entries])
        return np.concatenate(counts, axis=1)

    def unusual(self, block: Array) -> Array:
        off_plane = np.abs((self.counts(block) - self._origin) @ self._conserved.T) > 1e-6
        return off_plane.any(axis=1).all(keepdims=True)


def bits_of_sites(n_values: int, block: Array) -> Array:
    """Return for each state whether each site has each value but the first."""
    values = np.arange(1, n_values, dtype=np.int8)
    return (block[:, :, None] == values).reshape(len(block), -1)


class ConservedParities:
    """The parities of all sets of a state's bits, such as those of the dimers that cross a line.

    The update conserves some parity exactly if the differences between the reference's vectors of
    bits do not span, modulo 2, the differences between those of all allowed states.
    """

    what = "another value of a conserved parity, such as that of a winding number"

    def __init__(self, bits_of: Callable[[Array], Array], reference: Iterable[Array]) -> None:
        """Take blocks from `reference` until they add nothing more to the span.

        `bits_of` turns a block into bits, shaped (state, bit).
        """
        self._bits_of = bits_of
        #: A basis of the span. Each vector is filed under its highest bit.
        self._basis: dict[int, int] = {}
        vectors = (vector for block in reference for vector in self._vectors(block))
        self._origin = next(vectors)
        futile = 0
        for vector in vectors:
            rest = self._reduced(vector)
            futile = 0 if rest else futile + 1
            if rest:
                self._basis[rest.bit_length()] = rest
            elif futile == _FUTILE_STATES:
                break

    def _vectors(self, block: Array) -> list[int]:
        return [int.from_bytes(row.tobytes()) for row in np.packbits(self._bits_of(block), axis=1)]

    def _reduced(self, vector: int) -> int:
        """Return what the basis leaves of a state's difference from the first: 0 in the span."""
        rest = vector ^ self._origin
        while part := self._basis.get(rest.bit_length()):
            rest ^= part
        return rest

    def unusual(self, block: Array) -> Array:
        return np.array([all(self._reduced(vector) for vector in self._vectors(block))])
