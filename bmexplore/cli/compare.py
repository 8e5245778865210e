"""The command `compare`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table, resumable


def compare(
    target: options.Target,
    parameter: options.Grid = None,
    algorithm: options.Algorithms = None,
    steps: options.Steps = None,
    burn: options.Burn = None,
    thin: options.Thin = None,
    chains: options.Chains = None,
    observe: options.Observe = None,
    average: Annotated[
        str | None, Option(metavar="KEY", help="Average over this parameter, as over disorder.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the results to this .png, .pdf or .svg.")
    ] = None,
    plot_kind: Annotated[
        str | None, Option(help="auto, tau, binder, slices, states or diagnostics.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Keep each row in this folder, to resume from.")
    ] = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Measure algorithms on a model or a grid. By default, the baselines."""
    with resumable("comparison") if out else nullcontext():
        table = bmexplore.compare(
            target,
            options.parameter_values(parameter),
            algorithm or (),
            steps=steps,
            burn=burn,
            chains=chains,
            thin=thin,
            observables=observe,
            average=average,
            plot=plot,
            plot_kind=plot_kind,  # type: ignore[arg-type]  # The function checks the text.
            out=out,
            scheduler=scheduler,
            jobs=jobs,
            seed=seed,
            plugins=plugins or (),
            progress=True,
        )
    print_table(table, style, table.attrs["findings"])
