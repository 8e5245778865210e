"""The lattice engine's estimated price of a sweep, beside the CPU time that a sweep takes.

    python studies/benchmarks/prices.py

A search steers by the estimates, so only their ratios matter. It takes a minute.
"""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bmexplore import Algorithm, Layer, Model, UpdateRule
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore_plugins import CellGraph
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster

ROUNDS = 7
#: A turn is meant to take this many nanoseconds.
TURN = 2e7
REGISTRY = Registry()
PLAIN: dict[str, UpdateRule] = {
    "metropolis": Local(),
    "swendsen-wang": MultiCluster(),
    "wolff": SingleCluster(),
}


def graph_rules(member: str) -> dict[str, UpdateRule]:
    layers = (Layer(features=CellGraph(), member=member),)
    return {
        f"all clusters of {member}": MultiCluster(layers=layers),
        f"single clusters of {member}": SingleCluster(layers=layers),
    }


def cases() -> Iterator[tuple[str, dict[str, Any], dict[str, UpdateRule]]]:
    """Yield the name and the parameters of each model, with the rules to time on it."""
    with_packings = PLAIN | graph_rules("plaquette:packed")
    for size in (16, 32, 64, 256):
        yield "ising", {"L": size}, with_packings
        yield (
            "plaquette-ising",
            {"L": size},
            {"metropolis": Local()} | graph_rules("plaquette"),
        )
    yield "ising", {"L": 16, "lattice": "cubic"}, with_packings
    for lattice in ("triangular", "honeycomb"):
        yield "ising", {"L": 48, "lattice": lattice}, PLAIN


class Runner:
    """One chain of a rule's move, in equilibrium."""

    def __init__(self, rule: UpdateRule, model: Model) -> None:
        self._move = Algorithm([rule]).build(model)
        assert self._move.sweep_price is not None
        self.price = self._move.sweep_price / model.n_spins
        self._steps = max(8, int(TURN / self._move.sweep_price / self._move.sweeps_per_step))
        self._state = self._move.start(np.random.default_rng(1))
        self._spins = np.ones(model.n_spins, np.int8)
        self._move.burn(self._state, self._spins, 100)

    def ns_per_spin(self) -> float:
        start = time.process_time()
        sweeps = self._move.advance(self._state, self._spins, self._steps).sweeps
        return 1e9 * (time.process_time() - start) / (sweeps * len(self._spins))


def main() -> None:
    runners = {}
    for name, parameters, rules in cases():
        model = build_model(REGISTRY.model(name, parameters))
        model = dataclasses.replace(model, preferred_engine="lattice")
        for label, rule in rules.items():
            runners[f"{name} {parameters}, {label}"] = Runner(rule, model)
    rounds = [[runner.ns_per_spin() for runner in runners.values()] for _ in range(ROUNDS)]
    prices = [runner.price for runner in runners.values()]
    table = pd.DataFrame({"measured": np.median(rounds, axis=0), "price": prices}, list(runners))
    ratios = table["measured"] / table["price"]
    table["relative"] = ratios / ratios.median()
    print(table.to_string(float_format="{:.3g}".format))
    n_close = table["relative"].between(0.75, 1.25).sum()
    print(f"{n_close} of {len(table)} are within 25% of the median ratio, {ratios.median():.2f}")


if __name__ == "__main__":
    main()
