"""A search from end to end. All that it finds goes into its optuna study."""

import logging
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna

from bmexplore.errors import InputError, unknown
from bmexplore.execution.jobs import Progress
from bmexplore.execution.workers import Pool, workers
from bmexplore.inputs.request import Request, applicable
from bmexplore.model.family import build_model
from bmexplore.model.model import warn_if_frozen
from bmexplore.sampling.summary import storable
from bmexplore.storage.files import SearchOptions, moves_text
from bmexplore.study.bench import Bench
from bmexplore.study.definition import Contents, define_study
from bmexplore.study.explanation import explain
from bmexplore.study.finals import MAX_SEARCHED, Finals
from bmexplore.study.space import Space
from bmexplore.study.trials import LAG, Driver, Setting, Trial, finished_trials
from bmexplore.updates.recipe import recipe

_log = logging.getLogger("bmexplore")

#: By default, a study has this many trials after its scan.
_TUNING_TRIALS = 60
#: By default a trial has this many seconds, or one for every hundred spins if that is more.
_TIMEOUT = 120.0
_PARTS = {"update rules": "update rule", "members": "feature set", "baselines": "algorithm"}


def default_folder(request: Request, options: SearchOptions) -> Path:
    """Named after all that was given, so that the same command finds its study again."""
    stored = request.search_options()
    parts = [request.file.path.stem if request.file.path else request.file.model]
    parts += [f"{key}{Path(str(value)).name}" for key, value in sorted(request.overrides.items())]
    parts += [options.objective] * (options.objective != stored.objective)
    parts += [f"no-{name}" for name in sorted(options.without)] * (
        options.without != stored.without
    )
    parts += [f"seed{request.seed}"] * (request.seed != request.file.seed)
    return Path("runs", re.sub(r"[^\w.+-]", "", "_".join(parts))[:120])


class Searcher:
    """Making one checks the request, and touches no file."""

    def __init__(self, request: Request, options: SearchOptions) -> None:
        self._request, self._options, self._family = request, options, request.family()
        registry, self._model = request.registry, build_model(self._family)
        if self._model.n_spins > MAX_SEARCHED:
            raise InputError(
                f"{self._model.n_spins:,} spins are past a search's limit of {MAX_SEARCHED:,}; "
                "search a smaller instance, and run its winner at this size"
            )
        names = [name for kind in _PARTS.values() for name in registry.classes[kind]]
        for name in sorted({*options.without} - {*names}):
            raise InputError(unknown("feature set, rule or baseline", name, names))
        self._space = Space(registry, self._model, options.without)
        found = applicable(registry, self._family, baselines_only=True)
        self._baselines = {
            name: each for name, each in found.items() if name not in options.without
        }
        warn_if_frozen(self._model)

    def setting(self, study: optuna.Study, folder: Path) -> Setting:
        """Define a new study, or refuse one that is defined otherwise."""
        request, options = self._request, self._options
        signature = self._space.signature()
        offered = Contents(signature["update rules"], signature["members"], list(self._baselines))
        definition = define_study(study, folder, request, self._family, options, offered)
        contents = definition.contents
        return Setting(
            request.registry,
            self._family,
            self._model,
            self._space.narrowed(contents.rules, contents.members),
            {name: self._baselines[name] for name in contents.baselines},
            options.objective,
            definition.seed,
            options.timeout or max(_TIMEOUT, self._model.n_spins / 100),
        )

    def total(self, study: optuna.Study, setting: Setting, folder: Path) -> int | None:
        """The trials that the study is to have; None if it is finished with as many."""
        done, asked = len(finished_trials(study)), self._options.trials
        scan = len(setting.baselines) + len(setting.space.structures())
        total = max(done, scan + _TUNING_TRIALS) if asked is None else asked
        if done > total:
            raise InputError(
                f"{folder} holds {done} trials, more than the {total} asked for; "
                "ask for at least as many, or choose another folder"
            )
        if study.user_attrs.get("outcome", {}).get("trials") == total:
            _log.info("%s holds this study, finished; raise the trials to extend it", folder)
            return None
        _log.info("searching into %s, seed %d, from trial %d", folder, setting.seed, done)
        if total < scan:
            _log.info("the scan of every member needs %d trials; the rest go untried", scan)
        return total

    def run(
        self,
        study: optuna.Study,
        setting: Setting,
        total: int,
        scheduler: str | None,
        progress: Progress,
    ) -> dict[str, Any]:
        """Run the trials that are missing and the finals, and return the outcome to be stored."""
        request = self._request
        jobs = request.jobs if request.jobs_given else min(request.jobs, LAG)
        with workers(jobs, scheduler) as pool:
            trials = Driver(study, setting, pool, progress).run(total)
            return conclude(trials, setting, pool, progress)


def conclude(
    trials: list[Trial], setting: Setting, pool: Pool, progress: Progress
) -> dict[str, Any]:
    bench = Bench(setting, len(trials), pool, progress)
    outcome: dict[str, Any] = asdict(Finals(trials, bench).run()) | {"trials": len(trials)}
    if outcome["winner"] is not None:
        winner = trials[outcome["winner"]]
        best = winner.algorithm(setting)
        outcome["baseline"] = winner.row["algorithm"] if winner.stage == "baseline" else ""
        outcome |= explain(best, outcome["comparison"], bench)
        outcome |= {"moves": moves_text(best), "description": best.describe(setting.model)}
        outcome["recipe"] = recipe(best, setting.model)
    for key in {"comparison", "finalists", "parts", "scaling"} & outcome.keys():
        outcome[key] = [*map(storable, outcome[key])]
        for row in (row for row in outcome[key] if row["algorithm"] != "best"):
            row.pop("_picture", None)
    return outcome
