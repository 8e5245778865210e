"""`search`, `load_study` and `report`: run a search, and read its folder."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bmexplore.api.common import File
from bmexplore.errors import NoWinner
from bmexplore.inputs.request import Request, Target
from bmexplore.reporting import study_files
from bmexplore.reporting.findings import findings_of
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.result import SearchResult
from bmexplore.sampling.runs import Objective
from bmexplore.storage.database import DATABASE, POINTER, Storage
from bmexplore.storage.folders import claimed
from bmexplore.study.outcome_storage import load_outcome, store_outcome, trials_at_last_outcome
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
    """Search for the fastest exact update of a model, and write the study to the folder `out`.

    A folder that holds the same study is continued up to `trials`. Raises NoWinner, after writing
    the folder, if nothing came out `ok`.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.search_options(
        trials=trials, objective=objective, without=without, timeout=timeout
    )
    folder = default_folder(request, options) if out is None else Path(out)
    searcher, place = PreparedSearch(request, options), Storage.of(folder, storage)
    with claimed(folder, "study", DATABASE, POINTER), place.opened() as study:
        context = searcher.attach(study, folder)
        total = searcher.total_trials(study, context, folder)
        if load_outcome(study, folder, total) is not None:
            _log.info("%s holds this study, finished; raise the trials to extend it", folder)
        else:
            done = len(finished_trials(study))
            _log.info("searching into %s, seed %d, from trial %d", folder, context.seed, done)
            study_files.set_aside(folder, trials_at_last_outcome(study))
            try:
                with show_progress(progress) as shown:
                    outcome = searcher.run(study, context, total, scheduler, shown)
            except KeyboardInterrupt:
                with contextlib.suppress(Exception):  # it may have struck inside the database
                    study_files.rewrite(findings_of(place.load(), folder), study_files.TRIALS)
                raise
            study_files.drop_interim(folder)
            store_outcome(study, folder, outcome)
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
    if found.outcome is not None:
        study_files.write_missing(found)
    return page
