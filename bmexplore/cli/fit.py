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
        list[str], Option(metavar="NAME...", help="Feature sets, pairs or linear.")
    ],
    out: Annotated[Path, Option(metavar="ALGORITHM.toml", help="The algorithm file to write.")],
    parameter: options.Parameters = None,
    method: Annotated[str, Option(help="supervised or unsupervised.")] = "supervised",
    states: Annotated[Path | None, Option(help="Fit to the states in this .npy.")] = None,
    samples: Annotated[
        int | None, Option(help="States to draw instead. Default: 1000 or more.")
    ] = None,
    shared: Annotated[
        bool, Option("--shared/--per-unit", help="Share weights by symmetry.")
    ] = True,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Fit a machine to samples, as a proposal that the true weight corrects."""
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
    meaning = "An error is the spread of log p − log π; spread is that of log π alone."
    print_table(result.table, style, [meaning, f"The algorithm is in {out}"])
