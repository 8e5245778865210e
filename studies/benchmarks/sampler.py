"""What a `Sampler` costs beside plain NumPy, beside its own sweeps, and with checkpoints.

OPENBLAS_NUM_THREADS=1 python studies/benchmarks/sampler.py            (three minutes)
OPENBLAS_NUM_THREADS=1 python studies/benchmarks/sampler.py --memory   (some minutes)

The two sides of each ratio take turns on one core, and the ratio is the median over the turns.
"""

import argparse
import itertools
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import bmexplore
from bmexplore import Hamiltonian, Sampler

Matrix = NDArray[np.float64]

N_VISIBLE, N_HIDDEN, N_CHAINS = 784, 128, 100
LEARNING_RATE = 0.01
LATTICE = {"L": 256, "T": 2.269}
SWEEPS_ALLOWED = 50


def print_ratio(
    title: str,
    ours: Callable[[], object],
    reference: Callable[[], object],
    turns: int,
    calls_per_turn: int = 1,
    clock: Callable[[], float] = time.process_time,
) -> None:
    """Let the two functions take turns, and print their median times and their median ratio."""
    our_times: list[float] = []
    reference_times: list[float] = []
    sides = [(ours, our_times), (reference, reference_times)]
    for turn in range(turns):
        # Each side goes first in every other turn, so that a drift in speed favours neither.
        for function, times in sides if turn % 2 == 0 else reversed(sides):
            start = clock()
            for _ in range(calls_per_turn):
                function()
            times.append((clock() - start) / calls_per_turn)
    ratios = np.divide(our_times, reference_times)
    print(
        f"  {title}: {statistics.median(our_times) * 1e3:,.2f} ms against "
        f"{statistics.median(reference_times) * 1e3:,.2f} ms, ratio {np.median(ratios):.3f} "
        f"({ratios.min():.3f} to {ratios.max():.3f})"
    )


def sigmoid(x: Matrix) -> Matrix:
    return 1 / (1 + np.exp(-x))


class Training:
    """A binary restricted machine with persistent chains, run by NumPy or by a `Sampler`."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(1)
        self.weights = self.rng.normal(0, 0.05, (N_VISIBLE, N_HIDDEN))
        self.biases = self.rng.normal(0, 0.1, N_VISIBLE)
        self.hidden_biases = self.rng.normal(0, 0.1, N_HIDDEN)
        self.data = (self.rng.random((N_CHAINS, N_VISIBLE)) < 0.2).astype(float)
        self.visible = self.data.copy()
        self.sampler = Sampler(self.hamiltonian(), {}, "gibbs", chains=N_CHAINS, seed=1, jobs=1)

    def hamiltonian(self) -> Hamiltonian:
        return Hamiltonian.from_boltzmann(
            self.weights, self.biases, self.hidden_biases, vartype="binary"
        )

    def sweep_in_numpy(self) -> Matrix:
        """Make one Gibbs sweep, and return the visible units."""
        probabilities = sigmoid(self.visible @ self.weights + self.hidden_biases)
        hidden = (self.rng.random(probabilities.shape) < probabilities).astype(float)
        probabilities = sigmoid(hidden @ self.weights.T + self.biases)
        self.visible = (self.rng.random(probabilities.shape) < probabilities).astype(float)
        return self.visible

    def sweep_in_sampler(self) -> NDArray[np.int8]:
        """Hand the weights to the sampler, make one Gibbs sweep, and return the visible units."""
        self.sampler.update(target=self.hamiltonian())
        self.sampler.advance(1)
        return self.sampler.states[:, :N_VISIBLE]

    def learn(self, sweep: Callable[[], NDArray[np.number]]) -> None:
        """Make one sweep, and follow the gradient of the log-likelihood."""
        visible = np.asarray(sweep(), float)
        data_hidden = sigmoid(self.data @ self.weights + self.hidden_biases)
        model_hidden = sigmoid(visible @ self.weights + self.hidden_biases)
        rate = LEARNING_RATE / N_CHAINS
        self.weights += rate * (self.data.T @ data_hidden - visible.T @ model_hidden)
        self.biases += rate * (self.data - visible).sum(axis=0)
        self.hidden_biases += rate * (data_hidden - model_hidden).sum(axis=0)


def print_training_step() -> None:
    print(f"A step of a {N_VISIBLE}x{N_HIDDEN} machine, against NumPy (target: a ratio of 3)")
    ours, plain = Training(), Training()
    sweeps = (ours.sweep_in_sampler, plain.sweep_in_numpy)
    print_ratio("without the gradient", *sweeps, turns=21, calls_per_turn=10)
    steps = (partial(ours.learn, ours.sweep_in_sampler), partial(plain.learn, plain.sweep_in_numpy))
    print_ratio("with the gradient", *steps, turns=21, calls_per_turn=10)


def print_change_of_temperature() -> None:
    print(
        f"A change of T for 4 chains at L = {LATTICE['L']}, against {SWEEPS_ALLOWED} "
        "Swendsen-Wang sweeps of one chain (target for swendsen-wang: a ratio of 1)"
    )
    one_chain = Sampler("ising", LATTICE, "swendsen-wang", chains=1, seed=1, jobs=1)
    one_chain.advance(200)
    sweeps = partial(one_chain.advance, SWEEPS_ALLOWED)
    # No temperature comes twice, so nothing that depends on it can be reused.
    temperatures = itertools.count(LATTICE["T"], 1e-5)

    def change_temperature(sampler: Sampler) -> None:
        sampler.update(parameters={"T": next(temperatures)})

    for algorithm in ("swendsen-wang", "wolff", "metropolis"):
        sampler = Sampler("ising", LATTICE, algorithm, chains=4, seed=1, jobs=1)
        print_ratio(algorithm, partial(change_temperature, sampler), sweeps, turns=21)


def print_checkpoints(seconds: float) -> None:
    print("A run with checkpoints, against one without (target: a ratio of 1.02)")
    run = partial(bmexplore.sample, "ising", LATTICE, "swendsen-wang", seed=1, jobs=1)
    run(steps=100)  # This loads or compiles the kernels.
    # Bare steps are faster than those of a run, so the run lasts at least `seconds`.
    trial = Sampler("ising", LATTICE, "swendsen-wang", seed=1, jobs=1)
    trial_steps = 1000
    start = time.process_time()
    trial.advance(trial_steps)
    steps = round(trial_steps * seconds / (time.process_time() - start))

    def run_with_checkpoints() -> None:
        with tempfile.TemporaryDirectory() as folder:
            run(steps=steps, out=f"{folder}/run")

    # Waiting for the disk takes no CPU time, so this needs the wall clock and an idle machine.
    without = partial(run, steps=steps)
    print_ratio(f"{steps:,} steps", run_with_checkpoints, without, turns=8, clock=time.perf_counter)


def print_memory(total_steps: int) -> None:
    chains = 4
    bmexplore.sample(
        "ising",
        LATTICE,
        "swendsen-wang",
        steps=total_steps // chains,
        chains=chains,
        observables=["structure_factor"],
        seed=1,
    )
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak = bytes_per_unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{total_steps:,} steps of the structure factor at L = {LATTICE['L']}: "
        f"the peak memory is {peak / 1e9:.2f} GB (target for 100,000 steps: 1 GB)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what a Sampler costs.")
    parser.add_argument("--memory", action="store_true", help="measure only the peak memory")
    parser.add_argument("--steps", type=int, default=100_000, help="the steps for --memory")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a run")
    arguments = parser.parse_args()
    if arguments.memory:
        print_memory(arguments.steps)
        return
    print_training_step()
    print_change_of_temperature()
    print_checkpoints(arguments.seconds)


if __name__ == "__main__":
    main()
