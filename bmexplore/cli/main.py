"""The commands. Heavy modules are imported inside them, so that --help answers at once."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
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
    context_settings={"max_content_width": 100},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def search(
    target: o.Target,
    parameter: o.Parameters = None,
    out: Annotated[Path | None, Option(help="The study folder. Default: one in runs/.")] = None,
    trials: Annotated[
        int | None, Option(help="The study's total of trials. Default: its scan, and 60 more.")
    ] = None,
    objective: Annotated[str | None, Option(help="sweeps (the default) or seconds.")] = None,
    without: Annotated[
        list[str] | None, Option(metavar="NAME", help="Leave out a feature set, rule or baseline.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(help="Seconds until a trial counts as hung. Default: 120 or more."),
    ] = None,
    storage: o.Storage = None,
    scheduler: o.Scheduler = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Search for the fastest exact update of a model."""
    from bmexplore.reporting.findings import verdict

    given = _common(jobs, seed, plugins, trials=trials, objective=objective, without=without)
    given |= {"timeout": timeout, "storage": storage, "scheduler": scheduler}
    with _resumable("study"):
        result = bmexplore.search(target, _parameters(parameter), out=out, **given)
    if style == o.Style.table:
        print(result, end="")
    else:
        _show(
            result.comparison, style, [*verdict(result._found), f"The study is in {result.folder}"]
        )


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
    out: Annotated[
        Path | None, Option(help="Keep each row in this folder, to resume from.")
    ] = None,
    scheduler: o.Scheduler = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Measure algorithms on a model or a grid. By default, the baselines."""
    given = _common(
        jobs, seed, plugins, steps=steps, burn=burn, thin=thin, chains=chains, plot_kind=plot_kind
    )
    given |= {"plot": plot, "out": out, "scheduler": scheduler}
    with _resumable("comparison") if out else nullcontext():
        table = bmexplore.compare(target, _parameters(parameter), algorithm or (), **given)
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
    labels: Annotated[Path | None, Option(help="Write the sites' labels to this .csv.")] = None,
    jobs: o.Jobs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Run one algorithm and print its averages."""
    import numpy as np
    import pandas as pd

    from bmexplore.reporting.tables import to_csv
    from bmexplore.storage.files import check_new_files, written_aside

    if algorithm and len(algorithm) > 1:
        raise InputError("sample takes one algorithm; compare takes several")
    check_new_files(series, states, labels)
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
    if labels:
        sites = pd.DataFrame({"site": range(len(samples.labels)), "label": [*samples.labels]})
        with written_aside(labels) as file:
            file.write_text(to_csv(sites), encoding="utf-8")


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
    """Check algorithms and feature sets against exact enumeration. By default, all of them."""
    from bmexplore.sampling.checks import FALSE_ALARM

    given = _common(jobs, seed, plugins)
    table = bmexplore.verify(target, _parameters(parameter), algorithm or (), **given)
    _show(
        table,
        style,
        [f"A correct algorithm fails the distribution check with probability {FALSE_ALARM:g}."],
    )
    raise typer.Exit(int((table["status"] == "failed").any()))


@app.command(context_settings={"allow_extra_args": True})
def fit(
    context: typer.Context,
    target: o.Target,
    features: Annotated[
        list[str], Option(metavar="NAME...", help="Feature sets, pairs or linear.")
    ],
    out: Annotated[Path, Option(metavar="ALGORITHM.toml", help="The algorithm file to write.")],
    parameter: o.Parameters = None,
    method: Annotated[str, Option(help="supervised or unsupervised.")] = "supervised",
    states: Annotated[Path | None, Option(help="Fit to the states in this .npy.")] = None,
    samples: Annotated[
        int | None, Option(help="States to draw instead. Default: 1000 or more.")
    ] = None,
    shared: Annotated[
        bool, Option("--shared/--per-unit", help="Share weights by symmetry.")
    ] = True,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    style: o.Format = o.Style.table,
) -> None:
    """Fit a machine to samples, as a proposal that the true weight corrects."""
    given: dict[str, Any] = {"method": method, "states": states, "samples": samples, "out": out}
    given |= {"shared": shared, "seed": seed, "plugins": plugins or ()}
    result = bmexplore.fit(target, _parameters(parameter), [*features, *context.args], **given)
    meaning = "An error is the spread of log p − log π; spread is that of log π alone."
    _show(result.table, style, [meaning, f"The algorithm is in {out}"])


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's folder.")],
    storage: o.Storage = None,
) -> None:
    """Write a study's report.html anew."""
    print(f"wrote {bmexplore.report(folder, storage=storage)}")


@app.command("list")
def list_plugins(plugins: o.Plugins = None, style: o.Format = o.Style.table) -> None:
    """List the models, feature sets, update rules and named algorithms."""
    _show(bmexplore.list(plugins=plugins or ()), style)


@app.command("new-plugin")
def new_plugin(name: Annotated[Path, Argument(metavar="NAME", help="The new folder.")]) -> None:
    """Write a package with a working feature set, its test and a study."""
    folder = bmexplore.new_plugin(name)
    print(f"wrote {folder}; edit its feature set, and try: bmexplore compare {folder}/study.toml")


@contextmanager
def _resumable(what: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"interrupted; the same command continues the {what}", file=sys.stderr)
        raise


def _parameters(assignments: list[str] | None) -> dict[str, Any]:
    from bmexplore.parameters import parse_assignments

    values = parse_assignments(assignments or [])
    return {
        key: text.split(",") if "," in text and not os.path.exists(text) else text
        for key, text in values.items()
    }


def _common(
    jobs: int | None, seed: int | None, plugins: list[Path] | None, **more: Any
) -> dict[str, Any]:
    return {"jobs": jobs, "seed": seed, "plugins": plugins or (), "progress": True, **more}


def _show(table: Any, style: o.Style, sentences: Sequence[str] = ()) -> None:
    """Only the plain table has room for sentences; beside other formats they go to stderr."""
    from bmexplore.reporting.tables import render, wrapped

    print(render(table, style), end="")
    if style == o.Style.table:
        print(f"\n{wrapped(sentences)}" if sentences else "", end="")
        return
    doubtful = (
        table[(table["status"] != "passed") & (table["note"] != "")]
        if "status" in table
        else table[:0]
    )
    notes = [f"{r['algorithm']}, {r['status']}: {r['note']}" for r in doubtful.to_dict("records")]
    print(wrapped([*notes, *sentences]), end="", file=sys.stderr)


def main() -> None:
    atexit.register(gc.freeze)  # a last collection over numba's objects would delay the exit
    log, handler = logging.getLogger("bmexplore"), logging.StreamHandler()
    log.addHandler(handler)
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
    finally:
        log.removeHandler(handler)
