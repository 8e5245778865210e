"""Sums over the sites of many-valued states. `states` is always int8, shaped (state, site)."""

import numpy as np

from bmexplore.kernels.jit import Array, kernel


@kernel
def count_values(states: Array, counts: Array) -> None:
    """Fill `counts`, shaped (value, state), with the number of sites that have each value."""
    for state in range(len(states)):
        spins = states[state]
        # One vectorised pass for each value is faster than one pass that updates a histogram.
        for value in range(len(counts)):
            wanted = np.int8(value)
            count = np.int32(0)
            for site in range(len(spins)):
                count = np.int32(count + np.int32(spins[site] == wanted))
            counts[value, state] = count


@kernel
def add_weights_by_value(states: Array, weights: Array, totals: Array) -> None:
    """Add each site's weight to `totals`, shaped (state, value), at the value that the site has."""
    for state in range(len(states)):
        spins = states[state]
        for site in range(len(spins)):
            totals[state, np.uint8(spins[site])] += weights[site]


@kernel
def add_table_entries(
    states: Array, sites: Array, starts: Array, entries: Array, n_values: int, totals: Array
) -> None:
    """Add to each state's total the entry of each row's table, which begins at `starts[row]`."""
    # Unsigned indices spare numba's test for a negative one.
    base = np.uint64(n_values)
    for state in range(len(states)):
        spins = states[state]
        total = 0.0
        if sites.shape[1] == 2:  # Links are most of all rows, so they get a loop of their own.
            for row in range(len(sites)):
                entry = base * np.uint8(spins[sites[row, 0]]) + np.uint8(spins[sites[row, 1]])
                total += entries[starts[row] + entry]
        else:
            for row in range(len(sites)):
                entry = np.uint64(0)
                for position in range(sites.shape[1]):
                    entry = base * entry + np.uint8(spins[sites[row, position]])
                total += entries[starts[row] + entry]
        totals[state] += total
