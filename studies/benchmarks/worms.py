"""Worms beside Metropolis on frustrated models: τ, and the CPU seconds per independent sample.

    OPENBLAS_NUM_THREADS=1 python studies/benchmarks/worms.py              (some minutes)
    OPENBLAS_NUM_THREADS=1 python studies/benchmarks/worms.py j1-j2 glass  (only these cases)

Each τ comes from a run of its own. The times come from short rounds in which the algorithms take
turns on one core, so that a busy machine slows them all alike.
"""

import statistics
import sys
import time
from typing import Any, NamedTuple

import bmexplore


class Case(NamedTuple):
    """A model, and the steps per chain that the worm and Metropolis need on it."""

    model: str
    parameters: dict[str, Any]
    worm_steps: int
    metropolis_steps: int


TRIANGULAR = {"lattice": "triangular", "J": -1, "T": 0.5}
CASES = {
    "triangular-60": Case("ising", {**TRIANGULAR, "L": 60}, 15_000, 100_000),
    "triangular-120": Case("ising", {**TRIANGULAR, "L": 120}, 30_000, 400_000),
    "j1-j2": Case("j1-j2", {"J2": -0.4, "T": 0.866, "L": 32}, 25_000, 500_000),
    "glass": Case("edwards-anderson", {"T": 1, "L": 16}, 25_000, 200_000),
}
ALGORITHMS = ["metropolis", "worm", "worm:local=true"]
#: Metropolis is measured after every so many sweeps, since its τ is far longer.
METROPOLIS_THIN = 10
ROUNDS = 9
ROUND_SECONDS = 0.1


def seconds_per_step(case: Case) -> list[float]:
    """Return the median CPU time of one step of each algorithm."""
    samplers = [
        bmexplore.Sampler(case.model, case.parameters, algorithm, chains=1, seed=1, jobs=1)
        for algorithm in ALGORITHMS
    ]
    times: list[list[float]] = [[] for _ in samplers]
    for sampler in samplers:
        sampler.advance(1000)
    for _ in range(ROUNDS):
        for sampler, own_times in zip(samplers, times, strict=True):
            steps = 0
            start = time.process_time()
            while time.process_time() - start < ROUND_SECONDS:
                sampler.advance(1000)
                steps += 1000
            own_times.append((time.process_time() - start) / steps)
    return [statistics.median(each) for each in times]


def measure(name: str) -> None:
    """Print a line for each algorithm on one case."""
    case = CASES[name]
    print(f"{name}: {case.model} {case.parameters}")
    metropolis_seconds = 0.0
    for algorithm, step_seconds in zip(ALGORITHMS, seconds_per_step(case), strict=True):
        is_metropolis = algorithm == "metropolis"
        steps = case.metropolis_steps if is_metropolis else case.worm_steps
        thin = METROPOLIS_THIN if is_metropolis else 1
        samples = bmexplore.sample(
            case.model, case.parameters, algorithm, steps=steps, thin=thin, seed=1, jobs=1
        )
        row = samples.table.iloc[0]
        seconds = 2 * row["tau"] / row["sweeps_per_step"] * step_seconds
        if is_metropolis:
            metropolis_seconds = seconds
        print(
            f"  {algorithm:16} τ = {row['tau']:.4g} ± {row['tau_err']:.2g} ({row['status']}), "
            f"E/N = {row['energy']:.5f} ± {row['energy_err']:.5f}, {seconds:.2e} s per sample, "
            f"{metropolis_seconds / seconds:.1f} times as fast as Metropolis ({row['engine']})",
            flush=True,
        )


if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        measure(case_name)
