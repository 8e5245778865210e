"""`extrapolate`: the averages of a comparison over `slices`, at Δτ = 0."""

import pandas as pd

from bmexplore.errors import InputError
from bmexplore.reporting.curves import scans_slices
from bmexplore.reporting.extrapolation import extrapolation_frame


def extrapolate(table: pd.DataFrame) -> pd.DataFrame:
    """Extrapolate the averages of a quantum model to Δτ = 0, as `compare` does when it prints them.

    Args:
        table: The table that `compare` returned for several values of `slices`. You may select
            some of its rows, or read it from its CSV file with pandas. A row is used only if it is
            `ok` and its averages do not disagree with another algorithm's.

    Returns:
        A table with a row for each `quantity` of each algorithm and model that has at least two
        usable rows. The columns `value` and `value_err` give the result at Δτ = 0, and `form`,
        `slices` and `chi2_per_dof` describe the fit. Trust a value only if its `status` is `ok`.
        The other statuses are `poor-fit` and `untested`.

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
