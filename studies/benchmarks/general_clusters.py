"""The general engine's cluster moves: the CPU time of a sweep, beside the price that they estimate.

    python studies/benchmarks/general_clusters.py

A search steers by the estimate, `Move.sweep_price`. The clock drifts on a shared computer, so
the cases should be compared with each other. It takes half a minute.
"""

import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmexplore import Algorithm, Layer, Model, Move, Terms
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore_plugins import CellGraph, Conjunction, LinkSum
from bmexplore_plugins.rules import MultiCluster, SingleCluster

#: The number of timed rounds, and the CPU seconds that a round lasts at least.
ROUNDS = 5
SECONDS_PER_ROUND = 0.01
REGISTRY = Registry()


class Row(NamedTuple):
    """The measured and the estimated ns per site and sweep, and the second over the first."""

    case: str
    rule: str
    measured: float
    estimated: float
    ratio: float


def lattice(name: str, size: int = 32, **parameters: Any) -> Model:
    return build_model(REGISTRY.model(name, {"L": size, **parameters}))


def glass(n_spins: int, degree: int) -> Model:
    """Return a Gaussian glass on a random graph, at 1.2 times the mean-field Tc."""
    rng = np.random.default_rng(1)
    pairs = np.array(list(itertools.combinations(range(n_spins), 2)))
    links = rng.permutation(pairs)[: n_spins * degree // 2]
    couplings = rng.standard_normal(len(links)) / np.sqrt(degree)
    return Model(n_spins, 1 / 1.2, {"link": Terms(links, couplings)})


def graphs(member: str, share: float = 1.0) -> dict[str, Any]:
    return {"layers": (Layer(features=CellGraph(), member=member, share=share),)}


def cases() -> Iterator[tuple[str, Model, dict[str, Any]]]:
    """Yield a name, a model, and the settings of a machine on it."""
    square, field = lattice("ising"), lattice("ising", h=0.01, T=2.269185)
    plaquette, j1_j2 = lattice("plaquette-ising"), lattice("j1-j2")
    dense = glass(200, 199)
    opposite = {"layers": (Layer(features=Conjunction(), member="plaquette:01+23"),)}
    passed_down = {"layers": (Layer(features=LinkSum()),)}
    yield "square", square, {}
    yield "square, L = 256", lattice("ising", 256), {}
    yield "square, L = 8", lattice("ising", 8), {}
    yield "square, cold", lattice("ising", T=1.8), {}
    yield "square, hot", lattice("ising", T=4.0), {}
    yield "cubic", lattice("ising", 12, lattice="cubic"), {}
    yield "field", field, {}
    yield "plaquette", plaquette, {}
    yield "square glass", lattice("edwards-anderson", T=1.5, couplings="gaussian"), {}
    yield "sparse glass", glass(500, 3), {}
    yield "dense glass", dense, {}
    yield "square, graphs", square, graphs("plaquette")
    yield "square, graphs, hot", lattice("ising", T=4.0), graphs("plaquette")
    yield "square, packed graphs", square, graphs("plaquette:packed")
    yield "square glass, graphs", lattice("edwards-anderson", T=1.0), graphs("plaquette")
    yield "square, graphs on pairs", square, graphs("plaquette-pair")
    yield "square, half in graphs", square, graphs("plaquette", share=0.5)
    yield "cubic, graphs", lattice("ising", 12, lattice="cubic"), graphs("plaquette")
    yield "triangular, graphs", lattice("ising", lattice="triangular"), graphs("triangle")
    yield "field, graphs", field, graphs("plaquette")
    yield "plaquette, graphs", plaquette, graphs("plaquette")
    yield "plaquette, graphs, L = 128", lattice("plaquette-ising", 128), graphs("plaquette")
    yield "J1-J2, graphs", j1_j2, graphs("plaquette")
    yield "J1-J2, graphs on pairs", j1_j2, graphs("plaquette-pair")
    yield "plaquette, K = 1, graphs", lattice("plaquette-ising", K=1.0), graphs("plaquette")
    yield "plaquette, opposite links", plaquette, opposite
    yield "plaquette, passed down", plaquette, passed_down
    yield "plaquette, passed down, heat bath", plaquette, passed_down | {"bonds": 0.8}
    yield "square, heat bath", square, {"bonds": 0.8}
    yield "square, accept", square, {"bonds": 0.95, "closure": "accept"}
    yield "plaquette, heat bath", plaquette, {"bonds": 0.7}
    yield "plaquette, accept", plaquette, {"bonds": 0.95, "closure": "accept"}
    yield "square, no bonds", square, {"bonds": 0.0}
    yield "field, no ghost", field, {"ghost": False}
    yield "J1-J2, heat bath", j1_j2, {"bonds": 0.5}
    yield "dense glass, heat bath", dense, {"bonds": 0.1}
    potts, clock = lattice("potts"), lattice("clock", T=0.9)
    blume_capel = lattice("blume-capel", D=1.0, T=1.398)
    yield "Potts", potts, {}
    yield "Potts, q = 8", lattice("potts", q=8), {}
    yield "Potts, field", lattice("potts", h=0.01, T=1.0), {}
    yield "Potts, graphs", potts, graphs("plaquette")
    yield "Potts, packed graphs", potts, graphs("plaquette:packed")
    yield "Potts, heat bath", potts, {"bonds": 0.8}
    yield "clock", clock, {}
    yield "clock, packed graphs", clock, graphs("plaquette:packed")
    yield "Blume-Capel", blume_capel, {}
    yield "Blume-Capel, packed graphs", blume_capel, graphs("plaquette:packed")


def nanoseconds_per_sweep(move: Move, n_spins: int) -> float:
    """Return the median over some rounds, after as many rounds of burn-in."""
    state = move.start(np.random.default_rng(1))
    spins = np.ones(n_spins, np.int8)
    steps = max(4, 2**16 // n_spins)
    times = []
    for _ in range(2 * ROUNDS):
        start, sweeps = time.process_time(), 0.0
        while time.process_time() - start < SECONDS_PER_ROUND:
            sweeps += move.advance(state, spins, steps).sweeps
        times.append(1e9 * (time.process_time() - start) / sweeps)
    return float(np.median(times[ROUNDS:]))


def rows() -> Iterator[Row]:
    for kind, (case, on_any_engine, settings) in itertools.product(
        (SingleCluster, MultiCluster), list(cases())
    ):
        model = dataclasses.replace(on_any_engine, preferred_engine="general")
        move = Algorithm([kind(**settings)]).build(model)
        measured = nanoseconds_per_sweep(move, model.n_spins) / model.n_spins
        assert move.sweep_price is not None
        estimated = move.sweep_price / model.n_spins
        yield Row(case, kind.name, measured, estimated, estimated / measured)


if __name__ == "__main__":
    print(pd.DataFrame(list(rows())).to_string(index=False, float_format="{:.3g}".format))
