"""Holding some sites fixed, by substituting their values into the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.deferred_cells import DeferredCells
from bmexplore.model.model import Model
from bmexplore.model.terms import Terms


@dataclass(frozen=True, eq=False)
class Clamp:
    """The sites that are held fixed, and the spins that each chain has on them."""

    sites: Array
    spins: Array  # int8, shaped (chain, clamped site)

    @property
    def differs_between_chains(self) -> bool:
        return bool((self.spins != self.spins[0]).any())


def free_sites(model: Model, clamped_sites: Array) -> Array:
    """Return the sites that are not clamped, in their order in the model."""
    return np.delete(np.arange(model.n_spins), clamped_sites)


def clamped_model(model: Model, sites: Array, spins: Array) -> Model:
    """Return the model of the other sites, given that `sites` have these `spins`.

    Its sites are `free_sites`, numbered from 0. A term that loses some of its sites becomes a term
    of lower order. Only the cells without a clamped site are kept.
    """
    free = free_sites(model, sites)
    new_number = np.full(model.n_spins, -1)
    new_number[free] = np.arange(len(free))
    # A free site counts as +1 here, so a product over a term's sites is that of its clamped spins.
    whole_state = np.ones(model.n_spins, np.int8)
    whole_state[sites] = spins

    def free_cells() -> dict[str, Array]:
        cells = {}
        for name, table in model.cells.items():
            renumbered = new_number[table]
            kept = renumbered[(renumbered >= 0).all(axis=1)]
            if len(kept) > 0:
                cells[name] = kept.astype(np.uint32)
        return cells

    def on_free_sites(function: Callable[[Array], float]) -> Callable[[Array], float]:
        def with_clamped_sites(free_spins: Array) -> float:
            state = whole_state.astype(np.int64)
            state[free] = free_spins
            return function(state)

        return with_clamped_sites

    return Model(
        len(free),
        model.beta,
        _substituted_terms(model, new_number, whole_state),
        DeferredCells(free_cells),
        log_weight=None if model.log_weight is None else on_free_sites(model.log_weight),
        preferred_engine=model.preferred_engine,
    )


def _substituted_terms(model: Model, new_number: Array, whole_state: Array) -> dict[str, Terms]:
    """Terms without a clamped site keep their name. The others are named after their new order."""
    name_of_fields = next((name for name, each in model.terms.items() if each.order == 1), "field")
    sites_by_name: dict[str, list[Array]] = {}
    couplings_by_name: dict[str, list[Array]] = {}
    for name, terms in model.terms.items():
        renumbered = new_number[terms.sites]
        is_free = renumbered >= 0
        new_orders = is_free.sum(axis=1)
        couplings = terms.couplings * whole_state[terms.sites].prod(axis=1)
        # A term whose sites are all clamped is a constant, which changes no probability.
        for order in range(1, terms.order + 1):
            rows = new_orders == order
            if not rows.any():
                continue
            if order == terms.order:
                new_name = name
            else:
                new_name = name_of_fields if order == 1 else f"clamped-{order}"
            sites = renumbered[rows][is_free[rows]].reshape(-1, order)
            sites_by_name.setdefault(new_name, []).append(sites)
            couplings_by_name.setdefault(new_name, []).append(couplings[rows])
    return {
        name: Terms(np.concatenate(sites), np.concatenate(couplings_by_name[name]))
        for name, sites in sites_by_name.items()
    }
