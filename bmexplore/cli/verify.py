"""The command `verify`."""

from typing import Annotated

import typer

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table


def verify(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[TARGET]",
            help="The name of a model, or a .toml study file. Default: each algorithm is checked "
            "on the first model to which it applies.",
        ),
    ] = None,
    parameter: options.Parameters = None,
    algorithm: options.Algorithms = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Check that algorithms sample the exact Boltzmann distribution.

    The command runs each algorithm on a small instance of the model, and compares the result with
    exact enumeration. Repeat -a for each algorithm. Without -a, it checks the study file's
    algorithms, or else every named algorithm and every feature set. The exit status is 1 if a check
    fails.

    \b
    Example:
      bmexplore verify fully-frustrated -p T=0.5 -a kandel-domany
    """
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
