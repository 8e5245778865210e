"""A study's findings for people: the HTML page, a notebook's summary, and plain text."""

import shlex
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bmexplore.reporting import move_curves, plots, study_plots
from bmexplore.reporting.curves import size_parameter
from bmexplore.reporting.findings import Findings
from bmexplore.reporting.frames import has_time_step, observed_columns
from bmexplore.reporting.numbers import as_text as printable
from bmexplore.reporting.tables import SHORT_HEADINGS, UNITS, drawn, readable, wrapped
from bmexplore.reporting.verdict import next_command, speed_ratios, verdict
from bmexplore.sampling.disputes import DISPUTED
from bmexplore.sampling.measurement import AVERAGES, TIME_STEP
from bmexplore.sampling.notation import with_error
from bmexplore.storage.algorithm_files import algorithm_text
from bmexplore.study.outcome import BEST_LABEL, FASTEST_LABEL, Finalist, Outcome, Winner
from bmexplore.study.repeat_command import with_one_temperature

_TERMINAL_COLUMNS = ["algorithm", "tau", "ns_per_spin", "seconds_per_sample", "status"]


def as_text(found: Findings) -> str:
    """Return the findings as one screen of text for a terminal."""
    parts = []
    if len(found.comparison):
        cells = readable(found.comparison, [])[_TERMINAL_COLUMNS].rename(columns=SHORT_HEADINGS)
        parts.append(wrapped([_title(found), UNITS]) + drawn(cells))
    parts.append(wrapped([*verdict(found), *_notes_to_print(found)]))
    if found.winner is not None:
        ending = wrapped(
            [
                f"The study is in the folder {found.folder}; open report.html there. "
                "To sample the model, run:"
            ]
        )
        ending += "".join(f"  {printable(line)}\n" for line in next_command(found, Path.cwd()))
    else:
        ending = wrapped([f"The study is in the folder {found.folder}"])
    parts.append(ending)
    return "\n".join(parts)


def _notes_to_print(found: Findings) -> list[str]:
    """Return the notes of the answers and of disputed rows. Without an answer, return all notes."""
    notes = []
    for row in found.comparison.to_dict("records"):
        is_answer = row["algorithm"] in (BEST_LABEL, FASTEST_LABEL)
        matters = found.winner is None or is_answer or row["note"].startswith(DISPUTED)
        if row["note"] and matters:
            notes.append(f"Note on {row['algorithm']}: {row['note']}")
    return notes


def summary(found: Findings) -> str:
    """Return the verdict and the comparison as a piece of HTML for a notebook."""
    return _template("summary").render(_summary_values(found))


def page(found: Findings) -> str:
    """Return the study's whole page as HTML, with its pictures embedded."""
    size = size_parameter(pd.concat([found.scaling, found.finalists]))
    size_columns = [size] if size is not None and size in found.finalists else []
    comparison = readable(found.comparison, [])
    averages = _average_columns(found.comparison)
    has_two_answers = found.fastest and found.winner and found.fastest.trial != found.winner.trial
    other_answer = found.fastest if has_two_answers else None
    return _template("report").render(
        _summary_values(found),
        about=found.about,
        has_fastest=found.fastest is not None,
        averages=comparison[["algorithm", *averages]],
        diagnostics=_diagnostics_cells(found) if found.winner else None,
        shows_own_clusters=bool(found.winner and found.diagnostics["mean_cluster"].notna()[0]),
        finalists=_finalists_cells(found, size_columns),
        recipe=recipe_text(found.winner),
        algorithm=answer_file(found, found.winner),
        fastest_recipe=recipe_text(other_answer),
        fastest_algorithm=answer_file(found, other_answer),
        next_command="\n".join(next_command(found, found.folder.absolute())),
        repeat=found.repeat_command,
        command=shlex.join(found.repeat_command.words),
        pictures={name: plots.embedded(draw) for name, draw in _figures(found).items()},
    )


def answer_file(found: Findings, answer: Winner | None) -> str:
    """Return the text of an answer's algorithm file. It is empty if there is no such answer."""
    if answer is None:
        return ""
    origin = {"trial": answer.trial, "verified": answer.verified, "description": answer.description}
    return algorithm_text(answer.moves, found.about | origin)


def finalist_file(found: Findings, finalist: Finalist) -> str:
    """Return the text of a finalist's algorithm file. Only the two answers have been verified."""
    for answer in (found.winner, found.fastest):
        if answer is not None and answer.trial == finalist.trial:
            return answer_file(found, answer)
    origin = {
        "trial": finalist.trial,
        "verified": "unverified",
        "status": finalist.measurement.status,
        "description": finalist.description,
    }
    return algorithm_text(finalist.moves, found.about | origin)


def recipe_text(answer: Winner | None) -> str:
    """Return an answer spelt out, or nothing if there is no such answer."""
    return "" if answer is None else wrapped(answer.recipe)


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("bmexplore.reporting", ".")
    return jinja2.Environment(loader=loader, autoescape=True).get_template(f"{name}.html.jinja")


def _summary_values(found: Findings) -> dict[str, Any]:
    """Return the values that both templates use."""
    cells = _without_averages(found.comparison, [])
    if found.winner is not None:
        cells.insert(2, "speed-up in sweeps", speed_ratios(found.comparison, "tau"))
        fastest_row = 0 if found.fastest is None else 1
        in_cpu_time = speed_ratios(found.comparison, "seconds_per_sample", fastest_row)
        cells.insert(3, "speed-up in CPU time", in_cpu_time)
    return {"title": _title(found), "verdict": verdict(found), "comparison": cells}


def _title(found: Findings) -> str:
    settings = [
        f"{name} = {value:.7g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in with_one_temperature(found.about["parameters"]).items()
    ]
    if has_time_step(found.comparison):
        settings.append(f"{TIME_STEP} = {found.comparison[TIME_STEP].max():.4g}")
    return f"{found.about['model']}: {', '.join(settings)}"


def _finalists_cells(found: Findings, size_columns: list[str]) -> pd.DataFrame:
    cells = _without_averages(found.finalists, size_columns)
    if found.finalists["algorithm_file"].any():
        cells.insert(1, "answer", found.finalists["answer"])
        cells["algorithm file"] = found.finalists["algorithm_file"]
    return cells


def _average_columns(table: pd.DataFrame) -> list[str]:
    return [*AVERAGES, *observed_columns(table)]


def _without_averages(table: pd.DataFrame, parameters: list[str]) -> pd.DataFrame:
    return readable(table, parameters).drop(columns=_average_columns(table))


def _diagnostics_cells(found: Findings) -> pd.DataFrame:
    """Return the table of what each part of the winner contributes, as text."""
    table = found.diagnostics
    readable_cells = readable(table, [])
    cells = readable_cells[["algorithm", "tau"]].copy()
    cells["vs best"] = speed_ratios(table, found.objective_column)
    for name in ("largest_cluster", "mean_cluster"):
        if table[name].notna().any():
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
    if found.trials["tau"].notna().any():
        answers = found.outcome.answers if found.outcome else {}
        marked = {label: answer.trial for label, answer in answers.items()}
        figures["prices"] = partial(study_plots.price_figure, found.trials, marked)
    importances = study_plots.importances(found.trials, column)
    if importances:
        figures["importance"] = partial(study_plots.importance_figure, importances)
    return figures


def _figures_of_outcome(outcome: Outcome) -> dict[str, Callable[[], Figure]]:
    figures: dict[str, Callable[[], Figure]] = {}
    if any(each.curve is not None for each in outcome.comparison):
        figures["curves"] = partial(study_plots.curves_figure, outcome.comparison)
    rows = [each.measurement for each in outcome.comparison]
    if move_curves.any_in(rows):
        figures["move_curves"] = partial(move_curves.figure, rows)
    # Only the winner's rows have pictures. The page shows the one at the largest size that is ok.
    for diagnosis in reversed([*outcome.comparison, *outcome.larger_sizes]):
        n_spins = diagnosis.measurement.n_spins
        if diagnosis.picture is not None and diagnosis.measurement.is_ok and n_spins is not None:
            figures["clusters"] = partial(study_plots.clusters_figure, diagnosis.picture, n_spins)
            break
    return figures
