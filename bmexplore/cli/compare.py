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
        str | None,
        Option(
            metavar="KEY",
            help="Average the results over the values of this parameter, as in -p "
            "disorder_seed=1..20 --average disorder_seed. Default: one row for each value.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(help="Plot the results in this new .png, .pdf or .svg file. Default: no plot."),
    ] = None,
    plot_kind: Annotated[
        str | None,
        Option(
            help="What --plot shows: tau, binder (the Binder ratio against T), slices (a quantum "
            "model's averages against dtau^2), states (successive states), or diagnostics "
            "(such as the swap rates of tempering). Default: auto, which chooses by the "
            "parameters that vary."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            help="Save each row in this folder as soon as it is measured, so that the same command "
            "can continue after an interruption. Default: save nothing."
        ),
    ] = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Compare algorithms, at one or many sizes and temperatures.

    Each row of the result gives an algorithm's autocorrelation time tau, its CPU time, and the
    averages that it measured. Trust a row only if its status is ok. Repeat -a for each algorithm.
    Without -a, the command runs the study file's algorithms, or else the baselines: the standard
    algorithms, such as Metropolis and Wolff, that apply to the model.

    Given several sizes, the command also fits the exponent z in tau ~ L^z. Given several sizes and
    temperatures, it finds where the Binder ratios cross.

    \b
    Example:
      bmexplore compare ising -p L=8,16,32 -a metropolis -a wolff
    """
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
