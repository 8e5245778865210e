"""The commands `search` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table, resumable


def search(
    target: options.Target,
    parameter: options.Parameters = None,
    out: Annotated[Path | None, Option(help="The study folder. Default: one in runs/.")] = None,
    trials: Annotated[
        int | None, Option(help="The study's total of trials. Default: its scan, and 60 more.")
    ] = None,
    objective: Annotated[
        str | None, Option(help="What the answer best minimises: sweeps (the default) or seconds.")
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="NAME", help="Leave out a feature set, rule or baseline.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(help="Seconds until a trial counts as hung. Default: 120 or more."),
    ] = None,
    storage: options.Storage = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Search for the fastest exact update of a model."""
    from bmexplore.reporting.verdict import verdict

    with resumable("study"):
        result = bmexplore.search(
            target,
            options.parameter_values(parameter),
            out=out,
            trials=trials,
            objective=objective,  # type: ignore[arg-type]  # The function checks the text.
            without=without,
            timeout=timeout,
            storage=storage,
            scheduler=scheduler,
            jobs=jobs,
            seed=seed,
            plugins=plugins or (),
            progress=True,
        )
    if style == options.Style.table:
        print(result, end="")
    else:
        sentences = [*verdict(result._found), f"The study is in {result.folder}"]
        print_table(result.comparison, style, sentences)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's folder.")],
    storage: options.Storage = None,
) -> None:
    """Write a study's report.html anew."""
    page = bmexplore.report(folder, storage=storage)
    print(f"wrote {page}")
