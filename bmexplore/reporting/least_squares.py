"""The result of a least-squares fit, with its errors and its goodness."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from bmexplore.kernels.jit import Array
from bmexplore.reporting.numbers import with_error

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
