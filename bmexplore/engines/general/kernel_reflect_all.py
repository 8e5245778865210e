"""A step that reflects any of the clusters of sites with many values.

The step draws a reflection, gives each site its embedded spin and each unit its embedded kind, and
takes a step of kernel_all_clusters.py on those spins. Sites whose spin has flipped are reflected.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from bmexplore.engines.general.kernel_all_clusters import (
    FlipScratch,
    StepSettings,
    flip_all_clusters,
)
from bmexplore.engines.general.kernel_reflections import (
    COIN,
    EmbeddingTables,
    point_to_changes,
    require_indices,
    spin_of,
    toss_coins,
)
from bmexplore.engines.general.kernel_tables import TermTables, UnitTables
from bmexplore.engines.general.kernel_ties import HiddenUnits, TieScratch
from bmexplore.kernels.decisions import random_site
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream, draw
from bmexplore.kernels.spins import copy_spins


class ReflectedUnits(NamedTuple):
    """The fields of `HiddenUnits`, and the embedding for which those units were drawn."""

    is_current: Array
    outcomes: Array
    bonds: Array
    bond_coefficients: Array
    reflection: Array  # one element
    symbols: Array  # per site


class EmbeddingScratch(NamedTuple):
    """Scratch space for the embedded problem of one step."""

    #: The machine's tables. Their arrays `rows` and `parent_row` are written anew in each step.
    units: UnitTables
    terms: TermTables
    #: The group records in `units` leave out the units of one outcome, but these have all.
    all_groups: Array
    orbits: Array  # per site
    spins: Array  # two rows of embedded spins: the present ones, and a spare row
    offsets: Array  # per unit: its embedded kind times its number of outcomes


@inline
def _look_up_kinds(
    embedding: EmbeddingTables, scratch: EmbeddingScratch, number: int, reflection: int, width: int
) -> None:
    """Give the units of the group with this number their embedded kinds."""
    group, lookup = scratch.all_groups[number], embedding.groups[number]
    n_units, rows_per_kind, n_outcomes = group.n_units, lookup.rows_per_kind, lookup.n_outcomes
    sites = scratch.units.sites[group.sites_start :]
    kinds = embedding.kinds[reflection * lookup.n_patterns :]
    first_entry = embedding.first_entry[group.first_unit :]
    rows, offsets = scratch.units.rows[group.first_unit :], scratch.offsets[group.first_unit :]
    for unit in range(n_units):
        keep_scalar()
        pattern: Any = 0
        for position in range(width):
            orbit = scratch.orbits[sites[np.uintp(position * n_units + unit)]]
            pattern = pattern * embedding.n_orbits + np.int64(orbit)
        kind = np.int64(kinds[np.uintp(np.int64(first_entry[unit]) + pattern)])
        rows[unit] = kind * rows_per_kind
        offsets[unit] = kind * n_outcomes


@helper
def _embed(embedding: EmbeddingTables, hidden: ReflectedUnits, scratch: EmbeddingScratch) -> None:
    """Work out the embedded spins, and the tables of the embedded problem."""
    reflection = hidden.reflection[0]
    codes, spins = embedding.codes[reflection], scratch.spins[0]
    for site in range(len(spins)):
        keep_scalar()
        code = codes[hidden.symbols[site]]
        scratch.orbits[site] = code >> 1
        spins[site] = spin_of(code)
    for number in range(len(scratch.all_groups)):
        # The common widths are passed as constants, so that each gets its own unrolled loop.
        width = scratch.all_groups[number].width
        if width == 2:
            _look_up_kinds(embedding, scratch, number, reflection, 2)
        elif width == 4:
            _look_up_kinds(embedding, scratch, number, reflection, 4)
        else:
            _look_up_kinds(embedding, scratch, number, reflection, width)
    for term in range(scratch.terms.n_varying):
        point_to_changes(embedding, scratch.terms, scratch.offsets, term)


@helper
def _reflect_flipped(
    embedding: EmbeddingTables, hidden: ReflectedUnits, spins: Array, values: Array
) -> None:
    """Reflect the sites whose embedded spin is no longer that of their symbol."""
    codes, images = embedding.codes[hidden.reflection[0]], embedding.images[hidden.reflection[0]]
    for site in range(len(values)):
        keep_scalar()
        symbol = hidden.symbols[site]
        # The mask, which has all bits or none, avoids a branch that would be a coin toss.
        mask = np.uint8(0) - np.uint8(spins[site] != spin_of(codes[symbol]))
        symbol ^= np.uint8((symbol ^ images[symbol]) & mask)
        hidden.symbols[site] = symbol
        values[site] = symbol & (COIN - 1)


@kernel
def reflect_all_clusters(
    embedding: EmbeddingTables,
    settings: StepSettings,
    stream: RandomStream,
    hidden: ReflectedUnits,
    scratch: EmbeddingScratch,
    tie_scratch: TieScratch,
    flip_scratch: FlipScratch,
    values: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the values after `thin` more steps. Return the steps accepted."""
    require_indices(values, len(embedding.exchanging))
    units = HiddenUnits(hidden.is_current, hidden.outcomes, hidden.bonds, hidden.bond_coefficients)
    spins, spare_row = scratch.spins[0], scratch.spins[1:]
    accepted = 0
    for row in range(len(out)):
        for _ in range(thin):
            # A unit can mirror its last outcome only under the same reflection. So an antithetic
            # step keeps the last reflection with probability ½, whatever the values are.
            if not (settings.antithetic > 0 and hidden.is_current[0] and draw(stream) & 1):
                hidden.is_current[0] = False
                hidden.reflection[0] = random_site(stream, len(embedding.codes))
                toss_coins(values, stream, hidden.symbols)
            _embed(embedding, hidden, scratch)
            accepted += flip_all_clusters(
                scratch.units,
                scratch.terms,
                settings,
                stream,
                units,
                tie_scratch,
                flip_scratch,
                spins,
                numba.int64(1),  # A plain 1 would be a type of its own, and compile it again.
                spare_row,
            )
            _reflect_flipped(embedding, hidden, spins, values)
        copy_spins(values, out, row)
    return accepted
