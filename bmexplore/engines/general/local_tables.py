"""The tables of the general engine's two local sweeps.

A site's local field is Σ 2βJ · (the product of the term's other spins), over the site's terms. The
field times the site's own spin is β ΔE, the cost of its flip.
"""

import math
from typing import NamedTuple

import numpy as np

from bmexplore.engines.general.arrays import group_by, joined, row_lengths, rows_by_site, starts
from bmexplore.engines.general.kernel_flips import BLOCK
from bmexplore.engines.general.kernel_local import SiteTables
from bmexplore.engines.general.kernel_local_blocks import ROW, BlockTables
from bmexplore.kernels.jit import Array
from bmexplore.kernels.packing import LAST_COLOUR, greedy_colours
from bmexplore.model.model import Model, negative_energy

#: A double holds every integer of up to this many bits.
_BITS_OF_DOUBLE = 53
#: A cache line holds this many doubles.
_DOUBLES_PER_LINE = 8


class _SeenTerms(NamedTuple):
    """Terms of one order, each listed once for each of its sites."""

    site: Array
    others: Array  # (term, its other sites)
    coefficients: Array  # 2βJ


def aligned_zeros(*shape: int) -> Array:
    """Return doubles that begin with a cache line, so that no vector of them spans two lines."""
    size = math.prod(shape)
    room = np.zeros(size + _DOUBLES_PER_LINE)
    skipped = -(room.ctypes.data // room.itemsize) % _DOUBLES_PER_LINE
    return room[skipped : skipped + size].reshape(shape)


def site_tables(model: Model, as_matrix: bool) -> tuple[SiteTables, Array]:
    """Return the tables of `sweep_sites`, and the kept fields of spins that are all up."""
    n_spins = model.n_spins
    by_order = _seen_terms(model)
    up_fields = _up_fields([by_order[order] for order in by_order if order <= 2], n_spins)
    no_sites = np.empty(0, np.uint32)
    links = by_order.get(2, _SeenTerms(no_sites, no_sites[:, None], np.empty(0)))
    matrix = np.zeros((0, 0))
    if as_matrix:
        width = math.ceil(n_spins / _DOUBLES_PER_LINE) * _DOUBLES_PER_LINE
        matrix = aligned_zeros(n_spins, width)
        matrix[links.others[:, 0], links.site] = 2 * links.coefficients
        up_fields = np.pad(up_fields, (0, width - n_spins))
        links = _SeenTerms(*(column[:0] for column in links))
    link_start, link_order = group_by(links.others[:, 0], n_spins)

    higher = [by_order[order] for order in by_order if order > 2]
    term_start, term_order = group_by(joined((part.site for part in higher), int), n_spins)
    # Each term's other sites move with the term, by the distance between its two starts.
    lengths = row_lengths(part.others for part in higher)
    others = joined((part.others for part in higher), np.uint32)
    old_start = starts(lengths)[term_order].astype(np.int64)
    new_start = starts(lengths[term_order])
    distances = np.repeat(old_start - new_start[:-1], lengths[term_order])

    tables = SiteTables(
        visits=np.argsort(_colours(model), kind="stable").astype(np.uint32),
        link_matrix=matrix,
        link_start=link_start,
        link_other=links.site[link_order],
        link_change=2 * links.coefficients[link_order],
        term_start=term_start,
        term_coefficient=joined((part.coefficients for part in higher), float)[term_order],
        other_start=new_start,
        others=others[np.arange(len(others)) + distances],
    )
    return tables, up_fields


def block_tables(model: Model) -> BlockTables:
    """Return the tables of `sweep_blocks`."""
    n_spins = model.n_spins
    by_order = _seen_terms(model)
    interactions = [by_order[order] for order in by_order if order > 1]
    colours = _colours(model)
    # Within a colour, the sites with the most terms come first. The rows then have few gaps.
    term_counts = [np.bincount(part.site, minlength=n_spins) for part in interactions]
    visits = np.lexsort([*(-counts for counts in term_counts), colours])
    visit_of_site = np.empty(n_spins, np.uint32)
    visit_of_site[visits] = np.arange(n_spins)
    block_start = _block_starts(colours[visits])

    parts = [_rows_of(part, visit_of_site, block_start) for part in interactions]
    rows = np.zeros(sum(len(part.lengths) for part in parts), ROW)
    rows["length"] = joined((part.lengths for part in parts), int)
    rows["n_others"] = joined((np.full(len(part.lengths), part.n_others) for part in parts), int)
    rows["changes_start"] = starts(rows["length"])[:-1]
    rows["others_start"] = starts(rows["length"] * rows["n_others"])[:-1]
    blocks = joined((part.blocks for part in parts), int)
    row_start, row_order = group_by(blocks, len(block_start) - 1)
    return BlockTables(
        visits=visits.astype(np.uint32),
        visit_of_site=visit_of_site,
        block_start=block_start,
        row_start=row_start,
        rows=rows[row_order],
        up_fields=_up_fields(list(by_order.values()), n_spins)[visits],
        changes=joined((part.changes for part in parts), float),
        others=joined((part.others for part in parts), np.uint32),
    )


def _seen_terms(model: Model) -> dict[int, _SeenTerms]:
    """Return the terms by order, with coefficients whose sums at one site are all exact.

    A site's coefficients become multiples of one power of two, which is just large enough that any
    sum of them fits a double. That changes each by less than 2^−51 of the sum of their sizes, about
    as much as adding them would. In return, a kept field never drifts.
    """
    by_order = {}
    sizes = np.zeros(model.n_spins)
    for terms in negative_energy(model):
        is_nonzero = terms.couplings != 0
        sites = terms.sites[is_nonzero]
        turned = np.concatenate([np.roll(sites, turn, axis=1) for turn in range(terms.order)])
        coefficients = np.tile(2 * model.beta * terms.couplings[is_nonzero], terms.order)
        by_order[terms.order] = _SeenTerms(turned[:, 0], turned[:, 1:], coefficients)
        sizes += np.bincount(turned[:, 0], np.abs(coefficients), model.n_spins)
    _, bits_of_largest_sum = np.frexp(sizes)
    shifts = _BITS_OF_DOUBLE - 1 - bits_of_largest_sum
    for part in by_order.values():
        shift = shifts[part.site]
        part.coefficients[:] = np.ldexp(np.rint(np.ldexp(part.coefficients, shift)), -shift)
    return by_order


def _up_fields(parts: list[_SeenTerms], n_spins: int) -> Array:
    """Return the local fields that these terms make if all spins are up."""
    fields = np.zeros(n_spins)
    for part in parts:
        fields += np.bincount(part.site, part.coefficients, n_spins)
    return fields


def _colours(model: Model) -> Array:
    """Return a colour for each site. A sweep visits the sites colour by colour."""
    tables = [terms.sites for terms in negative_energy(model)]
    return greedy_colours(*rows_by_site(tables, model.n_spins))


def _block_starts(sorted_colours: Array) -> Array:
    """Cut the visits into blocks of one colour. Return their starts, and the end of the last."""
    place_in_colour = np.arange(len(sorted_colours)) - sorted_colours.searchsorted(sorted_colours)
    # Sites of the last colour may share terms, so each of them is a block.
    is_start = (place_in_colour % BLOCK == 0) | (sorted_colours == LAST_COLOUR)
    return np.append(np.flatnonzero(is_start), len(sorted_colours))


class _Rows(NamedTuple):
    """The rows that hold the terms of one order. See BlockTables."""

    n_others: int
    blocks: Array
    lengths: Array
    changes: Array
    others: Array


def _rows_of(part: _SeenTerms, visit_of_site: Array, block_start: Array) -> _Rows:
    """Put the first term of each site into its block's first row, the second into the next, ..."""
    term_start, order = group_by(visit_of_site[part.site], len(visit_of_site))
    counts = np.diff(term_start)
    rows_per_block = np.maximum.reduceat(counts, block_start[:-1])
    block_sizes = np.diff(block_start)
    first_row = np.repeat(starts(rows_per_block)[:-1].astype(np.int64), block_sizes)
    place_in_block = np.arange(len(counts)) - np.repeat(block_start[:-1], block_sizes)
    # From here on there is an element for each term, in the order of the visits.
    row = np.repeat(first_row - term_start[:-1], counts) + np.arange(len(order))
    place = np.repeat(place_in_block, counts)

    lengths = np.zeros(rows_per_block.sum(), np.int64)
    np.maximum.at(lengths, row, place + 1)
    row_start = starts(lengths).astype(np.int64)
    changes = np.zeros(row_start[-1])
    changes[row_start[row] + place] = -2 * part.coefficients[order]
    n_others = part.others.shape[1]
    others = np.zeros(n_others * len(changes), np.uint32)
    for position in range(n_others):
        start = n_others * row_start[:-1] + position * lengths
        others[start[row] + place] = visit_of_site[part.others[order, position]]
    blocks = np.repeat(np.arange(len(block_sizes)), rows_per_block)
    return _Rows(n_others, blocks, lengths, changes, others)
