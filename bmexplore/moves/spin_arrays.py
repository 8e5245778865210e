"""Refusing arrays of spins that a built-in move would misread."""

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array

_INT8 = np.dtype(np.int8)


class WrongSpinArray(InputError, TypeError):
    """An array of spins has the wrong type, shape or layout."""


def require_spin_array(spins: Array, n_spins: int) -> None:
    """Raise WrongSpinArray unless a kernel can take `spins` as the spins of one chain."""
    if not (_suits_kernels(spins) and spins.shape == (n_spins,)):
        raise WrongSpinArray(
            f"spins must be contiguous, writable int8 arrays of {n_spins} sites, "
            f"not {_describe(spins)}"
        )


def require_spin_rows(out: Array, n_spins: int) -> None:
    """Raise WrongSpinArray unless a kernel can fill the rows of `out` with spins."""
    if not (_suits_kernels(out) and out.shape[1:] == (n_spins,)):
        raise WrongSpinArray(
            f"the rows of out must be contiguous, writable int8 arrays of {n_spins} sites; "
            f"out is {_describe(out)}"
        )


def _suits_kernels(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == _INT8 and array.flags.carray


def _describe(array: object) -> str:
    if not isinstance(array, np.ndarray):
        return f"a {type(array).__name__}"
    description = f"an array of {array.dtype} shaped {array.shape}"
    if not array.flags.writeable:
        return f"{description} that is read-only"
    if not array.flags.c_contiguous:
        return f"{description} that is not contiguous"
    return description
