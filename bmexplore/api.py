"""The public functions. Each command of the CLI is a thin call to one of them."""

import builtins
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bmexplore.errors import InputError, NotApplicable, NoWinner
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Vartype
from bmexplore.registry import Registry
from bmexplore.reporting import plots, scaling
from bmexplore.reporting.catalogue import catalogue
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.study_report import write_files
from bmexplore.sampling.runs import Objective, Plan
from bmexplore.scaffold import write_plugin
from bmexplore.study import batches, verification
from bmexplore.study.files import PlotKind, RunOptions, check_new_files, written_aside
from bmexplore.study.frames import results_frame, series_frame
from bmexplore.study.jobs import Job, run_job
from bmexplore.study.request import (
    AnyAlgorithm,
    Request,
    Target,
    applicable,
    check_common,
)
from bmexplore.study.search import SearchResult, default_folder, run_search
from bmexplore.study.storage import fresh_seed

File = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Samples:
    """`table` has one row. Arrays are in (chain, draw) order.

    `energies` is the whole H. `states`, if asked for, is int8 with a last axis of sites, in the
    order of `labels`: ±1, or 0 and 1 if `vartype` is "binary".
    """

    table: pd.DataFrame
    series: pd.DataFrame
    states: Array | None
    energies: Array
    labels: Sequence[Hashable]
    vartype: Vartype


def search(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    *,
    out: File | None = None,
    trials: int | None = None,
    objective: Objective | None = None,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> SearchResult:
    """Search for the fastest exact update of a model, and write the study to the folder `out`.

    A folder that holds the same study is continued up to `trials`. Raises NoWinner, after writing
    the folder, if nothing came out `ok`.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.search_options(trials=trials, objective=objective)
    folder = default_folder(request, options) if out is None else Path(out)
    with show_progress(progress) as report:
        result = run_search(request, options, folder, report)
    write_files(result)
    if result.best is None:
        rows = result.comparison
        statuses = ", ".join(rows["algorithm"] + " is " + rows["status"])
        raise NoWinner(f"no algorithm came out ok and exact ({statuses}); see {folder}")
    return result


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
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> pd.DataFrame:
    """Measure algorithms (by default the baselines) on a model; lists of values make a grid.

    For a grid over sizes, `attrs["findings"]` holds the fitted crossing or exponents, in words.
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
    work = batches.grid_jobs(
        request.registry, families, chosen, _seed(request.seed), _plan(options), request.jobs
    )
    with show_progress(progress) as report:
        table = results_frame(batches.measure_all(work, request.jobs, report))
    _require_some(table, ["not-applicable", "failed"])
    table.attrs["findings"] = scaling.findings(table)
    if plot is not None:
        _plot(table, work, options, Path(plot))
    return table


def sample(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    algorithm: AnyAlgorithm | None = None,
    *,
    steps: int | None = None,
    burn: int | None = None,
    chains: int | None = None,
    thin: int | None = None,
    states: bool = False,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> Samples:
    """Run one algorithm, and return its averages, its time series and, if asked, its states."""
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.run_options(steps=steps, burn=burn, chains=chains, thin=thin)
    family = request.family()
    chosen = request.algorithms([] if algorithm is None else [algorithm], family)
    if len(chosen) != 1:
        names = ", ".join(chosen or request.registry.classes["algorithm"])
        raise InputError(f"sample needs one algorithm; choose a file or one of: {names}")
    plan = _plan(options, keep_states=states)
    (job,) = batches.grid_jobs(request.registry, [family], chosen, _seed(request.seed), plan)
    with show_progress(progress) as report:
        try:
            row, run = run_job(job, request.jobs, batches.step_counter(job, report))
        except NotApplicable as error:
            raise NotApplicable(f"{job.label} does not apply: {error}") from None
    model, kept = run.model, None
    if states:
        kept = np.ascontiguousarray(np.moveaxis(run.series["states"], 0, -1))
        kept = kept.clip(0) if model.vartype == "binary" else kept
    return Samples(
        table=results_frame([row]),
        series=series_frame(run),
        states=kept,
        energies=run.series["energy"] * model.n_spins,
        labels=range(model.n_spins) if model.labels is None else model.labels,
        vartype=model.vartype,
    )


def verify(
    target: Target | None = None,
    parameters: Mapping[str, Any] | None = None,
    algorithms: Sequence[AnyAlgorithm] = (),
    *,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> pd.DataFrame:
    """Check algorithms and feature sets (by default all) against a small instance's enumeration.

    There is a row for each check, with the status `passed`, `failed` or `not-applicable`.
    Without a target, each algorithm is checked on the first model to which it applies.
    """
    if target is None:
        if parameters:
            raise InputError(f"{', '.join(parameters)}: parameters are unused without a model")
        processes = check_common(seed=seed, jobs=jobs).jobs
        work = verification.jobs_on_any_model(Registry(plugins), algorithms, seed)
    else:
        request = Request(target, parameters, plugins, seed, jobs)
        work, processes = verification.jobs_on_target(request, algorithms), request.jobs
    with show_progress(progress) as report:
        table = verification.checks_table(work, processes, report)
    _require_some(table, ["not-applicable"])
    return table


def list(*, plugins: Sequence[object] = ()) -> pd.DataFrame:
    """The models, feature sets, update rules and named algorithms that the plugins offer."""
    return catalogue(Registry(plugins))


def new_plugin(name: File) -> Path:
    """Write a folder: a package with a feature set of the folder's name, its test and a study."""
    write_plugin(Path(name))
    return Path(name)


def _seed(seed: int | None) -> int:
    return fresh_seed() if seed is None else seed


def _plan(options: RunOptions, keep_states: bool = False) -> Plan:
    return Plan(options.steps, options.burn, options.chains, options.thin, keep_states)


def _require_some(table: pd.DataFrame, refusals: Sequence[str]) -> None:
    if table["status"].isin(refusals).all():
        reasons = table["algorithm"] + " does not apply: " + table["note"]
        raise NotApplicable("; ".join(reasons.unique()))


def _plot(table: pd.DataFrame, work: builtins.list[Job], options: RunOptions, path: Path) -> None:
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
