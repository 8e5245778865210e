"""A step of Swendsen and Wang (1987) on Potts colours: tie (see kernel_ties.py), then recolour."""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_all_clusters import FlipScratch, StepSettings, list_clusters
from bmexplore.engines.general.kernel_reflections import require_indices
from bmexplore.engines.general.kernel_tables import CHUNK, TermTables, UnitTables
from bmexplore.engines.general.kernel_ties import HiddenUnits, TieScratch, draw_and_tie
from bmexplore.kernels.decisions import decay
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, kernel
from bmexplore.kernels.random import ALWAYS, RandomStream, draw, reserve
from bmexplore.kernels.spins import copy_spins


class ColourTables(NamedTuple):
    """How clusters take their colours."""

    #: Per kind of site and colour: what the site adds to log π. It may be −inf.
    log_weights: Array
    #: Per site: its kind. It is empty if no site prefers any colour.
    site_kinds: Array
    #: Per top bits of a random number: by how much a cluster's shift exceeds that of the site
    #: before it. Whatever this table holds, the step is exact.
    steps: Array


#: The table of steps has 2^STEP_BITS entries.
STEP_BITS = 12


@helper
def _shift_colours(
    colours: ColourTables, parent: Array, stream: RandomStream, shifts: Array, values: Array
) -> None:
    """Add to each cluster's colour, modulo q, a shift that does not depend on the colours.

    A root adds a random step to the shift of the site before it. Any other site takes its parent's
    shift. Parents come first, so one pass decides all.
    """
    n_values = colours.log_weights.shape[1]
    shifts[0] = (np.int64(draw(stream)) * n_values) >> 31
    for start in range(1, len(values), CHUNK):
        size = min(CHUNK, len(values) - start)
        numbers = stream.pool[reserve(stream, size) :]
        for index in range(size):
            site: Any = np.uint32(start + index)
            # Arithmetic with truth values avoids branches, which would be coin tosses.
            is_root = parent[site] == site
            step = colours.steps[numbers[index] >> np.uint32(32 - STEP_BITS)] * is_root
            shift = np.uint8(shifts[np.uint32(parent[site] - is_root)] + step)
            shifts[site] = min(shift, np.uint8(shift - np.uint8(n_values)))
    for site in range(len(values)):
        # Without a sign, the difference is huge unless the sum has reached q.
        shifted = np.uint8(np.uint8(values[site]) + shifts[site])
        values[site] = min(shifted, np.uint8(shifted - np.uint8(n_values)))


@helper
def _draw_colour(sums: Array, number: int) -> int:
    """Return a colour with a probability in proportion to e^sums. `sums` is overwritten."""
    largest = -np.inf
    for colour in range(len(sums)):
        keep_scalar()
        largest = max(largest, sums[colour])
    total = 0.0
    for colour in range(len(sums)):
        keep_scalar()
        if sums[colour] > -np.inf:
            total += decay(largest - sums[colour])
        sums[colour] = total
    point = total * (number + 0.5) / ALWAYS
    chosen = 0
    for colour in range(len(sums) - 1):
        keep_scalar()
        chosen += sums[colour] < point
    return chosen


@helper
def _heat_bath_colours(
    colours: ColourTables, parent: Array, stream: RandomStream, scratch: FlipScratch, values: Array
) -> None:
    """Draw each cluster's colour by the weights that its sites give to the colours."""
    following, sums = scratch.following, scratch.coefficients
    end = len(values)
    list_clusters(parent, following)
    for root in range(end):
        if parent[root] != root:
            values[root] = values[parent[root]]
            continue
        for colour in range(len(sums)):
            sums[colour] = 0.0
        site = np.uint32(root)
        while site != end:
            own = colours.log_weights[colours.site_kinds[site]]
            for colour in range(len(sums)):
                keep_scalar()
                sums[colour] += own[colour]
            site = following[site]
        values[root] = _draw_colour(sums, draw(stream))


@kernel
def recolour_clusters(
    units: UnitTables,
    terms: TermTables,
    colours: ColourTables,
    settings: StepSettings,
    stream: RandomStream,
    hidden: HiddenUnits,
    tie_scratch: TieScratch,
    scratch: FlipScratch,
    values: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the colours after `thin` more steps. Return the steps taken.

    `scratch.coefficients` has one entry for each colour.
    """
    require_indices(values, colours.log_weights.shape[1])
    for row in range(len(out)):
        for _ in range(thin):
            draw_and_tie(units, terms, settings.antithetic, stream, hidden, tie_scratch, values)
            if len(colours.site_kinds) > 0:
                _heat_bath_colours(colours, tie_scratch.parent, stream, scratch, values)
            else:
                _shift_colours(colours, tie_scratch.parent, stream, scratch.flips, values)
        copy_spins(values, out, row)
    return thin * len(out)
