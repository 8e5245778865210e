"""The CPU time of a Potts cluster sweep, beside that of the Ising model on the general engine.

    python studies/benchmarks/potts.py

The models take turns, because the clock drifts on a shared computer. It takes ten seconds.
"""

import dataclasses

import numpy as np
from general_clusters import lattice, nanoseconds_per_sweep

from bmexplore import Algorithm
from bmexplore_plugins.rules import MultiCluster, SingleCluster

SIZE = 256
TURNS = 5


def main() -> None:
    ising = dataclasses.replace(lattice("ising", SIZE), preferred_engine="general")
    models = {"Ising": ising} | {f"Potts, q = {q}": lattice("potts", SIZE, q=q) for q in (3, 4)}
    for name, rule in (("swendsen-wang", MultiCluster()), ("wolff", SingleCluster())):
        moves = [Algorithm([rule]).build(model) for model in models.values()]
        times = np.array(
            [[nanoseconds_per_sweep(move, SIZE**2) for move in moves] for _ in range(TURNS)]
        )
        ratios = np.median(times / times[:, :1], axis=0)
        for label, time, ratio in zip(models, np.median(times, axis=0), ratios, strict=True):
            print(f"{name}, {label}: {time / SIZE**2:.1f} ns per site, {ratio:.2f} times Ising's")


if __name__ == "__main__":
    main()
