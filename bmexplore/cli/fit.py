"""The command `fit`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table


def fit(
    context: Context,
    target: options.Target,
    features: Annotated[
        list[str],
        Option(
            metavar="NAME...",
            help="What to fit: pairs (a coupling between nearby spins), linear (a restricted "
            "Boltzmann machine), or the names of feature sets from `bmexplore list`.",
        ),
    ],
    out: Annotated[
        Path,
        Option(
            metavar="ALGORITHM.toml",
            help="Write the fitted update to this new file. Other commands take the file with -a.",
        ),
    ],
    parameter: options.Parameters = None,
    method: Annotated[
        str,
        Option(
            help="How to fit. The method supervised fits the machine's log-weights to the model's "
            "by least squares, and unsupervised maximises the likelihood of the states."
        ),
    ] = "supervised",
    states: Annotated[
        Path | None,
        Option(help="Fit to the states in this .npy file. Default: draw states from the model."),
    ] = None,
    samples: Annotated[
        int | None,
        Option(
            help="The number of states to draw if --states is not given. Default: 1000, or more "
            "for a machine with many parameters."
        ),
    ] = None,
    shared: Annotated[
        bool,
        Option(
            "--shared/--per-unit",
            help="Fit one weight for all the units that a symmetry relates, or a separate weight "
            "for each unit.",
        ),
    ] = True,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Fit a Boltzmann machine, and save it as an exact update.

    The fitted machine proposes moves, and a Metropolis test with the model's true weight accepts or
    rejects them. So a poor fit makes the update slow, but never wrong.

    \b
    Example:
      bmexplore fit plaquette-ising -p L=8 -p K=0.2 --features pairs --out fitted.toml
    """
    # In `--features a b c`, the option gets only `a`. The other names arrive as extra arguments.
    feature_names = [*features, *context.args]
    result = bmexplore.fit(
        target,
        options.parameter_values(parameter),
        feature_names,
        method=method,  # type: ignore[arg-type]  # The function checks the text.
        states=states,
        samples=samples,
        shared=shared,
        out=out,
        seed=seed,
        plugins=plugins or (),
    )
    meaning = (
        "Each error is the standard deviation of log p − log π over the states, where p is the "
        "machine's weight and π is the model's. The spread is that of log π alone, so a good fit "
        "has errors far below the spread."
    )
    print_table(result.table, style, [meaning, f"The algorithm is in {out}"])
