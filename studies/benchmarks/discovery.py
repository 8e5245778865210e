"""Search each study with several seeds, and measure each winner larger, beside the baselines.

    python studies/benchmarks/discovery.py [STUDY]...

STUDY is a name of CASES, or bare-NAME for the same model as a file with its sites renamed and its
spins gauged. By default all are run, which takes about two hours. The searches are kept in runs/.
"""

import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import bmexplore
from bmexplore.inputs.request import Request
from bmexplore.model.family import build_model
from bmexplore.reporting.numbers import with_error
from bmexplore.sampling.tau import estimate_tau

STUDIES = Path(__file__).parents[1]
RUNS = Path("runs", "discovery")
SEEDS = (11, 12, 13, 14, 15)
ONE_SEED = SEEDS[:1]
#: A longer run is thinned, so that a chain has at most this many measurements.
MOST_MEASUREMENTS = 100_000


@dataclass(frozen=True)
class Case:
    """How the winners of one study are judged."""

    #: The L at which the winners and their rivals are measured.
    size: int
    #: The named algorithms to beat, with the steps per chain that each of them needs.
    rivals: dict[str, int]
    #: The study is searched once with each seed.
    seeds: tuple[int, ...] = SEEDS
    #: The steps per chain that a winner needs.
    steps: int = 12_000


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
    "plaquette": Case(64, {"hubbard-stratonovich": 40_000}),
    "plaquette-k0.5": Case(64, {"hubbard-stratonovich": 120_000}),
    "ising": Case(64, {"swendsen-wang": 40_000, "wolff": 20_000}),
    "fully-frustrated": Case(64, {"kandel-domany": 30_000, "metropolis": 400_000}, steps=30_000),
    "j1-j2": Case(64, {"metropolis": 500_000}),
    "plaquette-k1": Case(64, {"hubbard-stratonovich": 400_000, "metropolis": 1_000_000}),
    "cubic": Case(16, {"swendsen-wang": 40_000, "wolff": 20_000}),
    "triangular": Case(
        60, {"metropolis": 400_000, "kandel-domany": 200_000}, ONE_SEED, steps=200_000
    ),
    "j1-j2-strong": Case(32, {"metropolis": 1_000_000}, ONE_SEED, steps=200_000),
    "plaquette-negative": Case(
        64, {"metropolis": 400_000, "hubbard-stratonovich": 100_000}, ONE_SEED
    ),
    "plaquette-k2": Case(32, {"metropolis": 1_000_000}, ONE_SEED, steps=60_000),
    "glass": Case(16, {"metropolis": 400_000}, ONE_SEED, steps=400_000),
    "field": Case(64, {"swendsen-wang": 20_000, "wolff": 20_000}, ONE_SEED),
}
#: By default, these cases are also run as bare files.
BARE = ("fully-frustrated", "j1-j2", "plaquette-k1", "cubic")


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
            lines.append(" ".join([*labels, f"{coupling:.1f}"]))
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


def measured(target: Target, algorithm: Any, steps: int, seed: int) -> str:
    """Run an algorithm for `steps` steps per chain, and return its figures as a line of text."""
    thin = 1 + steps // (MOST_MEASUREMENTS + 1)
    samples = bmexplore.sample(
        target.model, target.parameters, algorithm, steps=steps, thin=thin, seed=seed
    )
    row = samples.table.iloc[0]
    estimates = []
    for name in ("energy", "order"):
        by_chain = samples.series[name].to_numpy().reshape(row["chains"], -1)
        # Both chains of a pair show the same overlap, which must count once.
        estimates.append(estimate_tau(np.unique(by_chain, axis=0)))
    slower = max(estimates, key=lambda estimate: estimate.tau)
    to_sweeps = thin * row["sweeps_per_step"]
    return (
        f"tau {with_error(row['tau'], row['tau_err'])} {row['status']}, "
        f"of energy and order {with_error(slower.tau * to_sweeps, slower.error * to_sweeps)}, "
        f"{with_error(row['seconds_per_sample'], row['seconds_per_sample_err'])} s per sample, "
        f"order {with_error(row['order'], row['order_err'])}"
    )


def run_case(label: str) -> None:
    """Search one case with each of its seeds, and print the figures of its rivals and winners."""
    name = label.removeprefix("bare-")
    case = CASES[name]
    print(f"{label}, measured at L = {case.size}", flush=True)
    if label.startswith("bare-"):
        small = write_bare_model(name, {})
        parameters = {"path": small.path, "convention": "physics", "beta": small.model.beta}
        searched = Target("file", parameters)
        large = Target(write_bare_model(name, {"L": case.size}).model)
    else:
        searched = Target(study_file(name))
        large = Target(study_file(name), {"L": case.size})
        for rival, steps in case.rivals.items():
            print(f"  {rival}: {measured(large, rival, steps, seed=1000)}", flush=True)

    without = Request(study_file(name), {}, (), None, None).search_options().without
    for seed in case.seeds:
        folder = RUNS / f"{label}-{seed}"
        start = time.monotonic()
        result = bmexplore.search(
            searched.model, searched.parameters, out=folder, seed=seed, without=without
        )
        seconds = time.monotonic() - start
        figures = measured(large, result.best, case.steps, seed=1000 + seed)
        print(f"  seed {seed}, {seconds:.0f} s: {figures}\n    {result.description}", flush=True)


def main() -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    all_labels = list(CASES) + [f"bare-{name}" for name in BARE]
    for label in sys.argv[1:] or all_labels:
        run_case(label)


if __name__ == "__main__":
    main()
