"""A study's findings for people: the HTML page, a notebook's summary, and plain text."""

import base64
import io
import shlex
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bmexplore.reporting import plots, study_plots
from bmexplore.reporting.curves import size_parameter
from bmexplore.reporting.findings import Findings, speed_ratios, verdict
from bmexplore.reporting.numbers import with_error
from bmexplore.reporting.tables import drawn, readable, render, wrapped
from bmexplore.sampling.measurement import AVERAGES
from bmexplore.storage.algorithm_files import algorithm_text
from bmexplore.study.outcome import Outcome
from bmexplore.study.repeat_command import with_one_temperature

#: The plain text shows the winner's ties only if they take at most this many lines.
_MOST_LINES_OF_TIES = 16
_SHORT_HEADINGS = {
    "largest_cluster": "largest/N",
    "mean_cluster": "mean size",
    "acceptance": "accept",
}


def as_text(found: Findings) -> str:
    """Return the findings as text for a terminal."""
    parts = []
    if len(found.comparison):
        parts.append(render(found.comparison, "table"))
    parts.append(wrapped(verdict(found)))
    if found.winner is not None:
        parts.append(drawn(_diagnostics_cells(found).rename(columns=_SHORT_HEADINGS)))
        ties = [line for line in found.winner.recipe if line.startswith((" ", "Variant"))]
        if 0 < len(ties) <= _MOST_LINES_OF_TIES:
            heading = "What is tied, by the spins at a cell's positions (see best.txt):"
            parts.append(wrapped([heading, *ties]))
    parts.append(wrapped([f"The study is in {found.folder}"]))
    return "\n".join(parts)


def summary(found: Findings) -> str:
    """Return the verdict and the comparison as a piece of HTML for a notebook."""
    return _template("summary").render(_summary_values(found))


def page(found: Findings) -> str:
    """Return the study's whole page as HTML, with its pictures embedded."""
    size = size_parameter(pd.concat([found.scaling, found.finalists]))
    size_columns = [size] if size is not None and size in found.finalists else []
    comparison = readable(found.comparison, [])
    averages = [name for name in AVERAGES if name in comparison]
    return _template("report").render(
        _summary_values(found),
        about=found.about,
        averages=comparison[["algorithm", *averages]],
        diagnostics=_diagnostics_cells(found) if found.winner else None,
        finalists=_without_averages(readable(found.finalists, size_columns)),
        recipe=wrapped(found.winner.recipe) if found.winner else "",
        algorithm=best_file(found),
        repeat=found.repeat_command,
        command=shlex.join(found.repeat_command.words),
        pictures={name: _embedded(draw) for name, draw in _figures(found).items()},
    )


def best_file(found: Findings) -> str:
    """Return the text of the winner's algorithm file. It is empty if there is no winner."""
    if found.winner is None:
        return ""
    about = found.about | {"description": found.winner.description}
    return algorithm_text(found.winner.moves, about)


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("bmexplore.reporting", ".")
    return jinja2.Environment(loader=loader, autoescape=True).get_template(f"{name}.html.jinja")


def _summary_values(found: Findings) -> dict[str, Any]:
    """Return the values that both templates use."""
    cells = _without_averages(readable(found.comparison, []))
    if found.winner is not None:
        cells.insert(2, "speed-up in sweeps", speed_ratios(found.comparison, "tau"))
        in_cpu_time = speed_ratios(found.comparison, "seconds_per_sample")
        cells.insert(3, "speed-up in CPU time", in_cpu_time)
    settings = [
        f"{name} = {value:.7g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in with_one_temperature(found.about["parameters"]).items()
    ]
    title = f"{found.about['model']}: {', '.join(settings)}"
    return {"title": title, "verdict": verdict(found), "comparison": cells}


def _without_averages(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.drop(columns=[name for name in AVERAGES if name in cells])


def _diagnostics_cells(found: Findings) -> pd.DataFrame:
    """Return the table of what each part of the winner contributes, as text."""
    table = found.diagnostics
    readable_cells = readable(table, [])
    cells = readable_cells[["algorithm", "tau"]].copy()
    cells["vs best"] = speed_ratios(table, found.objective_column)
    for name in ("largest_cluster", "mean_cluster"):
        pairs = zip(table[name], table[f"{name}_err"], strict=True)
        cells[name] = [with_error(value, error) for value, error in pairs]
    return cells.join(readable_cells[["acceptance", "status"]])


def _figures(found: Findings) -> dict[str, Callable[[], Figure]]:
    """Return a function that draws each figure for which the study has data, by its name."""
    figures = _figures_of_outcome(found.outcome) if found.outcome else {}
    by_size = found.scaling
    if size_parameter(by_size) is not None:
        figures["sizes"] = partial(plots.tau_figure, by_size)
    column = found.objective_column
    if len(found.trials):
        figures["history"] = partial(study_plots.history_figure, found.trials, column)
    importances = study_plots.importances(found.trials, column)
    if importances:
        figures["importance"] = partial(study_plots.importance_figure, importances)
    return figures


def _figures_of_outcome(outcome: Outcome) -> dict[str, Callable[[], Figure]]:
    figures: dict[str, Callable[[], Figure]] = {}
    if any(each.curve is not None for each in outcome.comparison):
        figures["curves"] = partial(study_plots.curves_figure, outcome.comparison)
    # Only the winner's rows have pictures. The page shows the one at the largest size that is ok.
    for diagnosis in reversed([*outcome.comparison, *outcome.larger_sizes]):
        n_spins = diagnosis.measurement.n_spins
        if diagnosis.picture is not None and diagnosis.measurement.is_ok and n_spins is not None:
            figures["clusters"] = partial(study_plots.clusters_figure, diagnosis.picture, n_spins)
            break
    return figures


def _embedded(draw: Callable[[], Figure]) -> str:
    """Draw a figure, and return it as a URL that holds the whole picture."""
    picture = io.BytesIO()
    plots.save(draw, picture)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
