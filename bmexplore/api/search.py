"""`search`, `load_study` and `report`: run a search, and read its folder."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import optuna

from bmexplore.api.common import File
from bmexplore.errors import NoWinner
from bmexplore.inputs.request import Request
from bmexplore.inputs.targets import Target
from bmexplore.reporting import study_files
from bmexplore.reporting.findings import findings_of
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.result import SearchResult
from bmexplore.sampling.plan import Objective
from bmexplore.storage.database import DATABASE, POINTER, Storage, raise_format
from bmexplore.storage.folders import claimed
from bmexplore.study.kept_results import KeptResults
from bmexplore.study.outcome_storage import is_finished, store_outcome, trials_at_last_outcome
from bmexplore.study.search import PreparedSearch, default_folder
from bmexplore.study.trials import finished_trials

_log = logging.getLogger("bmexplore")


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
    """Search for the fastest exact update of a model, and write the study to a folder.

    If the folder holds the same study already, the search continues it up to `trials`. If the
    target is a study file, the file supplies the options that you leave as None.

    Args:
        target: A model's name, a study file, a `Hamiltonian`, a `Model` or a `ModelFamily`.
        parameters: The model's parameters, such as `{"L": 16, "T": 2.3}`.
        out: The study's folder. By default it is in `runs/`, named after the arguments.
        trials: The total number of trials. By default the search tries each baseline algorithm
            and each basic combination of rules and features, and then makes 60 more trials.
        objective: What `best` minimises: τ for "sweeps" (the default), or the CPU time per
            independent sample for "seconds". `fastest` always minimises that CPU time.
        without: The names of feature sets, rules and baselines to leave out.
        timeout: The seconds after which a trial counts as hung. By default 120, or one for every
            hundred spins if that is more.
        storage: The URL of a database for the trials. By default they are in the folder.
        scheduler: The address of a Dask scheduler. By default the trials run on this machine.
        jobs: The number of worker processes. By default one per core, and at most six.
        seed: The seed of all random numbers. With the objective "sweeps", the same seed repeats
            the search. By default a new study draws a seed, and a continued study keeps its own.
        plugins: Plugins beside the installed ones, as paths, classes or objects with hooks.
        progress: Whether to show progress on stderr.

    Returns:
        The two answers, `best` and `fastest`, and the tables that the folder holds.

    Raises:
        InputError: An argument is wrong, or the folder holds another study.
        NoWinner: No algorithm came out `ok` and exact. The folder is written even so.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.search_options(
        trials=trials, objective=objective, without=without, timeout=timeout
    )
    folder = default_folder(request, options) if out is None else Path(out)
    prepared = PreparedSearch(request, options)
    study_storage = Storage.of(folder, storage)
    with claimed(folder, "study", DATABASE, POINTER), study_storage.opened() as study:
        _finish_study(prepared, study, study_storage, scheduler, progress)
        result = SearchResult(study, study_storage, request.registry.extra)
        study_files.write_missing(result._found)
    if result.best is None:
        rows = result.comparison
        statuses = ", ".join(rows["algorithm"] + " is " + rows["status"])
        raise NoWinner(
            "no algorithm both reached the status ok and passed the checks of exactness "
            f"({statuses}); see the report in {folder}"
        )
    return result


def load_study(
    folder: File, *, storage: str | None = None, plugins: Sequence[object] = ()
) -> SearchResult:
    """Read a study from its folder, without running or writing anything.

    Args:
        folder: The study's folder.
        storage: The URL of the database, if the search was given one.
        plugins: The plugins that were given to the search. You need them only if you use the
            result's `best` or `fastest`.

    Returns:
        The same result that `search` returned. If the study is unfinished, the result holds the
        trials so far.

    Raises:
        InputError: The folder holds no study, or one of a newer format.
    """
    study_storage = Storage.of(Path(folder), storage)
    return SearchResult(study_storage.load(), study_storage, plugins)


def report(folder: File, *, storage: str | None = None) -> Path:
    """Rewrite a study's `report.html`, and restore any other result files that are missing.

    Args:
        folder: The study's folder. Neither the study's model nor its plugins are needed.
        storage: The URL of the database, if the search was given one.

    Returns:
        The path of the page.

    Raises:
        InputError: The folder holds no study, or one of a newer format.
    """
    found = load_study(folder, storage=storage)._found
    page = study_files.rewrite(found, study_files.REPORT)
    if found.outcome is not None:
        study_files.write_missing(found)
    return page


def _finish_study(
    prepared: PreparedSearch,
    study: optuna.Study,
    study_storage: Storage,
    scheduler: str | None,
    progress: bool,
) -> None:
    """Run whatever the study lacks of its trials and its finals, and store the outcome."""
    folder = study_storage.folder
    context = prepared.attach(study, folder)
    total_trials = prepared.total_trials(study, context, folder)
    done = len(finished_trials(study))
    if is_finished(study, folder, done, total_trials):
        _log.info(
            "%s already holds this study, and it is finished; to extend it, ask for more trials",
            folder,
        )
        return

    _log.info("searching with seed %d, from trial %d; results go to %s", context.seed, done, folder)
    raise_format(study)
    study_files.set_aside(folder, trials_at_last_outcome(study))
    kept = KeptResults(folder)
    try:
        with show_progress(progress) as show:
            outcome = prepared.run(study, context, total_trials, scheduler, show, kept)
    except KeyboardInterrupt:
        # Leave the trials so far as a table. This may fail if Ctrl-C struck inside the database.
        with contextlib.suppress(Exception):
            study_files.rewrite(findings_of(study_storage.load(), folder), study_files.TRIALS)
        raise
    study_files.drop_interim(folder)
    store_outcome(study, folder, outcome, total_trials)
    kept.discard()
