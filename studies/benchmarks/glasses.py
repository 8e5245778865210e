"""Metropolis on Gaussian glasses, against dwave-samplers, in CPU time on one thread.

    pip install -e ".[benchmark]" && python studies/benchmarks/glasses.py [sweeps|calls|prices]...

The peer is `SimulatedAnnealingSampler` at one fixed β. The two sides of each row take turns, and
all times are in ns per spin and sweep. All three tables take about two minutes.

- `sweeps` times `Sampler.advance`. The set-up of a call is subtracted from the peer's time.
  Our time for one chain includes that of the hidden partner which it needs for the overlap.
- `calls` times a whole call of each side. `bmexplore.sample` also measures and analyses states,
  after every sweep or every tenth, whereas the peer returns only its last states.
- `prices` shows the estimate by which a search steers, beside the time that four chains take.
"""

import os

# BLAS reads this when NumPy is imported, and then runs on one thread.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import dimod
import numpy as np
import pandas as pd
from dwave.samplers import SimulatedAnnealingSampler

import bmexplore
from bmexplore import Hamiltonian, Sampler

#: The number of timed turns that each side takes.
ROUNDS = 5
#: The spins that a turn of `sweeps` updates, and the sweeps per chain in a turn of `calls`.
SPINS_PER_TURN = 2**22
SWEEPS_PER_CALL = 2000
TEMPERATURES = (0.5, 1.5)

Couplings = dict[tuple[int, ...], float]


class Glass(NamedTuple):
    """One glass, as each side takes it."""

    name: str
    n_spins: int
    hamiltonian: Hamiltonian
    bqm: Any


def gaussian(terms: list[tuple[int, ...]], width: float) -> Couplings:
    values = np.random.default_rng(1).normal(0, width, len(terms))
    return dict(zip(terms, values.tolist(), strict=True))


def lattice(*shape: int, shuffled: bool = False) -> Couplings:
    """Return the links of a periodic lattice, with couplings of variance 1."""
    sites = np.arange(np.prod(shape))
    if shuffled:
        np.random.default_rng(2).shuffle(sites)
    links = []
    for axis in range(len(shape)):
        neighbours = np.roll(sites.reshape(shape), 1, axis).ravel()
        links += list(zip(sites.tolist(), neighbours.tolist(), strict=True))
    return gaussian(list(links), 1.0)


def all_pairs(n_spins: int) -> Couplings:
    """Return the Sherrington-Kirkpatrick model, whose Tc is 1."""
    return gaussian(list(itertools.combinations(range(n_spins), 2)), n_spins**-0.5)


def random_terms(n_spins: int, order: int, count: int) -> Couplings:
    rng = np.random.default_rng(3)
    terms = {tuple(sorted(rng.choice(n_spins, order, False).tolist())) for _ in range(count)}
    return gaussian(sorted(terms), 0.5)


def glasses() -> Iterator[Glass]:
    for name, couplings in [
        ("32×32", lattice(32, 32)),
        ("256, all pairs", all_pairs(256)),
        ("10×10×10, shuffled", lattice(10, 10, 10, shuffled=True)),
    ]:
        bqm = dimod.BinaryQuadraticModel.from_ising({}, couplings)
        yield Glass(name, bqm.num_variables, Hamiltonian.from_terms(couplings, "dimod"), bqm)


def peer_call(glass: Glass, temperature: float, chains: int, sweeps: int) -> Callable[[], Any]:
    options = {"num_reads": chains, "num_sweeps": sweeps, "beta_range": [1 / temperature] * 2}
    return partial(SimulatedAnnealingSampler().sample, glass.bqm, seed=1, **options)


def seconds_of(*calls: Callable[[], Any]) -> Any:
    """Return CPU times, with a row for each call and a column for each round."""
    seconds = np.empty((len(calls), 1 + ROUNDS))
    for column, row in itertools.product(range(1 + ROUNDS), range(len(calls))):
        start = time.process_time()
        calls[row]()
        seconds[row, column] = time.process_time() - start
    return seconds[:, 1:]  # The first round compiles, and warms the caches.


def comparison(ours: Any, theirs: Any, updates: int) -> dict[str, Any]:
    """Return two median times, and the median and the quartiles of theirs over ours."""
    low, ratio, high = np.percentile(theirs / ours, [25, 50, 75])
    return {
        "ours": 1e9 * np.median(ours) / updates,
        "dwave": 1e9 * np.median(theirs) / updates,
        "ratio": ratio,
        "quartiles": f"{low:.3g} to {high:.3g}",
    }


def sweeps() -> Iterator[dict[str, Any]]:
    for glass, temperature, chains in itertools.product(glasses(), TEMPERATURES, (16, 1)):
        target = glass.hamiltonian
        sampler = Sampler(target, {"T": temperature}, "metropolis", chains=chains, seed=1, jobs=1)
        steps = SPINS_PER_TURN // (chains * glass.n_spins)
        # The peer starts at random in every call, so its first sweeps are subtracted too.
        first_steps = 20
        ours, whole, set_up = seconds_of(
            partial(sampler.advance, steps),
            peer_call(glass, temperature, chains, first_steps + steps),
            peer_call(glass, temperature, chains, first_steps),
        )
        case = {"glass": glass.name, "T": temperature, "chains": chains}
        yield case | comparison(ours, whole - set_up, chains * steps * glass.n_spins)


def calls() -> Iterator[dict[str, Any]]:
    for glass, temperature, chains in itertools.product(glasses(), TEMPERATURES, (4, 1)):
        sample = partial(bmexplore.sample, glass.hamiltonian, {"T": temperature}, "metropolis")
        sample = partial(sample, steps=SWEEPS_PER_CALL, burn=0, chains=chains, seed=1, jobs=1)
        peer = peer_call(glass, temperature, chains, SWEEPS_PER_CALL)
        every, tenth, theirs = seconds_of(partial(sample, thin=1), partial(sample, thin=10), peer)
        for thin, ours in [(1, every), (10, tenth)]:
            case = {"glass": glass.name, "T": temperature, "chains": chains, "thin": thin}
            yield case | comparison(ours, theirs, chains * SWEEPS_PER_CALL * glass.n_spins)


def prices() -> Iterator[dict[str, Any]]:
    couplings = {
        "8×8": lattice(8, 8),
        "32×32": lattice(32, 32),
        "1000 spins, 5000 links": random_terms(1000, 2, 5000),
        "1000 spins, 2000 triples": random_terms(1000, 3, 2000),
        "64, all pairs": all_pairs(64),
        "256, all pairs": all_pairs(256),
    }
    hamiltonians = {name: Hamiltonian.from_terms(each, "dimod") for name, each in couplings.items()}
    weights = np.random.default_rng(1).normal(0, 0.1, (784, 128))
    hamiltonians["machine, 784×128"] = Hamiltonian.from_boltzmann(weights, 0, 0, vartype="spin")
    for name, temperature in itertools.product(hamiltonians, TEMPERATURES):
        model = hamiltonians[name].model(1 / temperature)
        price = bmexplore.local_sweep(model).sweep_price
        assert price is not None
        sampler = Sampler(model, {}, "metropolis", seed=1, jobs=1)
        sampler.advance(100)
        rows = [sampler.sample(500).table.iloc[0] for _ in range(ROUNDS)]
        measured = np.median([row["ns_per_spin"] for row in rows])
        case = {"model": name, "T": temperature, "engine": rows[0]["engine"]}
        price /= model.n_spins
        yield case | {"price": price, "measured": measured, "ratio": price / measured}


TABLES = {"sweeps": sweeps, "calls": calls, "prices": prices}

if __name__ == "__main__":
    for table_name in sys.argv[1:] or TABLES:
        table = pd.DataFrame(list(TABLES[table_name]()))
        print(table.to_string(index=False, float_format="{:.3g}".format), end="\n\n", flush=True)
