"""Searching for a random state that a model's tables allow. See kernel_starts.py."""

import itertools
from collections.abc import Sequence

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import RandomStream
from bmexplore.model.kernel_starts import (
    BITS_PER_VALUE,
    CONFLICT_SITE,
    FOUND,
    GAVE_UP,
    Backtracking,
    Defects,
    Network,
    backtrack,
    order_by_distance,
    repair,
)
from bmexplore.model.tables import MAX_TABLE_WIDTH, Tables, flat_energies

#: The first round of each search may read this many table entries for each site of each row, and
#: this many more. Each later round may read twice as many as the round before.
_FIRST_EFFORT_PER_SITE = 40
_FIRST_EFFORT = 20_000
#: The local search takes these in turn. Lattices need little noise, and random formulas more.
_NOISES = (0.02, 0.25)


def constraint_network(groups: Sequence[Tables], n_sites: int, n_values: int) -> Network:
    """Return the rows of these tables that forbid any state, as the kernels read them."""
    site_tables, row_kinds, strides = [], [], []
    allowed_states: list[Array] = []
    distances: list[Array] = []
    for tables in groups:
        is_allowed = np.isfinite(flat_energies(tables))
        patterns, pattern_of_kind = np.unique(is_allowed, axis=0, return_inverse=True)
        kinds = pattern_of_kind.ravel()[tables.kinds]
        forbids = np.count_nonzero(patterns, axis=1)[kinds] < patterns.shape[1]
        site_tables.append(tables.sites[forbids])
        row_kinds.append(len(allowed_states) + kinds[forbids])
        own_strides = n_values ** np.arange(tables.width)[::-1]
        strides.append(np.broadcast_to(own_strides, site_tables[-1].shape))

        values = np.arange(patterns.shape[1])[:, None] // own_strides % n_values
        packed = values @ (1 << (BITS_PER_VALUE * np.arange(tables.width)))
        allowed_states.extend(packed[pattern] for pattern in patterns)
        distances.extend(_distances(patterns.reshape(-1, *tables.energies.shape[1:])))

    widths = _joined([np.full(len(table), table.shape[1]) for table in site_tables])
    row_sites = _joined(site_tables)
    by_site = np.argsort(row_sites, kind="stable")
    return Network(
        n_values=n_values,
        row_start=_starts(widths),
        row_sites=row_sites,
        row_kinds=_joined(row_kinds),
        site_start=_starts(np.bincount(row_sites, minlength=n_sites)),
        site_rows=np.repeat(np.arange(len(widths)), widths)[by_site],
        site_strides=_joined(strides)[by_site],
        allowed_start=_starts([len(states) for states in allowed_states]),
        allowed_states=_joined(allowed_states),
        distance_start=_starts([table.size for table in distances]),
        distances=np.concatenate([table.ravel() for table in distances]),
    )


def _distances(is_allowed: Array) -> Array:
    """Return how many values of each entry (kind, value, ...) must change to make it allowed."""
    distances = np.where(is_allowed, 0, MAX_TABLE_WIDTH).astype(np.int8)
    for axis in range(1, distances.ndim):
        distances = np.minimum(distances, distances.min(axis=axis, keepdims=True) + 1)
    return distances


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.int64)


def _starts(lengths: Sequence[int] | Array) -> Array:
    return np.append(0, np.cumsum(lengths))


def search_for_start(
    network: Network, domains: Array, rng: np.random.Generator, most_effort: int
) -> tuple[int, Array]:
    """Let backtracking and a local search take turns, until one of them settles the matter.

    Args:
        network: The constraints.
        domains: The values that each site may take, as a bit mask.
        rng: The source of all random numbers.
        most_effort: The most table entries that each search may read.

    Returns:
        FOUND, IMPOSSIBLE or GAVE_UP, and the index of each site's value if a state was found.
    """
    n_sites, n_rows = len(domains), len(network.row_kinds)
    stream = RandomStream.seeded(rng)
    work = Backtracking(
        pending=np.empty(n_rows, np.int64),
        is_pending=np.empty(n_rows, bool),
        trail=np.empty((n_sites * (network.n_values - 1), 2), np.int32),
        choices=np.empty((n_sites, 3), np.int64),
        supports=np.empty(MAX_TABLE_WIDTH, np.int64),
        counters=np.zeros(4, np.int64),
    )
    defects = Defects(*np.empty((3, n_rows), np.int64))
    roots = rng.permutation(n_sites)
    order = np.empty(n_sites, np.int64)
    values = rng.integers(network.n_values, size=n_sites)
    values = np.where((domains >> values) & 1, values, _highest_values(domains))

    effort = _FIRST_EFFORT + _FIRST_EFFORT_PER_SITE * len(network.row_sites)
    spent = 0
    for noise in itertools.cycle(_NOISES):
        order_by_distance(network, roots, np.zeros(n_sites, bool), order)
        narrowed = domains.copy()
        end = backtrack(network, order, stream, work, narrowed, effort)
        if end != GAVE_UP:
            return end, _highest_values(narrowed)
        if repair(network, domains, noise, stream, defects, values, effort) == FOUND:
            return FOUND, values
        spent += effort
        effort = min(2 * effort, most_effort - spent)
        if effort <= 0:
            break
        # The next round begins where this one failed, which finds a small contradiction quickly.
        roots = np.append(work.counters[CONFLICT_SITE], roots)
    return GAVE_UP, values


def _highest_values(domains: Array) -> Array:
    return np.frexp(domains)[1].astype(np.int64) - 1
