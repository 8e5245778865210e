"""What a grid shows, in words: where Binder ratios cross, how τ grows, and the limit Δτ = 0."""

import pandas as pd

from bmexplore.reporting.crossings import RATIO, TC, NoCrossing, binder_column, find_crossing
from bmexplore.reporting.curves import curves, scans_temperature, size_parameter, trusted_rows
from bmexplore.reporting.exponents import EXPONENT, fit_power_law, is_upper_bound
from bmexplore.reporting.extrapolation import extrapolation_findings


def findings(table: pd.DataFrame) -> list[str]:
    """Return sentences on each curve of a grid over sizes or slices, and none for other tables."""
    sentences = list(extrapolation_findings(table))
    size = size_parameter(table)
    if size is not None:
        describe = _describe_crossing if scans_temperature(table) else _describe_exponent
        sentences += [f"{label}: {describe(rows, size)}" for label, rows in curves(table, size)]
    return sentences


def _describe_crossing(rows: pd.DataFrame, size: str) -> str:
    crossing = find_crossing(rows, size)
    if isinstance(crossing, NoCrossing):
        text = f"no crossing of Binder ratios was found: {crossing.reason}"
    else:
        fit = crossing.fit
        text = (
            f"Binder ratios cross at T = {fit.show(TC)}, where the ratio is {fit.show(RATIO)} "
            f"(fitted from T = {crossing.lowest_temperature:g} to "
            f"{crossing.highest_temperature:g}, chi2/dof {fit.chi2_per_dof:.2g})"
        )
        if crossing.corrected_fit is not None:
            text += (
                f"; allowing for a correction to scaling in 1/{size}, "
                f"Tc = {crossing.corrected_fit.show(TC)}"
            )
    if binder_column(rows) == "binder":
        text += " (from the column binder, as the stored rows have no order_binder)"
    return text


def _describe_exponent(rows: pd.DataFrame, size: str) -> str:
    slowest = fit_power_law(rows, size, "tau")
    has_upper_bounds = is_upper_bound(trusted_rows(rows), "tau").any()
    if slowest is None and has_upper_bounds:
        return (
            "no exponent is fitted, because the measurements are too far apart to give more than "
            "upper bounds on tau; lower thin"
        )
    if slowest is None:
        return f"too few rows have the status ok to fit tau ~ {size}^z"

    text = f"tau ~ {size}^z with z = {slowest.fit.show(EXPONENT)}"
    energy = fit_power_law(rows, size, "tau_energy")
    if energy is not None:
        text += f" (for the tau of the energy, z = {energy.fit.show(EXPONENT)})"
    text += f", fitted from {size} = {slowest.smallest_size:.10g} to {slowest.largest_size:.10g}"
    if has_upper_bounds:
        text += ", without the rows whose tau is only an upper bound"
    if not slowest.fit.is_acceptable:
        text += f"; but a power law fits badly (chi2/dof {slowest.fit.chi2_per_dof:.2g})"
    return text
