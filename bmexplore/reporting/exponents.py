"""The dynamic exponent z in τ = A L^z."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmexplore.reporting.curves import trusted_rows
from bmexplore.reporting.least_squares import Fit
from bmexplore.sampling.summary import RESOLVED_MEASUREMENTS, UPPER_BOUND

#: The places of the fitted values.
EXPONENT, LOG_AMPLITUDE = 0, 1


@dataclass(frozen=True)
class PowerLaw:
    """A fitted power law, and the range of sizes that the fit used."""

    fit: Fit
    smallest_size: float
    largest_size: float

    def tau(self, size: float) -> float:
        """Return the fitted τ at this size."""
        return float(np.exp(self.fit.values[LOG_AMPLITUDE]) * size ** self.fit.values[EXPONENT])


def is_upper_bound(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return for each row whether thinning has made the τ in `column` a mere upper bound."""
    # Rows from a folder of format 1 have no `thin`, but their note tells.
    noted = rows["note"].str.contains(UPPER_BOUND, regex=False)
    thin = pd.to_numeric(rows["thin"], errors="coerce").astype(float)
    resolved_tau = RESOLVED_MEASUREMENTS * thin * rows["sweeps_per_step"]
    return noted | ((thin > 1) & (rows[column] < resolved_tau))


def fit_power_law(rows: pd.DataFrame, size: str, column: str) -> PowerLaw | None:
    """Fit the τ in `column` against the parameter `size`. Return None if too few rows will do."""
    rows = trusted_rows(rows)
    rows = rows[(rows[column] > 0) & (rows[size] > 0) & ~is_upper_bound(rows, column)]
    if rows[size].nunique() < 2:
        return None
    sizes, tau, error = rows[[size, column, f"{column}_err"]].to_numpy(float).T
    # The fit is a straight line through ln τ, whose error is the relative error of τ.
    weights = tau / error
    design = np.column_stack([np.log(sizes), np.ones(len(sizes))]) * weights[:, None]
    target = np.log(tau) * weights
    values = np.linalg.lstsq(design, target)[0]
    fit = Fit.at_solution(values, design, design @ values - target)
    return PowerLaw(fit, sizes.min(), sizes.max())
