"""The public functions. Each command of the CLI is a thin call to one of them."""

import builtins
import contextlib
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmexplore.errors import InputError, NotApplicable, NoWinner
from bmexplore.kernels.jit import Array
from bmexplore.learning.fitting import Method
from bmexplore.model.model import Vartype
from bmexplore.parameters import check
from bmexplore.registry import Registry
from bmexplore.reporting import plots, scaling, study_files
from bmexplore.reporting.catalogue import catalogue
from bmexplore.reporting.findings import findings_of
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.result import SearchResult
from bmexplore.reporting.tables import render, to_csv
from bmexplore.sampling.runs import Objective, Plan
from bmexplore.sampling.summary import with_disputes
from bmexplore.scaffold import write_plugin
from bmexplore.study import batches, verification
from bmexplore.study.files import (
    PlotKind,
    RunOptions,
    algorithm_text,
    check_new_files,
    moves_text,
    write_text,
    written_aside,
)
from bmexplore.study.fits import Features, FitOptions, FitResult, run_fit
from bmexplore.study.folders import claimed, fresh_seed
from bmexplore.study.frames import results_frame, series_frame
from bmexplore.study.grids import open_grid
from bmexplore.study.jobs import Job, run_job
from bmexplore.study.request import (
    AnyAlgorithm,
    Request,
    Target,
    applicable,
    check_common,
)
from bmexplore.study.search import Searcher, default_folder
from bmexplore.study.storage import DATABASE, POINTER, Storage

File = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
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

    def __repr__(self) -> str:
        return render(self.table, "table")


def search(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    *,
    out: File | None = None,
    trials: int | None = None,
    objective: Objective | None = None,
    without: Sequence[str] | None = None,
    timeout: float | None = None,
    storage: str | None = None,
    scheduler: str | None = None,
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
    options = request.search_options(
        trials=trials, objective=objective, without=without, timeout=timeout
    )
    folder = default_folder(request, options) if out is None else Path(out)
    searcher, place = Searcher(request, options), Storage.of(folder, storage)
    with claimed(folder, "study", DATABASE, POINTER), place.opened() as study:
        setting = searcher.setting(study, folder)
        if total := searcher.total(study, setting, folder):
            study_files.set_aside(folder, study.user_attrs.get("outcome", {}).get("trials", 0))
            try:
                with show_progress(progress) as shown:
                    outcome = searcher.run(study, setting, total, scheduler, shown)
            except KeyboardInterrupt:
                with contextlib.suppress(Exception):  # it may have struck inside the database
                    study_files.rewrite(findings_of(place.load(), folder), study_files.TRIALS)
                raise
            study_files.drop_interim(folder)
            study.set_user_attr("outcome", outcome)
        result = SearchResult(study, place, request.registry.extra)
        study_files.write_missing(result._found)
    if result.best is None:
        rows = result.comparison
        statuses = ", ".join(rows["algorithm"] + " is " + rows["status"])
        raise NoWinner(f"no algorithm came out ok and exact ({statuses}); see {folder}")
    return result


def load_study(
    folder: File, *, storage: str | None = None, plugins: Sequence[object] = ()
) -> SearchResult:
    """What `search` returned for this folder, or the trials so far of an unfinished study."""
    place = Storage.of(Path(folder), storage)
    return SearchResult(place.load(), place, plugins)


def report(folder: File, *, storage: str | None = None) -> Path:
    """Write a study's `report.html` anew, and those of its other files that are missing."""
    found = load_study(folder, storage=storage)._found
    page = study_files.rewrite(found, study_files.REPORT)
    if found.finished:
        study_files.write_missing(found)
    return page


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
        work = batches.grid_jobs(registry, families, chosen, grid.seed, _plan(options), at_once)
        with show_progress(progress) as shown:
            rows = batches.measure_all(work, grid, request.jobs, scheduler, shown)
        by_model = (rows[i : i + len(chosen)] for i in range(0, len(rows), len(chosen)))
        table = results_frame([row for each in by_model for row in with_disputes(each)])
        whole = folder and all(map(grid.row, range(len(work))))
        if folder and whole and not (folder / "comparison.csv").exists():
            write_text(folder / "comparison.csv", to_csv(table))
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
    with show_progress(progress) as shown:
        try:
            row, run = run_job(job, request.jobs, batches.step_counter(job, shown))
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
    with show_progress(progress) as shown:
        table = verification.checks_table(work, processes, shown)
    _require_some(table, ["not-applicable"])
    return table


def fit(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    features: Features | Sequence[Features] = (),
    *,
    method: Method = "supervised",
    states: ArrayLike | File | None = None,
    samples: int | None = None,
    shared: bool = True,
    out: File | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
) -> FitResult:
    """Fit a machine to `states`, or to `samples` drawn here, and write its algorithm to `out`."""
    request = Request(target, parameters, plugins, seed, None)
    options = check(FitOptions, {"method": method, "samples": samples, "shared": shared}, "option")
    if out is not None and Path(out).suffix.lower() != ".toml":
        raise InputError(f"{out}: an algorithm file's name must end in .toml")
    check_new_files(None if out is None else Path(out))
    family = request.family()
    result = run_fit(request.registry, family, features, states, options, _seed(request.seed))
    if out is not None:
        write_text(Path(out), algorithm_text(moves_text(result.algorithm), result.about))
    return result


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
