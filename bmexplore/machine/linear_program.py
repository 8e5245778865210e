"""The linear programme that gives a cell's graphs their weights.

A graph splits a cell into groups and fixes the relative spins in each. Any weights v ≥ 0 with
Σ v = w(σ), over the graphs that allow σ, give an exact update. A partition and a state that it
allows name one graph, so tables here are (partition, state).
"""

import itertools
from functools import cache, lru_cache

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Positions

Partition = tuple[Positions, ...]
#: A rarer state counts this much in the cost, which the solver's tolerance would otherwise hide.
_RAREST = 1e-4
_ROUNDING = 1e-13


@cache
def partitions(width: int) -> list[Partition]:
    """From the one that ties nothing to the one that ties all."""
    found: list[Partition] = [()]
    for site in range(width):
        found = [
            tuple(sorted([*groups[:j], (*group, site), *groups[j + 1 :]]))
            for groups in found
            for j, group in enumerate([*groups, ()])
        ]
    return sorted(found, key=lambda groups: (-len(groups), groups))


@cache
def graph_numbers(width: int) -> Array:
    """The number of the graph that has this partition and allows this state."""
    states, keys = np.arange(2**width), []
    for index, groups in enumerate(partitions(width)):
        upright = states
        for group in groups:
            upright = upright ^ (states >> group[0] & 1) * sum(1 << site for site in group)
        keys.append(index * len(states) + upright)
    return np.unique(keys, return_inverse=True)[1].reshape(-1, len(states))


def standard_gauge(log_weights: Array) -> int:
    """A ground state to count flips from, chosen so that gauged cells get the same table."""
    states = np.arange(len(log_weights))
    ground = np.flatnonzero(log_weights >= log_weights.max() - 1e-9).tolist()
    return min(ground, key=lambda state: log_weights[states ^ state].round(9).tolist())


@lru_cache(maxsize=8192)
def chances(log_weights: tuple[float, ...], exponent: float) -> Array:
    """P(partition | state) at the least mean of Σ (size − 1)^exponent over the groups.

    Flipping all spins must keep the weights.
    """
    log_w, width = np.array(log_weights), len(log_weights).bit_length() - 1
    graphs = graph_numbers(width)
    # A graph's unknown is its v over the least w that it allows, so that all lie in [0, 1].
    reach = np.exp(-_over_graphs(-log_w, graphs) - log_w)
    costs = [sum((len(g) - 1) ** exponent for g in groups) for groups in partitions(width)]
    prices = np.outer(costs, np.maximum(softmax(log_w), _RAREST)) * reach
    half = len(log_w) // 2
    rows = np.broadcast_to(np.arange(half), graphs[:, :half].shape)
    sums = sparse.coo_array((reach[:, :half].ravel(), (rows.ravel(), graphs[:, :half].ravel())))
    solution = linprog(np.bincount(graphs.ravel(), prices.ravel()), A_eq=sums, b_eq=np.ones(half))
    if not solution.success:
        raise NotApplicable(f"the linear programme failed: {solution.message}")
    table = _symmetrised(np.where(solution.x > _ROUNDING, solution.x, 0)[graphs], log_w) * reach
    # Exactness does not rest on the solver: scale away any excess, and tie all for any lack.
    table /= _over_graphs(np.maximum(table.sum(axis=0), 1), graphs)
    lack = 1 - table.sum(axis=0)
    table[-1] += np.where(lack > _ROUNDING, lack, 0)
    return table


def _over_graphs(values: Array, graphs: Array) -> Array:
    """The largest of the states' values among those that each graph allows."""
    largest = np.full(graphs.max() + 1, -np.inf)
    np.maximum.at(largest, graphs, np.broadcast_to(values, graphs.shape))
    return largest[graphs]


@cache
def _permutations(width: int) -> tuple[list[Positions], Array]:
    """Each order of the sites, and where it takes each state."""
    orders = list(itertools.permutations(range(width)))
    bits = np.arange(2**width)[:, None] >> np.arange(width) & 1
    return orders, (1 << np.array(orders)) @ bits.T


def _symmetrised(table: Array, log_w: Array) -> Array:
    """The mean over all ways to permute and gauge the sites that keep the weights."""
    width = len(log_w).bit_length() - 1
    index = {groups: number for number, groups in enumerate(partitions(width))}
    used = [groups for groups, number in index.items() if table[number].any()]
    rows, total, count = table[table.any(axis=1)], np.zeros_like(table), 0
    orders, moved = _permutations(width)
    # The first state must go to one of the same weight.
    gauges = np.flatnonzero(np.abs(log_w[: len(log_w) // 2] - log_w[0]) < 1e-9)
    images = moved[:, None] ^ gauges[:, None]
    kept = (np.abs(log_w[images] - log_w) < 1e-9).all(axis=-1)
    for number in np.flatnonzero(kept.any(axis=1)):
        order = orders[number]
        targets = [
            index[tuple(sorted(tuple(sorted(order[site] for site in group)) for group in groups))]
            for groups in used
        ]
        for image in images[number, kept[number]]:
            total[np.ix_(targets, image)] += rows
            count += 1
    return total / count
