"""Search with several seeds, and measure each winner at L = 64 beside a published update.

    python studies/benchmarks/search_targets.py [FOLDER]

The searches are kept in FOLDER (default runs/targets). The whole takes about half an hour.
"""

import math
import sys
from pathlib import Path

import bmexplore

SEEDS = (11, 12, 13, 14, 15)
SIZE, SEARCH_SIZE = 64, 24
#: The model, its parameters, the update to beat, and the steps per chain that its τ needs.
CASES = [
    ("plaquette-ising", {"K": 0.2}, "hubbard-stratonovich", 40_000),
    ("plaquette-ising", {"K": 0.5}, "hubbard-stratonovich", 120_000),
    ("ising", {}, "swendsen-wang", 40_000),
]


def measure(
    model: str, values: dict[str, float], algorithm: object, steps: int, seed: int
) -> tuple[float, float, str]:
    parameters = {"L": SIZE, **values}
    row = bmexplore.compare(model, parameters, [str(algorithm)], steps=steps, seed=seed).iloc[0]
    return row["tau"], row["tau_err"], row["status"]


def main(folder: Path) -> None:
    for model, values, rival, steps in CASES:
        slow, slow_error, status = measure(model, values, rival, steps, seed=1000)
        print(f"{model} {values}: {rival} {slow:.2f} ± {slow_error:.2f} {status}", flush=True)
        for seed in SEEDS:
            out = folder / f"{model}-{values.get('K', 0)}-{seed}"
            result = bmexplore.search(model, {"L": SEARCH_SIZE, **values}, out=out, seed=seed)
            tau, error, status = measure(model, values, out / "best.toml", 30_000, seed=1000 + seed)
            gain = slow / tau
            gain_error = gain * math.hypot(error / tau, slow_error / slow)
            print(f"  {seed}: {tau:.2f} ± {error:.2f} {status}, gain {gain:.2f} ± {gain_error:.2f}")
            print(f"    {result.description}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/targets"))
