"""`compare`: measure algorithms on a model or on a grid of models."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bmexplore.api.common import File, plan_of, require_some_result
from bmexplore.errors import InputError, NotApplicable
from bmexplore.execution import batches
from bmexplore.execution.jobs import Job
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.grids import sample_sets
from bmexplore.inputs.observables import GivenObservables, named_observables
from bmexplore.inputs.request import Request
from bmexplore.inputs.targets import Target
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.user_observables import AnyObservable
from bmexplore.reporting import move_curves, plots, scaling
from bmexplore.reporting.curves import SLICES, scans_slices
from bmexplore.reporting.extrapolation import extrapolation_frame
from bmexplore.reporting.frames import measurements_frame
from bmexplore.reporting.notebook import show_summary_in_notebooks
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.tables import to_csv
from bmexplore.sampling.disorder import disorder_average
from bmexplore.sampling.disputes import with_disputes
from bmexplore.sampling.means import functions_of_means, prepare_applicable
from bmexplore.sampling.measurement import Measurement
from bmexplore.storage.comparisons import Grid, open_grid
from bmexplore.storage.default_algorithms import applicable
from bmexplore.storage.study_files import PlotKind, RunOptions
from bmexplore.storage.writing import check_new_files, write_text, written_aside
from bmexplore.updates.algorithm import LabelledAlgorithms

_log = logging.getLogger("bmexplore")


def compare(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    algorithms: Sequence[AnyAlgorithm] = (),
    *,
    steps: int | None = None,
    burn: int | None = None,
    chains: int | None = None,
    thin: int | None = None,
    observables: GivenObservables = None,
    average: str | None = None,
    plot: File | None = None,
    plot_kind: PlotKind | None = None,
    out: File | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> pd.DataFrame:
    """Measure algorithms on a model, or on a grid of models.

    If the target is a study file, the file supplies the options that you leave as None.

    Args:
        target: A model's name, a study file, a `Hamiltonian`, a `Model` or a `ModelFamily`.
        parameters: The model's parameters. Lists of values make a grid, such as `{"L": [8, 16]}`.
            So does a range of integers, as a `range` or as text such as "1..20".
        algorithms: Names, algorithm files or Python objects. The default is the study file's
            algorithms, or else the baseline algorithms that apply to the model.
        steps: The steps per chain after burn-in. By default a run goes on until its τ can be
            trusted, or its budget is spent.
        burn: The steps per chain that are discarded first. By default this grows with the run.
        chains: The number of independent chains of each run. By default 4.
        thin: The steps from one measurement to the next. By default 1.
        observables: More observables, as for `Sampler.sample`. Each adds the columns NAME and
            NAME_err, which are empty for a model to which it does not apply.
        average: The name of a parameter whose values are samples of disorder, such as
            "disorder_seed". Rows that differ only in this parameter are averaged into one row,
            whose errors come from the spread between the samples. The column `samples` then
            replaces the parameter's column. The folder `out` keeps each sample's own row.
        plot: A new .png, .pdf or .svg file in which to draw the results.
        plot_kind: "tau", "binder", "slices", "states", or "diagnostics" for the curves that moves
            report, such as swap rates. The default, "auto", draws Binder ratios for a grid over
            sizes and temperatures, the extrapolation to Δτ = 0 for another grid over `slices`, and
            τ otherwise.
        out: A folder in which each row is saved as soon as it is measured. If you repeat the call,
            only the missing rows are measured. A row whose status is `failed` is not saved.
        scheduler: The address of a Dask scheduler. By default the runs stay on this machine.
        jobs: The number of cores to use. By default, all.
        seed: The seed. By default a new one is drawn, and the column `seed` shows it.
        plugins: Plugins beside the installed ones, as paths, classes or objects with hooks.
        progress: Whether to show progress on stderr.

    Returns:
        A table with a row for each algorithm on each model. Trust a row only if its `status` is
        `ok`; otherwise its `note` says why not. For a grid over sizes, `attrs["findings"]` holds
        sentences on the fitted crossing or exponents. For a grid over a quantum model's `slices`,
        those sentences give the averages at Δτ = 0, which `extrapolate` returns as numbers. A
        notebook displays only the main columns of the table.

    Raises:
        InputError: An argument is wrong, or the folder holds another comparison.
        NotApplicable: Every algorithm failed or does not apply, or an observable is faulty or
            applies to no model.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.run_options(
        steps=steps, burn=burn, chains=chains, thin=thin, plot_kind=plot_kind, average=average
    )
    families = request.grid()
    chosen = request.algorithms(algorithms, families[0]) or _baselines(request, families)
    given_observables = options.observables if observables is None else observables
    observed = named_observables(given_observables, request.registry, families[0])
    _require_each_applies_somewhere(observed, families)
    sets = sample_sets(options.average, request.axes, families) if options.average else []
    if plot is not None:
        if options.average and options.plot_kind == "states":
            raise InputError(
                'the plot_kind "states" cannot show an average over samples; choose another'
            )
        if options.plot_kind == "slices" and len(request.axes.get(SLICES, ())) < 2:
            raise InputError('the plot_kind "slices" needs several values of the parameter slices')
        plots.check_picture_name(Path(plot))
        check_new_files(Path(plot))
    elif plot_kind is not None:
        raise InputError("plot_kind is unused without a file to plot to; give one as plot")

    folder = None if out is None else Path(out)
    registry = request.registry
    with open_grid(folder, registry, families, chosen, options, request.seed, observed) as grid:
        # On a cluster, the memory of this machine says nothing about how many runs fit at once.
        runs_at_once = 1 if scheduler else request.jobs
        grid_jobs = batches.grid_jobs(
            registry, families, chosen, grid.seed, plan_of(options), runs_at_once, observed
        )
        with show_progress(progress) as show:
            rows = batches.measure_all(grid_jobs, grid, request.jobs, scheduler, show)
        rows = _with_disputes_within_each_model(rows, len(chosen))
        table = measurements_frame(rows)
        is_whole = all(grid.row(index) is not None for index in range(len(rows)))
        if is_whole and folder is not None and not (folder / "diagnostics.csv").exists():
            move_curves.write_files(folder, rows)
        if is_whole:
            _write_new_table(table, grid, "comparison.csv")
        require_some_result(table, without_result=["not-applicable", "failed"])
        if options.average:
            table = measurements_frame(_averaged(rows, options.average, sets, families, observed))
            table.attrs["average"] = options.average
        if is_whole and scans_slices(table):
            name = f"extrapolation-over-{options.average}" if options.average else "extrapolation"
            _write_new_table(extrapolation_frame(table), grid, f"{name}.csv")
    table.attrs["findings"] = scaling.findings(table)
    if plot is not None:
        _plot(table, rows, grid_jobs, options, Path(plot))
    show_summary_in_notebooks(table, rows)
    return table


def _require_each_applies_somewhere(
    observables: Mapping[str, AnyObservable], families: Sequence[ModelFamily]
) -> None:
    """Try the observables on every model, so that a faulty or useless one costs no run."""
    if not observables:
        return
    omissions = [prepare_applicable(observables, build_model(family))[1] for family in families]
    for name in observables:
        if all(name in of_model for of_model in omissions):
            raise NotApplicable(omissions[0][name])


def _averaged(
    rows: Sequence[Measurement],
    key: str,
    sets: Sequence[Sequence[int]],
    families: Sequence[ModelFamily],
    observables: Mapping[str, AnyObservable],
) -> list[Measurement]:
    """Return a row for each algorithm on each set of samples. A set holds indices of `families`."""
    n_algorithms = len(rows) // len(families)
    averaged = []
    for models in sets:
        functions = functions_of_means(build_model(families[models[0]]), observables)
        for algorithm in range(n_algorithms):
            samples = [rows[model * n_algorithms + algorithm] for model in models]
            averaged.append(disorder_average(samples, key, functions))
    return averaged


def _baselines(request: Request, families: Sequence[ModelFamily]) -> LabelledAlgorithms:
    """Return the baselines that apply to at least one of the models."""
    baselines: LabelledAlgorithms = {}
    for family in families:
        baselines |= applicable(request.registry, family, baselines_only=True)
    return baselines


def _with_disputes_within_each_model(
    rows: Sequence[Measurement], rows_per_model: int
) -> list[Measurement]:
    noted = []
    for start in range(0, len(rows), rows_per_model):
        noted += with_disputes(rows[start : start + rows_per_model])
    return noted


def _write_new_table(table: pd.DataFrame, grid: Grid, name: str) -> None:
    """Write a table into the grid's folder. A file that is there already stays."""
    if grid.folder is not None and not (grid.folder / name).exists():
        write_text(grid.folder / name, to_csv(table))


def _plot(
    table: pd.DataFrame,
    rows: Sequence[Measurement],
    jobs: Sequence[Job],
    options: RunOptions,
    path: Path,
) -> None:
    kind = options.plot_kind
    if kind == "auto" and scaling.scans_temperature(table):
        kind = "binder"
    elif kind == "auto":
        kind = "slices" if scans_slices(table) else "tau"
    if kind == "diagnostics" and not move_curves.any_in(rows):
        _log.warning(
            "warning: none of these algorithms reports diagnostics to plot, so %s shows τ instead",
            path,
        )
        kind = "tau"
    with written_aside(path) as file:
        if kind == "states":
            rows_that_ran = table[table["burn"].notna()]
            states = [
                batches.successive_states(jobs[index], burn)
                for index, burn in zip(rows_that_ran.index, rows_that_ran["burn"], strict=True)
            ]
            plots.save(lambda: plots.states_figure(rows_that_ran, states, options.thin), file)
        elif kind == "diagnostics":
            plots.save(lambda: move_curves.figure(rows), file)
        elif kind == "binder":
            plots.save(lambda: plots.binder_figure(table), file)
        elif kind == "slices":
            plots.save(lambda: plots.slices_figure(table), file)
        else:
            plots.save(lambda: plots.tau_figure(table), file)
