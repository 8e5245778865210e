"""What a grid over sizes shows: where Binder ratios cross, and how τ grows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from bmexplore.kernels.jit import Array
from bmexplore.reporting.tables import varying_parameters, with_error

SIZE = "L"


@dataclass(frozen=True)
class Fit:
    """Fitted values. Their errors grow by √(χ² per degree of freedom) where that is above 1."""

    values: Array
    errors: Array
    chi2: float

    def show(self, index: int) -> str:
        return with_error(self.values[index], self.errors[index])


def scans_temperature(table: pd.DataFrame) -> bool:
    """Whether each size was run at several temperatures, all else being equal."""
    sizes = SIZE in varying_parameters(table)
    return sizes and all(rows["T"].nunique() > 1 for _, rows in curves(table, SIZE))


def curves(table: pd.DataFrame, *axes: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows that differ only in `axes` and T, and a label for them."""
    keys = [name for name in varying_parameters(table) if name not in (*axes, "T")]
    measured = table[table["status"] != "not-applicable"]
    for values, rows in measured.groupby(["algorithm", *keys], sort=False):
        settings = [f"{key} = {value}" for key, value in zip(keys, values[1:], strict=True)]
        yield ", ".join([str(values[0]), *settings]), rows


def crossing(rows: pd.DataFrame) -> Fit | None:
    """Tc, the ratio there, and 1/ν, from U = U* + Σ a_k x^k with x = (T − Tc) L^(1/ν)."""
    rows = rows[(rows["status"] == "ok") & (rows["binder_err"] > 0)]
    degree = min(3, len(rows) - 5)
    if degree < 1 or rows[SIZE].nunique() < 2 or rows["T"].nunique() < 2:
        return None
    size, t, ratio, error = (rows[n].to_numpy(float) for n in (SIZE, "T", "binder", "binder_err"))

    def residuals(p: Array) -> Array:
        return (scaling_form(p, rows, size, t) - ratio) / error

    start = [t.mean(), ratio.mean(), 1, np.ptp(ratio), *[0] * (degree - 1)]
    solution = least_squares(residuals, start)
    return (
        _fit(solution.x, solution.jac, solution.fun)
        if t.min() <= solution.x[0] <= t.max()
        else None
    )


def scaling_form(values: Array, rows: pd.DataFrame, size: Any, t: Array) -> Array:
    """The ratio that a crossing's fitted `values` give. `rows` sets the scale of x."""
    rows = rows[rows["status"] == "ok"]
    x = (t - values[0]) / np.ptp(rows["T"]) * (size / rows[SIZE].max()) ** values[2]
    return values[1] + x * np.polynomial.polynomial.polyval(x, values[3:])


def exponent(rows: pd.DataFrame, column: str) -> Fit | None:
    """z and ln A in τ = A L^z."""
    rows = rows[(rows["status"] == "ok") & (rows[column] > 0)]
    if rows[SIZE].nunique() < 2:
        return None
    size, tau, error = (rows[n].to_numpy(float) for n in (SIZE, column, f"{column}_err"))
    design = np.stack([np.log(size), np.ones(len(size))], axis=1) * (tau / error)[:, None]
    target = np.log(tau) * tau / error
    values = np.linalg.lstsq(design, target)[0]
    return _fit(values, design, design @ values - target)


def _fit(values: Array, jacobian: Array, residuals: Array) -> Fit:
    chi2 = float(residuals @ residuals) / max(len(residuals) - len(values), 1)
    variances = np.diag(np.linalg.pinv(jacobian.T @ jacobian))
    return Fit(values, np.sqrt(np.abs(variances) * max(chi2, 1)), chi2)


def findings(table: pd.DataFrame) -> list[str]:
    """A sentence for each curve of a grid over sizes. Only rows that are `ok` are fitted."""
    if SIZE not in varying_parameters(table):
        return []
    describe = _crossing_text if scans_temperature(table) else _exponent_text
    return [f"{label}: {describe(rows)}" for label, rows in curves(table, SIZE)]


def _crossing_text(rows: pd.DataFrame) -> str:
    fit = crossing(rows)
    if fit is None:
        return "no crossing of Binder ratios was found in this range (a fit needs 6 ok rows)"
    return f"Binder ratios cross at T = {fit.show(0)}, ratio {fit.show(1)}; chi2/dof {fit.chi2:.2g}"


def _exponent_text(rows: pd.DataFrame) -> str:
    slowest, energy = exponent(rows, "tau"), exponent(rows, "tau_energy")
    if slowest is None or energy is None:
        return "too few rows are ok to fit tau ~ L^z"
    sizes = rows[SIZE][rows["status"] == "ok"]
    return (
        f"tau ~ L^z with z = {slowest.show(0)}, for energy {energy.show(0)}; "
        f"L = {sizes.min()} to {sizes.max()}"
    )
