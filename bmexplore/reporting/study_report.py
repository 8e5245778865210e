"""A search's result in words, and the files of its folder."""

import base64
import io
import math

import jinja2

from bmexplore.reporting import plots
from bmexplore.reporting.tables import fixed_parameters, readable, to_csv, with_error
from bmexplore.study.files import algorithm_text, written_aside
from bmexplore.study.search import SearchResult
from bmexplore.study.trials import COLUMN

_VERIFIED = {
    "enumeration": "It passed verify against exact enumeration of a small instance.",
    "baselines": "Its means agree with the baselines'; no small instance could be enumerated.",
    "unverified": "It is UNVERIFIED: there is no small instance of it, and no baseline is ok.",
}


def verdict(result: SearchResult) -> list[str]:
    if result.best is None:
        return ["No algorithm came out ok and exact; the notes in the tables say why."]
    column = COLUMN[result.about["objective"]]
    best, *baselines = result.comparison.to_dict("records")
    ratios = []
    for row in baselines:
        if row["status"] == "ok":
            ratio = row[column] / best[column]
            error = math.hypot(*(each[f"{column}_err"] / each[column] for each in (row, best)))
            ratios.append(f"{with_error(ratio, ratio * error)} over {row['algorithm']}")
    gains = [f"Gain in {column}: {', '.join(ratios)}."] * bool(ratios)
    return [
        f"The winner: {result.description}",
        *gains,
        _VERIFIED[result.about["verified"]],
        *_cheaper(result),
    ]


def _cheaper(result: SearchResult) -> list[str]:
    """Sweeps differ in price, so the winner in sweeps need not be the winner on the clock."""
    seconds = result.finalists[result.finalists["status"] == "ok"].set_index("trial")[
        "seconds_per_sample"
    ]
    ratio = seconds[result.about["trial"]] / seconds.min()
    if result.about["objective"] == "seconds" or ratio < 1.5:
        return []
    return [
        f"In CPU time, finalist trial {seconds.idxmin()} is about {ratio:.2g} times faster; "
        "the objective seconds searches for that."
    ]


def write_files(result: SearchResult) -> None:
    """Write those of a folder's files that are missing. Any that a user has edited stay."""
    best = (
        algorithm_text(result.best, result.about | {"description": result.description})
        if result.best
        else ""
    )
    texts = {
        "trials.csv": to_csv(result.trials),
        "finalists.csv": to_csv(result.finalists),
        "comparison.csv": to_csv(result.comparison),
        "best.toml": best,
        "report.html": _page(result, best),
    }
    for name, text in texts.items():
        if text and not (result.folder / name).exists():
            with written_aside(result.folder / name) as file:
                file.write_text(text, encoding="utf-8")


def _page(result: SearchResult, algorithm: str) -> str:
    picture, column = io.BytesIO(), COLUMN[result.about["objective"]]
    plots.save(lambda: plots.history_figure(result.trials, column), picture)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("bmexplore.reporting", "."), autoescape=True
    )
    sizes = [name for name in ("L",) if name in result.finalists]
    return pages.get_template("report.html.jinja").render(
        about=result.about,
        parameters=fixed_parameters(result.trials),
        verdict=verdict(result),
        comparison=readable(result.comparison, []),
        finalists=readable(result.finalists, sizes),
        history=base64.b64encode(picture.getvalue()).decode(),
        algorithm=algorithm,
    )
