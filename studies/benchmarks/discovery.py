"""Search each study with several seeds, and measure both answers larger, beside the baselines.

    python studies/benchmarks/discovery.py [STUDY]... [--seeds N] [--only-search] [--jobs N]

STUDY is a name of CASES, or bare-NAME for the same lattice model as a file with its sites renamed
and its spins gauged. By default all are run, seed by seed, which takes about two hours. The
searches are kept in runs/. The case g11 needs the Gset's G11.txt in the working directory.
"""

import argparse
import contextlib
import functools
import math
import os
import time
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import bmexplore
from bmexplore import Lattice
from bmexplore.errors import NoWinner
from bmexplore.execution.jobs import Job, make_job, run_job
from bmexplore.inputs.request import Request
from bmexplore.model.family import build_model
from bmexplore.reporting.result import SearchResult
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.notation import with_error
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
BAXTER_WU_SIZE = 24
KAGOME_SIZE = 12
G11 = Path("G11.txt")


@dataclass(frozen=True)
class Case:
    """How the winners of one study are judged."""

    #: The L at which the winners and their rivals are measured. A file has only its own size.
    size: int | None
    #: The algorithms to beat, with the steps per chain that each of them needs.
    rivals: dict[str, int]
    #: The study is searched once with each seed.
    seeds: tuple[int, ...] = SEEDS
    #: The L at which `fastest` and the rivals are measured instead, if that is another.
    size_for_the_clock: int | None = None
    precision: float = PRECISION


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
    "triangular": Case(60, {"metropolis": 1_000_000}, size_for_the_clock=120, precision=0.1),
    "j1-j2-strong": Case(32, {"metropolis": 400_000, "first-release/j1-j2-strong.toml": 100_000}),
    "plaquette-negative": Case(
        64, {"metropolis": 400_000, "hubbard-stratonovich": 100_000}, ONE_SEED
    ),
    "plaquette-k2": Case(32, {"metropolis": 1_000_000}, ONE_SEED),
    "glass": Case(16, {"metropolis": 400_000, "first-release/glass.toml": 80_000}),
    "field": Case(64, {"swendsen-wang": 20_000, "metropolis": 200_000}),
    "potts-3": Case(32, {"wolff": 100_000, "swendsen-wang": 60_000}, ONE_SEED),
    "potts-4": Case(32, {"wolff": 200_000, "swendsen-wang": 120_000}, ONE_SEED, precision=0.05),
    "ashkin-teller": Case(32, {"wolff": 150_000, "swendsen-wang": 100_000}, ONE_SEED),
    "potts-8": Case(16, {"wolff": 400_000, "swendsen-wang": 200_000}, ONE_SEED, precision=0.1),
    "blume-capel": Case(16, {"metropolis": 1_000_000, "wolff": 200_000}, ONE_SEED, precision=0.1),
    "gaussian-glass": Case(16, {"tempering": 200_000}, precision=0.07),
    "baxter-wu": Case(None, {"metropolis": 1_000_000}, precision=0.07),
    "cubic-glass": Case(
        8, {"metropolis": 2_000_000, "tempering": 100_000}, ONE_SEED, precision=0.1
    ),
    "j1-j2-degenerate": Case(32, {"metropolis": 400_000}, ONE_SEED, precision=0.1),
    "j1-j2-stripes": Case(32, {"metropolis": 400_000}, ONE_SEED, precision=0.1),
    "kagome": Case(None, {"metropolis": 50_000}, ONE_SEED),
    "g11": Case(None, {"metropolis": 1_000_000, "tempering": 50_000}, ONE_SEED, precision=0.1),
    "dense-glass": Case(None, {"metropolis": 100_000}, ONE_SEED),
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
    return file_target(path, beta=1.0)


def write_baxter_wu() -> Target:
    """Write the terms of the Baxter-Wu model to a file, and return it at its Tc."""
    triangles = Lattice(BAXTER_WU_SIZE).place([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
    path = RUNS / "baxter-wu.txt"
    path.write_text("\n".join(f"{i} {j} {k} 1" for i, j, k in triangles))
    return file_target(path, beta=math.log(1 + math.sqrt(2)) / 2)


def write_kagome() -> Target:
    """Write the kagome antiferromagnet to a file, and return it at T = 0.5."""
    up, down = [(0, 0, 0), (0, 0, 1), (0, 0, 2)], [(1, 1, 0), (0, 1, 1), (1, 0, 2)]
    triangles = Lattice(KAGOME_SIZE, 2, 3).place(up, down)
    path = RUNS / "kagome.txt"
    path.write_text("\n".join(f"{i} {j} -1\n{j} {k} -1\n{k} {i} -1" for i, j, k in triangles))
    return file_target(path, beta=2.0)


def file_target(path: Path, beta: float, convention: str = "physics") -> Target:
    """Return the model in a file, at this inverse temperature."""
    return Target("file", {"path": path, "convention": convention, "beta": beta})


#: The cases that have no study file.
FILE_MODELS = {
    "baxter-wu": write_baxter_wu,
    "kagome": write_kagome,
    "g11": lambda: file_target(G11, 1 / 0.7, "dimod"),
    "dense-glass": write_dense_glass,
}


def job_for(
    target: Target,
    algorithm: Any,
    seed: int,
    steps: int | None = None,
    precision: float = PRECISION,
) -> Job:
    """Return a job of `steps` steps per chain, or one that runs until τ is precise."""
    request = Request(target.model, target.parameters, (), seed, None)
    label = "answer"
    if isinstance(algorithm, str):
        label, algorithm = (
            algorithm,
            read_algorithm(algorithm, request.registry, STUDIES / "discovery"),
        )
    plan = Plan(precision=precision)
    if steps is not None:
        plan = Plan(steps=steps, thin=math.ceil(steps / MOST_MEASUREMENTS))
    return make_job(request.registry, request.family(), label, algorithm, seed, (), plan)


def measured(job: Job) -> Measurement:
    """Run a job, and return its row."""
    return run_job(job).measurement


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


def cpu_seconds() -> float:
    """Return the CPU time of this process and of the workers that have ended."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def timed_search(label: str, target: Target, seed: int, jobs: int | None) -> SearchResult | None:
    """Search at the defaults, and print how the search spent its time. None means no winner."""
    without = None
    if label.startswith("bare-"):
        study = study_file(label.removeprefix("bare-"))
        without = Request(study, {}, (), None, None).search_options().without
    folder = RUNS / f"{label}-{seed}"
    start, cpu_at_start = time.monotonic(), cpu_seconds()
    with contextlib.suppress(NoWinner):
        bmexplore.search(
            target.model, target.parameters, out=folder, seed=seed, without=without, jobs=jobs
        )
    seconds, cpu = time.monotonic() - start, cpu_seconds() - cpu_at_start
    result = bmexplore.load_study(folder)
    print(f"{label}, seed {seed}: {len(result.trials)} trials in {seconds:.0f} s, {cpu:.0f} CPU s")
    if result.best is None:
        print(result, flush=True)
        return None
    print(f"  hopeless candidates took {hopeless_share(result):.0%} of the sampling", flush=True)
    return result


def target_of(label: str, size: int | None = None) -> Target:
    """Return the model that a case searches or, given a size, on which its answers are measured."""
    if label in FILE_MODELS:
        return FILE_MODELS[label]()
    name = label.removeprefix("bare-")
    parameters = {} if size is None else {"L": size}
    if name == label:
        return Target(study_file(name), parameters)
    bare = write_bare_model(name, parameters)
    return file_target(bare.path, bare.model.beta) if size is None else Target(bare.model)


@functools.cache
def rivals_of(label: str) -> list[tuple[Job, Measurement]]:
    """Return the job and the row of each of a case's rivals. All seeds share them."""
    if label.startswith("bare-"):
        return []
    case = CASES[label]
    target = target_of(label, case.size_for_the_clock or case.size)
    jobs = [job_for(target, rival, 1000, steps) for rival, steps in case.rivals.items()]
    return [(job, measured(job)) for job in jobs]


def print_answers(label: str, result: SearchResult, seed: int) -> None:
    """Measure both answers on fresh random numbers, and time `fastest` in turns with the rivals."""
    case = CASES[label.removeprefix("bare-")]
    job = job_for(target_of(label, case.size), result.best, 1000 + seed, None, case.precision)
    run = measured(job)
    print(f"  best, on {run.n_spins} spins: {figures(run)}\n    {result.description}", flush=True)
    if not case.size_for_the_clock:
        for _, rival in rivals_of(label):
            print(f"    the tau of {rival.algorithm} is {ratio(rival.tau, run.tau)} times best's")
    if result.fastest != result.best or case.size_for_the_clock:
        target = target_of(label, case.size_for_the_clock or case.size)
        job = job_for(target, result.fastest, 2000 + seed, None, case.precision)
        run = measured(job)

    entries = [(job, run), *rivals_of(label)]
    times = time_in_turns(job, [each.algorithm for each, _ in entries])
    fastest, *timed_rivals = (
        with_timing(row, time) for (_, row), time in zip(entries, times, strict=True)
    )
    about_fastest = tomllib.loads((result.folder / "fastest.toml").read_text("utf-8"))["about"]
    print(f"  fastest, on {fastest.n_spins} spins: {figures(fastest)}")
    print(f"    {about_fastest['description']}", flush=True)
    for rival in timed_rivals:
        gain = ratio(rival.seconds_per_sample, fastest.seconds_per_sample)
        print(f"  {rival.algorithm}: {figures(rival)}, which is {gain} times fastest's", flush=True)


def main() -> None:
    lattices = [name for name in CASES if name not in FILE_MODELS]
    all_labels = [name for name in CASES if name != "g11" or G11.exists()]
    all_labels += [f"bare-{name}" for name in lattices]
    parser = argparse.ArgumentParser(description="Search the studies, and measure the answers.")
    parser.add_argument("studies", nargs="*", default=all_labels)
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="the most seeds per study")
    parser.add_argument("--only-search", action="store_true", help="time the searches alone")
    parser.add_argument("--jobs", type=int, help="the number of worker processes of a search")
    arguments = parser.parse_args()

    RUNS.mkdir(parents=True, exist_ok=True)
    for seed in SEEDS[: arguments.seeds]:
        for label in arguments.studies:
            if seed not in (ONE_SEED if label.startswith("bare-") else CASES[label].seeds):
                continue
            result = timed_search(label, target_of(label), seed, arguments.jobs)
            if result is not None and not arguments.only_search:
                print_answers(label, result, seed)


if __name__ == "__main__":
    main()
