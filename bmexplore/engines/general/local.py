"""The general engine's local sweep."""

from typing import NamedTuple

import numpy as np

from bmexplore.engines.compiled import BoundKernel, KernelState, LocalSweepMove, bind
from bmexplore.engines.general.arrays import group_by, joined, row_lengths, rows_by_site, starts
from bmexplore.engines.general.kernel_local import sweep_sites
from bmexplore.engines.general.kernel_tables import LocalTables
from bmexplore.engines.tasks import LocalSweepTask
from bmexplore.kernels.jit import Array
from bmexplore.kernels.packing import greedy_colours
from bmexplore.model.model import Model, negative_energy


class GeneralLocalSweep(LocalSweepMove):
    """Update each site in turn, by heat bath or by Metropolis."""

    engine = "general"

    def __init__(self, task: LocalSweepTask) -> None:
        super().__init__(task.model.n_spins, task.cost, task.heat_bath)
        self._tables = _local_tables(task.model)

    def _bind(self, state: KernelState) -> BoundKernel:
        return bind(sweep_sites, self._tables, self._heat_bath, state.stream)


class _SeenTerms(NamedTuple):
    """Terms of one order, each seen from one of its sites."""

    site: Array
    others: Array  # (term, its other sites)
    coefficients: Array


class _TermLists(NamedTuple):
    """For each visit, the list of the terms that its site sees. See LocalTables."""

    start: Array
    coefficients: Array
    other_start: Array
    others: Array


def _local_tables(model: Model) -> LocalTables:
    field = np.zeros(model.n_spins)
    links: list[_SeenTerms] = []
    higher_terms: list[_SeenTerms] = []
    for terms in negative_energy(model):
        is_nonzero = terms.couplings != 0
        sites = terms.sites[is_nonzero]
        coefficients = model.beta * terms.couplings[is_nonzero]
        if terms.order == 1:
            field[sites[:, 0]] = coefficients
            continue
        collected = links if terms.order == 2 else higher_terms
        for turn in range(terms.order):
            turned = np.roll(sites, turn, axis=1)
            collected.append(_SeenTerms(turned[:, 0], turned[:, 1:], coefficients))
    visits = _visiting_order(model)
    visit_of_site = np.argsort(visits)
    link_lists = _list_by_visit(links, visit_of_site)
    term_lists = _list_by_visit(higher_terms, visit_of_site)
    return LocalTables(
        visits=visits,
        field=field,
        link_start=link_lists.start,
        link_other=link_lists.others,
        link_coefficient=link_lists.coefficients,
        term_start=term_lists.start,
        term_coefficient=term_lists.coefficients,
        other_start=term_lists.other_start,
        others=term_lists.others,
    )


def _visiting_order(model: Model) -> Array:
    """Return the sites colour by colour, so that no update waits for the one before it."""
    site_tables = [terms.sites for terms in negative_energy(model)]
    start, terms_of_sites = rows_by_site(site_tables, model.n_spins)
    colours = greedy_colours(start, terms_of_sites)
    return np.argsort(colours, kind="stable").astype(np.uint32)


def _list_by_visit(parts: list[_SeenTerms], visit_of_site: Array) -> _TermLists:
    visits = joined((visit_of_site[part.site] for part in parts), int)
    start, order = group_by(visits, len(visit_of_site))
    coefficients = joined((part.coefficients for part in parts), float)[order]
    # Each term's other sites move with the term, by the distance between its two starts.
    lengths = row_lengths(part.others for part in parts)
    others = joined((part.others for part in parts), np.uint32)
    old_start = starts(lengths)[order].astype(np.int64)
    new_start = starts(lengths[order])
    distances = np.repeat(old_start - new_start[:-1], lengths[order])
    return _TermLists(start, coefficients, new_start, others[np.arange(len(others)) + distances])
