"""bmexplore against mcising and peapods, in CPU time on one thread.

    pip install -e ".[benchmark]" && python studies/benchmarks/peers.py

The two sides of each row take turns, from equilibrium. Set-up is not timed. It takes 5 minutes.
"""

import dataclasses
import functools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

# The peers read this when they are imported, and then run on one thread.
os.environ["RAYON_NUM_THREADS"] = "1"

import mcising
import numpy as np
import pandas as pd
import peapods
from numpy.typing import NDArray

from bmexplore import Model, Move
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.tau import estimate_tau
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore.updates.algorithm import resolve

#: The number of timed turns that each side takes.
ROUNDS = 15
#: A turn updates about this many spins.
SPINS_PER_TURN = 2**22
#: The critical temperature of the square Ising model.
TC = 2 / math.log(1 + math.sqrt(2))
ALGORITHMS = ("swendsen-wang", "wolff", "metropolis")
#: τ is measured on this many chains, of this many steps each.
CHAINS = 4
STEPS_PER_CHAIN = 12_000
REGISTRY = Registry()
STUDIES = Path(__file__).parents[1]

Array = NDArray[Any]
#: A turn does some work, and returns the number of spins that it updated.
Turn = Callable[[], float]


class SpeedRow(NamedTuple):
    """Two median times in ns per spin, and the median and quartiles of theirs over ours."""

    case: str
    ours: float
    against: str
    theirs: float
    ratio: float
    quartiles: str


class SampleRow(NamedTuple):
    """τ in sweeps, and the milliseconds for one independent sample, which takes 2τ."""

    algorithm: str
    tau: float
    tau_err: float
    status: str
    ms_per_sample: float


class Measured(NamedTuple):
    """The series of a sampler, shaped (chain, step), and the spins that it updates in a step."""

    energy: Array
    magnetization: Array
    spins_per_step: float


def model_of(name: str, **parameters: Any) -> Model:
    return build_model(REGISTRY.model(name, parameters))


def move_of(algorithm: str, model: Model) -> Move:
    """Build a named algorithm, or one from a file in the folder of studies."""
    return resolve(read_algorithm(algorithm, REGISTRY, STUDIES), model).build(model)


def sweeps_per_turn(model: Model) -> int:
    return max(4, SPINS_PER_TURN // model.n_spins)


@functools.cache
def equilibrium(model: Model) -> Array:
    """Return spins in equilibrium, from which both sides start."""
    algorithm = "winner.toml" if {"plaquette", "diagonal"} & set(model.terms) else "swendsen-wang"
    move = move_of(algorithm, model)
    spins = np.ones(model.n_spins, np.int8)
    move.advance(move.start(np.random.default_rng(0)), spins, 400)
    return spins


def our_turn(algorithm: str, model: Model, steps: int | None = None) -> Turn:
    """Return a turn of one of our moves, without measurements."""
    move = move_of(algorithm, model)
    state = move.start(np.random.default_rng(1))
    spins = equilibrium(model).copy()
    steps_per_turn = sweeps_per_turn(model) if steps is None else steps

    def turn() -> float:
        return move.advance(state, spins, steps_per_turn).sweeps * model.n_spins

    return turn


def our_measured_turn(algorithm: str, model: Model, steps: int) -> Turn:
    """Return a turn of one of our moves that measures all the observables after each step."""
    chains = Chains(model, move_of(algorithm, model), np.random.SeedSequence(1), count=1)
    chains.set_spins(equilibrium(model)[None, None])  # one chain, with one replica

    def turn() -> float:
        sweeps_before = chains.work.sweeps
        chains.extend(steps)
        return (chains.work.sweeps - sweeps_before) * model.n_spins

    return turn


def mcising_simulation(algorithm: str, model: Model) -> Any:
    """Return mcising's simulation of a square or cubic ferromagnet, in equilibrium."""
    assert model.shape is not None
    size = model.shape[0]
    lattice = "cubic" if len(model.shape) == 3 else "square"
    j1, j2, j3, field, seed = 1.0, 0.0, 0.0, 0.0, 1
    name = algorithm.replace("-", "_")
    simulation = mcising.IsingSimulation(size, j1, j2, j3, field, seed, name, lattice)
    simulation.set_spins(equilibrium(model).reshape(-1, size))
    return simulation


def mcising_sweeps(simulation: Any, count: int, temperature: float) -> int:
    """Make `count` of mcising's sweeps, and return the number of spins that they updated."""
    return simulation.sweep(count, temperature=temperature)[1]


def mcising_turn(algorithm: str, model: Model) -> Turn:
    simulation = mcising_simulation(algorithm, model)
    count = sweeps_per_turn(model)
    if algorithm == "wolff":  # mcising's Wolff "sweep" is only one cluster.
        count *= 4
    return functools.partial(mcising_sweeps, simulation, count, 1 / model.beta)


def peapods_turns(model: Model) -> tuple[Turn, Turn]:
    """Return turns of peapods with and without Swendsen-Wang.

    In both, peapods makes a local sweep and measures at every step.
    """
    simulation = peapods.Ising(model.shape, "gaussian", np.array([1 / model.beta]))
    simulation.sample(200, cluster_update_interval=1)

    def turn(interval: int | None) -> float:
        count = sweeps_per_turn(model)
        simulation.sample(count, cluster_update_interval=interval, warmup_ratio=0, sequential=True)
        return count * model.n_spins

    return functools.partial(turn, 1), functools.partial(turn, None)


def timed(*turns: Turn) -> Array:
    """Return the nanoseconds per spin, with a row for each turn and a column for each round."""
    nanoseconds = np.empty((len(turns), 1 + ROUNDS))
    for column in range(1 + ROUNDS):
        for row, turn in enumerate(turns):
            start = time.process_time()
            spins = turn()
            nanoseconds[row, column] = 1e9 * (time.process_time() - start) / spins
    return nanoseconds[:, 1:]  # The first round warms the caches.


def speed_row(case: str, against: str, ours: Array, theirs: Array) -> SpeedRow:
    low, ratio, high = np.percentile(theirs / ours, [25, 50, 75])
    quartiles = f"{low:.3g} to {high:.3g}"
    return SpeedRow(
        case, float(np.median(ours)), against, float(np.median(theirs)), ratio, quartiles
    )


def rows_against_mcising() -> Iterator[SpeedRow]:
    for lattice, size in [("square", 256), ("square", 64), ("square", 1024), ("cubic", 32)]:
        model = model_of("ising", L=size, lattice=lattice)
        for name in ALGORITHMS:
            ours, theirs = timed(our_turn(name, model), mcising_turn(name, model))
            yield speed_row(f"{name}, {lattice}, L = {size}", "mcising", ours, theirs)
    model = dataclasses.replace(model_of("ising", L=256), preferred_engine="general")
    for name in ALGORITHMS:
        ours, theirs = timed(our_turn(name, model), mcising_turn(name, model))
        yield speed_row(f"{name}, general engine", "mcising", ours, theirs)


def rows_against_peapods() -> Iterator[SpeedRow]:
    glass = model_of("edwards-anderson", L=256, T=TC, couplings="gaussian")
    ours, whole, local = timed(our_turn("swendsen-wang", glass), *peapods_turns(glass))
    yield speed_row("swendsen-wang, Gaussian", "peapods", ours, whole)
    yield speed_row("swendsen-wang, Gaussian", "peapods less its local sweep", ours, whole - local)


def rows_against_ourselves() -> Iterator[SpeedRow]:
    """Yield the price of measuring, and of other sweeps, beside a bare Swendsen-Wang sweep."""
    square = model_of("ising", L=256)
    # A call has a fixed cost. An open-ended run starts with calls of 500 steps.
    for steps in (64, 500):
        bare, measured = timed(
            our_turn("swendsen-wang", square, steps),
            our_measured_turn("swendsen-wang", square, steps),
        )
        yield speed_row(f"swendsen-wang, {steps} steps", "ours, measured", bare, measured)
    plain_turn = our_turn("swendsen-wang", square)
    plaquette = model_of("plaquette-ising", L=256)
    for name in ("winner.toml", "opposite-links.toml", "hubbard-stratonovich"):
        plain, other = timed(plain_turn, our_turn(name, plaquette))
        yield speed_row("swendsen-wang", f"our {name}", plain, other)


def rows_of_local_sweeps() -> Iterator[SpeedRow]:
    """Yield the price of Metropolis on models with more terms, beside that on the Ising model."""
    for size in (256, 64):
        plain_turn = our_turn("metropolis", model_of("ising", L=size))
        others = {
            "plaquette": model_of("plaquette-ising", L=size),
            "J1-J2": model_of("j1-j2", L=size, J2=-0.2, T=1.608),
        }
        for name, model in others.items():
            plain, other = timed(plain_turn, our_turn("metropolis", model))
            yield speed_row(f"metropolis, L = {size}", f"ours on the {name} model", plain, other)


def measure_mcising(algorithm: str, model: Model) -> Measured:
    """Run one long chain of mcising, and cut it into CHAINS parts."""
    simulation = mcising_simulation(algorithm, model)
    series = simulation.production_sweeps(
        CHAINS * STEPS_PER_CHAIN, 1, temperature=TC, store_configs=False
    )
    more_steps = STEPS_PER_CHAIN // 4
    return Measured(
        energy=np.reshape(series["energies"], (CHAINS, -1)),
        magnetization=np.reshape(series["magnetizations"], (CHAINS, -1)),
        spins_per_step=mcising_sweeps(simulation, more_steps, TC) / more_steps,
    )


def measure_ours(algorithm: str, model: Model) -> Measured:
    chains = Chains(model, move_of(algorithm, model), np.random.SeedSequence(2), count=CHAINS)
    chains.burn(400)
    chains.extend(STEPS_PER_CHAIN)
    series = chains.series()
    spins_per_step = chains.work.sweeps * model.n_spins / (CHAINS * STEPS_PER_CHAIN)
    return Measured(series["energy"], series["magnetization"], spins_per_step)


def sample_rows() -> Iterator[SampleRow]:
    """Yield the time for an independent sample, by the slower of the energy and m²."""
    model = model_of("ising", L=256)
    measurements = {}
    turns = []
    for name in ("wolff", "swendsen-wang"):
        measurements[f"mcising {name}"] = measure_mcising(name, model)
        turns.append(mcising_turn(name, model))
    for name in ("winner.toml", "wolff"):
        measurements[name] = measure_ours(name, model)
        turns.append(our_turn(name, model))
    prices = np.median(timed(*turns), axis=1)
    for (name, measured), ns_per_spin in zip(measurements.items(), prices, strict=True):
        estimates = [estimate_tau(measured.energy), estimate_tau(measured.magnetization**2)]
        slowest = max(estimates, key=lambda estimate: estimate.tau)
        sweeps_per_step = measured.spins_per_step / model.n_spins
        yield SampleRow(
            algorithm=name,
            tau=slowest.tau * sweeps_per_step,
            tau_err=slowest.error * sweeps_per_step,
            status=slowest.status,
            ms_per_sample=2 * slowest.tau * measured.spins_per_step * ns_per_spin / 1e6,
        )


def print_table(rows: Iterable[SpeedRow | SampleRow]) -> None:
    table = pd.DataFrame(list(rows))
    print(table.to_string(index=False, float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    print_table([*rows_against_mcising(), *rows_against_peapods()])
    print_table([*rows_against_ourselves(), *rows_of_local_sweeps()])
    print_table(sample_rows())
