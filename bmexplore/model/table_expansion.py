"""Splitting a table on two-valued sites into a polynomial and a constraint.

Any table of finite energies on spins is a polynomial, which every update can handle. A table with
forbidden states is a polynomial that is right on the allowed states, and a *constraint*: a table
whose entries are 0 where a state is allowed and inf where it is forbidden.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.tables import Tables, flat_energies
from bmexplore.model.terms import Polynomial, Terms

#: A number this small beside a table's largest entry is rounding error.
_RELATIVE_ROUNDING = 1e-13


@dataclass(frozen=True)
class SplitTables:
    """What some tables add to a model's fields `terms` and `constant`, and their constraints."""

    terms: dict[str, Terms]
    constant: float
    constraints: dict[str, Tables]


def split_tables(groups: Mapping[str, Tables], names_in_use: set[str]) -> SplitTables:
    """Split each group of tables. The terms of order 2 from the group NAME are called NAME-2."""
    terms = {}
    constant = 0.0
    constraints = {}
    for name, tables in groups.items():
        subsets = _subsets(tables.width)
        coefficients = _coefficients(flat_energies(tables), _products(subsets, tables.width))
        constant += float(coefficients[tables.kinds, 0].sum())
        for group in _polynomial(tables, subsets, coefficients):
            term_name = f"{name}-{group.order}"
            if term_name in names_in_use:
                raise InputError(
                    f"the tables {name!r} need the name {term_name!r} for their terms, but that "
                    "name is taken; rename the tables"
                )
            terms[term_name] = group
        constraint = _constraint(tables)
        if constraint is not None:
            constraints[name] = constraint
    return SplitTables(terms, constant, constraints)


def _subsets(width: int) -> list[tuple[int, ...]]:
    """Return every subset of a table's positions, smallest first."""
    subsets: list[tuple[int, ...]] = []
    for order in range(width + 1):
        subsets.extend(itertools.combinations(range(width), order))
    return subsets


def _products(subsets: list[tuple[int, ...]], width: int) -> Array:
    """Return the product of the spins of each subset, shaped (entry of a table, subset)."""
    spins = np.array(list(itertools.product([-1.0, 1.0], repeat=width)))
    return np.array([spins[:, list(subset)].prod(axis=1) for subset in subsets]).T


def _coefficients(energies: Array, products: Array) -> Array:
    """Return the coefficients (kind, subset) with which the products add up to the energies."""
    is_allowed = np.isfinite(energies)
    finite = np.where(is_allowed, energies, 0.0)
    rounding = _RELATIVE_ROUNDING * np.abs(finite).max(axis=1, keepdims=True)
    # The products are orthogonal, so a table without forbidden states needs no fit.
    coefficients = finite @ products / len(products)
    for kind in np.flatnonzero(~is_allowed.all(axis=1) & finite.any(axis=1)):
        allowed = is_allowed[kind]
        coefficients[kind] = _fit(products, allowed, finite[kind, allowed], rounding[kind, 0])
    return np.where(np.abs(coefficients) > rounding, coefficients, 0.0)


def _fit(products: Array, allowed: Array, energies: Array, rounding: float) -> Array:
    """Return the polynomial of lowest order that has these energies in the allowed states.

    Of several such polynomials, least squares gives the one with the smallest coefficients. That
    one has every symmetry of the table, so it has odd terms only if the table needs them.
    """
    width = len(products).bit_length() - 1
    orders = np.array([len(subset) for subset in _subsets(width)])
    coefficients = np.zeros(len(orders))
    mean = energies.mean()
    for highest_order in range(width + 1):
        is_used = orders <= highest_order
        columns = products[np.ix_(allowed, is_used)]
        coefficients[is_used] = np.linalg.lstsq(columns, energies - mean)[0]
        if np.abs(columns @ coefficients[is_used] + mean - energies).max() <= rounding:
            break
    coefficients[0] += mean
    return coefficients


def _polynomial(tables: Tables, subsets: list[tuple[int, ...]], coefficients: Array) -> Polynomial:
    parts = []
    for index, subset in enumerate(subsets):
        if not subset or not coefficients[:, index].any():
            continue
        # A term adds −J Π s to H.
        couplings = -coefficients[tables.kinds, index]
        has_term = couplings != 0
        if has_term.any():
            parts.append(Terms(tables.sites[has_term][:, list(subset)], couplings[has_term]))
    return Polynomial(parts)


def _constraint(tables: Tables) -> Tables | None:
    """Return the constraints of the rows that forbid any state, or None if no row does."""
    is_forbidden = np.isinf(flat_energies(tables))
    is_constrained = is_forbidden.sum(axis=1)[tables.kinds] > 0
    if not is_constrained.any():
        return None
    used_kinds, kinds = np.unique(tables.kinds[is_constrained], return_inverse=True)
    patterns, pattern_of_kind = np.unique(is_forbidden[used_kinds], axis=0, return_inverse=True)
    energies = np.where(patterns, np.inf, 0.0).reshape(-1, *tables.energies.shape[1:])
    return Tables(tables.sites[is_constrained], energies, pattern_of_kind[kinds])
