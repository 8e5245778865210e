"""The commands. Heavy modules are imported inside them, so that --help answers at once."""

import logging
import os
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bmexplore
from bmexplore.cli import options as o
from bmexplore.errors import InputError, NoWinner

app = typer.Typer(
    help="Find fast, exact Monte Carlo updates for spin models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def search(
    target: o.Target,
    parameter: o.Parameters = None,
    out: Annotated[Path | None, Option(help="The study folder. Default: one in runs/.")] = None,
    trials: Annotated[int | None, Option(help="The study's total of trials. Default: 80.")] = None,
    objective: Annotated[str | None, Option(help="sweeps (the default) or seconds.")] = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Search for the fastest exact update of a model."""
    from bmexplore.reporting.study_report import verdict

    try:
        result = bmexplore.search(
            target,
            _parameters(parameter),
            out=out,
            trials=trials,
            **_common(jobs, seed, plugins, objective=objective),
        )
    except KeyboardInterrupt:
        print("interrupted; the same command continues the study", file=sys.stderr)
        raise
    _show(result.comparison, style, [*verdict(result), f"The study is in {result.folder}"])


@app.command()
def compare(
    target: o.Target,
    parameter: o.Grid = None,
    algorithm: o.Algorithms = None,
    steps: o.Steps = None,
    burn: o.Burn = None,
    thin: o.Thin = None,
    chains: o.Chains = None,
    plot: Annotated[
        Path | None, Option(help="Draw the results to this .png, .pdf or .svg.")
    ] = None,
    plot_kind: Annotated[str | None, Option(help="auto, tau, binder or states.")] = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Measure algorithms (by default the baselines) on a model or a grid of models."""
    given = _common(
        jobs, seed, plugins, steps=steps, burn=burn, thin=thin, chains=chains, plot_kind=plot_kind
    )
    table = bmexplore.compare(target, _parameters(parameter), algorithm or (), plot=plot, **given)
    _show(table, style, table.attrs["findings"])


@app.command()
def sample(
    target: o.Target,
    parameter: o.Parameters = None,
    algorithm: o.Algorithms = None,
    steps: o.Steps = None,
    burn: o.Burn = None,
    thin: o.Thin = None,
    chains: o.Chains = None,
    series: Annotated[Path | None, Option(help="Write the time series to this .csv.")] = None,
    states: Annotated[Path | None, Option(help="Write the states to this .npy.")] = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Run one algorithm and print its averages."""
    import numpy as np

    from bmexplore.study.files import check_new_files, written_aside

    if algorithm and len(algorithm) > 1:
        raise InputError("sample takes one algorithm; compare takes several")
    check_new_files(series, states)
    given = _common(jobs, seed, plugins, steps=steps, burn=burn, thin=thin, chains=chains)
    samples = bmexplore.sample(
        target,
        _parameters(parameter),
        algorithm[0] if algorithm else None,
        states=bool(states),
        **given,
    )
    _show(samples.table, style)
    if series:
        with written_aside(series) as file:
            samples.series.to_csv(file, index=False)
    if states and samples.states is not None:
        with written_aside(states) as file, file.open("wb") as stream:
            np.save(stream, samples.states)


@app.command()
def verify(
    target: Annotated[
        str | None, Argument(metavar="[TARGET]", help="A model's name, or a study file (.toml).")
    ] = None,
    parameter: o.Parameters = None,
    algorithm: o.Algorithms = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Check algorithms (by default all) against exact enumeration of a small instance."""
    given = _common(jobs, seed, plugins)
    table = bmexplore.verify(target, _parameters(parameter), algorithm or (), **given)
    _show(table, style)
    failed = table[table["status"] == "failed"]
    for row in failed.to_dict("records"):
        print(f"{row['algorithm']} failed the {row['check']} check: {row['note']}", file=sys.stderr)
    raise typer.Exit(int(len(failed) > 0))


@app.command("list")
def list_plugins(plugins: o.Plugins = None, style: o.Format = o.Style.table) -> None:
    """List the models, feature sets, update rules and named algorithms."""
    _show(bmexplore.list(plugins=plugins or ()), style)


def _parameters(assignments: list[str] | None) -> dict[str, Any]:
    from bmexplore.study.files import parse_assignments

    values = parse_assignments(assignments or [])
    return {key: text.split(",") if "," in text else text for key, text in values.items()}


def _common(
    jobs: int | None, seed: int | None, plugins: list[Path] | None, **more: Any
) -> dict[str, Any]:
    return {"jobs": jobs, "seed": seed, "plugins": plugins or (), "progress": True, **more}


def _show(table: Any, style: o.Style, sentences: Iterable[str] = ()) -> None:
    """Only the plain table has room for sentences; beside other formats they go to stderr."""
    from bmexplore.reporting.tables import WIDTH, render

    print(render(table, style), end="")
    plain = style == o.Style.table
    text = "\n".join(
        textwrap.fill(each, WIDTH, break_on_hyphens=False, break_long_words=False)
        for each in sentences
    )
    if text:
        print("\n" * plain + text, file=sys.stdout if plain else sys.stderr)
    if not plain and "tau" in table:
        for row in table[table["note"] != ""].to_dict("records"):
            print(f"{row['algorithm']} is {row['status']}: {row['note']}", file=sys.stderr)


def main() -> None:
    log = logging.getLogger("bmexplore")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app(prog_name="bmexplore")
    except Exception as error:
        if os.environ.get("BMEXPLORE_TRACEBACK"):
            raise
        if isinstance(error, InputError | NoWinner | OSError):
            print(f"error: {error}", file=sys.stderr)
        else:
            hint = "set BMEXPLORE_TRACEBACK=1 to see where"
            print(f"internal error: {type(error).__name__}: {error} ({hint})", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
