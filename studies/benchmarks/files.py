"""Lattices given as shuffled and gauged files, against the built-in lattices, on one thread.

    python studies/benchmarks/files.py [--tau] [CASE]...

CASE is a name of CASES. By default all are run, which takes about three minutes. The two samplers
take turns. A time is the CPU time of a whole call of `Sampler.sample`, with its measuring. With
--tau, a much longer run of each gives τ, and so the cost of a sample.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmexplore import Algorithm, Hamiltonian, Layer, Model, Sampler
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore.sampling.notation import with_error
from bmexplore_plugins import CellGraph
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster

#: The number of timed turns that each sampler takes, and the least seconds of a turn.
ROUNDS = 5
SECONDS = 0.15
BURN_STEPS = 200
FEWEST_STEPS = 50
BASELINES = ("swendsen-wang", "wolff", "metropolis")


class Case(NamedTuple):
    """A built-in model, and the algorithms to run on it."""

    model: str
    parameters: dict[str, Any]
    #: The name of its cells, in the built-in model and in the file.
    cells: tuple[str, str] | None = None
    #: The endings of the members of `cell-graph` that are run.
    members: tuple[str, ...] = ("",)
    named: tuple[str, ...] = BASELINES


SQUARES = ("plaquette", "square")
TETRAHEDRA = ("plaquette", "tetrahedron")
CASES = {
    "square": Case("ising", {"L": 64}, SQUARES, ("", ":packed")),
    "square-16": Case("ising", {"L": 16}, SQUARES),
    "square-256": Case("ising", {"L": 256}, SQUARES),
    "field": Case("ising", {"L": 64, "h": 0.01, "T": 2.27}, SQUARES),
    "triangular": Case("ising", {"L": 60, "lattice": "triangular"}, ("triangle", "triangle")),
    "honeycomb": Case("ising", {"L": 48, "lattice": "honeycomb"}),
    "cubic": Case("ising", {"L": 16, "lattice": "cubic"}, SQUARES, ("", ":packed")),
    "j1-j2": Case("j1-j2", {"L": 64}, TETRAHEDRA, ("", ":packed"), ("metropolis",)),
    "plaquette": Case(
        "plaquette-ising",
        {"L": 64},
        SQUARES,
        ("", ":packed"),
        ("hubbard-stratonovich", "metropolis"),
    ),
    "fully-frustrated": Case(
        "fully-frustrated", {"L": 64, "T": 0.6}, SQUARES, (":packed",), ("kandel-domany",)
    ),
}


class Row(NamedTuple):
    """The µs per sweep of the built-in model and the file, and the file's cost over the other's."""

    case: str
    algorithm: str
    engines: str
    built_in: float
    file: float
    per_sweep: float
    per_sample: str


def shuffled_file(model: Model, path: Path) -> Model:
    """Write a model to a file with its sites renamed and its spins gauged, and read it back."""
    rng = np.random.default_rng(1)
    names = rng.permutation(model.n_spins)
    gauge = rng.choice([-1, 1], model.n_spins)
    lines = []
    for terms in model.terms.values():
        couplings = terms.couplings * gauge[terms.sites].prod(axis=1)
        for sites, coupling in zip(
            rng.permuted(names[terms.sites], axis=1), couplings, strict=True
        ):
            lines.append(" ".join([*(f"s{site}" for site in sites), str(coupling)]))
    path.write_text("\n".join(rng.permutation(lines)))
    return Hamiltonian.from_file(path, "physics").model(model.beta)


def algorithms(case: Case) -> dict[str, list[Any]]:
    """Return each algorithm of a case, for the built-in model and for the file."""
    pairs: dict[str, list[Any]] = {name: [name, name] for name in case.named}
    for ending in case.members if case.cells else ():
        layers = [Layer(features=CellGraph(), member=cell + ending) for cell in case.cells or ()]
        for label, rule in (("all", MultiCluster), ("one", SingleCluster)):
            pairs[f"graphs{ending}, {label}"] = [Algorithm([rule(layers=(x,))]) for x in layers]
    return pairs


def warm_states(model: Model) -> Any:
    """Return a start for each chain. From a random one, single clusters would long stay tiny."""
    sampler = Sampler(model, None, Algorithm([MultiCluster(), Local()]), seed=2, jobs=1)
    sampler.advance(BURN_STEPS)
    return sampler.states


def timed(sampler: Sampler, steps: int) -> float:
    """Return the CPU seconds per sweep of one call."""
    start = time.process_time()
    row = sampler.sample(steps).table.iloc[0]
    seconds = time.process_time() - start
    return seconds / (row["chains"] * steps * row["sweeps_per_step"])


def cost_per_sample(samplers: list[Sampler], per_sweep: float) -> str:
    """Return the ratio of the costs of a sample, or the two statuses if either is not `ok`."""
    rows = [sampler.sample().table.iloc[0] for sampler in samplers]
    if any(row["status"] != "ok" for row in rows):
        return ", ".join(row["status"] for row in rows)
    ratio = per_sweep * rows[1]["tau"] / rows[0]["tau"]
    return with_error(ratio, ratio * np.hypot(*(row["tau_err"] / row["tau"] for row in rows)))


def compare(name: str, label: str, samplers: list[Sampler], with_tau: bool) -> Row:
    for sampler in samplers:
        sampler.advance(BURN_STEPS)
    # These first calls also compile what measuring needs.
    engines = ", ".join(each.sample(FEWEST_STEPS).table["engine"].iloc[0] for each in samplers)
    start = time.process_time()
    samplers[0].advance(FEWEST_STEPS)
    steps = int(FEWEST_STEPS * max(1, SECONDS / (time.process_time() - start)))

    seconds = np.array([[timed(sampler, steps) for sampler in samplers] for _ in range(ROUNDS)])
    per_sweep = float(np.median(seconds[:, 1] / seconds[:, 0]))
    per_sample = cost_per_sample(samplers, per_sweep) if with_tau else ""
    of_built_in, of_file = 1e6 * np.median(seconds, axis=0)
    return Row(name, label, engines, of_built_in, of_file, per_sweep, per_sample)


def rows_of(name: str, folder: Path, with_tau: bool) -> list[Row]:
    case = CASES[name]
    built_in = build_model(Registry().model(case.model, case.parameters))
    models = [built_in, shuffled_file(built_in, folder / f"{name}.txt")]
    starts = [warm_states(model) for model in models]
    rows = []
    for label, pair in algorithms(case).items():
        samplers = [
            Sampler(model, None, algorithm, seed=1, jobs=1, initial=start)
            for model, algorithm, start in zip(models, pair, starts, strict=True)
        ]
        rows.append(compare(name, label, samplers, with_tau))
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for case_name in [word for word in sys.argv[1:] if word != "--tau"] or CASES:
            table = pd.DataFrame(rows_of(case_name, Path(folder), "--tau" in sys.argv))
            print(table.to_string(index=False, float_format="{:.3g}".format), flush=True)
