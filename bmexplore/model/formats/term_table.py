"""Rows of sites and then a weight, which are the body of a list of terms and of a qbsolv file."""

from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.formats.columns import Sites, parse_sites, parse_weights
from bmexplore.model.formats.rows import Rows
from bmexplore.model.listing import Part
from bmexplore.model.terms import MAX_ORDER


@dataclass(frozen=True, eq=False)
class TermTable:
    """One term for each of the `rows`. `sites` holds the sites of all terms, end to end."""

    rows: Rows
    orders: Array
    sites: Sites
    weights: Array

    def parts(self, indices: Array) -> list[Part]:
        """Return the terms grouped by order. `indices` has the variable of each of the sites."""
        starts = np.cumsum(self.orders) - self.orders
        parts = []
        for order in np.flatnonzero(np.bincount(self.orders)):
            chosen = self.orders == order
            positions = starts[chosen, None] + np.arange(order)
            parts.append(Part(indices[positions], self.weights[chosen]))
        return parts

    def rows_with(self, is_marked: Array) -> Array:
        """Return which rows have a marked site. `is_marked` has a value for each distinct text."""
        starts = np.cumsum(self.orders) - self.orders
        return np.logical_or.reduceat(is_marked[self.sites.text_indices], starts)


def parse_term_table(rows: Rows) -> TermTable:
    """Return the terms in rows that hold nothing else."""
    if len(rows) == 0:
        raise InputError("it holds no terms; each row should be sites and then a weight")
    weights = parse_weights(
        rows, rows.last_cells(), "it does not end in a weight that is a finite number"
    )
    orders = rows.lengths - 1
    rows.refuse(orders == 0, "a term is at least one site and then a weight")
    rows.refuse(
        orders > MAX_ORDER,
        f"a term has at most {MAX_ORDER} sites; for a matrix, set form to matrix",
    )
    return TermTable(rows, orders, parse_sites(rows.leading_cells()), weights)
