"""Search each study with several seeds, and measure both answers larger, beside the baselines.

    python studies/benchmarks/discovery.py [STUDY]... [--seeds N] [--only-search]

STUDY is a name of CASES, bare-NAME for the same model as a file with its sites renamed and its
spins gauged, or dense-glass. By default all are run, which takes about an hour. The searches are
kept in runs/.
"""

import argparse
import math
import time
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import bmexplore
from bmexplore.execution.jobs import Job, make_job, run_job
from bmexplore.inputs.request import Request
from bmexplore.model.family import build_model
from bmexplore.reporting.numbers import with_error
from bmexplore.reporting.result import SearchResult
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.plan import Plan
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore.study.timing import time_in_turns, with_timing

STUDIES = Path(__file__).parents[1]
RUNS = Path("runs", "discovery")
SEEDS = (11, 12, 13, 14, 15)
ONE_SEED: tuple[int, ...] = SEEDS[:1]
#: A longer run is thinned, so that a chain has at most this many measurements.
MOST_MEASUREMENTS = 50_000
#: The relative error of an answer's τ.
PRECISION = 0.04
#: A candidate is hopeless if it is frozen, or this many times slower than `best`. A run that is not
#: `ok` underestimates its τ, so it counts as hopeless from the smaller factor on.
HOPELESS_FACTOR = 100
HOPELESS_FACTOR_IF_NOT_OK = 10
DENSE_GLASS_SPINS = 200


@dataclass(frozen=True)
class Case:
    """How the winners of one study are judged."""

    #: The L at which the winners and their rivals are measured.
    size: int
    #: The named algorithms to beat, with the steps per chain that each of them needs.
    rivals: dict[str, int]
    #: The study is searched once with each seed.
    seeds: tuple[int, ...] = SEEDS


@dataclass(frozen=True)
class Target:
    """The first two arguments of `bmexplore.search` and `bmexplore.sample`."""

    model: str | Path | bmexplore.Model
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class BareModel:
    """A model's file, and the same model with its order parameter, which a file does not carry."""

    path: Path
    model: bmexplore.Model


CASES = {
    "plaquette": Case(64, {"hubbard-stratonovich": 40_000, "metropolis": 1_000_000}),
    "plaquette-k0.5": Case(64, {"hubbard-stratonovich": 120_000}, ONE_SEED),
    "ising": Case(64, {"swendsen-wang": 40_000, "wolff": 40_000}),
    "fully-frustrated": Case(64, {"kandel-domany": 30_000, "metropolis": 400_000}, ONE_SEED),
    "j1-j2": Case(64, {"metropolis": 1_000_000}),
    "plaquette-k1": Case(64, {"metropolis": 1_000_000}),
    "cubic": Case(16, {"swendsen-wang": 20_000, "wolff": 10_000, "metropolis": 200_000}),
    "triangular": Case(60, {"metropolis": 400_000}, ONE_SEED),
    "j1-j2-strong": Case(32, {"metropolis": 1_000_000}, ONE_SEED),
    "plaquette-negative": Case(
        64, {"metropolis": 400_000, "hubbard-stratonovich": 100_000}, ONE_SEED
    ),
    "plaquette-k2": Case(32, {"metropolis": 1_000_000}, ONE_SEED),
    "glass": Case(16, {"metropolis": 400_000}, ONE_SEED),
    "field": Case(64, {"swendsen-wang": 20_000, "metropolis": 200_000}),
}


def study_file(name: str) -> Path:
    """Return the study file of the named case."""
    folder = STUDIES if name == "plaquette" else STUDIES / "discovery"
    return folder / f"{name}.toml"


def write_bare_model(name: str, parameters: dict[str, Any]) -> BareModel:
    """Write a case's model to a file, with its sites renamed and its spins gauged at random."""
    model = build_model(Request(study_file(name), parameters, (), None, None).family())
    rng = np.random.default_rng(model.n_spins)
    new_numbers = rng.permutation(model.n_spins)
    gauge = rng.choice([-1, 1], model.n_spins)

    lines = []
    for terms in model.terms.values():
        gauged_couplings = terms.couplings * gauge[terms.sites].prod(axis=1)
        for sites, coupling in zip(terms.sites, gauged_couplings, strict=True):
            labels = [f"s{new_numbers[site]}" for site in rng.permutation(sites)]
            lines.append(" ".join([*labels, f"{coupling:g}"]))
    path = RUNS / f"{name}-{model.n_spins}.txt"
    path.write_text("\n".join(rng.permutation(lines)))

    bare = bmexplore.Hamiltonian.from_file(path, "physics").model(model.beta)
    numbers_in_file = [int(str(label).removeprefix("s")) for label in bare.labels or ()]
    original_sites = np.argsort(new_numbers)[numbers_in_file]
    if isinstance(model.order, np.ndarray):
        order_weights = model.order
    else:
        order_weights = np.full((1, model.n_spins), 1 / model.n_spins)
    return BareModel(path, replace(bare, order=(order_weights * gauge)[:, original_sites]))


def write_dense_glass() -> Target:
    """Write a Sherrington-Kirkpatrick glass to a file, and return it at its Tc."""
    rng = np.random.default_rng(DENSE_GLASS_SPINS)
    first, second = np.triu_indices(DENSE_GLASS_SPINS, k=1)
    couplings = rng.standard_normal(len(first)) / math.sqrt(DENSE_GLASS_SPINS)
    path = RUNS / "dense-glass.txt"
    lines = [f"{i} {j} {value:.6f}" for i, j, value in zip(first, second, couplings, strict=True)]
    path.write_text("\n".join(lines))
    return Target("file", {"path": path, "convention": "physics", "T": 1.0})


def job_for(target: Target, algorithm: Any, seed: int, steps: int | None = None) -> Job:
    """Return a job of `steps` steps per chain, or one that runs until τ is precise."""
    request = Request(target.model, target.parameters, (), seed, None)
    label = "answer"
    if isinstance(algorithm, str):
        label, algorithm = algorithm, read_algorithm(algorithm, request.registry)
    plan = Plan(precision=PRECISION)
    if steps is not None:
        plan = Plan(steps=steps, thin=math.ceil(steps / MOST_MEASUREMENTS))
    return make_job(request.registry, request.family(), label, algorithm, seed, (), plan)


def measured(job: Job) -> Measurement:
    """Run a job on two threads, and return its row."""
    return run_job(job, threads=2).measurement


def figures(run: Measurement) -> str:
    """Return a run's τ and its seconds per sample, as text."""
    seconds = run.seconds_per_sample
    return (
        f"tau {with_error(run.tau.value, run.tau.error)} {run.status}, "
        f"{with_error(seconds.value, seconds.error)} s per sample"
    )


def ratio(numerator: Quantity, denominator: Quantity) -> str:
    """Return the ratio of two independent quantities, as text with its error."""
    value = numerator.value / denominator.value
    relative_errors = numerator.error / numerator.value, denominator.error / denominator.value
    return with_error(value, value * math.hypot(*relative_errors))


def hopeless_share(result: SearchResult) -> float:
    """Return the part of the trials' sampling time that went to hopeless candidates."""
    trials = result.trials[result.trials["ns_per_spin"].notna()]
    sweeps = (trials["steps"] + trials["burn"]) * trials["chains"] * trials["sweeps_per_step"]
    seconds = sweeps * trials["ns_per_spin"]
    slower = trials["tau"] / result.comparison["tau"][0]
    factor = np.where(trials["status"] == "ok", HOPELESS_FACTOR, HOPELESS_FACTOR_IF_NOT_OK)
    is_hopeless = (trials["status"] == "frozen") | (slower > factor)
    return float(seconds[is_hopeless].sum() / seconds.sum())


def timed_search(label: str, target: Target, seed: int, without: Any = None) -> SearchResult:
    """Search at the defaults, and print how the search spent its time."""
    start = time.monotonic()
    result = bmexplore.search(
        target.model, target.parameters, out=RUNS / f"{label}-{seed}", seed=seed, without=without
    )
    seconds = time.monotonic() - start
    print(
        f"  seed {seed}: {len(result.trials)} trials in {seconds:.0f} s, of which hopeless "
        f"candidates took {hopeless_share(result):.0%} of the sampling time",
        flush=True,
    )
    return result


def print_answers(
    result: SearchResult, large: Target, seed: int, rivals: list[tuple[Job, Measurement]]
) -> None:
    """Measure both answers on fresh random numbers, and time them in turns with the rivals."""
    best_job = job_for(large, result.best, 1000 + seed)
    entries = [(best_job, measured(best_job))]
    if result.fastest == result.best:
        entries.append(entries[0])
    else:
        fastest_job = job_for(large, result.fastest, 2000 + seed)
        entries.append((fastest_job, measured(fastest_job)))
    entries += rivals

    times = time_in_turns(best_job, [job.algorithm for job, _ in entries])
    best, fastest, *timed_rivals = (
        with_timing(run, time) for (_, run), time in zip(entries, times, strict=True)
    )
    about_fastest = tomllib.loads((result.folder / "fastest.toml").read_text("utf-8"))["about"]
    print(f"    best: {figures(best)}\n      {result.description}")
    print(f"    fastest: {figures(fastest)}")
    print(f"      {about_fastest['description']}")
    for rival in timed_rivals:
        gain = ratio(rival.seconds_per_sample, fastest.seconds_per_sample)
        print(f"    {rival.algorithm}: {figures(rival)}, which is {gain} times fastest's")


def run_case(label: str, most_seeds: int, only_search: bool) -> None:
    """Search one case with each of its seeds, and print the figures of its answers and rivals."""
    name = label.removeprefix("bare-")
    case = CASES[name]
    print(f"{label}, measured at L = {case.size}", flush=True)
    if label.startswith("bare-"):
        small = write_bare_model(name, {})
        parameters = {"path": small.path, "convention": "physics", "beta": small.model.beta}
        searched = Target("file", parameters)
        large = Target(write_bare_model(name, {"L": case.size}).model)
        seeds, rival_steps = ONE_SEED, {}
    else:
        searched = Target(study_file(name))
        large = Target(study_file(name), {"L": case.size})
        seeds, rival_steps = case.seeds, {} if only_search else case.rivals
    rival_jobs = [job_for(large, rival, 1000, steps) for rival, steps in rival_steps.items()]
    rivals = [(job, measured(job)) for job in rival_jobs]

    without = Request(study_file(name), {}, (), None, None).search_options().without
    for seed in seeds[:most_seeds]:
        result = timed_search(label, searched, seed, without)
        if not only_search:
            print_answers(result, large, seed, rivals)


def main() -> None:
    all_labels = [*CASES, *(f"bare-{name}" for name in CASES), "dense-glass"]
    parser = argparse.ArgumentParser(description="Search the studies, and measure the answers.")
    parser.add_argument("studies", nargs="*", default=all_labels)
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="the most seeds per study")
    parser.add_argument("--only-search", action="store_true", help="time the searches alone")
    arguments = parser.parse_args()

    RUNS.mkdir(parents=True, exist_ok=True)
    for label in arguments.studies:
        if label == "dense-glass":
            print(label, flush=True)
            print(timed_search(label, write_dense_glass(), SEEDS[0]))
        else:
            run_case(label, arguments.seeds, arguments.only_search)


if __name__ == "__main__":
    main()
