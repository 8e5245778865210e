"""Rows as DataFrames, with the columns in their documented order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bmexplore.sampling.measurement import COLUMNS as MEASURED_COLUMNS
from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.runs import Run

_COUNTS = ("n_spins", "steps", "burn", "thin", "chains", "seed", "trial")
_TEXT = ("slowest", "note")


def measurements_frame(
    measurements: Sequence[Measurement], extra: Mapping[str, Sequence[Any]] | None = None
) -> pd.DataFrame:
    """Return a table with a row for each measurement.

    Its columns are `algorithm`, the model's parameters, the measured columns, and then the `extra`
    columns, each of which has one value for each measurement.
    """
    parameters = {name: None for each in measurements for name in each.parameters}
    measured = [name for name in MEASURED_COLUMNS if name not in parameters]
    rows = [each.as_row() for each in measurements]
    frame = pd.DataFrame(rows, columns=["algorithm", *parameters, *measured])
    for name, values in (extra or {}).items():
        frame[name] = list(values)
    for name in frame.columns.drop(list(parameters)):
        if name in _COUNTS:
            frame[name] = frame[name].astype("Int64")  # whole numbers, of which some may be missing
        elif name in _TEXT:
            frame[name] = frame[name].astype(str)
    return frame


def parameter_columns(frame: pd.DataFrame) -> list[str]:
    names = list(frame.columns)
    return [name for name in names[1 : names.index("n_spins")] if name != "model"]


def series_frame(run: Run) -> pd.DataFrame:
    """`step` counts from the end of burn-in."""
    chain, measurement = np.indices(run.series["energy"].shape).reshape(2, -1)
    columns = {"chain": chain, "step": (measurement + 1) * run.thin}
    columns |= {name: run.series[name].ravel() for name in ("energy", "magnetization", "order")}
    columns |= {f"pair_{index}": pair.ravel() for index, pair in enumerate(run.series["pairs"])}
    return pd.DataFrame(columns)
