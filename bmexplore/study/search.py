"""A search from end to end, and its result."""

import logging
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bmexplore.errors import InputError
from bmexplore.machine.rules import Algorithm
from bmexplore.model.family import build_model, resolved_parameters
from bmexplore.model.given import Given
from bmexplore.model.model import Model, negative_energy, warn_if_frozen
from bmexplore.study.files import SearchOptions
from bmexplore.study.finals import MAX_SEARCHED, Finals
from bmexplore.study.frames import results_frame
from bmexplore.study.jobs import Progress, workers
from bmexplore.study.request import Request, applicable
from bmexplore.study.space import Space
from bmexplore.study.storage import open_study, set_aside
from bmexplore.study.trials import LAG, Driver, Setting, Trial, finished_trials, restored, storable

_log = logging.getLogger("bmexplore")


@dataclass(frozen=True, eq=False)
class SearchResult:
    """`comparison` has the row `best` beside the baselines; `finalists` is the ranking at 2L."""

    best: Algorithm | None
    description: str
    comparison: pd.DataFrame
    finalists: pd.DataFrame
    trials: pd.DataFrame
    about: dict[str, Any]
    folder: Path


def default_folder(request: Request, options: SearchOptions) -> Path:
    """Named after all that was given, so that the same command finds its study again."""
    parts = [request.file.path.stem if request.file.path else request.file.model]
    parts += [f"{key}{Path(str(value)).name}" for key, value in sorted(request.overrides.items())]
    parts += [options.objective] * (options.objective != request.search_options().objective)
    parts += [f"seed{request.seed}"] * (request.seed != request.file.seed)
    return Path("runs", re.sub(r"[^\w.+-]", "", "_".join(parts))[:120])


def run_search(
    request: Request, options: SearchOptions, folder: Path, progress: Progress
) -> SearchResult:
    registry, family = request.registry, request.family()
    model = build_model(family)
    if model.n_spins > MAX_SEARCHED:
        raise InputError(
            f"{model.n_spins:,} spins are past a search's limit of {MAX_SEARCHED:,}; "
            "search a smaller instance, and run its winner at this size"
        )
    space, baselines = Space(registry, model), applicable(registry, family, baselines_only=True)
    warn_if_frozen(model)
    # A file is known by its name and its content, so that it can be moved with its study.
    files = {key: value.name for key, value in family if isinstance(value, Path)}
    parameters = resolved_parameters(family) | files
    definition = {"model": family.name, "parameters": parameters, "objective": options.objective}
    whole = definition | space.signature() | {"baselines": list(baselines)}
    if files or isinstance(family, Given):
        whole["fingerprint"] = _fingerprint(model)
    with open_study(folder, whole, request.seed, registry) as study:
        seed = study.user_attrs["definition"]["seed"]
        setting = Setting(registry, family, model, space, baselines, options.objective, seed)
        trials, outcome = finished_trials(study), study.user_attrs.get("outcome")
        if len(trials) > options.trials:
            raise InputError(
                f"{folder} holds {len(trials)} trials, more than the {options.trials} asked for; "
                "ask for at least as many, or choose another folder"
            )
        if outcome and outcome["trials"] == options.trials:
            _log.info("%s holds this study, finished; raise the trials to extend it", folder)
        else:
            _log.info("searching into %s, seed %d, from trial %d", folder, seed, len(trials))
            jobs = request.jobs if request.jobs_given else min(request.jobs, LAG)
            with workers(jobs) as pool:
                trials = Driver(study, setting, pool, jobs, progress).run(options.trials)
                found = asdict(Finals(trials, setting, pool, progress).run())
            if outcome:
                set_aside(folder, f"after-{outcome['trials']}-trials")
            tables = {key: [*map(storable, found[key])] for key in ("comparison", "finalists")}
            study.set_user_attr("outcome", found | tables | {"trials": len(trials)})
        outcome = study.user_attrs["outcome"]
        about = definition | {"seed": seed, "trials": len(trials), "verified": outcome["verified"]}
        about |= {"trial": outcome["winner"], **study.user_attrs["versions"]}
    best = next((t.algorithm(setting) for t in trials if t.number == outcome["winner"]), None)
    return SearchResult(
        best=best,
        description=best.describe(model) if best else "",
        comparison=results_frame([*map(restored, outcome["comparison"])]),
        finalists=results_frame([*map(restored, outcome["finalists"])], ["trial"]),
        trials=_trials_frame(trials, setting),
        about=about,
        folder=folder,
    )


def _fingerprint(model: Model) -> str:
    """The energies of a few fixed states. numpy keeps this generator's stream for good."""
    spins = 1 - 2 * np.random.RandomState(0).randint(2, size=(model.n_spins, 8)).astype(np.int8)
    energies = model.constant - negative_energy(model).evaluate(spins)
    return f"{model.n_spins} spins, {np.abs(energies) @ np.sqrt(np.arange(2, 10)):.9g}"


def _trials_frame(trials: list[Trial], setting: Setting) -> pd.DataFrame:
    def described(trial: Trial) -> dict[str, Any]:
        built = trial.row["status"] not in ("failed", "not-applicable")
        text = trial.algorithm(setting).describe(setting.model) if built else ""
        return trial.row | {"trial": trial.number, "stage": trial.stage, "description": text}

    frame = results_frame([*map(described, trials)], ["trial", "stage", "description"])
    points = pd.DataFrame([trial.point for trial in trials], index=frame.index)
    return frame.join(points.add_prefix("param."))
