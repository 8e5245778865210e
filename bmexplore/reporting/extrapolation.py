"""Extrapolating the averages of a grid over `slices` to Δτ = 0.

The error of a Trotter product is even in Δτ (Suzuki, 1985), so the fits are polynomials in Δτ².
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.polynomial import polynomial

from bmexplore.kernels.jit import Array
from bmexplore.reporting.curves import SLICES, slice_curves, trusted_rows
from bmexplore.reporting.frames import observed_columns, parameter_columns
from bmexplore.reporting.least_squares import Fit, errors_with_shared_samples
from bmexplore.sampling.measurement import AVERAGES, TIME_STEP

#: With this many values of Δτ, a fit can have a term in Δτ⁴ and still be judged by its χ².
_FEWEST_FOR_QUARTIC = 4
_FORMS = {1: "a + b dtau^2", 2: "a + b dtau^2 + c dtau^4"}


@dataclass(frozen=True)
class Extrapolation:
    """The fit of one quantity. Its first value is the quantity at Δτ = 0."""

    quantity: str
    fit: Fit
    #: The Trotter numbers of the rows that the fit used, in rising order.
    slices: list[int]

    @property
    def form(self) -> str:
        return _FORMS[len(self.fit.values) - 1]

    @property
    def status(self) -> Literal["ok", "untested", "poor-fit"]:
        """A line through two points is `untested`, since nothing shows whether it is right."""
        if len(self.slices) <= len(self.fit.values):
            return "untested"
        return "ok" if self.fit.is_acceptable else "poor-fit"

    def at(self, time_steps: Array) -> Array:
        """Return the fitted quantity at these values of Δτ."""
        return polynomial.polyval(time_steps**2, self.fit.values)


def measured_quantities(rows: pd.DataFrame) -> list[str]:
    """Return the names of the averages and observables that are numbers, and are not empty."""
    names = [name for name in AVERAGES if name not in parameter_columns(rows)]
    names += observed_columns(rows)
    return [name for name in names if rows[name].dtype.kind == "f" and rows[name].notna().any()]


def extrapolations(rows: pd.DataFrame) -> list[Extrapolation]:
    """Fit each quantity of rows that differ only in `slices`. Only trusted rows count."""
    rows = trusted_rows(rows)
    if rows[SLICES].nunique() < 2:
        return []
    # To drop only the rows without an error, such as those that never saw a rare excitation, would
    # bias the others.
    names = [name for name in measured_quantities(rows) if (rows[f"{name}_err"] > 0).all()]
    return [_extrapolate(rows, name) for name in names]


def _extrapolate(rows: pd.DataFrame, name: str) -> Extrapolation:
    """The form holds only for a small Δτ, so the coarsest rows go until it fits."""
    while True:
        slices = sorted(rows[SLICES].unique().tolist())
        fit = _fit(rows, name, degree=2 if len(slices) >= _FEWEST_FOR_QUARTIC else 1)
        if fit.is_acceptable or len(slices) <= _FEWEST_FOR_QUARTIC:
            break
        rows = rows[rows[SLICES] > slices[0]]
    if len(slices) > len(fit.values):
        # A term that the form lacks can shift the result by more than χ² shows. So the error is at
        # least the shift that one more term makes.
        shift = _fit(rows, name, degree=len(fit.values)).values[0] - fit.values[0]
        fit = replace(fit, errors=np.append(max(fit.errors[0], abs(shift)), fit.errors[1:]))
    return Extrapolation(name, fit, slices)


def _fit(rows: pd.DataFrame, name: str, degree: int) -> Fit:
    time_steps, values, errors = rows[[TIME_STEP, name, f"{name}_err"]].to_numpy(float).T
    # In units of the largest Δτ², the columns of the design are of one size.
    unit = time_steps.max() ** 2
    design = polynomial.polyvander(time_steps**2 / unit, degree) / errors[:, None]
    target = values / errors
    coefficients = np.linalg.lstsq(design, target)[0]
    fit = Fit.at_solution(coefficients, design, design @ coefficients - target)
    fit_errors = fit.errors
    if "average" in rows.attrs:
        fit_errors = np.maximum(fit_errors, errors_with_shared_samples(design, np.ones(len(rows))))
    units = unit ** np.arange(degree + 1)
    return replace(fit, values=coefficients / units, errors=fit_errors / units)


def extrapolation_frame(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each quantity that could be extrapolated, for each algorithm and model."""
    keys = ["algorithm", *(name for name in parameter_columns(table) if name != SLICES)]
    records: list[list[Any]] = []
    for _, rows in slice_curves(table):
        for each in extrapolations(rows):
            fit = each.fit
            chi2_per_dof = np.nan if each.status == "untested" else fit.chi2_per_dof
            result = [each.quantity, fit.values[0], fit.errors[0], chi2_per_dof, each.status]
            records.append([*rows[keys].iloc[0], *result, each.form, _listed(each.slices)])
    results = ["quantity", "value", "value_err", "chi2_per_dof", "status", "form", SLICES]
    return pd.DataFrame(records, columns=[*keys, *results])


def extrapolation_findings(table: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each algorithm and model, and then an indented line for each result."""
    for label, rows in slice_curves(table):
        trusted = trusted_rows(rows)
        found = extrapolations(rows)
        if not found:
            yield (
                f"{label}: too few rows can be trusted to extrapolate to dtau = 0; a row needs "
                "the status ok, and must not be marked DISPUTED"
            )
            continue
        slices = sorted(trusted[SLICES].unique().tolist())
        text = f"{label}: at dtau = 0, from a fit of {found[0].form} to slices = {_listed(slices)}"
        if len(trusted) < len(rows):
            text += ", without the rows that are not ok or are disputed"
        yield f"{text}:"
        for each in found:
            yield f"  {each.quantity} = {each.fit.show(0)}; {_goodness(each, slices)}"
        fitted = [each.quantity for each in found]
        if lacking := [name for name in measured_quantities(trusted) if name not in fitted]:
            yield f"  not extrapolated, as some rows have no error: {', '.join(lacking)}"


def _goodness(found: Extrapolation, all_slices: list[int]) -> str:
    if found.status == "untested":
        return "two points cannot test the fit, so add a third value of slices"
    text = f"chi2/dof {found.fit.chi2_per_dof:.2g}"
    if found.slices != all_slices:
        text += f" for slices of {found.slices[0]} or more"
    if found.status == "poor-fit":
        text += ": the fit is poor, so do not trust this value; use more slices"
    return text


def _listed(slices: list[int]) -> str:
    return ", ".join(str(count) for count in slices)
