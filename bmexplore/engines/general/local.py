"""The local sweep on any graph."""

from typing import Any

import numpy as np

from bmexplore.engines.general.arrays import group_by_site, joined, starts
from bmexplore.kernels.jit import Array, bind
from bmexplore.kernels.local import sweep_sites
from bmexplore.kernels.packing import greedy_colours
from bmexplore.kernels.random import new_stream
from bmexplore.kernels.tables import LocalTables
from bmexplore.model.model import Model, negative_energy
from bmexplore.moves.move import SiteSweep


class LocalSweep(SiteSweep):
    """Update each site in turn, by heat bath or by Metropolis."""

    def __init__(self, model: Model, heat_bath: bool, cost: float) -> None:
        self._heat_bath, self._tables, self.cost = heat_bath, _local_tables(model), cost

    def start(self, rng: np.random.Generator) -> Any:
        stream, n_spins = new_stream(rng), len(self._tables.visits)
        return bind(sweep_sites, n_spins, self._tables, self._heat_bath, stream)


def _local_tables(model: Model) -> LocalTables:
    visits = _visiting_order(model)
    rank, field = np.argsort(visits), np.zeros(model.n_spins)
    links: list[tuple[Array, Array]] = []
    higher: list[tuple[Array, Array]] = []
    for terms in negative_energy(model):
        sites, couplings = terms.sites[terms.couplings != 0], terms.couplings[terms.couplings != 0]
        if terms.order == 1:
            field[sites[:, 0]] = model.beta * couplings
        else:
            turns = [
                (np.roll(sites, j, axis=1), model.beta * couplings) for j in range(terms.order)
            ]
            (links if terms.order == 2 else higher).extend(turns)
    link_start, link_coefficient, _, link_other = _seen_from_first_site(links, rank)
    return LocalTables(
        visits,
        field,
        link_start,
        link_other,
        link_coefficient,
        *_seen_from_first_site(higher, rank),
    )


def _visiting_order(model: Model) -> Array:
    """Colour by colour, as on a checkerboard, so that no update waits for the one before it."""
    tables = [terms.sites for terms in negative_energy(model)]
    orders = joined((np.full(*sites.shape) for sites in tables), np.int64)
    start, order = group_by_site(joined(tables, np.uint32), model.n_spins)
    colours = greedy_colours(start, np.repeat(np.arange(len(orders)), orders)[order])
    return np.argsort(colours, kind="stable").astype(np.uint32)


def _seen_from_first_site(
    parts: list[tuple[Array, Array]], rank: Array
) -> tuple[Array, Array, Array, Array]:
    """Terms by the rank of their first site: starts, coefficients, and each one's other sites."""
    start, order = group_by_site(joined((rank[sites[:, 0]] for sites, _ in parts), int), len(rank))
    lengths = joined((np.full(len(sites), sites.shape[1] - 1) for sites, _ in parts), np.int64)
    others = joined((sites[:, 1:] for sites, _ in parts), np.uint32)
    other_start = starts(lengths[order])
    moved = starts(lengths)[order].astype(np.int64) - other_start[:-1]
    others = others[np.repeat(moved, lengths[order]) + np.arange(len(others))]
    return start, joined((values for _, values in parts), float)[order], other_start, others
