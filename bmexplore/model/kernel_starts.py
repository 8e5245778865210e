"""Two searches for a state that no constraint forbids.

Backtracking suits constraints that determine one another, and can prove that no state is allowed.
A local search suits large lattices, on which its defects wander until they annihilate.

A value is its index on the axes of a table. A *domain* is the set of the values that a site may
still take, as a bit mask. Both searches count their *effort* in the table entries that they read.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import ALWAYS, RandomStream, draw

#: How a search ends.
FOUND, IMPOSSIBLE, GAVE_UP = range(3)
#: An allowed state of a row is packed into an integer, with this many bits for each position.
BITS_PER_VALUE = 4
_VALUE_MASK = 2**BITS_PER_VALUE - 1


class Network(NamedTuple):
    """All of a model's constraints, as rows of sites. A `start` array splits its list in parts."""

    n_values: int
    row_start: Array
    row_sites: Array
    row_kinds: Array
    #: For each site: its rows, and the step in each row's table from one value to the next.
    site_start: Array
    site_rows: Array
    site_strides: Array
    #: For each kind: its allowed states, packed.
    allowed_start: Array
    allowed_states: Array
    #: For each kind and entry of its table: the fewest sites that must change to make it allowed.
    distance_start: Array
    distances: Array


class Backtracking(NamedTuple):
    """The working space of `backtrack`."""

    #: The rows that have to be looked at again, and whether each row is among them.
    pending: Array
    is_pending: Array
    #: Each change of a domain, as the site and its domain before, so that it can be undone.
    trail: Array
    #: For each choice of a value so far: its place in the order of sites, the value's bit, and the
    #: length of the trail before it.
    choices: Array
    supports: Array  # per position of a row
    #: The numbers of pending rows and of changes on the trail, the effort, and a site of the last
    #: row that had no allowed state left.
    counters: Array


N_PENDING, N_CHANGES, EFFORT, CONFLICT_SITE = range(4)


@inline
def _random_below(stream: RandomStream, count: Any) -> Any:
    return (np.int64(draw(stream)) * count) >> 31


@helper
def _narrow(network: Network, work: Backtracking, domains: Array, site: Any, domain: Any) -> None:
    """Give a site a smaller domain, and mark its rows to be looked at again."""
    counters = work.counters
    work.trail[counters[N_CHANGES], 0] = site
    work.trail[counters[N_CHANGES], 1] = domains[site]
    counters[N_CHANGES] += 1
    domains[site] = domain
    for place in range(network.site_start[site], network.site_start[site + 1]):
        row = network.site_rows[place]
        if not work.is_pending[row]:
            work.is_pending[row] = True
            work.pending[counters[N_PENDING]] = row
            counters[N_PENDING] += 1


@helper
def _revise(network: Network, work: Backtracking, domains: Array, row: Any) -> bool:
    """Drop the values that no allowed state of a row supports. Return whether any state is left."""
    sites = network.row_sites[network.row_start[row] : network.row_start[row + 1]]
    kind = network.row_kinds[row]
    states = network.allowed_states[network.allowed_start[kind] : network.allowed_start[kind + 1]]
    work.counters[EFFORT] += len(states) * len(sites)
    for position in range(len(sites)):
        work.supports[position] = 0
    for state in states:
        fits = 1
        for position in range(len(sites)):
            value = (state >> (BITS_PER_VALUE * position)) & _VALUE_MASK
            fits &= domains[sites[position]] >> value
        for position in range(len(sites)):
            value = (state >> (BITS_PER_VALUE * position)) & _VALUE_MASK
            work.supports[position] |= fits << value
    if work.supports[0] == 0:
        work.counters[CONFLICT_SITE] = sites[0]
        return False
    for position in range(len(sites)):
        if work.supports[position] != domains[sites[position]]:
            _narrow(network, work, domains, np.int64(sites[position]), work.supports[position])
    return True


@helper
def _propagate(network: Network, work: Backtracking, domains: Array) -> bool:
    """Revise rows until none is pending. Return whether each row has an allowed state left."""
    is_possible = True
    while work.counters[N_PENDING] > 0:
        work.counters[N_PENDING] -= 1
        row = work.pending[work.counters[N_PENDING]]
        if is_possible:
            is_possible = _revise(network, work, domains, row)
        work.is_pending[row] = False
    return is_possible


@helper
def _random_bit(stream: RandomStream, domain: Any) -> Any:
    """Return one of the bits that are set in a domain, each with the same probability."""
    chosen = 0
    count = 0
    while domain:
        lowest = domain & -domain
        domain ^= lowest
        count += 1
        if _random_below(stream, count) == 0:
            chosen = lowest
    return chosen


@kernel
def backtrack(
    network: Network,
    order: Array,
    stream: RandomStream,
    work: Backtracking,
    domains: Array,
    most_effort: int,
) -> int:
    """Narrow each domain to one random value, site by site in `order`. Return how it ended.

    After each choice, every value that is left has support in every row. A choice that leaves a
    row without an allowed state is undone, and its value is ruled out.
    """
    counters = work.counters
    for row in range(len(work.pending)):
        work.pending[row] = row
        work.is_pending[row] = True
    counters[N_PENDING] = len(work.pending)
    counters[N_CHANGES] = counters[EFFORT] = 0
    depth = place = 0
    while True:
        if not _propagate(network, work, domains):
            if depth == 0:
                return IMPOSSIBLE
            if counters[EFFORT] > most_effort:
                return GAVE_UP
            depth -= 1
            place, bit = work.choices[depth, 0], work.choices[depth, 1]
            while counters[N_CHANGES] > work.choices[depth, 2]:
                counters[N_CHANGES] -= 1
                domains[work.trail[counters[N_CHANGES], 0]] = work.trail[counters[N_CHANGES], 1]
            _narrow(network, work, domains, order[place], domains[order[place]] ^ bit)
            continue
        while place < len(order) and domains[order[place]] & (domains[order[place]] - 1) == 0:
            place += 1
        if place == len(order):
            return FOUND
        bit = _random_bit(stream, domains[order[place]])
        work.choices[depth, 0] = place
        work.choices[depth, 1] = bit
        work.choices[depth, 2] = counters[N_CHANGES]
        depth += 1
        _narrow(network, work, domains, order[place], bit)


@kernel
def order_by_distance(network: Network, roots: Array, is_listed: Array, order: Array) -> None:
    """List the sites breadth first. Each connected part begins at its first site in `roots`."""
    n_listed = n_visited = 0
    for root in roots:
        if not is_listed[root]:
            is_listed[root] = True
            order[n_listed] = root
            n_listed += 1
        while n_visited < n_listed:
            site = order[n_visited]
            n_visited += 1
            for place in range(network.site_start[site], network.site_start[site + 1]):
                row = network.site_rows[place]
                for other in network.row_sites[network.row_start[row] : network.row_start[row + 1]]:
                    if not is_listed[other]:
                        is_listed[other] = True
                        order[n_listed] = other
                        n_listed += 1


class Defects(NamedTuple):
    """The working space of `repair`. A defect is a row whose state is forbidden."""

    entries: Array  # per row: the place of its present state in `distances`
    rows: Array  # the list of the defects
    places: Array  # per row: its place in that list, or −1


@helper
def _relist(network: Network, defects: Defects, row: Any, count: Any) -> Any:
    """Keep a row in the list exactly if it is a defect. Return the list's new length."""
    is_defect = network.distances[defects.entries[row]] > 0
    place = defects.places[row]
    if is_defect and place < 0:
        defects.rows[count] = row
        defects.places[row] = count
        return count + 1
    if place >= 0 and not is_defect:
        last = defects.rows[count - 1]
        defects.rows[place] = last
        defects.places[last] = place
        defects.places[row] = -1
        return count - 1
    return count


@helper
def _list_defects(network: Network, defects: Defects, values: Array) -> Any:
    count = np.int64(0)
    for row in range(len(defects.entries)):
        entry = 0
        for site in network.row_sites[network.row_start[row] : network.row_start[row + 1]]:
            entry = entry * network.n_values + values[site]
        defects.entries[row] = network.distance_start[network.row_kinds[row]] + entry
        defects.places[row] = -1
        count = _relist(network, defects, row, count)
    return count


@kernel
def repair(
    network: Network,
    domains: Array,
    noise: float,
    stream: RandomStream,
    defects: Defects,
    values: Array,
    most_effort: int,
) -> int:
    """Change sites of defects until none is left. Return how the search ended.

    This is the focused Metropolis search of Seitz, Alava and Orponen (2005). A change that takes
    the rows d further from their allowed states is made with probability `noise`^d.
    """
    count = _list_defects(network, defects, values)
    effort = 0
    while count > 0 and effort < most_effort:
        row = defects.rows[_random_below(stream, count)]
        first = network.row_start[row]
        site = network.row_sites[first + _random_below(stream, network.row_start[row + 1] - first)]
        value = _random_below(stream, network.n_values - 1)
        value += value >= values[site]
        places = range(network.site_start[site], network.site_start[site + 1])
        effort += 8 + 2 * len(places)  # The random numbers take as long as eight entries.
        if not (domains[site] >> value) & 1:
            continue
        step = value - values[site]
        cost = 0
        for place in places:
            entry = defects.entries[network.site_rows[place]]
            cost += network.distances[entry + step * network.site_strides[place]]
            cost -= network.distances[entry]
        if cost > 0 and draw(stream) >= ALWAYS * noise**cost:
            continue
        values[site] = value
        for place in places:
            defects.entries[network.site_rows[place]] += step * network.site_strides[place]
            count = _relist(network, defects, network.site_rows[place], count)
    return FOUND if count == 0 else GAVE_UP
