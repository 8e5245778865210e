"""A local sweep that updates a block of sites at once, in one chain or in several.

The sites of a block share no term, so their fields and their flips are worked out in vector
instructions. Only the reading of scattered neighbours goes one by one. So each site has a word with
one bit for each chain, set if its spin is down, and one read serves all the chains.

Here a site is numbered by its visit, which is its place in the order of the sweep.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_flips import (
    DOUBT,
    exact_allowance,
    fill_allowances,
    hurdle_of,
)
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream, reserve
from bmexplore.kernels.spins import require_plus_or_minus_one

#: The bits of a site's word.
MOST_CHAINS = 16

#: A row holds one term for each of the first `length` sites of a block. Its terms have one order.
#: A site that has no term left for the row gets the coefficient 0.
ROW = np.dtype(
    [
        ("length", np.int64),
        ("n_others", np.int64),  # the number of sites in a term, apart from the visited one
        ("changes_start", np.int64),
        ("others_start", np.int64),
    ]
)


class BlockTables(NamedTuple):
    """The terms of each block. A site's local field, times its spin, is the cost of its flip."""

    #: The site of each visit, and the visit of each site.
    visits: Array
    visit_of_site: Array
    #: Per block: its first visit, and its first row.
    block_start: Array
    row_start: Array
    #: One ROW record per row.
    rows: Array
    #: Per visit: the local field if all spins are up.
    up_fields: Array
    #: Per row: what each term adds to the field if the product of its other spins is −1.
    changes: Array
    #: Per row: the other sites of its terms, shaped (position in the term, term).
    others: Array


class BlockScratch(NamedTuple):
    """The scratch arrays of a batch of chains."""

    words: Array  # per visit
    words_by_site: Array
    products: Array  # per term of a row: a word whose bits say where the product is −1
    fields: Array  # shaped (chain, site of the block)
    allowances: Array  # per site of the block
    flips: Array  # per chain: the flips in the last call


@helper
def _pack(tables: BlockTables, scratch: BlockScratch, spins: Array) -> None:
    """Set the words from the spins of the chains, which lie end to end."""
    by_site = scratch.words_by_site
    for site in range(len(by_site)):
        by_site[site] = 0
    for chain in range(len(scratch.flips)):
        bit = np.uint16(1 << chain)
        own_spins = spins[chain * len(by_site) :]
        for site in range(len(by_site)):
            by_site[site] |= bit if own_spins[site] < 0 else np.uint16(0)
    _gather(by_site, tables.visits, len(by_site), scratch.words)


@inline
def _unpack(words_by_site: Array, chain: int, spins: Array) -> None:
    bit = np.uint16(1 << chain)
    for site in range(len(words_by_site)):
        spins[site] = -1 if words_by_site[site] & bit else 1


@inline
def _gather(words: Array, places: Array, count: int, out: Array) -> None:
    for index in range(count):
        keep_scalar()
        out[index] = words[places[index]]


@inline
def _add_row(tables: BlockTables, scratch: BlockScratch, row: Any) -> None:
    """Add the terms of one row to the fields of the block, in every chain."""
    words, products, length = scratch.words, scratch.products, row.length
    _gather(words, tables.others[row.others_start :], length, products)
    for position in range(1, row.n_others):
        others = tables.others[row.others_start + position * length :]
        for index in range(length):
            keep_scalar()
            products[index] ^= words[others[index]]

    changes = tables.changes[row.changes_start :]
    for chain in range(len(scratch.flips)):
        bit = np.uint16(1 << chain)
        fields = scratch.fields[chain]
        for index in range(length):
            change = changes[index]
            fields[index] += change if products[index] & bit else 0.0


@helper
def _decide(
    words: Array, chain: int, fields: Array, heat_bath: bool, stream: RandomStream, rough: Array
) -> int:
    """Update one chain's spins in the words of a block, and return the number of flips."""
    numbers = stream.pool[reserve(stream, len(words)) :]
    fill_allowances(numbers, heat_bath, len(words), rough)
    bit = np.uint16(1 << chain)
    margins = fields  # Each field is read once, and then gives up its place.
    flips = doubts = 0
    for index in range(len(words)):
        field = fields[index]
        margin = rough[index] - hurdle_of(-field if words[index] & bit else field, heat_bath)
        words[index] ^= bit if margin > DOUBT else np.uint16(0)
        flips += margin > DOUBT
        doubts += abs(margin) <= DOUBT
        margins[index] = margin
    if doubts == 0:
        return flips
    for index in range(len(words)):
        if abs(margins[index]) <= DOUBT:
            error = rough[index] - exact_allowance(numbers[index], heat_bath)
            if margins[index] > error:
                words[index] ^= bit
                flips += 1
    return flips


@helper
def _sweep(
    tables: BlockTables, heat_bath: bool, streams: RandomStream, scratch: BlockScratch
) -> None:
    """Update every site once in every chain. Each update keeps π."""
    for block in range(len(tables.block_start) - 1):
        start, end = tables.block_start[block], tables.block_start[block + 1]
        words, up_fields = scratch.words[start:end], tables.up_fields[start:end]
        for chain in range(len(scratch.flips)):
            fields = scratch.fields[chain]
            for index in range(len(words)):
                fields[index] = up_fields[index]
        for row in range(tables.row_start[block], tables.row_start[block + 1]):
            _add_row(tables, scratch, tables.rows[row])
        for chain in range(len(scratch.flips)):
            stream = RandomStream(streams.lanes[chain], streams.pool[chain], streams.used[chain])
            fields, rough = scratch.fields[chain], scratch.allowances
            scratch.flips[chain] += _decide(words, chain, fields, heat_bath, stream, rough)


@kernel
def sweep_blocks(
    tables: BlockTables,
    heat_bath: bool,
    streams: RandomStream,
    scratch: BlockScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more sweeps.

    Each array of `streams` has a row for each chain. The chains' spins lie end to end, and so do
    their rows of `out`. Returns the flips of the first chain; `scratch.flips` has those of all.
    """
    require_plus_or_minus_one(spins)
    n_chains, n_spins = len(scratch.flips), len(scratch.words)
    n_rows = len(out) // n_chains
    _pack(tables, scratch, spins)
    for chain in range(n_chains):
        scratch.flips[chain] = 0
    for row in range(n_rows):
        for _ in range(thin):
            _sweep(tables, heat_bath, streams, scratch)
        _gather(scratch.words, tables.visit_of_site, n_spins, scratch.words_by_site)
        for chain in range(n_chains):
            _unpack(scratch.words_by_site, chain, out[chain * n_rows + row])
    for chain in range(n_chains):
        _unpack(scratch.words_by_site, chain, spins[chain * n_spins :])
    return scratch.flips[0]
