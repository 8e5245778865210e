"""Flat arrays for the kernels, in which lists of different lengths lie end to end."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from bmexplore.kernels.jit import Array


def joined(parts: Iterable[Array], dtype: DTypeLike) -> Array:
    """Return all the parts, flattened and end to end. There may be none."""
    flat_parts = [np.ravel(part) for part in parts]
    if not flat_parts:
        return np.empty(0, dtype)
    return np.concatenate(flat_parts, dtype=dtype, casting="unsafe")


def starts(lengths: Array) -> Array:
    """Return where each list of these lengths starts, and then where the last list ends."""
    return np.append(0, np.cumsum(lengths)).astype(np.uint32)


def group_by(keys: Array, n_keys: int) -> tuple[Array, Array]:
    """Sort entries into one list per key. Return the lists' starts, and the sorting order."""
    return starts(np.bincount(keys, minlength=n_keys)), np.argsort(keys, kind="stable")


def row_lengths(tables: Iterable[Array]) -> Array:
    """Return the length of each row of these tables, table after table."""
    return joined((np.full(len(table), table.shape[1]) for table in tables), np.int64)


def rows_by_site(tables: list[Array], n_sites: int) -> tuple[Array, Array]:
    """List, for each site, the rows that hold it. Rows are numbered through all the tables.

    Returns the lists' starts, and the lists.
    """
    lengths = row_lengths(tables)
    row_of_entry = np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)
    start, order = group_by(joined(tables, np.uint32), n_sites)
    return start, row_of_entry[order]
