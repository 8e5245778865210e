"""Terms that are given as tables over the values of their sites."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.terms import site_table
from bmexplore.model.values import MAX_VALUES

#: The most sites that one table may have.
MAX_TABLE_WIDTH = 8
#: The most entries in one table, which allows four sites of 16 values.
MAX_TABLE_ENTRIES = 2**16
#: The most entries in all the kinds of table of one `Tables`.
MAX_TOTAL_ENTRIES = 2**26


@dataclass(frozen=True, eq=False, init=False)
class Tables:
    """Terms of a Hamiltonian that are given as tables of energies.

    For each row of `sites`, the values of the row's sites select one entry of a table, and that
    entry is added to H.

    A table has one axis for each site of a row. An axis lists the values in the order of the
    model's `values`. In a model of two values that order is −1, +1, or 0, 1.

    Args:
        sites: Integers shaped (row, position), with distinct sites in each row.
        energies: One table for all rows, or a stack of tables along a first axis. An entry of
            `inf` forbids that state of the row's sites.
        kinds: For each row, the index of its table in the stack. You may leave this out if there
            is only one table, or one table for each row.

    Raises:
        InputError: If the shapes do not fit, an entry is NaN or −inf, a table forbids every state,
            or the tables are past the limits of size.
    """

    sites: Array
    #: The stack of tables, shaped (kind, value, ..., value).
    energies: Array
    kinds: Array

    def __init__(
        self, sites: ArrayLike, energies: ArrayLike, kinds: ArrayLike | None = None
    ) -> None:
        rows = site_table(sites, "the sites of tables")
        stack = _checked_stack(energies, width=rows.shape[1])
        # A frozen dataclass refuses plain assignment, even while it is being made.
        object.__setattr__(self, "sites", rows)
        object.__setattr__(self, "energies", stack)
        object.__setattr__(self, "kinds", _checked_kinds(kinds, len(rows), len(stack)))

    @classmethod
    def from_weights(
        cls,
        sites: ArrayLike,
        weights: ArrayLike,
        beta: float = 1.0,
        kinds: ArrayLike | None = None,
    ) -> Self:
        """Make tables from Boltzmann weights w = e^(−βE).

        Args:
            sites: As for `Tables`.
            weights: As the `energies` of `Tables`. A weight of zero forbids its state.
            beta: The inverse temperature at which the tables have these weights.
            kinds: As for `Tables`.

        Returns:
            The tables of the energies −ln(w)/β.

        Raises:
            InputError: If a weight is negative or not finite, or `beta` is not positive.
        """
        entries = _as_numbers(weights, "weights")
        if not (np.isfinite(entries) & (entries >= 0)).all():
            raise InputError(
                "the weights of a table must be finite, and zero or more; a negative weight is a "
                "sign problem"
            )
        if not (isinstance(beta, numbers.Real) and 0 < beta < math.inf):
            raise InputError(f"beta must be a positive and finite number, not {beta!r:.60}")
        with np.errstate(divide="ignore"):
            return cls(sites, -np.log(entries) / beta, kinds)

    @property
    def width(self) -> int:
        """The number of sites in each row."""
        return self.sites.shape[1]

    @property
    def n_values(self) -> int:
        """The number of values that a site takes, which is the length of each axis of a table."""
        return self.energies.shape[1]


def require_small_table(n_values: int, width: int) -> None:
    """Raise an InputError if a table on `width` sites is past the limits of size."""
    if not 2 <= n_values <= MAX_VALUES:
        raise InputError(f"a site takes 2 to {MAX_VALUES} values, not {n_values}")
    if width > MAX_TABLE_WIDTH:
        raise InputError(f"a table has {width} sites; the limit is {MAX_TABLE_WIDTH}")
    if n_values**width > MAX_TABLE_ENTRIES:
        raise InputError(
            f"a table on {width} sites of {n_values} values has {n_values**width:,} entries; "
            f"the limit is {MAX_TABLE_ENTRIES:,}"
        )


def _as_numbers(table: ArrayLike, what: str) -> Array:
    try:
        given = np.asarray(table)
        entries = np.asarray(given.real, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} of a table must be an array of numbers: {error}") from None
    # A matrix exponential may have a complex type, and NumPy would drop the imaginary parts.
    if np.iscomplexobj(given) and given.imag.any():
        raise InputError(f"the {what} of a table must be real; a complex weight is a sign problem")
    return entries


def _checked_stack(energies: ArrayLike, width: int) -> Array:
    """Return a copy of the tables, with a first axis over their kinds."""
    stack = _as_numbers(energies, "energies")
    given_shape = stack.shape
    if stack.ndim == width:
        stack = stack[None]
    if stack.ndim != width + 1 or len(set(stack.shape[1:])) != 1:
        raise InputError(
            f"a table on {width} sites needs {width} axes of equal length, one entry for each "
            f"value of a site, after any axis of kinds; it is shaped {given_shape}"
        )
    require_small_table(stack.shape[1], width)
    if stack.size > MAX_TOTAL_ENTRIES:
        raise InputError(
            f"the tables have {stack.size:,} entries in all; the limit is {MAX_TOTAL_ENTRIES:,}"
        )
    if not (stack > -np.inf).all():
        raise InputError("the energies of a table must be finite, or inf for a forbidden state")
    if np.isinf(stack).all(axis=tuple(range(1, stack.ndim))).any():
        raise InputError("a table forbids every state of its sites, so no state is allowed")
    return np.array(stack, order="C")


def _checked_kinds(kinds: ArrayLike | None, n_rows: int, n_kinds: int) -> Array:
    if kinds is None and n_kinds == 1:
        # Broadcasting stores the one number only once, which saves memory on a large lattice.
        return np.broadcast_to(0, n_rows)
    if kinds is None and n_kinds == n_rows:
        return np.arange(n_rows)
    given = np.array(kinds)
    is_list_of_integers = given.shape == (n_rows,) and given.dtype.kind in "iu"
    if not (is_list_of_integers and ((given >= 0) & (given < n_kinds)).all()):
        raise InputError(
            f"with {n_kinds} tables for {n_rows} rows of sites, kinds must give each row an "
            f"integer from 0 to {n_kinds - 1}"
        )
    return given.astype(np.int64)


def flat_energies(tables: Tables) -> Array:
    """Return the energies shaped (kind, entry). The last site's value changes fastest."""
    return tables.energies.reshape(len(tables.energies), tables.n_values**tables.width)


def forbids_states(tables: Tables) -> bool:
    """Return whether any row has a table with a forbidden state."""
    kind_forbids = np.isinf(flat_energies(tables)).sum(axis=1) > 0
    return bool(kind_forbids.any() and kind_forbids[tables.kinds].any())


def largest_energy(tables: Tables) -> float:
    """Return the largest size of a finite entry."""
    return float(np.abs(tables.energies).max(initial=0, where=np.isfinite(tables.energies)))


def lowest_excitations(tables: Tables) -> Array:
    """Return the gap above the lowest energy of each kind of table, or 0 if it has no other."""
    entries = flat_energies(tables)
    excitations = entries - entries.min(axis=1, keepdims=True)
    is_excited = excitations > 1e-9 * largest_energy(tables)  # anything less is rounding error
    return np.nan_to_num(excitations.min(axis=1, where=is_excited, initial=np.inf), posinf=0.0)


def summed_energies(groups: Iterable[Tables], indices: Array) -> Array:
    """Return the tables' part of H for each state, which is inf if the state is forbidden.

    `indices` is shaped (state, site), and holds the place of each site's value on a table's axes.
    """
    totals = np.zeros(len(indices))
    for tables in groups:
        entries = np.zeros((len(indices), len(tables.sites)), np.int32)
        for position in range(tables.width):
            entries *= tables.n_values
            entries += indices[:, tables.sites[:, position]]
        totals += flat_energies(tables)[tables.kinds, entries].sum(axis=1)
    return totals
