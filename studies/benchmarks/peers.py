"""bmexplore against mcising and peapods, in CPU time on one thread.

    pip install -e ".[benchmark]" && python studies/benchmarks/peers.py

The two sides of each row take turns, from equilibrium. Set-up is not timed. It takes 5 minutes.
"""

import dataclasses
import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["RAYON_NUM_THREADS"] = "1"

import mcising
import numpy as np
import pandas as pd
import peapods

from bmexplore import Model
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.tau import estimate_tau
from bmexplore.storage.files import read_algorithm
from bmexplore.updates.rules import resolve

ROUNDS, SPINS_PER_TURN = 15, 2**22
TC = 2 / math.log(1 + math.sqrt(2))
REGISTRY, STUDIES = Registry(), Path(__file__).parents[1]
#: Does some work, and returns the number of spins that it updated.
Turn = Callable[[], float]
Row = dict[str, Any]


def model_of(name: str, **values: Any) -> Model:
    return build_model(REGISTRY.model(name, values))


def move_of(algorithm: str, model: Model) -> Any:
    return resolve(read_algorithm(algorithm, REGISTRY, STUDIES), model).build(model)


def sweeps_for(model: Model) -> int:
    return max(4, SPINS_PER_TURN // model.n_spins)


@functools.cache
def equilibrium(model: Model) -> Any:
    algorithm = "winner.toml" if "plaquette" in model.terms else "swendsen-wang"
    move, spins = move_of(algorithm, model), np.ones(model.n_spins, np.int8)
    move.advance(move.start(np.random.default_rng(0)), spins, 400)
    return spins


def ours(algorithm: str, model: Model, steps: int = 0) -> Turn:
    move, spins = move_of(algorithm, model), equilibrium(model).copy()
    state = move.start(np.random.default_rng(1))
    return lambda: move.advance(state, spins, steps or sweeps_for(model)).sweeps * model.n_spins


def ours_measured(algorithm: str, model: Model, steps: int) -> Turn:
    chains = Chains(model, move_of(algorithm, model), np.random.SeedSequence(1), count=1)
    chains.set_spins(equilibrium(model)[None, None])

    def turn() -> float:
        before = chains.work.sweeps
        chains.extend(steps)
        return (chains.work.sweeps - before) * model.n_spins

    return turn


def mcising_at(algorithm: str, model: Model) -> Any:
    shape, name = model.shape or (), algorithm.replace("-", "_")
    lattice = "cubic" if len(shape) == 3 else "square"
    peer = mcising.IsingSimulation(shape[0], 1.0, 0.0, 0.0, 0.0, 1, name, lattice)
    peer.set_spins(equilibrium(model).reshape(-1, shape[0]))
    return peer


def mcising_turn(algorithm: str, model: Model) -> Turn:
    """Its Wolff "sweep" is one cluster; the second count is of the spins that were updated."""
    peer, count = mcising_at(algorithm, model), sweeps_for(model) * (1 + 3 * (algorithm == "wolff"))
    return lambda: peer.sweep(count, temperature=1 / model.beta)[1]


def peapods_turns(model: Model) -> tuple[Turn, Turn]:
    """peapods makes a local sweep and measures at every step. This gives it with and without."""
    peer = peapods.Ising(model.shape, "gaussian", np.array([1 / model.beta]))
    peer.sample(200, cluster_update_interval=1)

    def turn(interval: int | None) -> float:
        count = sweeps_for(model)
        peer.sample(count, cluster_update_interval=interval, warmup_ratio=0, sequential=True)
        return count * model.n_spins

    return lambda: turn(1), lambda: turn(None)


def timed(*turns: Turn) -> Any:
    """Nanoseconds per spin, a row for each turn and a column for each round."""

    def once(turn: Turn) -> float:
        start = time.process_time()
        spins = turn()
        return (time.process_time() - start) / spins * 1e9

    return np.array([[once(turn) for turn in turns] for _ in range(1 + ROUNDS)])[1:].T


def row(case: str, rival: str, mine: Any, theirs: Any) -> Row:
    low, ratio, high = np.percentile(theirs / mine, [25, 50, 75])
    times = {"ours": np.median(mine), "against": rival, "theirs": np.median(theirs)}
    return {"case": case, **times, "ratio": ratio, "quartiles": f"{low:.3g} to {high:.3g}"}


def speed_rows() -> Iterator[Row]:
    algorithms, square = ("swendsen-wang", "wolff", "metropolis"), model_of("ising", L=256)
    for lattice, size in [("square", 256), ("square", 64), ("square", 1024), ("cubic", 32)]:
        model = model_of("ising", L=size, lattice=lattice)
        for name in algorithms:
            times = timed(ours(name, model), mcising_turn(name, model))
            yield row(f"{name}, {lattice}, L = {size}", "mcising", *times)
    for name in algorithms:
        general = ours(name, dataclasses.replace(square, preferred_engine="general"))
        yield row(f"{name}, as any graph", "mcising", *timed(general, mcising_turn(name, square)))
    glass = model_of("edwards-anderson", L=256, T=TC, couplings="gaussian")
    mine, whole, local = timed(ours("swendsen-wang", glass), *peapods_turns(glass))
    yield row("swendsen-wang, Gaussian", "peapods", mine, whole)
    yield row("swendsen-wang, Gaussian", "peapods less its local sweep", mine, whole - local)
    plain, plaquette = ours("swendsen-wang", square), model_of("plaquette-ising", L=256)
    for steps in 64, 500:  # a call has a fixed cost; an open-ended run starts with 500 steps
        times = timed(*(turn("swendsen-wang", square, steps) for turn in (ours, ours_measured)))
        yield row(f"swendsen-wang, {steps} steps", "ours, measured", *times)
    for name in ("winner.toml", "opposite-links.toml", "hubbard-stratonovich"):
        yield row("swendsen-wang", f"our {name}", *timed(plain, ours(name, plaquette)))


def sample_rows() -> Iterator[Row]:
    """Milliseconds per independent sample, 2τ steps, by the slower of the energy and m²."""
    model, steps = model_of("ising", L=256), 12_000
    costs = {}
    for name in ("wolff", "swendsen-wang"):
        peer = mcising_at(name, model)
        made = peer.production_sweeps(4 * steps, 1, temperature=TC, store_configs=False)
        size = peer.sweep(steps // 4, temperature=TC)[1] / (steps // 4)
        costs[f"mcising {name}"] = made["energies"], made["magnetizations"], size
    for name in ("winner.toml", "wolff"):
        chains = Chains(model, move_of(name, model), np.random.SeedSequence(2), count=4)
        chains.burn(400)
        chains.extend(steps)
        series, size = chains.series(), chains.work.sweeps * model.n_spins / (4 * steps)
        costs[name] = series["energy"], series["magnetization"], size
    turns = [mcising_turn("wolff", model), mcising_turn("swendsen-wang", model)]
    prices = timed(*turns, ours("winner.toml", model), ours("wolff", model))
    for (name, (energy, m, size)), price in zip(costs.items(), np.median(prices, 1), strict=True):
        found = [estimate_tau(np.reshape(each, (4, -1))) for each in (energy, np.square(m))]
        slowest, sweeps = max(found, key=lambda each: each.tau), size / model.n_spins
        yield {
            "algorithm": name,
            "tau": slowest.tau * sweeps,
            "tau_err": slowest.error * sweeps,
            "status": slowest.status,
            "ms_per_sample": 2 * slowest.tau * size * price / 1e6,
        }


if __name__ == "__main__":
    for rows in (speed_rows, sample_rows):
        print(pd.DataFrame(rows()).to_string(index=False, float_format="{:.3g}".format), flush=True)
