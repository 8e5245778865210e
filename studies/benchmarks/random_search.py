"""The search against optuna's random sampler, on the same space and at the same cost.

    python studies/benchmarks/random_search.py

The random search gets the same baselines, pruning and finals, and trials until it has used as many
sweeps as the search did. It reuses the searches of discovery.py, and takes about half an hour.
"""

import itertools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from discovery import CASES, RUNS, SEEDS, measured, study_file

import bmexplore
from bmexplore.execution.workers import workers
from bmexplore.inputs.request import Request
from bmexplore.study.search import Searcher, conclude
from bmexplore.study.trials import Driver

MODELS = ("fully-frustrated", "j1-j2", "plaquette-k1")
MOST_TRIALS = 2000


def sweeps(trials: pd.DataFrame) -> float:
    run = trials[~trials["note"].fillna("").str.startswith("the same as")]
    return float(((run["steps"] + run["burn"]) * run["chains"] * run["sweeps_per_step"]).sum())


class RandomDriver(Driver):
    budget: float

    def _proposals(self) -> Iterator[tuple[str, Any]]:
        yield from (("baseline", name) for name in self._setting.baselines)
        yield from itertools.takewhile(self._has_budget, itertools.repeat(("random", {})))

    def _has_budget(self, _: object) -> bool:
        return not self._known or sweeps(pd.DataFrame(t.row for t in self._known)) < self.budget

    def _sampler(self, number: int, fixed: Any) -> optuna.samplers.BaseSampler:
        return optuna.samplers.RandomSampler(self._setting.seed * MOST_TRIALS + number)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name, seed in itertools.product(MODELS, SEEDS[:3]):
        ours = bmexplore.search(study_file(name), out=RUNS / f"{name}-{seed}", seed=seed)
        request, study = Request(study_file(name), {}, (), seed, None), optuna.create_study()
        setting = Searcher(request, request.search_options()).setting(study, Path())
        with workers(request.jobs) as pool:
            driver = RandomDriver(study, setting, pool, lambda *_: None)
            driver.budget = sweeps(ours.trials)
            trials = driver.run(MOST_TRIALS)
            outcome = conclude(trials, setting, pool, lambda *_: None)
        print(f"{name}, seed {seed}: {len(trials)} random trials, {len(ours.trials)} of the search")
        theirs = request.registry.algorithm(tomllib.loads(outcome["moves"]))
        for label, best in {"search": ours.best, "random": theirs}.items():
            values, steps = {"L": CASES[name].size // 2}, CASES[name].steps * 2
            print(f"  {label}: {measured(study_file(name), values, best, steps, 2000 + seed)}")
        print(f"    {outcome['description']}", flush=True)


if __name__ == "__main__":
    main()
