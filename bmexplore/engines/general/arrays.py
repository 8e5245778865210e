"""Flat arrays for the kernels."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from bmexplore.kernels.jit import Array


def joined(parts: Iterable[Array], dtype: DTypeLike) -> Array:
    """All the parts, flattened and end to end; there may be none."""
    return np.concatenate([[], *map(np.ravel, parts)], dtype=dtype, casting="unsafe")


def starts(lengths: Array) -> Array:
    """Where each run of these lengths starts, and where the last ends."""
    return np.append(0, np.cumsum(lengths)).astype(np.uint32)


def group_by_site(sites: Array, n_sites: int) -> tuple[Array, Array]:
    """The start of each site's entries, and the order that sorts the entries by site."""
    return starts(np.bincount(sites, minlength=n_sites)), np.argsort(sites, kind="stable")
