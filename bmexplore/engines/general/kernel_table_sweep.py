"""A local sweep of a model that has tables: many values, forbidden states, or both.

A *view* is one term as one of its sites sees it. Given the other sites, a view has a log weight for
each value of that site, and the sum over a site's views decides the site's update. A log weight of
−inf forbids a value, which is then never taken.
"""

from typing import NamedTuple

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN, decay
from bmexplore.kernels.intrinsics import keep_scalar, select
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import ALWAYS, RandomStream, draw
from bmexplore.kernels.spins import copy_spins, require_plus_or_minus_one

NOT_AN_INDEX = "on a model with many values, a move's spins must be indices from 0 to n_values - 1"


class SiteViews(NamedTuple):
    """The views of every site. A view's *row* is the place of its log weights in `log_weights`.

    The row is `first_row` plus Σ stride · value over the view's other sites. For a product of
    spins only the parity of that sum counts, which the view's `mask` selects. Links are the most
    common views, and have shorter lists of their own.
    """

    n_values: int
    order: Array  # the sites, in the order of their turns in a sweep
    log_weights: Array  # one row after another, each with an entry for each value
    link_start: Array  # per turn, and one more: where its links begin
    link_other: Array  # per link
    link_first_row: Array  # per link
    view_start: Array  # per turn, and one more: where its other views begin
    first_row: Array  # per view
    mask: Array  # per view
    others_start: Array  # per view, and one more: where its other sites begin
    other_site: Array  # per other site
    other_stride: Array  # per other site


@helper
def _spins_to_indices(spins: Array, n_values: int, indices: Array) -> None:
    """Give each site's place on the axes of a table, and refuse values that would overrun it."""
    if n_values == 2:
        require_plus_or_minus_one(spins)
        for site in range(len(spins)):
            indices[site] = (spins[site] + 1) >> 1
        return
    largest = np.uint8(0)
    for site in range(len(spins)):
        indices[site] = np.uint8(spins[site])
        largest = max(largest, indices[site])
    if largest >= n_values:
        raise InputError(NOT_AN_INDEX)


@helper
def _indices_to_spins(indices: Array, n_values: int, spins: Array) -> None:
    for site in range(len(spins)):
        spins[site] = 2 * indices[site] - 1 if n_values == 2 else indices[site]


@inline
def _start_of_link(views: SiteViews, indices: Array, link: int) -> int:
    # Unsigned indices spare numba its test for negative ones.
    value = indices[views.link_other[np.uintp(link)]]
    return (views.link_first_row[np.uintp(link)] + value) * views.n_values


@inline
def _start_of_view(views: SiteViews, indices: Array, view: int) -> int:
    row = 0
    for other in range(views.others_start[view], views.others_start[view + 1]):
        keep_scalar()
        row += views.other_stride[other] * indices[views.other_site[other]]
    return (views.first_row[view] + (row & views.mask[view])) * views.n_values


@helper
def _metropolis_sweep(views: SiteViews, stream: RandomStream, indices: Array) -> int:
    """Propose one of its other values to each site in turn. Return the number of changes."""
    log_weights = views.log_weights
    n_values = views.n_values
    changes = 0
    for turn in range(len(indices)):
        site = views.order[turn]
        old = np.int64(indices[site])
        new = old + 1 + ((np.int64(draw(stream)) * (n_values - 1)) >> 31)
        new = np.int64(select(new >= n_values, np.uint64(new - n_values), np.uint64(new)))

        gain = 0.0
        for link in range(views.link_start[turn], views.link_start[turn + 1]):
            keep_scalar()
            start = _start_of_link(views, indices, link)
            gain += log_weights[np.uintp(start + new)] - log_weights[np.uintp(start + old)]
        for view in range(views.view_start[turn], views.view_start[turn + 1]):
            start = _start_of_view(views, indices, view)
            gain += log_weights[np.uintp(start + new)] - log_weights[np.uintp(start + old)]

        # `decay` is never zero, so a forbidden value needs a test of its own.
        odds = decay(abs(gain))
        number = np.int64(draw(stream))
        # `|` and `&` work out both sides, whereas `or` would be a branch that is hard to predict.
        is_taken = (gain >= 0) | ((gain > -np.inf) & (number < ALWAYS * odds))
        # With two values the proposal is not random. Always to take a flip that costs nothing
        # would then trap the chain on rings and small tori.
        if n_values == 2 and abs(gain) < NEGLIGIBLE_GAIN:
            is_taken = number < ALWAYS // 2
        indices[site] = select(is_taken, np.uint64(new), np.uint64(old))
        changes += int(is_taken)
    return changes


@helper
def _heat_bath_sweep(views: SiteViews, stream: RandomStream, sums: Array, indices: Array) -> None:
    """Draw each site in turn, given all the others. `sums` has room for a number per value."""
    log_weights = views.log_weights
    n_values = views.n_values
    for turn in range(len(indices)):
        site = views.order[turn]
        for value in range(n_values):
            keep_scalar()
            sums[value] = 0.0
        for link in range(views.link_start[turn], views.link_start[turn + 1]):
            start = _start_of_link(views, indices, link)
            for value in range(n_values):
                keep_scalar()
                sums[value] += log_weights[np.uintp(start + value)]
        for view in range(views.view_start[turn], views.view_start[turn + 1]):
            start = _start_of_view(views, indices, view)
            for value in range(n_values):
                keep_scalar()
                sums[value] += log_weights[np.uintp(start + value)]

        largest = -np.inf
        for value in range(n_values):
            keep_scalar()
            largest = max(largest, sums[value])
        if largest == -np.inf:
            continue  # Only a state that is forbidden already leaves a site no value.

        # Turn the log weights into cumulative weights. A forbidden value adds nothing to them.
        total = 0.0
        for value in range(n_values):
            keep_scalar()
            total += decay(largest - sums[value]) if sums[value] > -np.inf else 0.0
            sums[value] = total
        point = total * (np.int64(draw(stream)) / ALWAYS)
        chosen = 0
        for value in range(n_values - 1):
            keep_scalar()
            chosen += point >= sums[value]
        indices[site] = chosen


@kernel
def sweep_tables(
    views: SiteViews,
    heat_bath: bool,
    stream: RandomStream,
    indices: Array,
    sums: Array,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more sweeps.

    Returns the number of proposals that Metropolis has taken. `indices` and `sums` are scratch.
    """
    _spins_to_indices(spins, views.n_values, indices)
    changes = 0
    for row in range(len(out)):
        for _ in range(thin):
            if heat_bath:
                _heat_bath_sweep(views, stream, sums, indices)
            else:
                changes += _metropolis_sweep(views, stream, indices)
        _indices_to_spins(indices, views.n_values, spins)
        copy_spins(spins, out, row)
    return changes
