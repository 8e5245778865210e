"""A study's findings for people: the HTML page, a notebook's summary, and plain text."""

import base64
import io
import shlex
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bmexplore.reporting import plots, scaling, study_plots
from bmexplore.reporting.findings import Findings, ratios, verdict
from bmexplore.reporting.tables import drawn, readable, render, with_error, wrapped
from bmexplore.sampling.summary import AVERAGES
from bmexplore.storage.files import algorithm_text

_RECIPE_LINES = 16


def as_text(found: Findings) -> str:
    parts = [render(found.comparison, "table")] if len(found.comparison) else []
    parts.append(wrapped(verdict(found)))
    if found.moves:
        headings = {
            "largest_cluster": "largest/N",
            "mean_cluster": "mean size",
            "acceptance": "accept",
        }
        parts.append(drawn(_diagnostics(found).rename(columns=headings)))
        steps = [line for line in found.recipe if line.startswith((" ", "Variant"))]
        if 0 < len(steps) <= _RECIPE_LINES:
            heading = "What is tied, by the spins at a cell's positions (see best.txt):"
            parts.append(wrapped([heading, *steps]))
    return "\n".join([*parts, wrapped([f"The study is in {found.folder}"])])


def summary(found: Findings) -> str:
    return _template("summary").render(_summary(found))


def page(found: Findings) -> str:
    sizes = [name for name in (scaling.SIZE,) if name in found.finalists]
    has_sizes = scaling.SIZE in found.scaling and found.scaling[scaling.SIZE].nunique() > 1
    ranked = study_plots.importances(found.trials, found.column)
    figures: dict[str, tuple[Any, Callable[[], Figure]]] = {
        "curves": (found.curves, lambda: study_plots.curves_figure(found.curves, found.comparison)),
        "sizes": (has_sizes, lambda: plots.tau_figure(found.scaling)),
        "clusters": (found.picture, lambda: study_plots.clusters_figure(found.picture)),
        "history": (
            len(found.trials),
            lambda: study_plots.history_figure(found.trials, found.column),
        ),
        "importance": (ranked, lambda: study_plots.importance_figure(ranked)),
    }
    return _template("report").render(
        _summary(found),
        about=found.about,
        averages=readable(found.comparison, [])[["algorithm", *AVERAGES]],
        diagnostics=_diagnostics(found) if found.moves else None,
        finalists=readable(found.finalists, sizes).drop(columns=list(AVERAGES)),
        recipe=wrapped(found.recipe),
        algorithm=best_file(found),
        command=_command(found.about),
        pictures={name: _embedded(draw) for name, (wanted, draw) in figures.items() if wanted},
    )


def best_file(found: Findings) -> str:
    about = found.about | {"description": found.description}
    return found.moves and algorithm_text(found.moves, about)


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("bmexplore.reporting", ".")
    return jinja2.Environment(loader=loader, autoescape=True).get_template(f"{name}.html.jinja")


def _summary(found: Findings) -> dict[str, Any]:
    cells = readable(found.comparison, []).drop(columns=list(AVERAGES))
    for name, column in ("CPU time", "seconds_per_sample"), ("sweeps", "tau"):
        if found.moves:
            cells.insert(2, f"speed-up in {name}", ratios(found.comparison, column))
    settings = [
        f"{key} = {value:.7g}" if isinstance(value, float) else f"{key} = {value}"
        for key, value in _parameters(found.about).items()
    ]
    title = f"{found.about['model']}: {', '.join(settings)}"
    return {"title": title, "verdict": verdict(found), "comparison": cells}


def _diagnostics(found: Findings) -> pd.DataFrame:
    frame = found.diagnostics
    cells = readable(frame, [])[["algorithm", "tau", "acceptance", "status"]]
    cells.insert(2, "vs best", ratios(frame, found.column))
    for name in ("mean_cluster", "largest_cluster"):
        cells.insert(3, name, [*map(with_error, frame[name], frame[f"{name}_err"])])
    return cells


def _parameters(about: dict[str, Any]) -> dict[str, Any]:
    """Of T and beta, the one that was given, as far as their digits tell."""
    values = about["parameters"]
    spare = "T" if 1 / values["T"] != values["beta"] else "beta"
    return {key: value for key, value in values.items() if key != spare}


def _command(about: dict[str, Any]) -> str:
    words = ["bmexplore", "search", about["model"]]
    words += [
        word for key, value in _parameters(about).items() for word in ("-p", f"{key}={value}")
    ]
    words += [word for name in about["without"] for word in ("--without", name)]
    words += [word for key in ("objective", "trials", "seed") for word in (f"--{key}", about[key])]
    return shlex.join(map(str, words))


def _embedded(draw: Callable[[], Figure]) -> str:
    plots.save(draw, picture := io.BytesIO())
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
