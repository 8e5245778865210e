"""The curves that moves report about their runs, as a table and as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bmexplore.reporting import plots
from bmexplore.reporting.frames import measurements_frame, varying_parameters
from bmexplore.reporting.numbers import as_text
from bmexplore.reporting.tables import to_csv
from bmexplore.sampling.measurement import Measurement, MoveCurve
from bmexplore.storage.writing import write_text, written_aside

#: There are no more colours than this, so a legend of more rows would not tell them apart.
_MOST_IN_LEGEND = 10


def any_in(rows: Sequence[Measurement]) -> bool:
    """Return whether the move of any row has reported a curve."""
    return any(row.curves for row in rows)


def write_files(folder: Path, rows: Sequence[Measurement]) -> None:
    """Write diagnostics.csv and diagnostics.png, if there are any curves."""
    if any_in(rows):
        write_text(folder / "diagnostics.csv", to_csv(frame(rows)))
        with written_aside(folder / "diagnostics.png") as temporary:
            plots.save(lambda: figure(rows), temporary)


def frame(rows: Sequence[Measurement]) -> pd.DataFrame:
    """Return a table with a line for each point. Among several rows, `row` says whose it is."""
    points = [
        (number, name, curve.against, x, value)
        for number, row in enumerate(rows)
        for name, curve in row.curves.items()
        for x, value in zip(curve.x, curve.values, strict=True)
    ]
    table = pd.DataFrame(points, columns=["row", "curve", "against", "x", "value"])
    return table if len(rows) > 1 else table.drop(columns="row")


def figure(rows: Sequence[Measurement]) -> Figure:
    """Draw a panel for each name of a curve, with one colour for each row that has any."""
    labelled = _labelled_curves(rows)
    names = list(dict.fromkeys(name for _, curves in labelled for name in curves))
    picture = Figure((7, 3 * len(names)), layout="constrained")
    panels = picture.subplots(len(names), squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        for number, (label, curves) in enumerate(labelled):
            if curve := curves.get(name):
                # Things that are only numbered, such as replicas, have no order to draw a line in.
                line = "-" if any(isinstance(x, float) for x in curve.x) else ""
                values = np.array(curve.values, float)
                axes.plot(curve.x, values, f"o{line}", color=f"C{number}", ms=4, lw=1, label=label)
                axes.set(xlabel=curve.against, ylabel=name)
        if axes.dataLim.y0 >= 0:
            axes.set_ylim(0, 1.1 * axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1)
    if len(labelled) <= _MOST_IN_LEGEND:
        panels[0].legend()
    return picture


def _labelled_curves(rows: Sequence[Measurement]) -> list[tuple[str, Mapping[str, MoveCurve]]]:
    varying = varying_parameters(measurements_frame(rows))
    labelled = []
    for row in rows:
        if row.curves:
            settings = [f"{name} = {as_text(row.parameters.get(name))}" for name in varying]
            doubt = "" if row.is_ok else f" ({row.status})"
            labelled.append((", ".join([row.algorithm, *settings]) + doubt, row.curves))
    return labelled
