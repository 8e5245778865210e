"""The command `sample`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table, resumable
from bmexplore.errors import InputError


def sample(
    target: options.Target,
    parameter: options.Parameters = None,
    algorithm: options.Algorithms = None,
    steps: options.Steps = None,
    burn: options.Burn = None,
    thin: options.Thin = None,
    chains: options.Chains = None,
    series: Annotated[
        Path | None,
        Option(
            help="Also write the energy and the other observables at each measurement to this new "
            ".csv file."
        ),
    ] = None,
    states: Annotated[
        Path | None,
        Option(
            help="Also write the measured states to this new .npy file, as an array shaped (chain, "
            "measurement, site)."
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(
            help="Also write the label of each site, in the order of --states, to this new .csv "
            "file."
        ),
    ] = None,
    initial: Annotated[
        Path | None,
        Option(
            metavar="FILE.npy",
            help="Start from the states in this file: one state for all chains, or one for each "
            "chain. Default: the chains start from widely different states.",
        ),
    ] = None,
    clamp: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL=VALUE",
            help="Hold the site with this label at this value. LABEL=V1,V2,... gives each chain "
            "its own value. Repeat the option for several sites. Default: no site is held.",
        ),
    ] = None,
    observe: options.Observe = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Save checkpoints and results in this folder. The same command then continues an "
            "interrupted run, and a larger --steps extends it. Default: no checkpoints.",
        ),
    ] = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    plugins: options.Plugins = None,
    style: options.Format = options.Style.table,
) -> None:
    """Sample a model with one algorithm, and print the averages.

    Choose the algorithm with -a, unless the study file names one. The command prints each average
    with its error, and the autocorrelation time tau. Trust the result only if its status is ok.

    \b
    Example:
      bmexplore sample ising -p L=32 -p T=2.3 -a wolff --series series.csv
    """
    import pandas as pd

    from bmexplore.reporting.tables import to_csv
    from bmexplore.storage.writing import check_new_files, write_text, written_aside

    if algorithm and len(algorithm) > 1:
        raise InputError("sample takes one algorithm; compare takes several")
    check_new_files(series, states, labels)
    with nullcontext() if out is None else resumable("run"):
        samples = bmexplore.sample(
            target,
            options.parameter_values(parameter),
            algorithm[0] if algorithm else None,
            steps=steps,
            burn=burn,
            chains=chains,
            thin=thin,
            states=False if states is None else states,
            initial=initial,
            clamp=_clamped_values(clamp),
            observables=observe,
            out=out,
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
        if labels is not None:
            site_labels = list(samples.labels)
            sites = pd.DataFrame({"site": range(len(site_labels)), "label": site_labels})
            write_text(labels, to_csv(sites))
    finally:  # A full disk must not lose the averages either.
        print_table(samples.table, style)


def _clamped_values(assignments: list[str] | None) -> dict[str, float | list[float]]:
    """Return the values of the `--clamp LABEL=VALUE` options."""
    clamp: dict[str, float | list[float]] = {}
    for assignment in assignments or []:
        label, _, text = assignment.rpartition("=")  # a label may hold an equals sign
        try:
            values = [float(value) for value in text.split(",")]
        except ValueError:
            values = []
        if not label or not values:
            raise InputError(f"--clamp {assignment} should have the form LABEL=NUMBER")
        if label in clamp:
            raise InputError(f"the clamp of {label!r} is given twice")
        clamp[label] = values[0] if len(values) == 1 else values
    return clamp
