"""Wolff's single cluster (1989) on sites with many values, for any machine.

The cluster's seed draws one of the other values uniformly, and the reflection is the one that
exchanges the two. So no seed is ever left fixed, and the way back is drawn with the same
probability. Alternatively, clusters take the reflections in turn, whatever their seeds are.

The cluster grows by the passes of kernel_single_cluster.py. Embedded spins and
kinds are worked out only where the cluster reaches.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_reflections import (
    COIN,
    EmbeddingTables,
    point_to_changes,
    require_indices,
    spin_of,
    toss_coins,
)
from bmexplore.engines.general.kernel_single_cluster import (
    UNDRAWN,
    GrowthScratch,
    GrowthTables,
    add_listed_sites,
    add_site,
    bond_listed_terms,
    decide_and_flip,
    first_link,
    give_up,
    holds_ghost,
    list_partners,
    list_slots,
    list_varying_terms,
)
from bmexplore.engines.general.kernel_tables import CHUNK, LINKS_PER_BLOCK
from bmexplore.engines.general.kernel_units import pick_outcome
from bmexplore.kernels.decisions import cluster_count, random_site
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, inline, kernel
from bmexplore.kernels.random import ALWAYS, RandomStream, reserve
from bmexplore.kernels.spins import copy_spins


class ReflectedGrowth(NamedTuple):
    """All that is needed to grow and decide a cluster of one machine on many values."""

    #: In place of each link's threshold, `tables.links` has its first entry in `link_thresholds`.
    tables: GrowthTables
    embedding: EmbeddingTables
    #: Per kind of link, reflection, value of the site in the cluster and value of the other site.
    link_thresholds: Array
    #: The number of reflections that clusters take in turn, or 0 if each seed draws its own.
    n_in_turn: int


class ReflectionScratch(NamedTuple):
    """Scratch space for one cluster, besides the GrowthScratch."""

    symbols: Array  # per site, with the ghost last
    spins: Array  # per site: its embedded spin, if a unit of the cluster has read it
    offsets: Array  # per unit that is drawn: its embedded kind times its number of outcomes
    thresholds: Array  # per entry of the list of links that a shell has reached


@inline
def _list_links(
    growth: ReflectedGrowth,
    reflection: int,
    scratch: GrowthScratch,
    extra: ReflectionScratch,
    shell: Array,
) -> int:
    """List the outside sites to which the shell could be bonded, with thresholds. Count them."""
    links = growth.tables.links
    n_values = len(growth.embedding.exchanging)
    own_entry = np.uintp(-1 if len(links.thresholds) > 1 else 0)  # a mask on a link's number
    count = 0
    for site in shell:
        value = np.int64(extra.symbols[site]) & (COIN - 1)
        thresholds = growth.link_thresholds[np.uintp((reflection * n_values + value) * n_values) :]
        block, end = first_link(links, site), first_link(links, site + 1)
        while block < end:
            keep_scalar()
            for offset in range(LINKS_PER_BLOCK):
                link = block + np.uintp(offset)
                other = np.uint32(links.others[link] >> 1)
                other_value = np.uint32(extra.symbols[other] & (COIN - 1))
                threshold = thresholds[links.thresholds[link & own_entry] + other_value]
                scratch.reached[np.uintp(count)] = other
                extra.thresholds[np.uintp(count)] = threshold
                count += (scratch.outside[other] != 0) & (threshold != np.uint32(ALWAYS))
            block += np.uintp(LINKS_PER_BLOCK)
    return count


@inline
def _keep_bonded(stream: RandomStream, reached: Array, thresholds: Array, count: int) -> int:
    """Keep those of the listed sites whose bond is drawn, and return their number."""
    n_bonded = 0
    for done in range(0, count, CHUNK):
        chunk_size = min(CHUNK, count - done)
        numbers = stream.pool[np.uintp(reserve(stream, chunk_size)) :]
        for index in range(chunk_size):
            keep_scalar()
            place = np.uintp(done + index)
            reached[np.uintp(n_bonded)] = reached[place]
            n_bonded += np.uint32(numbers[index] >> 1) >= thresholds[place]
    return n_bonded


@inline
def _draw_embedded_units(
    growth: ReflectedGrowth,
    number: int,
    reflection: int,
    stream: RandomStream,
    outcomes: Array,
    extra: ReflectionScratch,
    units: Array,
    width: int,
    shift: int,
) -> None:
    """Find the embedded kinds and spins of some units of one group, and draw their outcomes."""
    cells, embedding = growth.tables.cells, growth.embedding
    group, lookup = cells.groups[number], embedding.groups[number]
    first_unit, position_bits = group.first_unit, group.position_bits
    column_bits = group.column_bits
    rows_per_kind, n_outcomes = lookup.rows_per_kind, lookup.n_outcomes
    sites = cells.sites[np.uintp(group.sites_start) :]
    thresholds = cells.thresholds[np.uintp(group.thresholds_start) :]
    kinds = embedding.kinds[np.uintp(reflection * lookup.n_patterns) :]
    codes = embedding.codes[np.uintp(reflection)]
    for done in range(0, len(units), CHUNK):
        chunk_size = min(CHUNK, len(units) - done)
        numbers = stream.pool[np.uintp(reserve(stream, chunk_size)) :]
        for index in range(chunk_size):
            keep_scalar()
            unit = units[np.uintp(done + index)]
            first_slot = (np.int64(unit) - first_unit) << position_bits
            pattern: Any = 0
            state: Any = 0
            for position in range(width):
                site = sites[np.uintp(first_slot + position)]
                code = np.int64(codes[extra.symbols[site]])
                pattern = pattern * embedding.n_orbits + (code >> 1)
                state ^= (code & 1) << (position * shift)
                extra.spins[site] = spin_of(code)
            kind = np.int64(kinds[np.uintp(np.int64(embedding.first_entry[unit]) + pattern)])
            extra.offsets[unit] = kind * n_outcomes
            row = kind * rows_per_kind + state
            outcomes[unit] = pick_outcome(thresholds, row, column_bits, numbers[index] >> 1)


@inline
def _draw_reflection(exchanging: Array, stream: RandomStream, value: Any) -> Any:
    """Return the reflection that takes this value to a random other value."""
    other = np.int64(random_site(stream, len(exchanging) - 1))
    return np.int64(exchanging[value, other + (other >= value)])


@inline
def _grow(
    growth: ReflectedGrowth,
    reflection: int,
    stream: RandomStream,
    scratch: GrowthScratch,
    extra: ReflectionScratch,
) -> int:
    """Grow the cluster from its one member, and return its size. The ghost ends the growth."""
    links, cells, terms, _ = growth.tables
    scratch.cluster_number[0] += 1
    size = 1
    n_done = 0
    n_drawn = 0
    while n_done < size and not holds_ghost(scratch):
        shell = scratch.members[np.uintp(n_done) : np.uintp(size)]
        n_done = size
        if len(links.others) > 0:
            count = _list_links(growth, reflection, scratch, extra, shell)
            count = _keep_bonded(stream, scratch.reached, extra.thresholds, count)
            size = add_listed_sites(scratch, count, size)
        for number in range(len(cells.groups)):
            group, drawn_before = cells.groups[number], n_drawn
            n_slots, n_drawn = list_slots(cells, number, scratch, shell, n_drawn)
            new = scratch.drawn[drawn_before:n_drawn]
            arguments = (growth, number, reflection, stream, scratch.outcomes, extra, new)
            # The commonest shape is passed as constants, so that it gets its own unrolled loop.
            if group.width == 4 and group.shift == 1:
                _draw_embedded_units(*arguments, 4, 1)
            else:
                _draw_embedded_units(*arguments, group.width, group.shift)
            size = add_listed_sites(scratch, list_partners(cells, group, scratch, n_slots), size)
        if terms.n_varying:
            count = list_varying_terms(terms, scratch, shell)
            for term in scratch.reached[:count]:
                point_to_changes(growth.embedding, terms, extra.offsets, term)
            size = bond_listed_terms(terms, stream, scratch, extra.spins, count, size)
    for unit in scratch.drawn[:n_drawn]:
        keep_scalar()
        scratch.outcomes[unit] = UNDRAWN
    return size


@kernel
def reflect_single_clusters(
    growth: ReflectedGrowth,
    rounds_per_step: int,
    stream: RandomStream,
    scratch: GrowthScratch,
    extra: ReflectionScratch,
    values: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Fill each row of `out` with the values after `thin` more steps.

    A round is one cluster, or one for each of the reflections that are taken in turn.
    Returns the numbers of sites grown, of clusters grown and of clusters reflected.
    """
    embedding = growth.embedding
    require_indices(values, len(embedding.exchanging))
    for site in range(len(scratch.outside)):
        scratch.outside[site] = 1
    round_length = max(growth.n_in_turn, 1)
    sites = 0
    clusters = 0
    reflected = 0
    for row in range(len(out)):
        toss_coins(values, stream, extra.symbols)
        for turn in range(round_length * cluster_count(stream, rounds_per_step, thin)):
            seed = random_site(stream, len(values))
            add_site(scratch, 0, seed)
            if growth.n_in_turn:
                reflection = turn % round_length
            else:
                reflection = _draw_reflection(embedding.exchanging, stream, np.int64(values[seed]))
            size = _grow(growth, reflection, stream, scratch, extra)
            clusters += 1
            if holds_ghost(scratch):
                sites += give_up(scratch, extra.spins, size)
                continue
            sites += size
            if decide_and_flip(growth.tables, stream, scratch, extra.spins, size):
                reflected += 1
                images = embedding.images[reflection]
                for site in scratch.members[:size]:
                    keep_scalar()
                    extra.symbols[site] = images[extra.symbols[site]]
                    values[site] = extra.symbols[site] & (COIN - 1)
        copy_spins(values, out, row)
    return sites, clusters, reflected
