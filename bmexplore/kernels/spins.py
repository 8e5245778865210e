"""Checking and copying the spins that a move is given."""

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array, helper, inline

NOT_PLUS_OR_MINUS_ONE = (
    "a move's spins must all be +1 or -1; for values x of 0 and 1, give it 2*x - 1"
)


@helper
def require_plus_or_minus_one(spins: Array) -> None:
    """Raise an InputError if any of the int8 `spins` is neither +1 nor −1."""
    # A spin plus 1 is 0 or 2. Collecting the bits of all these sums needs no branch, so the loop
    # is vectorised and costs next to nothing.
    bits = np.uint8(0)
    for site in range(len(spins)):
        bits = np.uint8(bits | np.uint8(spins[site] + 1))
    if bits != 0 and bits != 2:
        raise InputError(NOT_PLUS_OR_MINUS_ONE)


@inline
def copy_spins(spins: Array, out: Array, row: int) -> None:
    """Copy the spins into a row of `out`. A slice assignment could allocate, so this is a loop."""
    for site in range(len(spins)):
        out[row, site] = spins[site]
