"""The pictures of a comparison: Binder ratios, τ, extrapolations, and successive states."""

import base64
import io
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.reporting.crossings import RATIO, TC, Crossing, binder_column, find_crossing
from bmexplore.reporting.curves import curves, scans_temperature, size_parameter, slice_curves
from bmexplore.reporting.exponents import EXPONENT, fit_power_law, is_upper_bound
from bmexplore.reporting.extrapolation import Extrapolation, extrapolations, measured_quantities
from bmexplore.reporting.frames import varying_parameters
from bmexplore.reporting.tables import fixed_parameters
from bmexplore.sampling.measurement import TIME_STEP

_MARKERS = "osD^v"
_DASHES = ("-", "--", ":", "-.")
_COLOURS = [f"C{number}" for number in range(10)]
_TAU_PANELS = {"tau": "slowest observable", "tau_energy": "energy"}
_PANELS_PER_ROW = 3


def check_picture_name(path: Path) -> None:
    """Raise InputError unless the file's ending names a kind of picture that can be written."""
    # matplotlib lists pgf too, but that needs LaTeX.
    kinds = [f".{kind}" for kind in FigureCanvasBase.get_supported_filetypes() if kind != "pgf"]
    if path.suffix.lower() not in kinds:
        raise InputError(f"{path}: {unknown('picture type', path.suffix, kinds)}")


def save(draw: Callable[[], Figure], file: Path | IO[bytes]) -> None:
    """Call `draw` under our settings, and write the figure that it returns."""
    # Labels hold users' text, which must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "legend.fontsize": 8}):
        draw().savefig(file, dpi=110)


def embedded(draw: Callable[[], Figure]) -> str:
    """Draw a figure, and return it as a URL that holds the whole picture."""
    picture = io.BytesIO()
    save(draw, picture)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"


def binder_figure(table: pd.DataFrame) -> Figure:
    """Draw the Binder ratio against T for each size, with the fitted crossing if there is one."""
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    size = size_parameter(table)
    column = binder_column(table)
    colours = itertools.cycle(_COLOURS)
    labelled_curves = list(curves(table, size))
    for label, rows in labelled_curves:
        if size is None:
            points(axes, rows.sort_values("T"), "T", column, label=label, color=next(colours))
            continue
        crossing = find_crossing(rows, size)
        for value, of_one_size in rows.groupby(size):
            name = f"{size} = {value}"
            if len(labelled_curves) > 1:
                name = f"{label}, {name}"
            colour = next(colours)
            line = "" if isinstance(crossing, Crossing) else "-"
            points(
                axes, of_one_size.sort_values("T"), "T", column, label=name, color=colour, ls=line
            )
            if isinstance(crossing, Crossing):
                _draw_scaling_form(axes, crossing, of_one_size[size].iloc[0], colour)
        if isinstance(crossing, Crossing):
            fit = crossing.fit
            text = f"crossing: T = {fit.show(TC)}, ratio {fit.show(RATIO)}"
            axes.axvline(fit.values[TC], color="grey", ls=":", label=text)
            axes.axhline(fit.values[RATIO], color="grey", ls=":")
    subject = "order parameter x" if column == "order_binder" else "magnetisation x"
    ratio = "[⟨x⁴⟩]/[⟨x²⟩]²" if "average" in table.attrs else "⟨x⁴⟩/⟨x²⟩²"
    axes.set(xlabel="T", ylabel=f"Binder ratio {ratio} of the {subject}")
    axes.legend()
    _add_title(figure, table)
    return figure


def _draw_scaling_form(axes: Axes, crossing: Crossing, size: float, colour: str) -> None:
    temperatures = np.linspace(crossing.lowest_temperature, crossing.highest_temperature)
    ratios = crossing.form.ratio(crossing.fit.values, size, temperatures)
    axes.plot(temperatures, ratios, color=colour, lw=1)


def tau_figure(table: pd.DataFrame) -> Figure:
    """Draw τ against the size, or else the first parameter that varies, or else the algorithm."""
    size = size_parameter(table)
    varying = varying_parameters(table)
    if size is not None:
        along = size
    elif varying:
        along = varying[0]
    else:
        along = "algorithm"

    figure = Figure((10, 5.2), layout="constrained")
    panels = figure.subplots(1, len(_TAU_PANELS), sharey=True)
    for axes, (column, title) in zip(panels, _TAU_PANELS.items(), strict=True):
        _draw_tau_curves(axes, table, along, column, fit_exponents=size is not None)
        log_scale(axes)
        axes.set(title=title, xlabel=along)
        if size is not None:
            sizes = sorted(table[size].unique())
            axes.set_xscale("log")
            axes.set_xticks(sizes, [str(each) for each in sizes])
            axes.xaxis.set_minor_locator(NullLocator())
        if along == "algorithm":
            axes.tick_params("x", rotation=20)
        else:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), frameon=False)
    panels[0].set_ylabel("τ (sweeps)")
    _add_title(figure, table)
    return figure


def _draw_tau_curves(
    axes: Axes, table: pd.DataFrame, along: str, column: str, fit_exponents: bool
) -> None:
    """Each algorithm has one colour. Its curves differ in their markers and dashes."""
    algorithms = list(table["algorithm"].unique())
    curves_drawn: Counter[str] = Counter()
    for label, rows in _tau_curves(table, along):
        algorithm = rows["algorithm"].iloc[0]
        colour = _COLOURS[algorithms.index(algorithm) % len(_COLOURS)]
        marker = _MARKERS[curves_drawn[algorithm] % len(_MARKERS)]
        line = _DASHES[curves_drawn[algorithm] % len(_DASHES)]
        curves_drawn[algorithm] += 1

        law = fit_power_law(rows, along, column) if fit_exponents else None
        if law is not None and law.fit.is_acceptable:
            ends = [law.smallest_size, law.largest_size]
            axes.plot(ends, [law.tau(end) for end in ends], color=colour, ls=line, lw=1)
            label += f": z = {law.fit.show(EXPONENT)}"
            line = ""  # the fitted line takes the place of a line through the points
        if is_upper_bound(rows, column).any():
            label += " (thinned: some τ are upper bounds)"
        # Names, such as those of files, stay in the order in which the user gave them.
        if pd.api.types.is_numeric_dtype(rows[along]):
            rows = rows.sort_values(along)
        points(axes, rows, along, column, label=label, color=colour, marker=marker, ls=line)


def _tau_curves(table: pd.DataFrame, along: str) -> list[tuple[str, pd.DataFrame]]:
    if not scans_temperature(table):
        return list(curves(table, along))
    by_temperature = []
    for label, rows in curves(table, along):
        for temperature, part in rows.groupby("T"):
            by_temperature.append((f"{label}, T = {temperature:g}", part))
    return by_temperature


def slices_figure(table: pd.DataFrame) -> Figure:
    """Draw each average against Δτ², with its fit and its value at Δτ = 0."""
    labelled_curves = slice_curves(table)
    if not labelled_curves:
        raise InputError("there is nothing to plot, as no quantum model was run at several slices")
    # The rows of an algorithm that does not mix would only hide the differences between the others.
    with_fits = [(label, rows) for label, rows in labelled_curves if extrapolations(rows)]
    names = measured_quantities(table)
    n_rows = math.ceil(len(names) / _PANELS_PER_ROW)
    figure = Figure((11, 0.6 + 2.9 * n_rows), layout="constrained")
    panels = {}
    for number, name in enumerate(names, start=1):
        panels[name] = figure.add_subplot(n_rows, min(len(names), _PANELS_PER_ROW), number)
        panels[name].set(xlabel="Δτ²", title=name)
        panels[name].ticklabel_format(useOffset=False)
    for (label, rows), colour in zip(with_fits or labelled_curves, itertools.cycle(_COLOURS)):
        with_squares = rows.assign(_square=rows[TIME_STEP] ** 2)
        fits = {each.quantity: each for each in extrapolations(rows)}
        for name, axes in panels.items():
            text = label
            if name in fits:
                _draw_extrapolation(axes, fits[name], rows["beta"].iloc[0], colour)
                text += f": {fits[name].fit.show(0)}"
                if fits[name].status != "ok":
                    text += f", {fits[name].status}"
            points(axes, with_squares, "_square", name, label=text, color=colour, ls="")
            axes.legend()
    _add_title(figure, table)
    return figure


def _draw_extrapolation(axes: Axes, found: Extrapolation, beta: float, colour: str) -> None:
    time_steps = np.linspace(0, beta / found.slices[0])
    axes.plot(time_steps**2, found.at(time_steps), color=colour, lw=1)
    axes.errorbar(0, found.fit.values[0], found.fit.errors[0], marker="*", color=colour, capsize=2)


def states_figure(
    table: pd.DataFrame, strips: Sequence[tuple[Array, Sequence[int] | None]], thin: int
) -> Figure:
    """Draw a strip of successive states for each row of the table. Each comes with its values."""
    figure = Figure((10, 0.7 + 1.7 * len(strips)), layout="constrained")
    panels = figure.subplots(len(strips), len(strips[0][0]), squeeze=False)
    rows = table.to_dict("records")
    for row, (strip, values), row_of_panels in zip(rows, strips, panels, strict=True):
        for axes, state in zip(row_of_panels, strip, strict=True):
            if values is None:
                axes.imshow(state, cmap="gray", vmin=-1, vmax=1, interpolation="nearest")
            else:
                draw_values(axes, state, values, with_key=axes is row_of_panels[-1])
            axes.set(xticks=[], yticks=[])
        settings = [f"{name} = {_short(row[name])}" for name in varying_parameters(table)]
        row_of_panels[0].set_ylabel("\n".join([row["algorithm"], *settings]))
    for number, axes in enumerate(panels[0]):
        axes.set_title(f"step {number * thin}", fontsize=10)
    figure.suptitle(fixed_parameters(table))
    return figure


def _short(parameter: object) -> str:
    return f"{parameter:g}" if isinstance(parameter, float) else str(parameter)


def distinct_colours() -> Array:
    """Return twenty colours, of which the first ten are dark and the others light."""
    palette: Array = matplotlib.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    return palette


def draw_values(axes: Axes, state: ArrayLike, values: Sequence[int], with_key: bool = True) -> None:
    """Draw a many-valued state with a colour for each value. `state` holds places in `values`."""
    colours = ListedColormap(distinct_colours()[: len(values)])
    image = axes.imshow(
        state, cmap=colours, vmin=-0.5, vmax=len(values) - 0.5, interpolation="nearest"
    )
    if with_key:
        key = axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.07, 1)))
        key.set_ticks(range(len(values)), labels=[str(value) for value in values])
        key.ax.tick_params(labelsize=8 if len(values) <= 8 else 5, length=0)


def points(axes: Axes, rows: pd.DataFrame, x: str, y: str, marker: str = "o", **style: Any) -> None:
    """Draw the column `y` against `x`, with error bars. A run that is not `ok` is drawn hollow."""
    values = rows[y].to_numpy(float)
    errors = rows[f"{y}_err"].to_numpy(float)
    axes.errorbar(rows[x], values, errors, marker=marker, ms=5, lw=1, capsize=2, **style)
    doubtful = (rows["status"] != "ok").to_numpy()
    axes.plot(
        rows[x][doubtful], values[doubtful], marker, ms=5, mfc="white", mec=style["color"], zorder=3
    )


def log_scale(axes: Axes) -> None:
    """Make the y axis logarithmic, with plain numbers as labels, if it shows any positive value."""

    def minor_label(value: float, position: float) -> str:
        first_digit = f"{value:.0e}"[0]
        return f"{value:g}" if first_digit in "25" else ""

    if axes.dataLim.y1 > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(minor_label)


def _add_title(figure: Figure, table: pd.DataFrame) -> None:
    title = fixed_parameters(table)
    if table["status"].isin(["too-short", "unmixed"]).any():
        title += "   (hollow: status is not ok)"
    figure.suptitle(title)
