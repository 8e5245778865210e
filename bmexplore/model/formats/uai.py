"""The UAI format for Markov and Bayesian networks, with variables of two values.

A file gives the variables' sizes, then the scope of each factor ψ (the variables that it depends
on), and then each factor's table.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing, Part, require_few_terms
from bmexplore.model.model import MAX_CELL_WIDTH

_MAX_DIGITS = 11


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
    n_variables = words.take_integer("the number of variables")
    for variable, size in enumerate(words.take_integers(n_variables, "the variables' sizes")):
        if size != 2:
            raise InputError(f"the variable {variable} has {size} values; it must have 2")
    n_factors = words.take_integer("the number of factors")
    require_few_terms(n_factors)
    scopes = [_take_scope(words, factor, n_variables) for factor in range(n_factors)]

    scopes_by_width = defaultdict(list)
    logs_by_width = defaultdict(list)
    for factor, scope in enumerate(scopes):
        scopes_by_width[len(scope)].append(scope)
        logs_by_width[len(scope)].append(_take_log_table(words, factor, 2 ** len(scope)))
    words.require_end()

    parts = []
    constants = []
    for width, group in scopes_by_width.items():
        for part in _monomials(np.array(group), np.array(logs_by_width[width])):
            if part.sites.shape[1] == 0:
                constants.append(part.weights.sum())
            else:
                parts.append(part)
    notes = [f"from {n_factors:,} UAI factors ψ, as H = −Σ ln ψ"]
    constant = -math.fsum(constants)
    return Listing(range(n_variables), parts, convention, constant, notes, temperature=1.0)


def _take_scope(words: _Words, factor: int, n_variables: int) -> list[int]:
    what = f"the variables of factor {factor}"
    width = words.take_integer(what)
    scope = words.take_integers(width, what)
    if len(set(scope)) < width or max(scope, default=-1) >= n_variables:
        raise InputError(f"{what} must differ and be below {n_variables}, not {scope!r:.80}")
    if width > MAX_CELL_WIDTH:
        raise InputError(f"factor {factor} has {width} variables; the limit is {MAX_CELL_WIDTH}")
    return scope


def _take_log_table(words: _Words, factor: int, size: int) -> list[float]:
    """Return ln ψ for each state of one factor's variables."""
    what = f"the table of factor {factor}"
    stated_size = words.take_integer(what)
    if stated_size != size:
        raise InputError(f"{what} is said to have {stated_size} entries, where {size} are due")
    entries = words.take(size, what)
    try:
        logs = [math.log(float(entry)) for entry in entries]
    except ValueError:
        logs = [math.nan]
    if not math.isfinite(sum(logs)):
        raise InputError(
            f"{what} must hold numbers above zero, not {' '.join(entries):.80}; "
            "a zero rules a state out, and models with forbidden states are not supported"
        )
    return logs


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
