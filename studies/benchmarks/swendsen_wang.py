"""Swendsen-Wang against mcising on the square lattice at Tc, in CPU time on one thread.

    pip install -e ".[benchmark]" && python studies/benchmarks/swendsen_wang.py [L]

The two take turns, from equilibrium, and neither set-up nor measurements are timed.
"""

import math
import sys
import time
from collections.abc import Callable

import mcising
import numpy as np

from bmexplore import Algorithm
from bmexplore_plugins.algorithms import SwendsenWang
from bmexplore_plugins.models.ising import Ising

ROUNDS = 15
TC = 2 / math.log(1 + math.sqrt(2))


def cpu_seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def main(size: int) -> None:
    sweeps = max(4, 2**22 // size**2)
    model = Ising(L=size).build(1 / TC)
    move = Algorithm(SwendsenWang().moves(model)).build(model)
    state, spins = move.start(np.random.default_rng(1)), np.ones(model.n_spins, np.int8)
    peer = mcising.IsingSimulation(size, 1.0, 0.0, 0.0, 0.0, 1, "swendsen_wang")
    move.advance(state, spins, 200)
    peer.sweep(200, temperature=TC)
    runs = [lambda: move.advance(state, spins, sweeps), lambda: peer.sweep(sweeps, temperature=TC)]
    seconds = np.array([[cpu_seconds(run) for run in runs] for _ in range(ROUNDS)])
    ours, theirs = np.median(seconds, axis=0) / (sweeps * size**2) * 1e9
    low, ratio, high = np.percentile(seconds[:, 1] / seconds[:, 0], [25, 50, 75])
    print(f"L = {size}, ns per spin per sweep: bmexplore {ours:.1f}, mcising {theirs:.1f}")
    print(f"ratio {ratio:.2f} (quartiles {low:.2f} and {high:.2f} over {ROUNDS} rounds)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 256)
