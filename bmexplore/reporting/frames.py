"""Results as DataFrames, with the columns in their documented order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bmexplore.kernels.jit import Array
from bmexplore.sampling.measurement import COLUMNS, TIME_STEP, Measurement
from bmexplore.sampling.observables import is_binned
from bmexplore.sampling.run_result import Run

_COUNT_COLUMNS = ("n_spins", "steps", "burn", "thin", "chains", "seed", "trial")
_TEXT_COLUMNS = ("slowest", "engine", "note")


def measurements_frame(
    measurements: Sequence[Measurement], extra: Mapping[str, Sequence[Any]] | None = None
) -> pd.DataFrame:
    """Return a table with a row for each measurement.

    Its columns are `algorithm`, the model's parameters, the measured columns, and then the `extra`
    columns, each of which has one value for each measurement.
    """
    parameters = list(dict.fromkeys(name for each in measurements for name in each.parameters))
    measured = [name for name in COLUMNS if name not in parameters]
    if TIME_STEP not in parameters and any(each.time_step for each in measurements):
        measured.insert(measured.index("n_spins") + 1, TIME_STEP)
    for name in dict.fromkeys(name for each in measurements for name in each.observed):
        measured.insert(measured.index("tau"), name)
        measured.insert(measured.index("tau"), f"{name}_err")
    rows = [each.as_row() for each in measurements]
    frame = pd.DataFrame(rows, columns=["algorithm", *parameters, *measured])
    for name, values in (extra or {}).items():
        frame[name] = list(values)
    for name in frame.columns.drop(parameters):
        if name in _COUNT_COLUMNS:
            frame[name] = frame[name].astype("Int64")  # whole numbers, of which some may be missing
        elif name in _TEXT_COLUMNS:
            frame[name] = frame[name].astype(str)
    return frame


def parameter_columns(frame: pd.DataFrame) -> list[str]:
    """Return the names of the model's parameters, which stand between `algorithm` and `n_spins`."""
    names = list(frame.columns)
    return [name for name in names[1 : names.index("n_spins")] if name != "model"]


def has_time_step(frame: pd.DataFrame) -> bool:
    """Return whether the table states Δτ, as it does for a model with slices of imaginary time."""
    names = list(frame.columns)
    return names[names.index("n_spins") + 1] == TIME_STEP


def time_step_varies(frame: pd.DataFrame) -> bool:
    """Return whether the rows have several values of Δτ."""
    return has_time_step(frame) and count_values(frame[TIME_STEP]) > 1


def varying_parameters(frame: pd.DataFrame) -> list[str]:
    """Return the parameters that tell rows apart, except beta, which says no more than T."""
    names = [name for name in parameter_columns(frame) if name != "beta"]
    return [name for name in names if count_values(frame[name]) > 1]


def count_values(column: pd.Series) -> int:
    """Return the number of distinct values. A parameter may be a list, which pandas cannot hash."""
    return column.dropna().map(str).nunique()


def observed_columns(frame: pd.DataFrame) -> list[str]:
    """Return the names of the observables that the model or the user has added, before `tau`."""
    names = list(frame.columns)
    between = names[names.index("n_spins") : names.index("tau")]
    return [name for name in between if name not in COLUMNS and f"{name}_err" in between]


def series_frame(run: Run) -> pd.DataFrame:
    """Return a row for each measurement of each chain. `step` counts from the end of burn-in.

    Both chains of a pair show the overlap that they have with each other.
    """

    def column(values: Array) -> Array:
        if len(values) < len(run.spins):
            values = np.repeat(values, 2, axis=0)[: len(run.spins)]
        return values.ravel()

    chain, measurement = np.indices((len(run.spins), run.length))
    columns = {"chain": chain.ravel(), "step": (measurement.ravel() + 1) * run.thin}
    for observable in run.observables.definitions.observables:
        for name in observable.series_names:
            values = run.series[name]
            if values.ndim == 2:
                columns[name] = column(values)
            elif observable.component_name is not None:
                for index, component in enumerate(values):
                    columns[f"{observable.component_name}_{index}"] = component.ravel()
    for observed in run.observables.observed:
        if not is_binned(observed):
            columns[observed.name] = column(run.series[observed.name])
    return pd.DataFrame(columns)
