"""Cell graphs as a building block, for rules that tie their own clusters."""

import numpy as np

from bmexplore.errors import InputError, NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_graphs import MAX_WIDTH
from bmexplore.machine.linear_program import (
    count_graphs,
    partitions,
    solve_alike_once,
    standard_gauge,
)

#: The most unknowns in all the linear programmes of one call.
_MAX_UNKNOWNS = 500_000


def graph_probabilities(log_weights: Array, exponent: float = 1.0) -> tuple[Array, Array]:
    """Find how to tie the sites of a cell, so that the tied groups can be flipped freely.

    A graph is one way to split the cell's sites into tied groups. A case is one situation in which
    your rule can find a cell. For each case, this function finds the probabilities of the graphs
    that make an exact update with the least mean cost.

    Give all your cases in one call. Cases that turn into each other by flips then get matching
    graphs, which the update needs in order to be exact.

    Args:
        log_weights: A row for each case, with 2^n entries for a cell of n sites, at most 6. Entry k
            is the cell's log weight after flipping the positions whose bits are set in k. So entry
            0 is the present state. A flip of all the sites must keep the weight.
        exponent: A graph costs Σ (size − 1)^exponent over its groups.

    Returns:
        Two arrays. The first is shaped (graph, position), and labels the group of each position
        by the lowest position in that group. The second is shaped (case, graph), and holds the
        probabilities.

    Raises:
        InputError: If `log_weights` has another shape, is not finite, or lacks that symmetry.
        NotApplicable: If the cases need too many linear programmes.
    """
    log_weights = np.asarray(log_weights, float)
    if log_weights.ndim != 2 or log_weights.shape[1] not in 2 ** np.arange(1, MAX_WIDTH + 1):
        raise InputError(
            f"log_weights must be shaped (case, 2^n) with n from 1 to {MAX_WIDTH}, "
            f"not {log_weights.shape}"
        )
    all_flipped = log_weights[:, ::-1]
    if not np.isfinite(log_weights).all() or not np.allclose(log_weights, all_flipped, 0, 1e-9):
        raise InputError("log_weights must be finite, and the same after a flip of all the sites")
    states = np.arange(log_weights.shape[1])
    width = len(states).bit_length() - 1

    gauges = [standard_gauge(row) for row in log_weights]
    problems = [
        tuple(row[states ^ gauge].round(14).tolist())
        for row, gauge in zip(log_weights, gauges, strict=True)
    ]
    limit = _MAX_UNKNOWNS // count_graphs(width)
    if len(set(problems)) > limit:
        raise NotApplicable(f"the cell graphs need more than {limit:,} linear programmes")
    solutions = solve_alike_once(problems, exponent)
    # In the standard gauge, the present state has the number of that gauge.
    rows = [solutions[problem][:, gauge] for problem, gauge in zip(problems, gauges, strict=True)]

    leaders = np.empty((len(partitions(width)), width), np.int64)
    for row, partition in zip(leaders, partitions(width), strict=True):
        for group in partition:
            row[list(group)] = group[0]
    return leaders, np.reshape(rows, (len(problems), len(leaders)))
