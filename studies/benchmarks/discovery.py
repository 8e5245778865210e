"""Search each study with several seeds, and measure each winner larger, beside the baselines.

    python studies/benchmarks/discovery.py [STUDY]...

STUDY is a name of CASES, or bare-NAME for the same model as a file with its sites renamed and its
spins gauged. By default all are run, which takes about two hours. The searches are kept in runs/.
"""

import dataclasses
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import bmexplore
from bmexplore.inputs.request import Request
from bmexplore.model.family import build_model
from bmexplore.reporting.tables import with_error
from bmexplore.sampling.tau import estimate_tau

STUDIES, RUNS = Path(__file__).parents[1], Path("runs", "discovery")
SEEDS = (11, 12, 13, 14, 15)


class Case(NamedTuple):
    size: int
    rivals: dict[str, int]  # with the steps per chain that each needs
    seeds: tuple[int, ...] = SEEDS
    steps: int = 12_000


CASES = {
    "plaquette": Case(64, {"hubbard-stratonovich": 40_000}),
    "plaquette-k0.5": Case(64, {"hubbard-stratonovich": 120_000}),
    "ising": Case(64, {"swendsen-wang": 40_000, "wolff": 20_000}),
    "fully-frustrated": Case(64, {"kandel-domany": 30_000, "metropolis": 400_000}, SEEDS, 30_000),
    "j1-j2": Case(64, {"metropolis": 500_000}),
    "plaquette-k1": Case(64, {"hubbard-stratonovich": 400_000, "metropolis": 1_000_000}),
    "cubic": Case(16, {"swendsen-wang": 40_000, "wolff": 20_000}),
    "triangular": Case(60, {"metropolis": 400_000, "kandel-domany": 200_000}, SEEDS[:1], 200_000),
    "j1-j2-strong": Case(32, {"metropolis": 1_000_000}, SEEDS[:1], 200_000),
    "plaquette-negative": Case(
        64, {"metropolis": 400_000, "hubbard-stratonovich": 100_000}, SEEDS[:1]
    ),
    "plaquette-k2": Case(32, {"metropolis": 1_000_000}, SEEDS[:1], 60_000),
    "glass": Case(16, {"metropolis": 400_000}, SEEDS[:1], 400_000),
    "field": Case(64, {"swendsen-wang": 20_000, "wolff": 20_000}, SEEDS[:1]),
}
BARE = ("fully-frustrated", "j1-j2", "plaquette-k1", "cubic")


def study_file(name: str) -> Path:
    return STUDIES / ("" if name == "plaquette" else "discovery") / f"{name}.toml"


def as_bare_file(name: str, values: dict[str, Any]) -> tuple[Path, bmexplore.Model]:
    """The file, and its model with the lattice's order parameter, which a file does not carry."""
    model = build_model(Request(study_file(name), values, (), None, None).family())
    rng, path = np.random.default_rng(model.n_spins), RUNS / f"{name}-{model.n_spins}.txt"
    names, gauge = rng.permutation(model.n_spins), rng.choice([-1, 1], model.n_spins)
    rows = [
        " ".join([*(f"s{names[site]}" for site in rng.permutation(sites)), f"{coupling:.1f}"])
        for terms in model.terms.values()
        for sites, coupling in zip(
            terms.sites, terms.couplings * gauge[terms.sites].prod(axis=1), strict=True
        )
    ]
    path.write_text("\n".join(rng.permutation(rows)))
    bare = bmexplore.Hamiltonian.from_file(path, "physics").model(model.beta)
    sites = np.argsort(names)[[int(str(label)[1:]) for label in bare.labels or ()]]
    uniform = np.full((1, model.n_spins), 1 / model.n_spins)
    order = model.order if isinstance(model.order, np.ndarray) else uniform
    return path, dataclasses.replace(bare, order=(order * gauge)[:, sites])


def measured(target: Any, values: dict[str, Any], algorithm: Any, steps: int, seed: int) -> str:
    thin = 1 + steps // 100_001
    samples = bmexplore.sample(target, values, algorithm, steps=steps, thin=thin, seed=seed)
    row, series = samples.table.iloc[0], samples.series
    both = [estimate_tau(series[key].to_numpy().reshape(4, -1)) for key in ("energy", "order")]
    slower, scale = max(both, key=lambda each: each.tau), thin * row["sweeps_per_step"]
    return (
        f"tau {with_error(row['tau'], row['tau_err'])} {row['status']}, "
        f"of energy and order {with_error(slower.tau * scale, slower.error * scale)}, "
        f"{with_error(row['seconds_per_sample'], row['seconds_per_sample_err'])} s per sample, "
        f"order {with_error(row['order'], row['order_err'])}"
    )


def run(label: str) -> None:
    name = label.removeprefix("bare-")
    case, without = CASES[name], None
    small: tuple[Any, dict[str, Any]] = (study_file(name), {})
    large = (small[0], {"L": case.size})
    print(f"{label}, measured at L = {case.size}", flush=True)
    if label != name:
        path, model = as_bare_file(name, {})
        small = ("file", {"path": path, "convention": "physics", "beta": model.beta})
        large = (as_bare_file(name, {"L": case.size})[1], {})
        without = Request(study_file(name), {}, (), None, None).search_options().without
    for rival, steps in case.rivals.items() if label == name else ():
        print(f"  {rival}: {measured(*large, rival, steps, 1000)}", flush=True)
    for seed in case.seeds:
        start, out = time.monotonic(), RUNS / f"{label}-{seed}"
        result = bmexplore.search(*small, out=out, seed=seed, without=without)
        seconds = time.monotonic() - start
        figures = measured(*large, result.best, case.steps, 1000 + seed)
        print(f"  seed {seed}, {seconds:.0f} s: {figures}\n    {result.description}", flush=True)


if __name__ == "__main__":
    RUNS.mkdir(parents=True, exist_ok=True)
    for each in sys.argv[1:] or [*CASES, *(f"bare-{name}" for name in BARE)]:
        run(each)
