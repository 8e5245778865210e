"""The command `verify`."""

from typing import Annotated

import typer

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table


def verify(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[TARGET]", help="A model's name, or a study file (.toml)."),
    ] = None,
    parameter: options.Parameters = None,
    algorithm: options.Algorithms = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Check algorithms and feature sets against exact enumeration. By default, all of them."""
    from bmexplore.sampling.checks import FALSE_ALARM

    table = bmexplore.verify(
        target,
        options.parameter_values(parameter),
        algorithm or (),
        jobs=jobs,
        seed=seed,
        plugins=plugins or (),
        progress=True,
    )
    caveat = f"A correct algorithm fails the distribution check with probability {FALSE_ALARM:g}."
    print_table(table, style, [caveat])
    if (table["status"] == "failed").any():
        raise typer.Exit(1)
