"""`extrapolate`: the averages of a comparison over `slices`, at Δτ = 0."""

import pandas as pd

from bmexplore.errors import InputError
from bmexplore.reporting.curves import scans_slices
from bmexplore.reporting.extrapolation import extrapolation_frame


def extrapolate(table: pd.DataFrame) -> pd.DataFrame:
    """Extrapolate the averages of a quantum model to Δτ = 0, as `compare` does when it prints them.

    Args:
        table: What `compare` returned for several values of `slices`, or some of its rows, or its
            CSV file as pandas reads it. Only rows that are `ok` and undisputed are used.

    Returns:
        A table with a row for each `quantity`, for each algorithm and model that has two such rows.
        It has the `value` at Δτ = 0 and its `value_err`, and the `form`, the `slices` and the
        `chi2_per_dof` of the fit. Trust a value only if its `status` is `ok`, and not `poor-fit`
        or `untested`.

    Raises:
        InputError: If the table is not a comparison over several values of `slices`.
    """
    is_comparison = isinstance(table, pd.DataFrame) and {"n_spins", "tau", "note"} <= set(table)
    if not (is_comparison and scans_slices(table)):
        raise InputError(
            "extrapolate needs the table of a comparison in which a quantum model has several "
            "values of slices"
        )
    # pandas reads an empty note from a file as NaN.
    return extrapolation_frame(table.assign(note=table["note"].astype(object).fillna("")))
