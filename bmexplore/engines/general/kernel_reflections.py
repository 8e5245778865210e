"""What the kernels for sites of many values share: the records of a reflection's embedding.

A site whose value a reflection leaves fixed needs a random spin. So these kernels work on
*symbols*. A site's symbol is the index of its value, plus COIN if its own coin shows tails.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_table_sweep import NOT_AN_INDEX
from bmexplore.engines.general.kernel_tables import CHUNK, TermTables
from bmexplore.errors import InputError
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline
from bmexplore.kernels.random import RandomStream, reserve

#: The bit of a symbol that lies above the index of any value.
COIN = 16

#: What the look-up of embedded kinds must know of a unit group, beyond its own record.
KIND_GROUP = np.dtype(
    [
        ("n_patterns", np.int64),
        ("rows_per_kind", np.int64),  # in the group's thresholds
        ("n_outcomes", np.int64),
    ]
)


class EmbeddingTables(NamedTuple):
    """The reflections of a machine, and the kind that each unit has under each of them."""

    n_orbits: int
    #: Per reflection and symbol: twice the number of its orbit, plus 1 if its spin is down.
    codes: Array
    #: Per reflection and symbol: the symbol after a flip, which also turns the coin over.
    images: Array
    #: Per two different values: the reflection that exchanges them.
    exchanging: Array
    #: One KIND_GROUP record per unit group.
    groups: Array
    #: A unit's embedded kind is `kinds[first_entry[unit] + reflection * n_patterns + pattern]`.
    first_entry: Array
    kinds: Array
    #: Per parent of a varying term: its row of `changes` if its embedded kind were 0.
    first_parent_row: Array


@helper
def require_indices(values: Array, n_values: int) -> None:
    """Raise an InputError unless each of the int8 `values` is from 0 to `n_values` − 1."""
    largest = np.uint8(0)
    for site in range(len(values)):
        largest = max(largest, np.uint8(values[site]))
    if largest >= n_values:
        raise InputError(NOT_AN_INDEX)


@helper
def toss_coins(values: Array, stream: RandomStream, symbols: Array) -> None:
    """Give each site the symbol of its value and of a new coin."""
    for start in range(0, len(values), CHUNK):
        size = min(CHUNK, len(values) - start)
        random_bytes = stream.pool.view(np.uint8)[4 * reserve(stream, (size + 3) // 4) :]
        own_values, own_symbols = values[start:], symbols[start:]
        for index in range(size):
            own_symbols[index] = own_values[index] | (random_bytes[index] & COIN)


@inline
def spin_of(code: Any) -> Any:
    """Return the spin, ±1, in one of the `codes` of the EmbeddingTables."""
    return np.int8(1 - 2 * (np.int8(code) & 1))


@inline
def point_to_changes(
    embedding: EmbeddingTables, terms: TermTables, offsets: Array, term: Any
) -> None:
    """Point a term's parents to the changes of their embedded kinds, which lie at `offsets`."""
    for parent in range(terms.parent_start[term], terms.parent_start[term + 1]):
        keep_scalar()
        offset = offsets[terms.parent_unit[parent]]
        terms.parent_row[parent] = embedding.first_parent_row[parent] + offset
