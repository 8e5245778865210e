"""The linear programme that gives the graphs on a cell their weights.

A *partition* splits a cell's positions into groups. A *graph* is a partition together with the
relative spins within each group, and it *allows* the states that have those relative spins.

Let w(σ) be the cell's weight in the state σ. Give each graph g a weight v_g ≥ 0, such that the
v_g of the graphs that allow σ add up to w(σ). Then it is exact to draw g with probability
v_g / w(σ), and to tie its groups. The linear programme picks the v that tie least.

A partition and a state determine one graph, so the tables here are shaped (partition, state).

A forbidden state has w = 0, so a graph that allows it has v = 0. In a table, all the probabilities
of a forbidden state are zero.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse import csgraph
from scipy.special import softmax

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import subset_of
from bmexplore.model.model import Positions

#: Groups of positions. The positions in each group are sorted, and so are the groups.
Partition = tuple[Positions, ...]

#: In the cost, a rarer state counts as if it had this probability. Otherwise its part of the cost
#: would be lost in the solver's tolerance.
_RAREST = 1e-4
#: A probability that is smaller than this is the solver's rounding error.
_ROUNDING = 1e-13
#: Two log weights that differ by less than this are equal.
_SAME_WEIGHT = 1e-9
#: The part of the probability that goes to graphs of two groups, where the cheapest graphs might
#: not lead from every allowed state to every other.
_JOINING_PART = 0.2


@cache
def partitions(width: int) -> list[Partition]:
    """Return every partition of `width` positions. The first ties nothing; the last ties all."""
    found: list[Partition] = [()]
    for position in range(width):
        # The next position either forms a group of its own, or joins one of the groups so far.
        extended: list[Partition] = []
        for partition in found:
            extended.append((*partition, (position,)))
            for index, group in enumerate(partition):
                joined = (*group, position)
                extended.append((*partition[:index], joined, *partition[index + 1 :]))
        found = extended
    return sorted(found, key=lambda partition: (-len(partition), partition))


@cache
def graph_numbers(width: int) -> Array:
    """Return the number of the graph that has each partition and allows each state."""
    n_states = 2**width
    states = np.arange(n_states)
    keys = []
    for index, partition in enumerate(partitions(width)):
        # Of the states that a graph allows, exactly one has the first spin of every group up.
        # That state identifies the graph.
        representatives = states
        for group in partition:
            first_is_down = (states >> group[0]) & 1
            representatives = representatives ^ (first_is_down * subset_of(group))
        keys.append(index * n_states + representatives)
    _, numbers = np.unique(keys, return_inverse=True)
    return numbers.reshape(-1, n_states)


def count_graphs(width: int) -> int:
    """Return the number of graphs on a cell, which is the number of unknowns in its programme."""
    return int(graph_numbers(width).max()) + 1


def standard_gauge(log_weights: Array) -> int:
    """Return the subset of spins whose flip brings a cell's weights into a standard form.

    In that form, all spins up is a ground state. Of several such forms, the one that sorts first
    is chosen, so that cells that differ only by a gauge get the same form.
    """
    states = np.arange(len(log_weights))
    ground_states = np.flatnonzero(log_weights >= log_weights.max() - _SAME_WEIGHT).tolist()

    def gauged_weights(ground_state: int) -> list[float]:
        return log_weights[states ^ ground_state].round(9).tolist()

    return min(ground_states, key=gauged_weights)


@lru_cache(maxsize=8192)
def partition_probabilities(
    log_weights: tuple[float, ...], exponent: float, joins_all: bool = False
) -> Array:
    """Return the exact P(partition | state) that has the least mean cost.

    Args:
        log_weights: log w in each state, or −inf. A flip of all spins must leave it unchanged.
        exponent: A partition costs Σ (size − 1)^exponent over its groups.
        joins_all: Whether each two allowed states must share a graph that can be drawn. That costs
            more than the least. It is also done if forbidden states leave the cheapest graphs
            with no path between two allowed states.
    """
    log_w = np.array(log_weights)
    width = len(log_w).bit_length() - 1
    graphs = graph_numbers(width)

    # The weights may span many orders of magnitude, so v itself would be a poor unknown. A graph's
    # unknown is x = v / w_min, where w_min is the least weight among the states that it allows.
    # Every x then lies in [0, 1], and P(graph | σ) = x · w_min / w(σ).
    log_w_min = -_max_over_allowed_states(-log_w, graphs)
    is_allowed = log_w > -np.inf
    weight_ratios = np.exp(log_w_min - np.where(is_allowed, log_w, 0))

    unknowns = _solve(log_w, weight_ratios, width, exponent)
    probabilities = _symmetrised(unknowns[graphs], log_w, width) * weight_ratios
    if joins_all or not (is_allowed.all() or _connects(probabilities, graphs, is_allowed)):
        joining = _two_group_probabilities(weight_ratios, width)
        probabilities = (1 - _JOINING_PART) * probabilities + _JOINING_PART * joining
    return _made_exact(probabilities, graphs) * is_allowed


def _connects(probabilities: Array, graphs: Array, is_allowed: Array) -> bool:
    """Return whether the graphs that can be drawn lead from each allowed state to every other."""
    rows, states = np.nonzero(probabilities)
    allows = sparse.csr_array(
        (np.ones(len(states)), (graphs[rows, states], states)),
        shape=(graphs.max() + 1, len(is_allowed)),
    )
    _, components = csgraph.connected_components(allows.T @ allows)
    return len(set(components[is_allowed])) == 1


def _two_group_probabilities(weight_ratios: Array, width: int) -> Array:
    """Return a table in which all graphs of two groups have the same unknown x, as large as fits.

    Any two allowed states share such a graph: one group is the sites at which they differ.
    """
    has_two_groups = np.array([len(partition) == 2 for partition in partitions(width)])
    table = weight_ratios * has_two_groups[:, None]
    return table / max(table.sum(axis=0).max(), 1)


def solve_alike_once(
    problems: Iterable[tuple[float, ...]], exponent: float, joins_all: bool = False
) -> dict[tuple[float, ...], Array]:
    """Return `partition_probabilities` for each problem, whose weights are in a standard gauge.

    Problems that differ only by the order of their sites share one solution. The solver could
    otherwise pick another of the equally cheap solutions for each order.
    """
    tables: dict[tuple[float, ...], Array] = {}
    solved_by_spectrum: dict[bytes, list[tuple[float, ...]]] = defaultdict(list)
    for problem in dict.fromkeys(problems):
        solved = solved_by_spectrum[np.sort(problem).round(9).tobytes()]
        for other in solved:
            index = _reordering(other, problem)
            if index is not None:
                table = tables[other][index]
                break
        else:
            table = partition_probabilities(problem, exponent, joins_all)
            solved.append(problem)
        tables[problem] = table
    return tables


@lru_cache(maxsize=8192)
def _reordering(solved: tuple[float, ...], wanted: tuple[float, ...]) -> tuple[Array, ...] | None:
    """Return the index that turns one problem's table into another's, if any order and gauge do."""
    width = len(solved).bit_length() - 1
    permutations, permuted_states = _permutations(width)
    log_w, wanted_log_w = _comparable(np.array(solved)), _comparable(np.array(wanted))
    for gauge in np.flatnonzero(np.abs(log_w - wanted_log_w[0]) < _ROUNDING):
        # The states with one spin down rule out most orders, at a small part of the cost.
        few = 1 << np.arange(width)
        differences = log_w[permuted_states[:, few] ^ gauge] - wanted_log_w[few]
        candidates = np.flatnonzero((np.abs(differences) < _ROUNDING).all(axis=1))
        images = permuted_states[candidates] ^ gauge  # (permutation, state)
        fits = (np.abs(log_w[images] - wanted_log_w) < _ROUNDING).all(axis=1)
        if fits.any():
            index = fits.argmax()
            return np.ix_(_permuted_rows(permutations[candidates[index]]), images[index])
    return None


def _comparable(log_w: Array) -> Array:
    """Replace −inf by a finite number, so that two forbidden states differ by 0 and not by NaN."""
    return np.maximum(log_w, -1e300)


def _solve(log_w: Array, weight_ratios: Array, width: int, exponent: float) -> Array:
    """Return the unknown x of each graph."""
    graphs = graph_numbers(width)

    # The objective is the mean cost, Σ P(σ) · P(partition | σ) · cost(partition).
    costs = [_cost(partition, exponent) for partition in partitions(width)]
    state_probabilities = np.maximum(softmax(log_w), _RAREST)
    contributions = np.outer(costs, state_probabilities) * weight_ratios
    objective = np.bincount(graphs.ravel(), weights=contributions.ravel())

    # In each allowed state the probabilities must add up to 1. A state and its complete flip give
    # the same equation, so the first half of the states is enough.
    half = len(log_w) // 2
    columns = graphs[:, :half]
    rows = np.broadcast_to(np.arange(half), columns.shape)
    entries = weight_ratios[:, :half]
    equations = sparse.coo_array((entries.ravel(), (rows.ravel(), columns.ravel())))

    solution = linprog(objective, A_eq=equations, b_eq=np.where(log_w[:half] > -np.inf, 1.0, 0.0))
    if not solution.success:
        raise NotApplicable(f"the linear programme failed: {solution.message}")
    return np.where(solution.x > _ROUNDING, solution.x, 0)


def _cost(partition: Partition, exponent: float) -> float:
    return sum((len(group) - 1) ** exponent for group in partition)


def _made_exact(probabilities: Array, graphs: Array) -> Array:
    """Return probabilities that add up to 1 in each state, whatever the solver's tolerance was.

    Both corrections change a graph's weight v equally in all the states that the graph allows, so
    they keep the update exact.
    """
    # Scale each graph down by the largest excess among the states that it allows.
    totals = np.maximum(probabilities.sum(axis=0), 1)
    probabilities = probabilities / _max_over_allowed_states(totals, graphs)
    # Give what is missing to the last partition, which ties all sites. Its graphs allow only a
    # state and the complete flip of that state, and those two miss the same amount.
    missing = 1 - probabilities.sum(axis=0)
    probabilities[-1] += np.where(missing > _ROUNDING, missing, 0)
    return probabilities


def _max_over_allowed_states(values: Array, graphs: Array) -> Array:
    """For each entry of `graphs`, return the largest of `values` among the states it allows."""
    largest = np.full(graphs.max() + 1, -np.inf)
    np.maximum.at(largest, graphs, np.broadcast_to(values, graphs.shape))
    return largest[graphs]


def _symmetrised(table: Array, log_w: Array, width: int) -> Array:
    """Return the mean of a table (partition, state) over the symmetries of the cell's weights.

    The solver returns just one of the equally cheap solutions, which may favour one direction of
    the lattice. A symmetry is a permutation of the sites, followed by a gauge, that keeps w.
    """
    permutations, permuted_states = _permutations(width)
    log_w = _comparable(log_w)
    # A permutation keeps state 0, and the gauge g then takes it to state g. So a symmetry's gauge
    # must have the weight of state 0. The second half of the gauges only adds a flip of all spins.
    first_half = log_w[: len(log_w) // 2]
    gauges = np.flatnonzero(np.abs(first_half - log_w[0]) < _SAME_WEIGHT)
    images = permuted_states[:, None] ^ gauges[:, None]  # (permutation, gauge, state)
    is_symmetry = (np.abs(log_w[images] - log_w) < _SAME_WEIGHT).all(axis=-1)

    used_rows = np.flatnonzero(table.any(axis=1))
    used_entries = table[used_rows]

    total = np.zeros_like(table)
    for index in np.flatnonzero(is_symmetry.any(axis=1)):
        new_rows = _permuted_rows(permutations[index])[used_rows]
        for new_states in images[index, is_symmetry[index]]:
            total[np.ix_(new_rows, new_states)] += used_entries
    return total / np.count_nonzero(is_symmetry)


@cache
def _permutations(width: int) -> tuple[list[Positions], Array]:
    """Return every permutation of the positions, and the state to which each takes each state."""
    permutations = list(itertools.permutations(range(width)))
    is_down = (np.arange(2**width) >> np.arange(width)[:, None]) & 1  # (position, state)
    new_bits = 1 << np.array(permutations)  # (permutation, position)
    return permutations, new_bits @ is_down


@cache
def _rows_of_partitions(width: int) -> dict[Partition, int]:
    return {partition: row for row, partition in enumerate(partitions(width))}


@cache
def _permuted_rows(permutation: Positions) -> Array:
    """Return the row of the partition into which the permutation turns each partition."""
    row_of = _rows_of_partitions(len(permutation))
    return np.array([row_of[_permuted(partition, permutation)] for partition in row_of])


def _permuted(partition: Partition, permutation: Positions) -> Partition:
    groups = []
    for group in partition:
        moved = sorted(permutation[position] for position in group)
        groups.append(tuple(moved))
    return tuple(sorted(groups))
