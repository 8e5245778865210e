"""Tempering on glasses of 16×16 with open edges, against their exact energies.

    python studies/benchmarks/tempering_exact.py [SAMPLES]

No run that is `ok` may be wrong. Each algorithm makes a short run and a longer one, since a false
`ok` is likeliest where a run has only just become `ok`. The script takes about a minute for each of
the SAMPLES, by default 3, and needs the folder `tests` of a clone.
"""

import dataclasses
import runpy
import sys
from pathlib import Path

import bmexplore

OpenGlass = runpy.run_path(str(Path(__file__).parents[2] / "tests/transfer_matrix.py"))["OpenGlass"]

GLASSES = [("gaussian", 0.3), ("bimodal", 0.5)]
RUNS = [("tempering", 3000), ("tempering", 30_000), ("houdayer", 3000), ("houdayer", 10_000)]
#: An exact sampler is this many errors off once in 16,000 runs.
MOST_ERRORS = 4


def count_wrong_runs(kind: str, temperature: float, sample: int) -> int:
    """Print a line for each run on one glass, and return how many are `ok` and wrong."""
    glass = OpenGlass.random(16, kind, seed=sample)
    exact = glass.energy(temperature)
    # Without the overlap, a run has one check fewer and takes half the time.
    model = dataclasses.replace(glass.model(temperature), order=None)
    wrong = 0
    for algorithm, steps in RUNS:
        samples = bmexplore.sample(model, {}, algorithm, steps=steps, seed=sample, jobs=1)
        row, trips = samples.table.iloc[0], samples.diagnostics["round_trips"]
        errors = (row["energy"] - exact) / row["energy_err"]
        wrong += row["status"] == "ok" and not abs(errors) < MOST_ERRORS
        print(
            f"{kind:8} T = {temperature}  sample {sample}  {algorithm:9} {steps:6} steps  "
            f"{row['status']:9}  E/N = {row['energy']:.5f}, exact {exact:.5f}, "
            f"{errors:+5.1f} errors  round trips {trips.mean():.1f}, fewest {trips.min()}",
            flush=True,
        )
    return wrong


if __name__ == "__main__":
    n_samples = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    total = sum(count_wrong_runs(*case, sample) for sample in range(n_samples) for case in GLASSES)
    sys.exit(f"{total} runs are ok and wrong" if total else None)
