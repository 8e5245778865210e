"""A search from end to end: checking the request, the trials, the finals and the explanation."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import optuna

from bmexplore.errors import InputError, unknown
from bmexplore.execution.jobs import Progress
from bmexplore.execution.workers import workers
from bmexplore.inputs.request import Request
from bmexplore.model.family import build_model
from bmexplore.model.model import warn_if_frozen
from bmexplore.model.starts import fixed_start
from bmexplore.registry import Registry
from bmexplore.storage.default_algorithms import applicable
from bmexplore.storage.study_files import SearchOptions
from bmexplore.study.conclusion import conclude
from bmexplore.study.context import SearchContext
from bmexplore.study.definition import Contents, define_study
from bmexplore.study.finals import MAX_SEARCHED_SPINS
from bmexplore.study.kept_results import KeptResults
from bmexplore.study.outcome import Outcome
from bmexplore.study.repeat_command import (
    RepeatCommand,
    option_words,
    repeat_command,
    store_repeat_command,
)
from bmexplore.study.space import Space
from bmexplore.study.trial_runner import TRIALS_AT_ONCE, TrialRunner
from bmexplore.study.trials import finished_trials

_log = logging.getLogger("bmexplore")

#: By default, a study has this many trials after its baselines and structures.
_TUNING_TRIALS = 60
#: By default, a trial may take this many seconds, or a second per hundred spins if that is more.
_LEAST_TIMEOUT = 120.0
_SPINS_PER_SECOND_OF_TIMEOUT = 100
_LONGEST_FOLDER_NAME = 120


def default_folder(request: Request, options: SearchOptions) -> Path:
    """Return a folder named after the arguments, so that the same command finds its study again."""
    study_file = request.file
    options_in_file = request.search_options()
    parts = [study_file.path.stem if study_file.path else study_file.model]
    for name, value in sorted(request.overrides.items()):
        parts.append(f"{name}{Path(str(value)).name}")  # a path loses its directory
    if options.objective != options_in_file.objective:
        parts.append(options.objective)
    if options.without != options_in_file.without:
        parts += [f"no-{name}" for name in sorted(options.without)]
    if request.seed != study_file.seed:
        parts.append(f"seed{request.seed}")
    folder_name = re.sub(r"[^\w.+-]", "", "_".join(parts))
    return Path("runs", folder_name[:_LONGEST_FOLDER_NAME])


class PreparedSearch:
    """A search whose request has been checked. Preparing it touches no file."""

    def __init__(self, request: Request, options: SearchOptions) -> None:
        self._request = request
        self._options = options
        self._family = request.family()
        self._model = build_model(self._family)
        if self._model.n_spins > MAX_SEARCHED_SPINS:
            raise InputError(
                f"{self._model.n_spins:,} spins are past a search's limit of "
                f"{MAX_SEARCHED_SPINS:,}; "
                "search a smaller instance, and run its winner at this size"
            )
        _require_known_names(options.without, request.registry)
        fixed_start(self._model)  # Without an allowed state, every trial would fail.
        self._space = Space(request.registry, self._model, options.without)
        baselines = applicable(request.registry, self._family, baselines_only=True)
        self._baselines = {
            name: algorithm for name, algorithm in baselines.items() if name not in options.without
        }
        warn_if_frozen(self._model)

    def attach(self, study: optuna.Study, folder: Path) -> SearchContext:
        """Define `study` if it is new, and return the context in which it is searched.

        Raises:
            InputError: The study was defined by another search.
        """
        offered = Contents(self._space.rule_names, self._space.member_names, list(self._baselines))
        definition = define_study(
            study, folder, self._request, self._family, self._options, offered
        )
        contents = definition.contents
        default_timeout = max(_LEAST_TIMEOUT, self._model.n_spins / _SPINS_PER_SECOND_OF_TIMEOUT)
        return SearchContext(
            registry=self._request.registry,
            family=self._family,
            model=self._model,
            space=self._space.narrowed(contents.rules, contents.members),
            baselines={name: self._baselines[name] for name in contents.baselines},
            objective=self._options.objective,
            seed=definition.seed,
            timeout=self._options.timeout or default_timeout,
        )

    def total_trials(self, study: optuna.Study, context: SearchContext, folder: Path) -> int:
        """Return the number of trials that the study is to have in the end.

        Raises:
            InputError: The study holds more trials than were asked for.
        """
        done = len(finished_trials(study))
        asked = self._options.trials
        if asked is None:
            return max(done, _trials_of_scan(context) + _TUNING_TRIALS)
        if done > asked:
            raise InputError(
                f"{folder} holds {done} trials, more than the {asked} asked for; "
                "ask for at least as many, or choose another folder"
            )
        return asked

    def run(
        self,
        study: optuna.Study,
        context: SearchContext,
        total_trials: int,
        scheduler: str | None,
        progress: Progress,
        kept: KeptResults,
    ) -> Outcome:
        """Run the trials that the study lacks and then the finals, and return the outcome.

        The finals take whatever results they can from `kept`, and add their new ones to it.
        """
        scan = _trials_of_scan(context)
        if total_trials < scan:
            _log.info(
                "trying each kind of update once takes %d trials; with fewer, some kinds stay "
                "untried",
                scan,
            )
        processes = self._request.jobs
        if not self._request.jobs_given:
            # With more workers, the course of the search would depend on the machine.
            processes = min(processes, TRIALS_AT_ONCE)
        with workers(processes, scheduler) as pool:
            store_repeat_command(study, self._repeat_command(context, total_trials, pool.size))
            trials = TrialRunner(study, context, pool, progress).run(total_trials)
            return conclude(trials, context, pool, progress, kept)

    def _repeat_command(
        self, context: SearchContext, total_trials: int, worker_count: int
    ) -> RepeatCommand:
        words = option_words(
            self._options.model_copy(update={"trials": total_trials}), context.seed
        )
        if worker_count > TRIALS_AT_ONCE:  # only then does their number affect the results
            words += ["--jobs", str(worker_count)]
        return repeat_command(self._request, self._family, words)


def _trials_of_scan(context: SearchContext) -> int:
    return len(context.baselines) + len(context.space.structures())


def _require_known_names(without: Sequence[str], registry: Registry) -> None:
    known_names: list[str] = []
    for kind in ("update rule", "feature set", "algorithm"):
        known_names += registry.classes[kind]
    for name in sorted(without):
        if name not in known_names:
            raise InputError(unknown("feature set, rule or baseline", name, known_names))
