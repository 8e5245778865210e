"""Pictures of tables."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.reporting import scaling
from bmexplore.reporting.scaling import SIZE
from bmexplore.reporting.tables import fixed_parameters, varying_parameters

_MARKERS, _DASHES = "osD^v", ("-", "--", ":", "-.")


def check_picture_name(path: Path) -> None:
    kinds = [f".{kind}" for kind in FigureCanvasBase.get_supported_filetypes() if kind != "pgf"]
    if path.suffix.lower() not in kinds:
        raise InputError(f"{path}: {unknown('picture type', path.suffix, kinds)}")


def save(draw: Callable[[], Figure], file: Path | IO[bytes]) -> None:
    # Labels hold users' text, which must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "legend.fontsize": 8}):
        draw().savefig(file, dpi=110)


def binder_figure(table: pd.DataFrame) -> Figure:
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    groups = list(scaling.curves(table, SIZE))
    colours = (f"C{number % 10}" for number in itertools.count())
    for label, rows in groups:
        sizes: Any = rows.groupby(SIZE) if SIZE in rows else [(None, rows)]
        fit = scaling.crossing(rows) if SIZE in rows else None
        for size, part in sizes:
            name = ", ".join([label] * (len(groups) > 1 or not size) + [f"L = {size}"] * bool(size))
            style: dict[str, Any] = {"color": next(colours), "ls": "" if fit else "-"}
            points(axes, part.sort_values("T"), "T", "binder", label=name, **style)
            if fit:
                t = np.linspace(part["T"].min(), part["T"].max())
                axes.plot(t, scaling.scaling_form(fit.values, rows, size, t), style["color"], lw=1)
        if fit:
            text = f"crossing: T = {fit.show(0)}, ratio {fit.show(1)}"
            axes.axvline(fit.values[0], color="grey", ls=":", label=text)
            axes.axhline(fit.values[1], color="grey", ls=":")
    axes.set(xlabel="T", ylabel="Binder ratio ⟨m⁴⟩/⟨m²⟩²")
    axes.legend()
    return _titled(figure, table)


def tau_figure(table: pd.DataFrame) -> Figure:
    """τ against the size, or else the first parameter that varies, or else the algorithm."""
    varying = varying_parameters(table)
    along = SIZE if SIZE in varying else next(iter(varying), "algorithm")
    figure = Figure((10, 5.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    algorithms = list(table["algorithm"].unique())
    for axes, column, title in zip(
        panels, ("tau", "tau_energy"), ("slowest observable", "energy"), strict=True
    ):
        seen: list[str] = []
        for label, rows in _tau_curves(table, along):
            algorithm = rows["algorithm"].iloc[0]
            turn = seen.count(algorithm)
            seen.append(algorithm)
            colour, dashes = f"C{algorithms.index(algorithm) % 10}", _DASHES[turn % len(_DASHES)]
            fit = scaling.exponent(rows, column) if along == SIZE else None
            if fit:
                ends = rows[SIZE][rows["status"] == "ok"].agg(["min", "max"]).to_numpy(float)
                axes.plot(
                    ends,
                    np.exp(fit.values[1]) * ends ** fit.values[0],
                    color=colour,
                    ls=dashes,
                    lw=1,
                )
                label += f": z = {fit.show(0)}"
            style = {
                "color": colour,
                "marker": _MARKERS[turn % len(_MARKERS)],
                "ls": "" if fit else dashes,
            }
            points(axes, rows.sort_values(along), along, column, label=label, **style)
        log_scale(axes)
        axes.set(title=title, xlabel=along)
        if along == SIZE:
            sizes = sorted(table[SIZE].unique())
            axes.set_xscale("log")
            axes.set_xticks(sizes, map(str, sizes))
            axes.xaxis.set_minor_locator(NullLocator())
        if along == "algorithm":
            axes.tick_params("x", rotation=20)
        else:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), frameon=False)
    panels[0].set_ylabel("τ (sweeps)")
    return _titled(figure, table)


def _tau_curves(table: pd.DataFrame, along: str) -> list[tuple[str, pd.DataFrame]]:
    curves = list(scaling.curves(table, along))
    if along == SIZE and scaling.scans_temperature(table):
        return [
            (f"{label}, T = {t:g}", part) for label, rows in curves for t, part in rows.groupby("T")
        ]
    return curves


def states_figure(table: pd.DataFrame, strips: Sequence[Array], thin: int) -> Figure:
    """One strip of successive states for each row of the table."""
    figure = Figure((10, 0.7 + 1.7 * len(strips)), layout="constrained")
    panels = figure.subplots(len(strips), len(strips[0]), squeeze=False)
    for row, strip, line in zip(table.to_dict("records"), strips, panels, strict=True):
        for axes, state in zip(line, strip, strict=True):
            axes.imshow(state, cmap="gray", vmin=-1, vmax=1, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
        settings = [f"{name} = {row[name]}" for name in varying_parameters(table)]
        line[0].set_ylabel("\n".join([row["algorithm"], *settings]))
    for number, axes in enumerate(panels[0]):
        axes.set_title(f"step {number * thin}", fontsize=10)
    figure.suptitle(fixed_parameters(table))
    return figure


def points(axes: Axes, rows: pd.DataFrame, x: str, y: str, marker: str = "o", **style: Any) -> None:
    """Points with error bars; hollow where the run is not `ok`."""
    values, errors = (rows[name].to_numpy(float) for name in (y, f"{y}_err"))
    axes.errorbar(rows[x], values, errors, marker=marker, ms=5, lw=1, capsize=2, **style)
    doubtful = (rows["status"] != "ok").to_numpy()
    axes.plot(
        rows[x][doubtful], values[doubtful], marker, ms=5, mfc="white", mec=style["color"], zorder=3
    )


def log_scale(axes: Axes) -> None:
    if axes.dataLim.y1 > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:.0e}"[0] in "25" else "")


def _titled(figure: Figure, table: pd.DataFrame) -> Figure:
    hollow = table["status"].isin(["too-short", "unmixed"]).any()
    figure.suptitle(fixed_parameters(table) + "   (hollow: status is not ok)" * bool(hollow))
    return figure
