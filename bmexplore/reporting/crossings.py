"""Where the Binder ratios of several sizes cross.

A flexible curve can be fitted to ratios that never cross, and it then returns a meaningless Tc.
So the data must first show a crossing by themselves, and the fit must then describe the data.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import ndtri

from bmexplore.kernels.jit import Array
from bmexplore.reporting.curves import trusted_rows
from bmexplore.reporting.least_squares import Fit, errors_with_shared_samples

#: The probability that noise alone puts some pair of equal ratios significantly in one order.
_FALSE_ORDER = 0.01
_FEWEST_ROWS = 6
_HIGHEST_DEGREE = 3
_FEWEST_SIZES_FOR_CORRECTION = 3
#: The places of the fitted values. The polynomial's coefficients follow these three.
TC, RATIO, INVERSE_NU = 0, 1, 2


@dataclass(frozen=True)
class ScalingForm:
    """U = U* + Σ a_k x^k, with x ∝ (T − Tc) L^(1/ν). The two scales keep x of order one."""

    temperature_scale: float
    size_scale: float

    def ratio(self, values: Array, size: Array | float, temperature: Array) -> Array:
        """Return the Binder ratio that the fitted `values` give at this size and temperature."""
        distance = (temperature - values[TC]) / self.temperature_scale
        x = distance * (size / self.size_scale) ** values[INVERSE_NU]
        coefficients = values[INVERSE_NU + 1 :]
        return values[RATIO] + x * np.polynomial.polynomial.polyval(x, coefficients)


@dataclass(frozen=True)
class Crossing:
    """A fitted crossing, and the range of temperatures that the fit used."""

    fit: Fit
    form: ScalingForm
    lowest_temperature: float
    highest_temperature: float
    #: The same fit with a further term ∝ 1/L, if there are enough sizes and rows for one. It shows
    #: how far corrections to scaling can have moved the crossing.
    corrected_fit: Fit | None = None


@dataclass(frozen=True)
class NoCrossing:
    reason: str


def binder_column(rows: pd.DataFrame) -> str:
    """Return "order_binder", or "binder" if some rows come from a folder that lacks the former."""
    lacks_order_binder = rows["binder"].notna() & rows["order_binder"].isna()
    return "binder" if lacks_order_binder.any() else "order_binder"


def find_crossing(rows: pd.DataFrame, size: str) -> Crossing | NoCrossing:
    """Fit Tc to the rows of one algorithm, whose size is in the column `size`."""
    column = binder_column(rows)
    is_average = "average" in rows.attrs
    rows = trusted_rows(rows)
    points = pd.DataFrame(
        {"size": rows[size], "T": rows["T"], "ratio": rows[column], "error": rows[f"{column}_err"]},
        dtype=float,
    )
    points = points[points["error"] > 0]
    if len(points) < _FEWEST_ROWS or points["size"].nunique() < 2:
        return NoCrossing(
            f"a fit needs {_FEWEST_ROWS} rows, of two or more sizes, that have the status ok and "
            f"are not marked DISPUTED, and there are {len(points)}"
        )
    bracket = _bracket(points)
    if bracket is None:
        return NoCrossing(
            "no two sizes have curves that cross by more than their errors in this range of T"
        )

    # The scaling form holds only near Tc, so the farthest temperatures go until it fits.
    low, high = bracket
    while len(points) >= _FEWEST_ROWS:
        crossing = _fit(points, (low + high) / 2, is_average)
        values = crossing.fit.values
        if crossing.fit.is_acceptable and low <= values[TC] <= high and values[INVERSE_NU] > 0:
            return crossing
        distance_outside = np.maximum(low - points["T"], points["T"] - high)
        if distance_outside.max() <= 0:
            break
        points = points[distance_outside < distance_outside.max()]
    return NoCrossing(
        f"the curves seem to cross between T = {low:g} and {high:g}, but the scaling form does "
        f"not fit them (chi2/dof {crossing.fit.chi2_per_dof:.2g}); use more temperatures in that "
        "range, or larger sizes"
    )


def _bracket(points: pd.DataFrame) -> tuple[float, float] | None:
    """Return temperatures at which two sizes are significantly in opposite orders, or None."""
    curves = [curve.groupby("T").first() for _, curve in points.groupby("size")]
    differences = []
    for smaller, larger in itertools.combinations(curves, 2):
        error = np.sqrt(larger["error"] ** 2 + smaller["error"] ** 2)
        differences.append(((larger["ratio"] - smaller["ratio"]) / error).dropna())
    comparisons = sum(len(each) for each in differences)
    threshold = -ndtri(_FALSE_ORDER / max(comparisons, 1))

    ends = []
    for difference in differences:
        significant = difference[difference.abs() > threshold]
        for (low, below), (high, above) in itertools.pairwise(significant.items()):
            if below * above < 0:
                ends += [low, high]
    return (min(ends), max(ends)) if ends else None


def _fit(points: pd.DataFrame, guess_of_tc: float, is_average: bool) -> Crossing:
    size, temperature, ratio, error = points[["size", "T", "ratio", "error"]].to_numpy().T
    form = ScalingForm(np.ptp(temperature), size.max())

    def residuals(values: Array) -> Array:
        return (form.ratio(values, size, temperature) - ratio) / error

    def corrected_residuals(values: Array) -> Array:
        return residuals(values[:-1]) + values[-1] * (form.size_scale / size) / error

    def solve(function: Callable[[Array], Array], start: list[float]) -> Fit:
        # A trial step of the solver can overflow. It then takes a shorter step.
        with np.errstate(over="ignore", invalid="ignore"):
            solution = least_squares(function, start)
        fit = Fit.at_solution(solution.x, solution.jac, solution.fun)
        if not is_average:
            return fit
        errors = np.maximum(fit.errors, errors_with_shared_samples(solution.jac, size))
        return replace(fit, errors=errors)

    # Tc, U* and ν take three degrees of freedom, and two more are left to judge the fit by.
    degree = min(_HIGHEST_DEGREE, len(points) - 5)
    coefficients = np.zeros(degree)
    coefficients[0] = np.ptp(ratio)
    fit = solve(residuals, [guess_of_tc, ratio.mean(), 1, *coefficients])
    corrected_fit = None
    if len(set(size)) >= _FEWEST_SIZES_FOR_CORRECTION and len(points) > len(fit.values) + 2:
        corrected_fit = solve(corrected_residuals, [*fit.values, 0])
    return Crossing(fit, form, temperature.min(), temperature.max(), corrected_fit)
