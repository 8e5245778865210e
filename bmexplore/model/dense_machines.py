"""A short cut from the weights of a large restricted Boltzmann machine to its polynomial in spins.

A training loop makes a new Hamiltonian at every step. The general way, through a listing, sorts and
hashes all the terms. In a matrix no term can repeat, so a few sums do the same job.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bmexplore.kernels.jit import Array
from bmexplore.model.listing import MAX_TERMS
from bmexplore.model.matrices import restricted_machine_fields
from bmexplore.model.model import MAX_SCALE
from bmexplore.model.objects import real_numbers
from bmexplore.model.terms import Polynomial, selected, unchecked_terms

#: A machine with fewer weights takes the general way, which is then fast enough.
_FEWEST_WEIGHTS = 1024
#: As in `expansion`, a coefficient this small beside the largest weight is dropped.
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class DenseMachine:
    """A restricted machine whose numbers have been checked. `biases` has one for every unit."""

    weights: Array
    biases: Array
    largest_weight: float

    def term_counts(self) -> dict[int, int]:
        """Return the number of terms of each order, as the user gave them."""
        return {1: int(np.count_nonzero(self.biases)), 2: int(np.count_nonzero(self.weights != 0))}

    def in_spins(self, vartype: str) -> tuple[Polynomial, float]:
        """Return the couplings J and the constant of H = constant − Σ J Π s."""
        if vartype == "spin":
            return _polynomial(self.weights.copy(), self.biases.copy(), negligible=0.0), 0.0
        # With x = (1 + s)/2, a weight gives a quarter each to its link, to its two fields and to
        # the constant. A bias gives a half each to its field and to the constant.
        couplings = self.weights * 0.25
        visible_sums = couplings.sum(axis=1)
        fields = self.biases / 2 + np.append(visible_sums, couplings.sum(axis=0))
        constant = -float(visible_sums.sum() + self.biases.sum() / 2)
        largest_share = max(self.largest_weight / 4, np.abs(self.biases).max() / 2)
        return _polynomial(couplings, fields, _ROUNDING * largest_share), constant


def dense_machine(weights: Any, biases: Any, hidden_biases: Any) -> DenseMachine | None:
    """Return the machine, or None if it is not large, dense and restricted.

    The result is also None if a number is past a limit. The general way then says which.
    """
    if hidden_biases is None or sparse.issparse(weights):
        return None
    matrix = real_numbers(weights, "the matrix's entries")
    if matrix.ndim != 2 or matrix.size < _FEWEST_WEIGHTS:
        return None
    if matrix.size + sum(matrix.shape) > MAX_TERMS:
        return None
    all_biases = restricted_machine_fields(matrix.shape, biases, hidden_biases)
    largest_weight = float(np.maximum(matrix.max(), -matrix.min()))
    # These comparisons are false for NaN, too.
    if largest_weight <= MAX_SCALE and np.abs(all_biases).max() <= MAX_SCALE:
        return DenseMachine(matrix, all_biases, largest_weight)
    return None


@functools.lru_cache(maxsize=2)
def sites_of_block(n_first: int, n_second: int) -> Array:
    """Return a read-only table of the links from the first sites to the next, row by row."""
    sites = np.empty((n_first, n_second, 2), np.uint32)
    sites[:, :, 0] = np.arange(n_first)[:, None]
    sites[:, :, 1] = n_first + np.arange(n_second)
    sites.flags.writeable = False
    return sites.reshape(-1, 2)


def _polynomial(couplings: Array, fields: Array, negligible: float) -> Polynomial:
    """Return the terms of a matrix of couplings and of the fields, without the negligible ones."""
    every_site = np.arange(len(fields), dtype=np.uint32)[:, None]
    # Kernels take only writable arrays, and the copy keeps the cached table out of anyone's reach.
    link_sites = sites_of_block(*couplings.shape).copy()
    kept = []
    for sites, values in ((every_site, fields), (link_sites, couplings.ravel())):
        is_kept = (values > negligible) | (values < -negligible)
        if is_kept.any():
            kept.append(selected(unchecked_terms(sites, values), is_kept))
    return Polynomial(kept)
