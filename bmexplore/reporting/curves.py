"""Sorting the rows of a comparison into curves, for fits and plots."""

from collections.abc import Iterator

import pandas as pd

from bmexplore.reporting.frames import has_time_step, parameter_columns, varying_parameters
from bmexplore.sampling.disputes import DISPUTED

#: The parameter that holds the Trotter number, in a table that states Δτ.
SLICES = "slices"


def size_parameter(table: pd.DataFrame) -> str | None:
    """Return the parameter that sets the size in this table, or None if the size does not vary.

    That is the first numeric parameter, whatever its name, that changes the number of spins while
    the other parameters stay the same. Of a quantum model, the spins of one slice count.
    """
    candidates = [name for name in varying_parameters(table) if name != "T"]
    if _has_slices(table):
        candidates = [name for name in candidates if name != SLICES]
        table = table.assign(n_spins=table["n_spins"] / table[SLICES])
    for name in candidates:
        if not pd.api.types.is_numeric_dtype(table[name]):
            continue
        others = [other for other in candidates if other != name]
        groups = [rows for _, rows in table.groupby(_as_text(table, others))] if others else [table]
        if any(rows["n_spins"].nunique() > 1 for rows in groups):
            return name
    # A model's `larger` may change several parameters at once, such as the lengths of two sides.
    for name in candidates:
        if pd.api.types.is_numeric_dtype(table[name]):
            sizes = table.groupby(name)["n_spins"]
            if sizes.nunique().max() == 1 and sizes.first().nunique() > 1:
                return name
    return None


def _as_text(table: pd.DataFrame, names: list[str]) -> list[pd.Series]:
    """Return columns to group by. A parameter may be a list, which pandas cannot hash."""
    return [table[name].map(str) for name in names]


def scans_temperature(table: pd.DataFrame) -> bool:
    """Return whether several sizes were each run at several temperatures, all else being equal."""
    size = size_parameter(table)
    if size is None:
        return False
    at_one_size = [rows for _, curve in curves(table, size) for _, rows in curve.groupby(size)]
    return any(rows["T"].nunique() > 1 for rows in at_one_size)


def curves(table: pd.DataFrame, axis: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each set of rows that differ only in the parameter `axis` and in T, with a label."""
    keys = [name for name in varying_parameters(table) if name not in (axis, "T")]
    if _has_slices(table) and not scans_slices(table):
        # The default of `slices` follows the other parameters, and keeps Δτ about the same.
        keys = [name for name in keys if name != SLICES]
    return _labelled_groups(table, keys)


def _has_slices(table: pd.DataFrame) -> bool:
    return has_time_step(table) and SLICES in parameter_columns(table)


def scans_slices(table: pd.DataFrame) -> bool:
    """Return whether a quantum model has several values of `slices`, all else being equal."""
    return len(slice_curves(table)) > 0


def slice_curves(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return each set of two or more rows that differ only in `slices`, with a label."""
    if not _has_slices(table):
        return []
    keys = [name for name in varying_parameters(table) if name != SLICES]
    groups = _labelled_groups(table, keys)
    return [(label, rows) for label, rows in groups if rows[SLICES].nunique() > 1]


def _labelled_groups(table: pd.DataFrame, keys: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the rows of each algorithm at each combination of the values of these parameters."""
    measured = table[table["status"] != "not-applicable"]
    for (algorithm, *values), rows in measured.groupby(
        _as_text(measured, ["algorithm", *keys]), sort=False
    ):
        settings = [f"{key} = {value}" for key, value in zip(keys, values, strict=True)]
        yield ", ".join([str(algorithm), *settings]), rows


def trusted_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that a fit may use: those that are `ok` and that no other row disputes."""
    return rows[(rows["status"] == "ok") & ~rows["note"].str.startswith(DISPUTED)]
