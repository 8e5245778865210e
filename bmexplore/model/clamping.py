"""Holding some sites fixed, by substituting their values into the model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.deferred_cells import DeferredCells
from bmexplore.model.model import Model, site_values
from bmexplore.model.symmetries import checked_symmetries
from bmexplore.model.tables import Tables
from bmexplore.model.terms import Terms, number_rows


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
    of lower order, and a table becomes a narrower table. Only the cells without a clamped site are
    kept.

    Raises:
        InputError: If a table forbids these spins, whatever values the free sites take.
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

    tables = _substituted_tables(model, new_number, site_values(model).table_indices(whole_state))
    return Model(
        len(free),
        model.beta,
        _substituted_terms(model, new_number, whole_state),
        DeferredCells(free_cells),
        log_weight=None if model.log_weight is None else on_free_sites(model.log_weight),
        preferred_engine=model.preferred_engine,
        tables=tables,
        values=model.values,
        symmetries=_surviving_symmetries(model, tables),
        value_vectors=model.value_vectors,
    )


def _surviving_symmetries(
    model: Model, tables: dict[str, Tables]
) -> Sequence[Sequence[int]] | None:
    """Return the model's symmetries if they hold for these tables. Clamped links leave them so."""
    if model.symmetries is None:
        return None
    try:
        return checked_symmetries(model.symmetries, tables, model.n_values)
    except InputError:
        return None


def _substituted_tables(model: Model, new_number: Array, indices: Array) -> dict[str, Tables]:
    """Tables without a clamped site keep their name. The others are named after their new width.

    `indices` holds the place of each clamped site's value on the axes of a table.
    """
    substituted = {}
    parts_by_width = defaultdict(list)
    for name, tables in model.tables.items():
        if len(tables.sites) == 0:
            continue
        is_free = new_number[tables.sites] >= 0
        pattern_of_row, first_rows = number_rows(is_free.T)
        for pattern, free_positions in enumerate(is_free[first_rows]):
            rows = pattern_of_row == pattern
            sites = tables.sites[rows]
            energies, kinds = _slices(tables, rows, free_positions, indices)
            if np.isinf(energies).reshape(len(energies), -1).all(axis=1).any():
                raise InputError(
                    f"the clamp leaves no allowed state: the tables {name!r} forbid it"
                )
            if not free_positions.any():
                continue  # This is a constant, which changes no probability.
            part = Tables(new_number[sites[:, free_positions]], energies, kinds)
            if free_positions.all():
                substituted[name] = part
            else:
                parts_by_width[part.width].append(part)
    for width, parts in parts_by_width.items():
        name = f"clamped-tables-{width}"
        if name in substituted:
            parts.append(substituted[name])
        substituted[name] = _joined(parts)
    return substituted


def _slices(
    tables: Tables, rows: Array, free_positions: Array, indices: Array
) -> tuple[Array, Array]:
    """Return the distinct tables that are left on the free positions, and the kind of each row."""
    clamped_positions = np.flatnonzero(~free_positions)
    # A row's slice is set by its kind and by its clamped values.
    keys = [tables.kinds[rows], *indices[tables.sites[rows][:, clamped_positions]].T]
    kinds, first_rows = number_rows(keys)
    clamped_axes_first = np.moveaxis(tables.energies, 1 + clamped_positions, range(1, len(keys)))
    return clamped_axes_first[tuple(key[first_rows] for key in keys)], kinds


def _joined(parts: Sequence[Tables]) -> Tables:
    """Return one group with all the rows of some tables of one width."""
    first_kinds = np.cumsum([0, *(len(part.energies) for part in parts[:-1])])
    return Tables(
        np.concatenate([part.sites for part in parts]),
        np.concatenate([part.energies for part in parts]),
        np.concatenate(
            [part.kinds + first for part, first in zip(parts, first_kinds, strict=True)]
        ),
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
