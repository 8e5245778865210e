"""`compare`: measure algorithms on a model or on a grid of models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bmexplore.api.common import File, plan_of, require_some
from bmexplore.errors import InputError
from bmexplore.execution import batches
from bmexplore.execution.jobs import Job
from bmexplore.inputs.request import AnyAlgorithm, Request, Target, applicable
from bmexplore.reporting import plots, scaling
from bmexplore.reporting.frames import measurements_frame
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.tables import to_csv
from bmexplore.sampling.disputes import with_disputes
from bmexplore.storage.comparisons import open_grid
from bmexplore.storage.files import (
    PlotKind,
    RunOptions,
    check_new_files,
    write_text,
    written_aside,
)


def compare(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    algorithms: Sequence[AnyAlgorithm] = (),
    *,
    steps: int | None = None,
    burn: int | None = None,
    chains: int | None = None,
    thin: int | None = None,
    plot: File | None = None,
    plot_kind: PlotKind | None = None,
    out: File | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> pd.DataFrame:
    """Measure algorithms (by default the baselines) on a model; lists of values make a grid.

    For a grid over sizes, `attrs["findings"]` holds the fitted crossing or exponents, in words.
    The folder `out` keeps each row as it is measured, and the same call continues from there.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.run_options(
        steps=steps, burn=burn, chains=chains, thin=thin, plot_kind=plot_kind
    )
    families = request.grid()
    chosen = request.algorithms(algorithms, families[0])
    for family in () if chosen else families:
        chosen |= applicable(request.registry, family, baselines_only=True)
    if plot is not None:
        plots.check_picture_name(Path(plot))
        check_new_files(Path(plot))
    elif plot_kind is not None:
        raise InputError("plot_kind is unused without a file to plot to")
    folder, registry = None if out is None else Path(out), request.registry
    with open_grid(folder, registry, families, chosen, options, request.seed) as grid:
        at_once = 1 if scheduler else request.jobs
        work = batches.grid_jobs(registry, families, chosen, grid.seed, plan_of(options), at_once)
        with show_progress(progress) as shown:
            rows = batches.measure_all(work, grid, request.jobs, scheduler, shown)
        by_model = (rows[i : i + len(chosen)] for i in range(0, len(rows), len(chosen)))
        table = measurements_frame([row for each in by_model for row in with_disputes(each)])
        whole = folder and all(map(grid.row, range(len(work))))
        if folder and whole and not (folder / "comparison.csv").exists():
            write_text(folder / "comparison.csv", to_csv(table))
    require_some(table, ["not-applicable", "failed"])
    table.attrs["findings"] = scaling.findings(table)
    if plot is not None:
        _plot(table, work, options, Path(plot))
    return table


def _plot(table: pd.DataFrame, work: list[Job], options: RunOptions, path: Path) -> None:
    kind = options.plot_kind
    with written_aside(path) as file:
        if kind == "states":
            rows = table[table["burn"].notna()]
            strips = [
                batches.successive_states(work[i], burn)
                for i, burn in zip(rows.index, rows["burn"], strict=True)
            ]
            plots.save(lambda: plots.states_figure(rows, strips, options.thin), file)
        elif kind == "binder" or (kind == "auto" and scaling.scans_temperature(table)):
            plots.save(lambda: plots.binder_figure(table), file)
        else:
            plots.save(lambda: plots.tau_figure(table), file)
