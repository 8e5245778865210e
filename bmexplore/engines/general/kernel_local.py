"""A local sweep that goes from site to site, and keeps each site's local field.

A visit then reads one number, and only a flip has to reach the neighbours. That suits models in
which a site has many links.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_flips import (
    BLOCK,
    DOUBT,
    exact_allowance,
    fill_allowances,
    hurdle_of,
)
from bmexplore.kernels.intrinsics import keep_scalar
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream, reserve
from bmexplore.kernels.spins import copy_spins, require_plus_or_minus_one


class SiteTables(NamedTuple):
    """The terms of each site. A site's local field, times its spin, is the cost of its flip."""

    #: The sites, in the order in which a sweep visits them.
    visits: Array
    #: Row i is what site i adds to each local field when it turns up. If the links are few, the
    #: matrix has no rows, and the lists below hold them.
    link_matrix: Array
    #: Per site: the list of its neighbours, and of what it adds to their fields when it turns up.
    link_start: Array
    link_other: Array
    link_change: Array
    #: Per site: the list of its terms of higher order, which are read at every visit.
    term_start: Array
    term_coefficient: Array
    #: Per entry of those lists: the list of the term's other sites.
    other_start: Array
    others: Array


class KeptFields(NamedTuple):
    """Scratch arrays: some spins, and the local fields that their links and fields make.

    All sums of coefficients are exact, so the fields depend on these spins alone, and not on the
    flips that led to them. The arrays save time, but they are no part of a chain's state.
    """

    spins: Array
    fields: Array
    allowances: Array


@inline
def _flip(tables: SiteTables, kept: KeptFields, site: Any) -> None:
    """Flip a kept spin, and bring the fields up to date."""
    kept.spins[site] = -kept.spins[site]
    spin = float(kept.spins[site])
    fields = kept.fields
    if len(tables.link_matrix) > 0:
        changes = tables.link_matrix[site]
        for other in range(len(changes)):
            fields[other] += spin * changes[other]
    else:
        for link in range(tables.link_start[site], tables.link_start[site + 1]):
            keep_scalar()
            fields[tables.link_other[link]] += spin * tables.link_change[link]


@inline
def _field_of_higher_terms(tables: SiteTables, spins: Array, site: Any) -> float:
    field = 0.0
    for term in range(tables.term_start[site], tables.term_start[site + 1]):
        keep_scalar()
        product = 1
        for other in range(tables.other_start[term], tables.other_start[term + 1]):
            keep_scalar()
            product *= spins[tables.others[other]]
        field += tables.term_coefficient[term] * product
    return field


@helper
def _catch_up(tables: SiteTables, kept: KeptFields, spins: Array) -> None:
    """Make the kept spins equal to `spins`, which anything may have changed since the last call."""
    for site in range(len(spins)):
        if kept.spins[site] != spins[site]:
            _flip(tables, kept, np.uint32(site))


@inline
def _sweep(
    tables: SiteTables,
    heat_bath: bool,
    stream: RandomStream,
    kept: KeptFields,
    has_higher_terms: bool,
) -> int:
    """Update every kept spin once, and return the number of flips. Each update keeps π."""
    flips = 0
    for start in range(0, len(kept.spins), BLOCK):
        sites = tables.visits[start : start + BLOCK]
        numbers = stream.pool[reserve(stream, len(sites)) :]
        fill_allowances(numbers, heat_bath, len(sites), kept.allowances)
        for index in range(len(sites)):
            site = sites[index]
            field = kept.fields[site]
            if has_higher_terms:
                field += _field_of_higher_terms(tables, kept.spins, site)
            cost = field * kept.spins[site]
            allowance: float = np.float64(kept.allowances[index])
            if cost > allowance + DOUBT:
                continue  # In a cold model, nearly every visit ends here.
            hurdle = hurdle_of(cost, heat_bath)
            if abs(hurdle - allowance) <= DOUBT:
                allowance = exact_allowance(numbers[index], heat_bath)
            if hurdle < allowance:
                _flip(tables, kept, site)
                flips += 1
    return flips


@kernel
def sweep_sites(
    tables: SiteTables,
    heat_bath: bool,
    stream: RandomStream,
    kept: KeptFields,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more sweeps. Return the flips."""
    require_plus_or_minus_one(spins)
    _catch_up(tables, kept, spins)
    flips = 0
    for row in range(len(out)):
        for _ in range(thin):
            # Given a constant, the compiler makes a tighter loop for a model of links alone.
            if len(tables.term_coefficient) > 0:
                flips += _sweep(tables, heat_bath, stream, kept, True)
            else:
                flips += _sweep(tables, heat_bath, stream, kept, False)
        copy_spins(kept.spins, out, row)
    for site in range(len(spins)):
        spins[site] = kept.spins[site]
    return flips
