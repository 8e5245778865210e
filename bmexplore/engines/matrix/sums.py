"""Evaluating polynomials whose links are dense, by matrix products."""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.matrix.rounding import round_for_exact_sums
from bmexplore.kernels.jit import Array
from bmexplore.model.terms import Polynomial, Terms

#: The matrix is cut into strips of this many rows, so that most of its zeros can be left out.
_ROWS_PER_STRIP = 64


class _DenseLinks:
    """Σ J s s over some links, from strips of the upper triangle of their matrix."""

    def __init__(self, links: Terms, n_spins: int) -> None:
        first, second = links.sites.T
        matrix = np.zeros((n_spins, n_spins))
        matrix[np.minimum(first, second), np.maximum(first, second)] = links.couplings
        round_for_exact_sums(matrix)
        self._strips = []
        for start in range(0, n_spins, _ROWS_PER_STRIP):
            rows = slice(start, start + _ROWS_PER_STRIP)
            used = np.flatnonzero(matrix[rows].any(axis=0))
            if len(used) > 0:
                columns = slice(used[0], used[-1] + 1)
                self._strips.append((rows, columns, matrix[rows, columns].T.copy()))

    def evaluate(self, states: Array) -> Array:
        spins = states.astype(float)
        totals = np.zeros(len(states))
        for rows, columns, couplings in self._strips:
            # The product is exact, and einsum adds in a fixed order.
            totals += np.einsum("ij,ij->i", spins[:, columns] @ couplings, spins[:, rows])
        return totals


class MatrixSums:
    """A function of states shaped (state, site). See `polynomial_sums`."""

    def __init__(self, polynomials: Sequence[Polynomial], n_spins: int) -> None:
        self._links = []
        self._other_terms = []
        for polynomial in polynomials:
            links = [_DenseLinks(terms, n_spins) for terms in polynomial if terms.order == 2]
            self._links.append(links)
            self._other_terms.append(Polynomial(terms for terms in polynomial if terms.order != 2))

    def __call__(self, states: Array) -> Array:
        by_site = np.ascontiguousarray(states.T)
        values = [
            sum((each.evaluate(states) for each in links), other_terms.evaluate(by_site))
            for links, other_terms in zip(self._links, self._other_terms, strict=True)
        ]
        return np.array([states.sum(axis=1, dtype=np.int32), *values])
