"""The curves that a move reports about a run, as a table and as a picture."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure


def frame(curves: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Return a table with a row for each point of each curve."""
    rows = [
        (name, curve.index.name, x, value)
        for name, curve in curves.items()
        for x, value in curve.items()
    ]
    return pd.DataFrame(rows, columns=["curve", "against", "x", "value"])


def figure(curves: Mapping[str, pd.Series]) -> Figure:
    """Draw each curve in a panel of its own."""
    picture = Figure((7, 3 * len(curves)), layout="constrained")
    panels = picture.subplots(len(curves), squeeze=False)[:, 0]
    for axes, (name, curve) in zip(panels, curves.items(), strict=True):
        axes.plot(curve.index, curve.to_numpy(), marker="o", ms=4, lw=1)
        axes.set(xlabel=curve.index.name or "", ylabel=name)
        if (curve >= 0).all():
            axes.set_ylim(bottom=0)
    return picture
