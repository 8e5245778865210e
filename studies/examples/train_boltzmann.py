"""Train a Boltzmann machine whose visible units are coupled, with and without cluster moves.

python studies/examples/train_boltzmann.py [SEED]

The data are noisy copies of a pattern (80%) and of its opposite (20%). As the couplings grow, Gibbs
chains can no longer cross between these two modes. They then misjudge the weights of the modes, and
the gradient is wrong. A cluster move crosses in one step.
"""

import sys

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bmexplore import Hamiltonian, Sampler

Array = NDArray[np.float64]

PATTERN = np.array([1, 1, -1, 1, -1, -1, 1, -1, 1, 1, -1, -1, -1, 1, -1, 1])
N_VISIBLE = len(PATTERN)
N_HIDDEN = 2
N_UNITS = N_VISIBLE + N_HIDDEN
#: The number of chains in each phase. It is also the size of a batch of data.
CHAINS = 20
LEARNING_RATE = 0.02
UPDATES_PER_REPORT = 25
#: The sweeps after each weight update. Gibbs gets more, because its sweeps are cheaper.
SWEEPS = {"swendsen-wang": 2, "gibbs": 10}
#: Row k is the state whose units are −1 where k, written in binary, has a 1.
ALL_STATES = 1 - 2 * np.indices([2] * N_UNITS, np.int8).reshape(N_UNITS, -1).T


def make_data(rng: np.random.Generator, count: int = 1000) -> Array:
    """Return copies of the pattern or of its opposite, in which 1% of the units are flipped."""
    signs = rng.choice([1.0, -1.0], size=(count, 1), p=[0.8, 0.2])
    noise = rng.choice([1.0, -1.0], size=(count, N_VISIBLE), p=[0.99, 0.01])
    return signs * noise * PATTERN


def log_likelihood(machine: Hamiltonian, data: Array) -> float:
    """Return the exact mean of log p(v) over the data, from the energies of all states."""
    log_weights = -machine.energy(ALL_STATES).reshape(2**N_VISIBLE, 2**N_HIDDEN)
    log_p_visible = logsumexp(log_weights, axis=1) - logsumexp(log_weights)
    numbers = (data < 0) @ 2 ** np.arange(N_VISIBLE)[::-1]
    return float(log_p_visible[numbers].mean())


def train(algorithm: str, data: Array, seed: int, reports: int) -> list[float]:
    """Return the log-likelihood at the start, and after every `UPDATES_PER_REPORT` updates."""
    rng = np.random.default_rng(seed)
    # Each pair of units is coupled once, except that hidden units are not coupled to each other.
    is_coupled = np.triu(np.ones((N_UNITS, N_UNITS), bool), k=1)
    is_coupled[N_VISIBLE:, N_VISIBLE:] = False
    weights = is_coupled * rng.normal(0, 0.01, (N_UNITS, N_UNITS))
    biases = np.zeros(N_UNITS)
    machine = Hamiltonian.from_boltzmann(weights, biases, vartype="spin")

    model_chains = Sampler(machine, algorithm=algorithm, chains=CHAINS, seed=seed, jobs=1)
    data_chains = Sampler(machine, algorithm="gibbs", chains=CHAINS, seed=seed + 1, jobs=1)
    history = [log_likelihood(machine, data)]
    for update in range(1, reports * UPDATES_PER_REPORT + 1):
        # The data's phase: each chain is clamped to one example. Given the visible units, the
        # hidden units are independent, so one Gibbs sweep draws them exactly.
        batch = rng.choice(data, CHAINS)
        clamp = {unit: batch[:, unit] for unit in range(N_VISIBLE)}
        data_chains.update(target=machine, clamp=clamp)
        data_chains.advance(1)
        clamped = data_chains.states.astype(float)

        # The model's phase: the chains go on from where the last update left them.
        model_chains.update(target=machine)
        model_chains.advance(SWEEPS[algorithm])
        free = model_chains.states.astype(float)

        weights += LEARNING_RATE * is_coupled * (clamped.T @ clamped - free.T @ free) / CHAINS
        biases += LEARNING_RATE * (clamped.mean(axis=0) - free.mean(axis=0))
        machine = Hamiltonian.from_boltzmann(weights, biases, vartype="spin")
        if update % UPDATES_PER_REPORT == 0:
            history.append(log_likelihood(machine, data))
    return history


def main(seed: int) -> None:
    data = make_data(np.random.default_rng(0))
    with_clusters = train("swendsen-wang", data, seed, reports=10)
    with_gibbs = train("gibbs", data, seed, reports=10)
    print("The exact log-likelihood per example")
    print("updates  swendsen-wang   gibbs")
    for report, (clusters, gibbs) in enumerate(zip(with_clusters, with_gibbs, strict=True)):
        print(f"{report * UPDATES_PER_REPORT:7}  {clusters:13.3f}  {gibbs:6.3f}")


if __name__ == "__main__":
    main(seed=int(sys.argv[1]) if len(sys.argv) > 1 else 1)
