"""The search against optuna's random sampler, on the same space and at the same cost.

    python studies/benchmarks/random_search.py

The random search gets the same baselines, pruning and finals, and trials until it has used as many
sweeps as the search did. It reuses the searches of discovery.py, and takes about half an hour.
"""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

import optuna
from discovery import CASES, RUNS, SEEDS, Target, figures, job_for, measured, study_file

import bmexplore
from bmexplore.execution.workers import workers
from bmexplore.inputs.request import Request
from bmexplore.study.choices import Point
from bmexplore.study.conclusion import conclude
from bmexplore.study.kept_results import KeptResults
from bmexplore.study.outcome import Outcome
from bmexplore.study.proposals import Proposal
from bmexplore.study.search import PreparedSearch
from bmexplore.study.trial_runner import TrialRunner
from bmexplore.study.trials import Trial, finished_trials

MODELS = ("fully-frustrated", "j1-j2", "plaquette-k1")
MOST_TRIALS = 2000


def sweeps_spent(trials: Sequence[Trial]) -> float:
    """Return the sweeps of all chains of the trials, burn-in included."""
    total = 0.0
    for trial in trials:
        run = trial.measurement
        if run.steps is None or run.burn is None or run.chains is None:
            continue  # the trial could not be run
        total += (run.steps + run.burn) * run.chains * run.sweeps_per_step
    return total


class RandomTrialRunner(TrialRunner):
    """Runs the baselines, and then random points of the space until `budget` sweeps are spent."""

    budget: float

    def proposals(self) -> Iterator[Proposal]:
        for name in self.context.baselines:
            yield Proposal("baseline", baseline=name)
        while sweeps_spent(self.known_trials) < self.budget:
            # The search of these models needs no dear rule, so the random one is spared them too.
            yield Proposal("random", withheld=tuple(self.context.space.dear_rules))

    def sampler_for(self, number: int, fixed: Point) -> optuna.samplers.BaseSampler:
        return optuna.samplers.RandomSampler(self.context.seed * MOST_TRIALS + number)


def no_progress(stage: str, done: int, total: int | None) -> None:
    """Show nothing."""


def random_search(request: Request, budget: float) -> Outcome:
    """Search at random for `budget` sweeps, hold the usual finals, and return their outcome."""
    study = optuna.create_study()
    context = PreparedSearch(request, request.search_options()).attach(study, Path())
    with workers(request.jobs) as pool:
        runner = RandomTrialRunner(study, context, pool, no_progress)
        runner.budget = budget
        return conclude(runner.run(MOST_TRIALS), context, pool, no_progress, KeptResults())


def compare_searches(name: str, seed: int) -> None:
    """Run both searches on one study, and print how their winners do on a larger model."""
    guided = bmexplore.search(study_file(name), out=RUNS / f"{name}-{seed}", seed=seed)
    request = Request(study_file(name), {}, (), seed, None)
    outcome = random_search(request, budget=sweeps_spent(finished_trials(guided.study)))
    counts = f"{outcome.trial_count} random trials, {len(guided.trials)} of the search"
    print(f"{name}, seed {seed}: {counts}")
    if outcome.winner is None:
        print("  the random search has no winner", flush=True)
        return

    random_winner = request.registry.algorithm(tomllib.loads(outcome.winner.moves))
    case = CASES[name]
    target = Target(study_file(name), {"L": case.size // 2})
    for label, winner in {"search": guided.best, "random": random_winner}.items():
        print(f"  {label}: {figures(measured(job_for(target, winner, 2000 + seed)))}")
    print(f"    {outcome.winner.description}", flush=True)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in MODELS:
        for seed in SEEDS[:3]:
            compare_searches(name, seed)


if __name__ == "__main__":
    main()
