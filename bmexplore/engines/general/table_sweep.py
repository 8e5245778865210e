"""The general engine's local sweep of a model that has tables. See kernel_table_sweep.py."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore.engines.compiled import BoundKernel, KernelState, LocalSweepMove, bind
from bmexplore.engines.general.arrays import group_by, joined, starts
from bmexplore.engines.general.kernel_table_sweep import SiteViews, sweep_tables
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.tables import Tables
from bmexplore.model.terms import Terms, number_rows
from bmexplore.moves.colouring import colour_classes

# The prices of the parts of a sweep, in nanoseconds.
_VISIT = 9.0
_READ = 1.5
_READ_OF_ONE_VALUE = 0.5
_DRAW_OF_ONE_VALUE = 2.0
#: Roughly, the memory that building the views takes for each site that a view reads.
_BYTES_PER_READ = 80


class _ViewGroup(NamedTuple):
    """The views from one position of some terms, one view for each term."""

    sites: Array
    others: Array  # (term, other position)
    strides: Array  # per other position
    kinds: Array
    log_weights: Array  # (kind, row, value)
    mask: int


class TableSweep(LocalSweepMove):
    """Update each site in turn, by Metropolis or by heat bath."""

    engine = "general"

    def __init__(self, model: Model, heat_bath: bool) -> None:
        all_sites = [group.sites for group in (*negative_energy(model), *model.tables.values())]
        reads = sum(sites.size * max(sites.shape[1] - 1, 1) for sites in all_sites)
        entries = sum(tables.width * tables.energies.size for tables in model.tables.values())
        require_memory(
            _BYTES_PER_READ * reads + 16 * entries,
            "this update's tables",
            "ask for a smaller model",
        )
        super().__init__(model.n_spins, 1 + reads / model.n_spins, heat_bath)
        self._views = _site_views(model)

        self.sweep_price = _VISIT * model.n_spins + _READ * reads
        if heat_bath:
            for_each_value = _DRAW_OF_ONE_VALUE * model.n_spins + _READ_OF_ONE_VALUE * reads
            self.sweep_price += model.n_values * for_each_value

    def _bind(self, state: KernelState) -> BoundKernel:
        indices = np.empty(self.n_spins, np.uint8)
        sums = np.empty(self._views.n_values)
        return bind(sweep_tables, self._views, self._heat_bath, state.stream, indices, sums)


def _views_of_tables(tables: Tables, beta: float) -> Iterator[_ViewGroup]:
    n_others = tables.width - 1
    strides = tables.n_values ** np.arange(n_others)[::-1]
    shape = (len(tables.energies), tables.n_values**n_others, tables.n_values)
    for position in range(tables.width):
        own_axis_last = np.moveaxis(tables.energies, 1 + position, -1)
        yield _ViewGroup(
            sites=tables.sites[:, position],
            others=np.delete(tables.sites, position, axis=1),
            strides=strides,
            kinds=tables.kinds,
            log_weights=-beta * own_axis_last.reshape(shape),
            mask=-1,
        )


def _views_of_terms(terms: Terms, beta: float) -> Iterator[_ViewGroup]:
    """A product of spins has two rows: for an even and an odd number of other spins that are up."""
    kinds, example_terms = number_rows([terms.couplings])
    with_others_down = (-1) ** (terms.order - 1) * np.array([-1.0, 1.0])
    products = np.array([with_others_down, -with_others_down])
    log_weights = beta * terms.couplings[example_terms, None, None] * products
    for position in range(terms.order):
        yield _ViewGroup(
            sites=terms.sites[:, position],
            others=np.delete(terms.sites, position, axis=1),
            strides=np.ones(terms.order - 1, int),
            kinds=kinds,
            log_weights=log_weights,
            mask=1,
        )


def _view_groups(model: Model) -> list[_ViewGroup]:
    groups: list[_ViewGroup] = []
    for terms in negative_energy(model):
        if len(terms.sites) > 0:
            groups.extend(_views_of_terms(terms, model.beta))
    for tables in model.tables.values():
        groups.extend(_views_of_tables(tables, model.beta))
    return groups


def _site_views(model: Model) -> SiteViews:
    """Return all the views of a model, in the order in which their sites are visited."""
    groups = _view_groups(model)
    links = []
    link_first_rows = []
    wider = []
    wider_first_rows = []
    rows_so_far = 0
    for group in groups:
        n_kinds, rows_per_kind, _ = group.log_weights.shape
        first_rows = rows_so_far + rows_per_kind * group.kinds.astype(np.int64)
        rows_so_far += n_kinds * rows_per_kind
        if group.others.shape[1] == 1:
            links.append(group)
            link_first_rows.append(first_rows)
        else:
            wider.append(group)
            wider_first_rows.append(first_rows)

    # Consecutive sites of one colour are independent, so the CPU can work on several at once.
    order = np.concatenate(colour_classes(model))
    turn_of_site = np.argsort(order)
    link_turns = turn_of_site[joined((each.sites for each in links), int)]
    view_turns = turn_of_site[joined((each.sites for each in wider), int)]
    link_start, link_order = group_by(link_turns, model.n_spins)
    view_start, view_order = group_by(view_turns, model.n_spins)
    n_others = joined((np.full(len(each.sites), len(each.strides)) for each in wider), int)
    masks = joined((np.full(len(each.sites), each.mask) for each in wider), np.int32)
    # The other sites of the views must follow the views into their new order.
    new_place_of_view = np.argsort(view_order)
    others_order = np.argsort(np.repeat(new_place_of_view, n_others), kind="stable")
    strides = joined((np.tile(each.strides, len(each.sites)) for each in wider), np.int32)
    return SiteViews(
        n_values=model.n_values,
        order=order.astype(np.uint32),
        log_weights=joined((group.log_weights for group in groups), float),
        link_start=link_start,
        link_other=joined((each.others for each in links), np.uint32)[link_order],
        link_first_row=joined(link_first_rows, np.int32)[link_order],
        view_start=view_start,
        first_row=joined(wider_first_rows, np.int32)[view_order],
        mask=masks[view_order],
        others_start=starts(n_others[view_order]),
        other_site=joined((each.others for each in wider), np.uint32)[others_order],
        other_stride=strides[others_order],
    )
