"""The result of a least-squares fit, with its errors and its goodness."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from bmexplore.kernels.jit import Array
from bmexplore.sampling.notation import with_error

#: A fit is acceptable if a right form would give a larger χ² with at least this probability.
_LEAST_P_VALUE = 1e-3


@dataclass(frozen=True)
class Fit:
    """Fitted values. Their errors grow by √(χ² per degree of freedom) where that is above 1."""

    values: Array
    errors: Array
    chi2_per_dof: float
    is_acceptable: bool

    @classmethod
    def at_solution(cls, values: Array, jacobian: Array, residuals: Array) -> "Fit":
        """Return the fit from its residuals, in units of their errors, and their derivatives."""
        chi2 = float(residuals @ residuals)
        dof = max(len(residuals) - len(values), 1)
        variances = np.abs(np.diag(np.linalg.pinv(jacobian.T @ jacobian)))
        errors = np.sqrt(variances * max(chi2 / dof, 1))
        return cls(values, errors, chi2 / dof, bool(chdtrc(dof, chi2) >= _LEAST_P_VALUE))

    def show(self, index: int) -> str:
        """Return one of the values with its error, such as "2.269(3)"."""
        return with_error(self.values[index], self.errors[index])


def errors_with_shared_samples(jacobian: Array, size: Array) -> Array:
    """Return the largest errors that the fitted values can have if rows of one size are correlated.

    An average over disorder has the same samples at every temperature. So the rows of one size
    rise and fall together, and more temperatures do not shrink the errors as independent rows do.
    """
    # How far each fitted value moves when one row moves by its error, shaped (value, row).
    shifts = np.abs(np.linalg.pinv(jacobian))
    of_sizes = [shifts[:, size == each].sum(axis=1) for each in np.unique(size)]
    return np.linalg.norm(of_sizes, axis=0)
