"""The block heat bath and held clusters, beside Metropolis and Swendsen-Wang.

    python studies/benchmarks/blocks.py

Each row is one run of four chains, in CPU time on one thread. It takes about a minute.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

import bmexplore
from bmexplore import Lattice, Model, Terms
from bmexplore_plugins.models.frustrated import EdwardsAnderson

BAXTER_WU_BETA = math.log(1 + math.sqrt(2)) / 2
COLUMNS = ["algorithm", "tau", "tau_err", "status", "ns_per_spin", "seconds_per_sample"]


def shuffled_and_gauged(n_spins: int, beta: float, terms: Terms) -> Model:
    """Return a model of these terms in which nothing tells of the lattice."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], n_spins)[terms.sites].prod(axis=1)
    hidden = Terms(rng.permutation(n_spins)[terms.sites], signs * terms.couplings)
    return Model(n_spins, beta, {"term": hidden}, order="overlap")


def cases() -> Iterator[tuple[str, Model, dict[str, int]]]:
    """Yield the name of each case, its model, and the steps of each algorithm."""
    glass = EdwardsAnderson(L=16, T=1).build(beta=1.0)
    steps = {"metropolis": 400_000, "block-gibbs:width=6": 8000, "block-gibbs": 8000}
    yield "±J, L = 16, T = 1", glass, steps
    hidden = shuffled_and_gauged(glass.n_spins, glass.beta, glass.terms["link"])
    yield "the same, shuffled and gauged", hidden, {"block-gibbs": 8000}

    gaussian = EdwardsAnderson(L=16, T=0.3, couplings="gaussian").build(beta=1 / 0.3)
    yield "Gaussian, L = 16, T = 0.3", gaussian, {"metropolis": 50_000, "block-gibbs": 8000}

    triangles = Lattice(24).place([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
    baxter_wu = shuffled_and_gauged(24**2, BAXTER_WU_BETA, Terms(triangles, 1.0))
    steps = {"metropolis": 50_000, "swendsen-wang": 20_000}
    steps |= {"held-clusters:graphs=false": 60_000, "held-clusters": 60_000}
    yield "Baxter-Wu at Tc, L = 24, shuffled and gauged", baxter_wu, steps


def main() -> None:
    for name, model, steps_of in cases():
        tables = [
            bmexplore.compare(model, None, [algorithm], steps=steps, seed=1, jobs=1)
            for algorithm, steps in steps_of.items()
        ]
        table = pd.concat(tables)[COLUMNS].to_string(index=False, float_format="{:.3g}".format)
        print(f"{name}\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
