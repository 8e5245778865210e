"""The compiled passes of tempering: sweeps, swaps and replica clusters.

A ladder of up to 64 replicas is stored as one word per site. Bit k of the word, its *lane* k, is
set if the spin is −1 in the replica at the k-th temperature, counted from the coldest. A sweep then
updates a site in all lanes with vector instructions, and a swap or a cluster is a few operations on
bits. One more word at the end is always zero, and stands in for the sites that a term lacks.

Loops stand in for array expressions, which would take seconds longer to compile.
The passes share this file and call no compiled code elsewhere, because numba's cache does not
notice when a function in another file changes.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from bmexplore_plugins.compiling import cached

Array = NDArray[Any]

LANES = 64
#: A sweep works on a multiple of this many lanes, so that no lane is left over for scalar code.
VECTOR = 8
#: A site's terms are summed in groups of this many. Terms without a coupling fill the last group.
GROUP = 4
#: Where a replica is heading. Its first round trip begins when it is first at the cold end.
NOT_STARTED, WARMING, COOLING = range(3)
#: A change in log π below this is rounding error in a sum that is really zero.
_NEGLIGIBLE = 1e-12
#: The distance between successive states of SplitMix64 (Steele, Lea and Flood, 2014).
_STRIDE = np.uint64(0x9E3779B97F4A7C15)


class TermTables(NamedTuple):
    """The terms that hold each site. Those of the v-th site of a sweep are start[v]:start[v+1]."""

    visits: Array
    start: Array
    coupling: Array
    #: The coupling where the site is the last of its term that a sweep visits, and otherwise 0.
    closing_coupling: Array
    #: Another site of the term, or the number of sites if there is none.
    partner: Array
    #: The remaining sites of the t-th term are further[further_start[t]:further_start[t+1]].
    further_start: Array
    further: Array
    #: The inverse of `visits`.
    visit_of_site: Array


class Settings(NamedTuple):
    """What a step does."""

    betas: Array
    #: The place in the ladder of the model's own temperature.
    own: int
    rounds: int
    heat_bath: bool
    #: Replica clusters are flipped at this many of the coldest temperatures.
    cluster_temperatures: int
    #: Whether the model has no field, so that clusters of agreeing sites may be flipped too.
    is_symmetric: bool


class Traffic(NamedTuple):
    """How the replicas of one chain travel. A replica keeps its number as it changes places."""

    #: The number of the replica at each place, shaped (ladder, temperature).
    replica_at: Array
    heading: Array
    round_trips: Array
    #: The swaps that were offered and accepted between each temperature and the next.
    offered: Array
    accepted: Array
    #: One element: whether the next swaps pair each odd place, or each even one, with the next.
    parity: Array
    #: One element: the state of the chain's random numbers.
    random: Array


# Unlike other kernels, these allocate their own small arrays. They also fuse a·b + c into one step.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_inline = numba.njit(forceinline=True, **_OPTIONS)


def _compiled(function: Callable[..., Any]) -> Any:
    return cached(function, **_OPTIONS)


@_inline
def _random_bits(state: Any) -> Any:
    """Return SplitMix64's output. It needs no earlier output, so all lanes can draw at once."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@_inline
def _uniform(bits: Any) -> float:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@_inline
def _draw(random: Array) -> Any:
    random[0] += _STRIDE
    return _random_bits(random[0])


@_inline
def decay(x: float) -> float:
    """Return e^−x for x ≥ 0, within 1e-12. Unlike `math.exp`, this runs in vector instructions."""
    y = min(x, 36.0) / 512
    power = 1 - y * (1 - y * (1 / 2 - y * (1 / 6 - y * (1 / 24 - y * (1 / 120)))))
    for _ in range(9):
        power *= power
    return power


@_inline
def _negative_lanes(tables: TermTables, words: Array, site: Any, term: Any) -> Any:
    """Return the lanes in which the product of a term's spins is −1."""
    lanes = words[site] ^ words[tables.partner[term]]
    if len(tables.further) > 0:  # Even an empty loop would take time.
        for index in range(tables.further_start[term], tables.further_start[np.uint32(term + 1)]):
            lanes ^= words[tables.further[index]]
    return lanes


@_inline
def _group(tables: TermTables, words: Array, site: Any, first: Any) -> Any:
    """Return the negative lanes, the couplings and the closing couplings of a group of terms."""
    a, b, c, d = np.uint32(first), np.uint32(first + 1), np.uint32(first + 2), np.uint32(first + 3)
    lanes = (
        _negative_lanes(tables, words, site, a),
        _negative_lanes(tables, words, site, b),
        _negative_lanes(tables, words, site, c),
        _negative_lanes(tables, words, site, d),
    )
    whole, closing = tables.coupling, tables.closing_coupling
    return (
        lanes,
        (whole[a], whole[b], whole[c], whole[d]),
        (closing[a], closing[b], closing[c], closing[d]),
    )


@_inline
def _signed_sum(negative_lanes: Any, couplings: Any, lane_bit: Any) -> float:
    """Return Σ J Π s over a group of terms, in one lane."""
    a = -couplings[0] if negative_lanes[0] & lane_bit else couplings[0]
    b = -couplings[1] if negative_lanes[1] & lane_bit else couplings[1]
    c = -couplings[2] if negative_lanes[2] & lane_bit else couplings[2]
    d = -couplings[3] if negative_lanes[3] & lane_bit else couplings[3]
    return (a + b) + (c + d)


@_compiled
def sweep(tables: TermTables, betas: Array, heat_bath: bool, random: Array, words: Array) -> Array:
    """Update every site in every lane, which keeps each lane's π. Return the new energies.

    The energies are summed afresh, each term when its last site has been decided, so that they
    gather no rounding errors from sweep to sweep.
    """
    width = -(-len(betas) // VECTOR) * VECTOR
    twice_beta = np.zeros(width)
    for lane in range(len(betas)):
        twice_beta[lane] = 2 * betas[lane]
    energies = np.zeros(width)
    # These sums hold all of a site's groups but the last, and are zero between sites.
    earlier, earlier_closing = np.zeros(width), np.zeros(width)
    # Metropolis declines half of the free flips, as a heat bath does. In a fixed order, always
    # taking them would trap the chain on rings and small tori.
    heat_bath_below = math.inf if heat_bath else _NEGLIGIBLE
    state = random[0]

    for visit in range(len(tables.visits)):
        site = tables.visits[visit]
        last_group = tables.start[visit + 1] - GROUP
        for first in range(tables.start[visit], last_group, GROUP):
            negative, couplings, closing = _group(tables, words, site, first)
            for lane in range(width):
                earlier[lane] += _signed_sum(negative, couplings, 1 << lane)
                earlier_closing[lane] += _signed_sum(negative, closing, 1 << lane)

        negative, couplings, closing = _group(tables, words, site, last_group)
        flips = 0
        for lane in range(width):
            loss = twice_beta[lane] * (earlier[lane] + _signed_sum(negative, couplings, 1 << lane))
            closed = earlier_closing[lane] + _signed_sum(negative, closing, 1 << lane)
            earlier[lane] = earlier_closing[lane] = 0.0
            odds = decay(abs(loss))
            weight = odds if loss > 0 else 1.0
            total = 1 + odds if abs(loss) < heat_bath_below else 1.0
            state += _STRIDE
            flip = _uniform(_random_bits(state)) * total < weight
            flips |= (1 << lane) if flip else 0
            energies[lane] += closed if flip else -closed
        words[site] ^= flips
    random[0] = state
    return energies[: len(betas)]


@_compiled
def choose_swaps(betas: Array, energies: Array, traffic: Traffic, ladder: int) -> Array:
    """Offer swaps to every second pair of neighbours. Return which places swap with the next.

    The caller must swap the spins. Together that keeps the product of all the replicas' π.
    """
    replica_at = traffic.replica_at[ladder]
    swaps = np.zeros(len(betas) - 1, np.bool_)
    for cold in range(traffic.parity[0], len(betas) - 1, 2):
        hot = cold + 1
        gain = (betas[cold] - betas[hot]) * (energies[cold] - energies[hot])
        traffic.offered[cold] += 1
        if gain >= 0 or _uniform(_draw(traffic.random)) < math.exp(gain):
            swaps[cold] = True
            traffic.accepted[cold] += 1
            replica_at[cold], replica_at[hot] = replica_at[hot], replica_at[cold]

    coldest, hottest = replica_at[0], replica_at[-1]
    if traffic.heading[coldest] == COOLING:
        traffic.round_trips[coldest] += 1
    traffic.heading[coldest] = WARMING
    if hottest != coldest and traffic.heading[hottest] == WARMING:
        traffic.heading[hottest] = COOLING
    return swaps


@_compiled
def swap_counts(offered: Array, accepted: Array) -> tuple[int, int]:
    """Return the sums of the two counts, several times faster than NumPy would."""
    n_offered = n_accepted = 0
    for place in range(len(offered)):
        n_offered += offered[place]
        n_accepted += accepted[place]
    return n_offered, n_accepted


@_compiled
def choose_exchange(traffic: Traffic, place: int) -> bool:
    """Toss a coin for whether two ladders exchange their replicas at one place."""
    if _uniform(_draw(traffic.random)) < 0.5:
        return False
    replica_at = traffic.replica_at
    replica_at[0, place], replica_at[1, place] = replica_at[1, place], replica_at[0, place]
    return True


@_compiled
def swap_lanes(words: Array, swaps: Array) -> None:
    """Make the swaps that `choose_swaps` has chosen."""
    lower_lanes = np.int64(0)
    for lane in range(len(swaps)):
        lower_lanes |= np.int64(swaps[lane]) << lane
    for site in range(len(words)):
        differ = (words[site] ^ (words[site] >> 1)) & lower_lanes
        words[site] ^= differ | (differ << 1)


@_compiled
def flip_clusters(
    tables: TermTables, n_lanes: int, is_symmetric: bool, random: Array, words: Array
) -> None:
    """Flip each cluster of the sites where two ladders differ, in both, with probability ½.

    That keeps the sum of the two energies in each lane, and keeps the clusters themselves.
    """
    n_sites = len(tables.visits)
    inverted = 0
    if is_symmetric:
        # Without a field, the sites where the replicas agree serve as well. The rarer kind has more
        # clusters and is quicker to search, and is likely the kind that a random site is not of.
        chosen = int(_uniform(_draw(random)) * n_sites)
        inverted = words[0, chosen] ^ words[1, chosen]
    used_lanes = -1 if n_lanes == LANES else (1 << n_lanes) - 1
    unreached = np.zeros(n_sites + 1, np.int64)
    for index in range(n_sites):
        unreached[index] = (words[0, index] ^ words[1, index] ^ inverted) & used_lanes

    # A search grows one cluster in each lane at once. `arriving` holds the lanes in which it has
    # reached a site but not yet gone on from there. Just those sites are in the queue, a ring.
    arriving = np.zeros(n_sites + 1, np.int64)
    queue = np.zeros(n_sites + 1, np.uint32)
    for root in range(n_sites):
        if unreached[root] == 0:
            continue
        coins = np.int64(_draw(random))
        arriving[root], unreached[root] = unreached[root], 0
        queue[0] = root
        head, tail = 0, 1
        while head != tail:
            site = queue[np.uint32(head)]
            head = head + 1 if head < n_sites else 0
            lanes, arriving[site] = arriving[site], 0
            words[0, site] ^= lanes & coins
            words[1, site] ^= lanes & coins
            visit = tables.visit_of_site[site]
            for term in range(tables.start[visit], tables.start[np.uint32(visit + 1)]):
                neighbour = tables.partner[term]
                new_lanes = lanes & unreached[neighbour]
                # The neighbour is always written, and kept only if it is new. That spares a branch.
                queue[np.uint32(tail)] = neighbour
                tail += (new_lanes != 0) & (arriving[neighbour] == 0)
                tail = tail if tail <= n_sites else 0
                arriving[neighbour] |= new_lanes
                unreached[neighbour] ^= new_lanes


@_inline
def _write_lane(words: Array, lane: int, spins: Array) -> None:
    for site in range(len(spins)):
        words[site] = (words[site] & ~(1 << lane)) | (np.int64(spins[site] < 0) << lane)


@_inline
def _read_lane(words: Array, lane: int, spins: Array) -> None:
    for site in range(len(spins)):
        spins[site] = 1 - 2 * ((words[site] >> lane) & 1)


@_compiled
def run_lanes(
    tables: TermTables,
    settings: Settings,
    traffic: Traffic,
    words: Array,
    spins: Array,
    thin: int,
    out: Array,
) -> None:
    """Fill each row of `out` after `thin` more steps. `words` is shaped (ladder, site)."""
    betas, own = settings.betas, settings.own
    _write_lane(words[0], own, spins)
    for row in range(len(out)):
        for _ in range(thin):
            if len(words) == 2:
                n_lanes = settings.cluster_temperatures
                flip_clusters(tables, n_lanes, settings.is_symmetric, traffic.random, words)
            for _ in range(settings.rounds):
                for ladder in range(len(words)):
                    lanes = words[ladder]
                    energies = sweep(tables, betas, settings.heat_bath, traffic.random, lanes)
                    swap_lanes(lanes, choose_swaps(betas, energies, traffic, ladder))
                traffic.parity[0] ^= 1
            if len(words) == 2 and choose_exchange(traffic, own):
                for site in range(len(spins)):
                    differ = (words[0, site] ^ words[1, site]) & (1 << own)
                    words[0, site] ^= differ
                    words[1, site] ^= differ
        _read_lane(words[0], own, out[row])
    _read_lane(words[0], own, spins)


@_compiled
def energies_of_rows(tables: TermTables, replicas: Array) -> Array:
    """Return H, without its constant, for each row of spins."""
    energies = np.zeros(len(replicas))
    words = np.zeros(replicas.shape[1] + 1, np.int64)
    for first in range(0, len(replicas), LANES):
        n_lanes = min(LANES, len(replicas) - first)
        for lane in range(n_lanes):
            _write_lane(words, lane, replicas[first + lane])
        sums = energies[first : first + n_lanes]
        for visit in range(len(tables.visits)):
            for term in range(tables.start[visit], tables.start[visit + 1]):
                coupling = tables.closing_coupling[term]
                if coupling != 0:
                    negative = _negative_lanes(tables, words, tables.visits[visit], term)
                    for lane in range(n_lanes):
                        sums[lane] += coupling if (negative >> lane) & 1 else -coupling
    return energies


@_compiled
def add_table_energies(
    sites: Array, kinds: Array, entries: Array, n_values: int, replicas: Array, energies: Array
) -> None:
    """Add some tables' part of H, for each row of values. `entries` is shaped (kind, entry)."""
    for replica in range(len(replicas)):
        values = replicas[replica]
        total = 0.0
        for row in range(len(sites)):
            entry = 0
            if sites.shape[1] == 2:  # Links are the usual tables, and take half the time this way.
                entry = n_values * values[sites[row, 0]] + values[sites[row, 1]]
            else:
                for position in range(sites.shape[1]):
                    entry = n_values * entry + values[sites[row, position]]
            total += entries[kinds[row], np.uint32(entry)]
        energies[replica] += total


@_compiled
def swap_rows(betas: Array, energies: Array, traffic: Traffic, replicas: Array) -> None:
    """Make the swaps of one round, for spins shaped (ladder, temperature, site)."""
    for ladder in range(len(replicas)):
        rows = replicas[ladder]
        swaps = choose_swaps(betas, energies[ladder * len(betas) :], traffic, ladder)
        for cold in range(len(swaps)):
            if swaps[cold]:
                for site in range(rows.shape[1]):
                    rows[cold, site], rows[cold + 1, site] = rows[cold + 1, site], rows[cold, site]
    traffic.parity[0] ^= 1


@_compiled
def flip_clusters_of_rows(
    tables: TermTables, settings: Settings, random: Array, replicas: Array
) -> None:
    """Do as `flip_clusters` does, for spins shaped (2, temperature, site)."""
    words = np.zeros((2, replicas.shape[2] + 1), np.int64)
    for first in range(0, settings.cluster_temperatures, LANES):
        n_lanes = min(LANES, settings.cluster_temperatures - first)
        for ladder in range(2):
            for lane in range(n_lanes):
                _write_lane(words[ladder], lane, replicas[ladder, first + lane])
        flip_clusters(tables, n_lanes, settings.is_symmetric, random, words)
        for ladder in range(2):
            for lane in range(n_lanes):
                _read_lane(words[ladder], lane, replicas[ladder, first + lane])
