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
    out: Annotated[
        Path | None,
        Option(
            help="The folder for the study, which is the record of this search. Default: a folder "
            "in runs/, named after the arguments."
        ),
    ] = None,
    trials: Annotated[
        int | None,
        Option(
            help="The number of candidate updates to try in all. Raise it to extend a finished "
            "study. Default: enough to try each kind of update once, plus 60."
        ),
    ] = None,
    objective: Annotated[
        str | None,
        Option(
            help="How to choose the answer `best`: sweeps for the lowest tau, or seconds for the "
            "least CPU time per independent sample. Default: sweeps."
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Leave this feature set, update rule or baseline out of the search. Repeat the "
            "option for several. Default: use all that apply.",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            help="Stop a trial that takes more than this many seconds. Default: 120, or one second "
            "per 100 spins if that is more."
        ),
    ] = None,
    storage: options.Storage = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Search for the fastest exact update of a model.

    The search tries many candidate updates, in one trial each, and gives two answers. `best` has
    the lowest autocorrelation time tau, and `fastest` needs the least CPU time per independent
    sample. Both are checked for exactness, and are compared with the baselines: the standard
    algorithms, such as Metropolis and Wolff.

    The answers are saved as best.toml and fastest.toml, beside a report.html. If the search is
    interrupted, the same command continues it.

    \b
    Example:
      bmexplore search plaquette-ising -p L=16 -p K=0.2 --out runs/plaquette
    """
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
        sentences = [*verdict(result._found), f"The study is in the folder {result.folder}"]
        print_table(result.comparison, style, sentences)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that a search wrote.")],
    storage: options.Storage = None,
) -> None:
    """Write the report.html of a search again.

    The command also restores any missing tables and algorithm files. It runs nothing, and needs
    neither the model nor its plugins.

    \b
    Example:
      bmexplore report runs/plaquette
    """
    page = bmexplore.report(folder, storage=storage)
    print(f"wrote {page}")
