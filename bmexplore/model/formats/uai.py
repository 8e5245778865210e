"""The UAI format for Markov and Bayesian networks.

A file gives the variables' sizes, then the scope of each factor ψ (the variables that it depends
on), and then each factor's table. A zero in a table forbids a state.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing, Part, name_of_order, require_few_terms
from bmexplore.model.starts import NoAllowedState
from bmexplore.model.tables import MAX_TABLE_ENTRIES, MAX_TABLE_WIDTH, MAX_TOTAL_ENTRIES, Tables
from bmexplore.model.values import MAX_VALUES

_MAX_DIGITS = 11


class _Factor(NamedTuple):
    """A factor's variables, their sizes, and ln ψ with the last variable changing fastest."""

    scope: list[int]
    shape: tuple[int, ...]
    logs: tuple[float, ...]


class _Words:
    """The words of a file, taken in order. `what` says in messages what was being read."""

    def __init__(self, text: str) -> None:
        self._words = text.split()
        self._position = 1  # The first word is MARKOV or BAYES.

    def take(self, count: int, what: str) -> list[str]:
        taken = self._words[self._position : self._position + count]
        if len(taken) < count:
            raise InputError(f"the UAI file ends before {what}")
        self._position += count
        return taken

    def take_integers(self, count: int, what: str) -> list[int]:
        taken = self.take(count, what)
        for word in taken:
            if not word.isdecimal() or len(word) > _MAX_DIGITS:
                raise InputError(f"the UAI file has {word!r:.40} for {what}")
        return [int(word) for word in taken]

    def take_integer(self, what: str) -> int:
        return self.take_integers(1, what)[0]

    def require_end(self) -> None:
        if self._position < len(self._words):
            word = self._words[self._position]
            raise InputError(f"the UAI file goes on, with {word!r:.40}, after its last table")


def read_uai(file: ModelFile) -> Listing:
    """Return the listing of H = −Σ ln ψ(x), with labels from 0 and the temperature 1."""
    convention = settle_convention(file.convention, declared="boltzmann")
    words = _Words(file.text)
    sizes = _take_sizes(words)
    n_values = max([2, *sizes])
    n_factors = words.take_integer("the number of factors")
    require_few_terms(n_factors)
    scopes = [_take_scope(words, factor, len(sizes), n_values) for factor in range(n_factors)]

    # A factor of two-valued variables without a zero is a polynomial. Any other stays a table.
    polynomial_factors: dict[int, list[_Factor]] = defaultdict(list)
    table_factors: dict[int, list[_Factor]] = defaultdict(list)
    for number, scope in enumerate(scopes):
        shape = tuple(sizes[variable] for variable in scope)
        factor = _Factor(scope, shape, _take_log_table(words, number, math.prod(shape)))
        is_polynomial = n_values == 2 and 1 not in shape and -math.inf not in factor.logs
        if is_polynomial or not scope:
            polynomial_factors[len(scope)].append(factor)
        else:
            table_factors[len(scope)].append(factor)
    words.require_end()

    parts = []
    constants = []
    for group in polynomial_factors.values():
        logs = np.array([factor.logs for factor in group])
        for part in _monomials(np.array([factor.scope for factor in group]), logs):
            if part.sites.shape[1] == 0:
                constants.append(part.weights.sum())
            else:
                parts.append(part)
    tables = {
        name_of_order(width): _tables(table_factors[width], n_values)
        for width in sorted(table_factors)
    }
    if min(sizes, default=n_values) < n_values:
        tables["range"] = _ranges(np.array(sizes), n_values)
    return Listing(
        range(len(sizes)),
        parts,
        convention,
        constant=-math.fsum(constants),
        notes=[f"from {n_factors:,} UAI factors ψ, as H = −Σ ln ψ"],
        temperature=1.0,
        tables=tables,
        n_values=n_values,
    )


def _take_sizes(words: _Words) -> list[int]:
    n_variables = words.take_integer("the number of variables")
    sizes = words.take_integers(n_variables, "the variables' sizes")
    for variable, size in enumerate(sizes):
        if not 1 <= size <= MAX_VALUES:
            raise InputError(
                f"the variable {variable} has {size} values; it must have 1 to {MAX_VALUES}"
            )
    return sizes


def _take_scope(words: _Words, factor: int, n_variables: int, n_values: int) -> list[int]:
    what = f"the variables of factor {factor}"
    width = words.take_integer(what)
    scope = words.take_integers(width, what)
    if len(set(scope)) < width or max(scope, default=-1) >= n_variables:
        raise InputError(f"{what} must differ and be below {n_variables}, not {scope!r:.80}")
    if width > MAX_TABLE_WIDTH:
        raise InputError(f"factor {factor} has {width} variables; the limit is {MAX_TABLE_WIDTH}")
    if n_values**width > MAX_TABLE_ENTRIES:
        raise InputError(
            f"factor {factor} needs a table of {n_values**width:,} entries, since each of its "
            f"{width} variables counts as having {n_values} values, the most in the file; "
            f"the limit is {MAX_TABLE_ENTRIES:,}"
        )
    return scope


def _take_log_table(words: _Words, factor: int, size: int) -> tuple[float, ...]:
    """Return ln ψ for each state of one factor's variables, which is −inf where ψ is zero."""
    what = f"the table of factor {factor}"
    stated_size = words.take_integer(what)
    if stated_size != size:
        raise InputError(f"{what} is said to have {stated_size} entries, but should have {size}")
    logs = tuple(_logarithm(entry, what) for entry in words.take(size, what))
    if max(logs) == -math.inf:
        raise NoAllowedState(f"{what} is all zero, so the model has no allowed state")
    return logs


def _logarithm(entry: str, what: str) -> float:
    try:
        weight = float(entry)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"{what} must hold finite numbers, zero or above, not {entry!r:.40}")
    return math.log(weight) if weight > 0 else -math.inf


def _tables(factors: list[_Factor], n_values: int) -> Tables:
    """Return factors of one width as tables of energies, in which equal factors are one kind."""
    kind_of_table: dict[tuple[tuple[int, ...], tuple[float, ...]], int] = {}
    kinds = [
        kind_of_table.setdefault((factor.shape, factor.logs), len(kind_of_table))
        for factor in factors
    ]
    width = len(factors[0].scope)
    n_entries = len(kind_of_table) * n_values**width
    if n_entries > MAX_TOTAL_ENTRIES:
        raise InputError(
            f"the factors of {width} variables need {n_entries:,} table entries in all, at "
            f"{n_values} values for each variable; the limit is {MAX_TOTAL_ENTRIES:,}"
        )
    energies = np.empty((len(kind_of_table), *[n_values] * width))
    for (shape, logs), kind in kind_of_table.items():
        # A value that a variable lacks repeats its last one here. `_ranges` forbids that value.
        places = [np.minimum(np.arange(n_values), size - 1) for size in shape]
        energies[kind] = -np.reshape(logs, shape)[np.ix_(*places)]
    return Tables([factor.scope for factor in factors], energies, kinds)


def _ranges(sizes: Array, n_values: int) -> Tables:
    """Return the tables that forbid each variable the values past its own size."""
    sites = np.flatnonzero(sizes < n_values)
    distinct_sizes, kinds = np.unique(sizes[sites], return_inverse=True)
    energies = np.where(np.arange(n_values) < distinct_sizes[:, None], 0.0, np.inf)
    return Tables(sites[:, None], energies, kinds)


def _monomials(scopes: Array, logs: Array) -> Iterator[Part]:
    """Yield the coefficient of Π x in ln ψ, for each subset of the factors' variables.

    `scopes` and `logs` have a row for each factor. In a table the last variable changes fastest.
    """
    n_factors, width = scopes.shape
    table = logs.reshape([n_factors] + [2] * width)
    # Along each axis, f(x) = f(0) + (f(1) − f(0)) x turns two values into two coefficients.
    for axis in range(1, width + 1):
        table = np.diff(table, axis=axis, prepend=0)
    for is_in_subset in np.ndindex(*table.shape[1:]):
        yield Part(scopes[:, np.flatnonzero(is_in_subset)], table[:, *is_in_subset])
