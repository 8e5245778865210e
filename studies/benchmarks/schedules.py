"""Schedules and mixtures at L = 16, against the sum of their parts, in CPU time on one thread.

    python studies/benchmarks/schedules.py

Each part is timed by itself, in long compiled calls. The whole and the parts take turns, from
equilibrium. It takes half a minute.
"""

import dataclasses
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bmexplore import Algorithm, Layer, Model, Move, UpdateRule
from bmexplore.model.family import build_model
from bmexplore.moves import Mixture, Schedule
from bmexplore.registry import Registry
from bmexplore_plugins import CellGraph, Conjunction
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster

#: The number of timed turns that each move takes, and the steps of a turn.
ROUNDS = 15
STEPS = 2000
CELL_GRAPHS = (Layer(features=CellGraph(), member="plaquette"),)
VARIANTS = (Layer(features=Conjunction(), member="plaquette:01+23", draw="lattice"),)
CASES: dict[str, tuple[str, list[UpdateRule]]] = {
    "Swendsen-Wang, Metropolis": ("ising", [MultiCluster(), Local()]),
    "Wolff, Metropolis": ("ising", [SingleCluster(), Local()]),
    "cell graphs, Metropolis": ("plaquette-ising", [MultiCluster(layers=CELL_GRAPHS), Local()]),
    "one cell-graph cluster, Metropolis": (
        "plaquette-ising",
        [SingleCluster(layers=CELL_GRAPHS), Local()],
    ),
    "variants": ("plaquette-ising", [MultiCluster(layers=VARIANTS)]),
    "variants, Metropolis": ("plaquette-ising", [MultiCluster(layers=VARIANTS), Local()]),
}


class Row(NamedTuple):
    """Two median times of a step in µs, and the median and quartiles of their ratio."""

    case: str
    engine: str
    whole: float
    parts: float
    ratio: float
    quartiles: str


def parts_of(move: Move, share: float = 1.0) -> Iterator[tuple[Move, float]]:
    """Yield each simple move within a move, with the steps that it takes in a step of the whole."""
    if isinstance(move, Schedule | Mixture):
        own_share = share / len(move.moves) if isinstance(move, Mixture) else share
        for part in move.moves:
            yield from parts_of(part, own_share)
    else:
        yield move, share


def compare_with_parts(case: str, whole: Move, model: Model) -> Row:
    parts, shares = zip(*parts_of(whole), strict=True)
    moves = [whole, *parts]
    states = [move.start(np.random.default_rng(1)) for move in moves]
    spins = np.ones(model.n_spins, np.int8)
    microseconds = np.empty((len(moves), 1 + ROUNDS))
    for column in range(1 + ROUNDS):
        for row, (move, state) in enumerate(zip(moves, states, strict=True)):
            move.forget(state)
            start = time.process_time()
            move.advance(state, spins, STEPS)
            microseconds[row, column] = 1e6 * (time.process_time() - start) / STEPS
    of_whole = microseconds[0, 1:]  # The first round reaches equilibrium.
    of_parts = np.array(shares) @ microseconds[1:, 1:]
    low, ratio, high = np.percentile(of_whole / of_parts, [25, 50, 75])
    medians = float(np.median(of_whole)), float(np.median(of_parts))
    return Row(case, whole.engine, *medians, ratio, f"{low:.3g} to {high:.3g}")


def rows() -> Iterator[Row]:
    registry = Registry()
    for case, (name, rules) in CASES.items():
        on_any_engine = build_model(registry.model(name, {"L": 16}))
        for engine in ("lattice", "general"):
            model = dataclasses.replace(on_any_engine, preferred_engine=engine)
            yield compare_with_parts(case, Algorithm(rules).build(model), model)


if __name__ == "__main__":
    print(pd.DataFrame(list(rows())).to_string(index=False, float_format="{:.3g}".format))
