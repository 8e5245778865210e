"""The UAI format for Markov and Bayesian networks, with variables of two values."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.listing import Listing, require_few_terms, settle_convention
from bmexplore.model.model import MAX_CELL_WIDTH


class _Words:
    def __init__(self, text: str) -> None:
        self._words, self._next = text.split(), 1

    def take(self, count: int, what: str) -> list[str]:
        taken = self._words[self._next : self._next + count]
        if len(taken) < count:
            raise InputError(f"the UAI file ends before {what}")
        self._next += count
        return taken

    def counts(self, count: int, what: str) -> list[int]:
        taken = self.take(count, what)
        for word in taken:
            if not (word.isdecimal() and len(word) < 12):
                raise InputError(f"the UAI file has {word!r:.40} for {what}")
        return [*map(int, taken)]

    def end(self) -> None:
        if left := self._words[self._next : self._next + 1]:
            raise InputError(f"the UAI file goes on, with {left[0]!r:.40}, after its last table")


def read_uai(text: str, convention: str | None) -> Listing:
    """H = −Σ ln ψ(x) over the factors ψ."""
    convention, words = settle_convention(convention, declared="boltzmann"), _Words(text)
    sizes = words.counts(words.counts(1, "the number of variables")[0], "the variables' sizes")
    for variable in np.flatnonzero(np.not_equal(sizes, 2))[:1]:
        raise InputError(f"the variable {variable} has {sizes[variable]} values; it must have 2")
    (count,) = words.counts(1, "the number of factors")
    require_few_terms(count)
    scopes = [_scope(words, factor, len(sizes)) for factor in range(count)]
    by_width = defaultdict(list)
    for factor, scope in enumerate(scopes):
        by_width[len(scope)].append((scope, _table(words, factor, 2 ** len(scope))))
    words.end()
    parts = [
        part
        for factors in by_width.values()
        for part in _monomials(*map(np.array, zip(*factors, strict=True)))
    ]
    constant = -math.fsum(weights.sum() for sites, weights in parts if not sites.shape[1])
    parts = [part for part in parts if part[0].shape[1]]
    notes = [f"from {count:,} UAI factors ψ, as H = −Σ ln ψ"]
    return Listing(range(len(sizes)), parts, convention, constant, notes, temperature=1.0)


def _scope(words: _Words, factor: int, n_variables: int) -> list[int]:
    what = f"the variables of factor {factor}"
    scope = words.counts(words.counts(1, what)[0], what)
    if len(set(scope)) < len(scope) or max(scope, default=-1) >= n_variables:
        raise InputError(f"{what} must differ and be below {n_variables}, not {scope!r:.80}")
    if len(scope) > MAX_CELL_WIDTH:
        raise InputError(
            f"factor {factor} has {len(scope)} variables; the limit is {MAX_CELL_WIDTH}"
        )
    return scope


def _table(words: _Words, factor: int, size: int) -> list[float]:
    what = f"the table of factor {factor}"
    if (stated := words.counts(1, what)[0]) != size:
        raise InputError(f"{what} is said to have {stated} entries, where {size} are due")
    entries = words.take(size, what)
    try:
        logs = [math.log(float(entry)) for entry in entries]
    except ValueError:
        logs = [math.nan]
    if not math.isfinite(sum(logs)):
        raise InputError(
            f"{what} must hold numbers above zero, as no state can be ruled out, "
            f"not {' '.join(entries):.80}"
        )
    return logs


def _monomials(scopes: Array, logs: Array) -> Iterator[tuple[Array, Array]]:
    """The coefficient of Π x on each subset of the scopes. The last variable changes fastest."""
    width = scopes.shape[1]
    table = logs.reshape(-1, *(2,) * width)
    for axis in range(width):
        table = np.diff(table, axis=1 + axis, prepend=0)
    for subset in np.ndindex(*table.shape[1:]):
        yield scopes[:, np.flatnonzero(subset)], table[:, *subset]
