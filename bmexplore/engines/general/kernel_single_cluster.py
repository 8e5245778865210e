"""Wolff's single cluster for any machine: grow a cluster from a random site, then flip it.

A unit is drawn only when the cluster reaches it, at most once per cluster and before any flip. So
the cluster is the one that a draw of all the units would have given.

The cluster grows by a whole shell of sites at a time, in short passes over lists. A pass writes
every entry to its list, and lengthens the list only if the entry belongs there. A branch in its
place would be a coin toss. Without branches, the CPU also waits for many memory reads at once.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_prefetch import prefetch
from bmexplore.engines.general.kernel_tables import (
    CHUNK,
    HEAT_BATH,
    LINKS_PER_BLOCK,
    NOTHING_OPEN,
    CellTables,
    LinkTables,
    TermTables,
)
from bmexplore.engines.general.kernel_units import (
    coefficient_of,
    draw_bond,
    local_state,
    open_gain,
    pick_outcome,
    spin_product,
)
from bmexplore.kernels.decisions import cluster_count, random_site, takes_flip
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, inline, kernel
from bmexplore.kernels.random import RandomStream, draw, reserve
from bmexplore.kernels.spins import copy_spins, require_plus_or_minus_one

#: The outcome of a unit that the cluster has not reached. Adding 1 to this byte gives 0.
UNDRAWN = 255
#: A table of more entries does not stay in the CPU's cache, so a shell's entries are prefetched.
_ENTRIES_IN_CACHE = 2**15


class GrowthTables(NamedTuple):
    """All that is needed to grow and decide a cluster of one machine."""

    links: LinkTables
    cells: CellTables
    terms: TermTables
    closure: int


class GrowthScratch(NamedTuple):
    """Scratch space for one cluster."""

    #: Two bytes per site, with the ghost last. The first is 1 if the site is outside the cluster
    #: and up, and the second if it is outside and down. So one byte tells if a link may be bonded.
    outside_with_spin: Array
    outside: Array  # the same memory as one number per site, which is 0 for a member
    members: Array  # the list of the cluster's sites
    reached: Array  # the list of the links, slots, terms or sites that a shell has reached
    outcomes: Array  # per unit of the CellTables; all are UNDRAWN between clusters
    drawn: Array  # the list of the units that have been drawn for this cluster
    cluster_number: Array  # one element
    term_marks: Array  # per term: the number of the last cluster that reached it
    coefficients: Array  # per term of the remainder, given the outcomes


@inline
def _is_down(spin: Any) -> Any:
    return np.uintp((spin >> 1) & 1)  # Bit 1 is set in −1 and not in +1.


@inline
def _put_outside(scratch: GrowthScratch, site: Any, spin: Any) -> None:
    scratch.outside[site] = 1 << (8 * np.int64(_is_down(spin)))  # The low byte comes first.


@inline
def add_site(scratch: GrowthScratch, size: int, site: Any) -> int:
    """Add a site to the cluster unless it is a member already. Return the cluster's new size."""
    is_new = scratch.outside[site] != 0
    scratch.outside[site] = 0
    scratch.members[np.uintp(size)] = site
    return size + is_new


@inline
def add_listed_sites(scratch: GrowthScratch, count: int, size: int) -> int:
    """Add the first `count` sites of the list `reached`. Return the cluster's new size."""
    for index in range(count):
        keep_scalar()
        size = add_site(scratch, size, scratch.reached[index])
    return size


@inline
def holds_ghost(scratch: GrowthScratch) -> bool:
    return scratch.outside[np.uintp(len(scratch.outside) - 1)] == 0


@inline
def first_link(links: LinkTables, site: Any) -> Any:
    if links.common_length:
        return np.uintp(site * links.common_length)
    return np.uintp(links.start[np.uintp(site)])


@inline
def _list_satisfied_links(
    links: LinkTables, scratch: GrowthScratch, spins: Array, shell: Array
) -> int:
    """List the satisfied links that lead from the shell out of the cluster. Return their number.

    A link needs no mark, since it cannot lead out of the cluster from its second end.
    """
    if len(links.others) > _ENTRIES_IN_CACHE:
        for site in shell:
            keep_scalar()
            prefetch(links.others, first_link(links, site))
    count = 0
    for site in shell:
        is_down = _is_down(spins[site])
        block, end = first_link(links, site), first_link(links, site + 1)
        while block < end:
            keep_scalar()
            for offset in range(LINKS_PER_BLOCK):
                link = block + np.uintp(offset)
                scratch.reached[np.uintp(count)] = link
                count += scratch.outside_with_spin[links.others[link] ^ is_down]
            block += np.uintp(LINKS_PER_BLOCK)
    return count


@inline
def _bond_links(links: LinkTables, stream: RandomStream, reached: Array, count: int) -> int:
    """Draw bonds on the `count` listed links, and list the sites that they lead to in their place.

    Returns the number of those sites.
    """
    own_threshold = np.uint32(-1 if len(links.thresholds) > 1 else 0)  # a mask on a link's number
    n_bonded = 0
    done = 0
    while done < count:
        chunk_size = min(CHUNK, count - done)
        first_number = reserve(stream, chunk_size)
        for index in range(chunk_size):
            keep_scalar()
            link = reached[np.uintp(done + index)]
            number = np.uint32(stream.pool[np.uintp(first_number + index)] >> 1)
            reached[np.uintp(n_bonded)] = links.others[link] >> 1
            n_bonded += number >= links.thresholds[link & own_threshold]
        done += chunk_size
    return n_bonded


@inline
def list_slots(
    cells: CellTables, group_number: int, scratch: GrowthScratch, shell: Array, n_drawn: int
) -> tuple[int, int]:
    """List the shell's slots in one group, and add the units that are new to `scratch.drawn`.

    Returns the new lengths of both lists.
    """
    group, start = cells.groups[group_number], cells.start[group_number]
    first_unit, position_bits = group.first_unit, group.position_bits
    if len(cells.slots) > _ENTRIES_IN_CACHE:
        for site in shell:
            keep_scalar()
            prefetch(cells.slots, start[site])
    n_slots = 0
    for site in shell:
        for place in range(start[site], start[site + 1]):
            keep_scalar()
            slot = cells.slots[place]
            scratch.reached[np.uintp(n_slots)] = slot
            n_slots += 1
            unit = np.uintp(first_unit + (np.int64(slot) >> position_bits))
            outcome = scratch.outcomes[unit]
            is_new = outcome == UNDRAWN
            scratch.outcomes[unit] = outcome + is_new  # Now the unit is not listed twice.
            scratch.drawn[np.uintp(n_drawn)] = unit
            n_drawn += is_new
    return n_slots, n_drawn


@inline
def _draw_units(
    cells: CellTables,
    group: Any,
    stream: RandomStream,
    outcomes: Array,
    spins: Array,
    units: Array,
    width: int,
    shift: int,
) -> None:
    """Draw the outcomes of some units of one group, given the spins."""
    first_unit, position_bits = group.first_unit, group.position_bits
    sites_start, column_bits, has_kinds = group.sites_start, group.column_bits, group.n_kinds > 1
    thresholds = cells.thresholds[np.uintp(group.thresholds_start) :]
    done = 0
    while done < len(units):
        chunk_size = min(CHUNK, len(units) - done)
        first_number = reserve(stream, chunk_size)
        for index in range(chunk_size):
            unit = units[np.uintp(done + index)]
            first_slot = sites_start + ((np.int64(unit) - first_unit) << position_bits)
            row = local_state(spins, cells.sites, first_slot, 1, width, shift)
            if has_kinds:
                row += cells.rows[unit]
            number = stream.pool[np.uintp(first_number + index)] >> 1
            outcomes[unit] = pick_outcome(thresholds, row, column_bits, number)
        done += chunk_size


@inline
def list_partners(cells: CellTables, group: Any, scratch: GrowthScratch, n_slots: int) -> int:
    """Replace the listed slots by their partners that are outside the cluster. Count those."""
    sites = cells.sites[np.uintp(group.sites_start) :]
    partners = cells.partners[np.uintp(group.partners_start) :]
    outcomes = scratch.outcomes[np.uintp(group.first_unit) :]
    position_bits = group.position_bits
    n_outside = 0
    for index in range(n_slots):
        keep_scalar()
        slot = np.int64(scratch.reached[index])
        position = slot & ((1 << position_bits) - 1)
        outcome = np.int64(outcomes[np.uintp(slot >> position_bits)])
        partner = np.int64(partners[np.uintp((outcome << position_bits) + position)])
        site = sites[np.uintp(slot - position + partner)]
        scratch.reached[np.uintp(n_outside)] = site
        n_outside += scratch.outside[site] != 0
    return n_outside


@inline
def _follow_cells(
    cells: CellTables,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    shell: Array,
    size: int,
    n_drawn: int,
) -> tuple[int, int]:
    """Draw all the units at the shell's sites, and add the sites that they tie to the shell.

    Returns the new numbers of the cluster's sites and of the units drawn.
    """
    for group_number in range(len(cells.groups)):
        group = cells.groups[group_number]
        drawn_before = n_drawn
        n_slots, n_drawn = list_slots(cells, group_number, scratch, shell, n_drawn)
        new = scratch.drawn[drawn_before:n_drawn]
        # The commonest shape is passed as constants, so that it gets its own unrolled loop.
        if group.width == 4 and group.shift == 1:
            _draw_units(cells, group, stream, scratch.outcomes, spins, new, 4, 1)
        else:
            width, shift = group.width, group.shift
            _draw_units(cells, group, stream, scratch.outcomes, spins, new, width, shift)
        size = add_listed_sites(scratch, list_partners(cells, group, scratch, n_slots), size)
    return size, n_drawn


@inline
def list_varying_terms(terms: TermTables, scratch: GrowthScratch, shell: Array) -> int:
    """List the shell's varying terms that the cluster has not reached yet. Return their number."""
    cluster = scratch.cluster_number[0]
    count = 0
    for site in shell:
        for place in range(terms.site_start[site], terms.site_start[site + 1]):
            keep_scalar()
            term = terms.site_terms[place]
            scratch.reached[np.uintp(count)] = term
            count += (term < terms.n_varying) & (scratch.term_marks[term] != cluster)
            scratch.term_marks[term] = cluster
    return count


@inline
def bond_listed_terms(
    terms: TermTables,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    count: int,
    size: int,
) -> int:
    """Draw the bonds on the `count` listed terms. Return the cluster's new size.

    A term lies within the cells of its parent units, so `_follow_cells` has drawn them all.
    """
    n_frozen = 0
    for index in range(count):
        term = scratch.reached[index]
        coefficient = coefficient_of(terms, scratch.outcomes, term)
        scratch.coefficients[term] = coefficient
        strength = terms.bonded[term] * coefficient * spin_product(terms, spins, term)
        scratch.reached[np.uintp(n_frozen)] = term
        n_frozen += draw_bond(strength, 0.0, False, draw(stream))
    for term in scratch.reached[:n_frozen]:
        for entry in range(terms.start[term], terms.start[term + 1]):
            keep_scalar()
            size = add_site(scratch, size, terms.sites[entry])
        # A term of odd order is also tied to the ghost.
        if (terms.start[term + 1] - terms.start[term]) & 1:
            size = add_site(scratch, size, np.uint32(len(spins)))
    return size


@inline
def _grow(tables: GrowthTables, stream: RandomStream, scratch: GrowthScratch, spins: Array) -> int:
    """List the cluster of a random site, and return its size. The ghost ends the growth."""
    links, cells, terms, _ = tables
    scratch.cluster_number[0] += 1
    size = add_site(scratch, 0, random_site(stream, len(spins)))
    n_done = 0
    n_drawn = 0
    while n_done < size and not holds_ghost(scratch):
        shell = scratch.members[np.uintp(n_done) : np.uintp(size)]
        n_done = size
        if len(links.others) > 0:
            count = _list_satisfied_links(links, scratch, spins, shell)
            count = _bond_links(links, stream, scratch.reached, count)
            size = add_listed_sites(scratch, count, size)
        size, n_drawn = _follow_cells(cells, stream, scratch, spins, shell, size, n_drawn)
        if terms.n_varying:
            count = list_varying_terms(terms, scratch, shell)
            size = bond_listed_terms(terms, stream, scratch, spins, count, size)
    for unit in scratch.drawn[:n_drawn]:
        keep_scalar()
        scratch.outcomes[unit] = UNDRAWN
    return size


@inline
def give_up(scratch: GrowthScratch, spins: Array, size: int) -> int:
    """Put the sites of a cluster that holds the ghost outside again, without a flip.

    Returns the size that the cluster had when it took in the ghost, which decided its fate.
    """
    size_with_ghost = 0
    for index in range(size):
        site = scratch.members[index]
        if site == len(spins):
            size_with_ghost = index + 1
            _put_outside(scratch, site, 1)
        else:
            _put_outside(scratch, site, spins[site])
    return size_with_ghost


@inline
def decide_and_flip(
    tables: GrowthTables, stream: RandomStream, scratch: GrowthScratch, spins: Array, size: int
) -> bool:
    """Flip the cluster or leave it, keeping P(spins | hidden units). Return whether it flipped.

    Afterwards all the sites are outside the cluster again.
    """
    members = scratch.members[:size]
    flips = True
    if tables.closure != NOTHING_OPEN:
        gain = 0.0
        for site in members:
            keep_scalar()
            gain += open_gain(tables.terms, scratch.coefficients, spins, scratch.outside, site)
        flips = takes_flip(gain, tables.closure == HEAT_BATH, draw(stream))
    toggle = -2 * flips  # This exchanges +1 and −1, bit by bit.
    for site in members:
        keep_scalar()
        spin = spins[site] ^ toggle
        spins[site] = spin
        _put_outside(scratch, site, spin)
    return flips


@kernel
def flip_single_clusters(
    tables: GrowthTables,
    clusters_per_step: int,
    stream: RandomStream,
    scratch: GrowthScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> tuple[int, int, int]:
    """Fill each row of `out` with the spins after `thin` more steps.

    Returns the numbers of sites grown, of clusters grown and of clusters flipped.
    """
    require_plus_or_minus_one(spins)
    for site in range(len(spins)):
        _put_outside(scratch, site, spins[site])
    _put_outside(scratch, len(spins), 1)  # The ghost is up.
    sites = 0
    clusters = 0
    flipped = 0
    for row in range(len(out)):
        for _ in range(cluster_count(stream, clusters_per_step, thin)):
            size = _grow(tables, stream, scratch, spins)
            clusters += 1
            if holds_ghost(scratch):
                sites += give_up(scratch, spins, size)
            else:
                sites += size
                flipped += decide_and_flip(tables, stream, scratch, spins, size)
        copy_spins(spins, out, row)
    return sites, clusters, flipped
