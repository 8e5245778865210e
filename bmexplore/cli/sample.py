"""The command `sample`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table
from bmexplore.errors import InputError


def sample(
    target: options.Target,
    parameter: options.Parameters = None,
    algorithm: options.Algorithms = None,
    steps: options.Steps = None,
    burn: options.Burn = None,
    thin: options.Thin = None,
    chains: options.Chains = None,
    series: Annotated[Path | None, Option(help="Write the time series to this .csv.")] = None,
    states: Annotated[Path | None, Option(help="Write the states to this .npy.")] = None,
    labels: Annotated[Path | None, Option(help="Write the sites' labels to this .csv.")] = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Run one algorithm and print its averages."""
    import numpy as np
    import pandas as pd

    from bmexplore.reporting.tables import to_csv
    from bmexplore.storage.writing import check_new_files, write_text, written_aside

    if algorithm and len(algorithm) > 1:
        raise InputError("sample takes one algorithm; compare takes several")
    check_new_files(series, states, labels)
    samples = bmexplore.sample(
        target,
        options.parameter_values(parameter),
        algorithm[0] if algorithm else None,
        steps=steps,
        burn=burn,
        chains=chains,
        thin=thin,
        states=states is not None,
        jobs=jobs,
        seed=seed,
        plugins=plugins or (),
        progress=True,
    )
    # The files come first, so that a failure to print, such as a closed pipe, loses no data.
    try:
        if series is not None:
            with written_aside(series) as file:
                samples.series.to_csv(file, index=False)
        if states is not None and samples.states is not None:
            with written_aside(states) as file, file.open("wb") as stream:
                np.save(stream, samples.states)
        if labels is not None:
            site_labels = list(samples.labels)
            sites = pd.DataFrame({"site": range(len(site_labels)), "label": site_labels})
            write_text(labels, to_csv(sites))
    finally:  # A full disk must not lose the averages either.
        print_table(samples.table, style)
