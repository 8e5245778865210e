"""Sorting the rows of a comparison into curves, for fits and plots."""

from collections.abc import Iterator

import pandas as pd

from bmexplore.reporting.frames import varying_parameters
from bmexplore.sampling.disputes import DISPUTED


def size_parameter(table: pd.DataFrame) -> str | None:
    """Return the parameter that sets the size in this table, or None if the size does not vary.

    That is the first numeric parameter, whatever its name, that changes the number of spins while
    the other parameters stay the same.
    """
    candidates = [name for name in varying_parameters(table) if name != "T"]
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
    measured = table[table["status"] != "not-applicable"]
    for (algorithm, *values), rows in measured.groupby(
        _as_text(measured, ["algorithm", *keys]), sort=False
    ):
        settings = [f"{key} = {value}" for key, value in zip(keys, values, strict=True)]
        yield ", ".join([str(algorithm), *settings]), rows


def trusted_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that a fit may use: those that are `ok` and that no other row disputes."""
    return rows[(rows["status"] == "ok") & ~rows["note"].str.startswith(DISPUTED)]
