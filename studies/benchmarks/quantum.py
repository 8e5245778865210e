"""The quantum models beside exact results, and the updates that a search finds for them.

    OPENBLAS_NUM_THREADS=1 python studies/benchmarks/quantum.py [CASE]...

CASE is a name of CASES. By default all are run, one process at a time, which takes about half an
hour. The searches are kept in runs/quantum. The case `alps` needs the program `loop` of ALPS on
the PATH, which `pip install pyalps` provides.
"""

import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.special import softmax

import bmexplore
from bmexplore.sampling.notation import with_error

STUDIES = Path(__file__).parents[1] / "quantum"
RUNS = Path("runs", "quantum")
#: The ground state's E/N at L = 16 (Sandvik, 1997).
HEISENBERG_16 = -0.66998
ROUNDS = 9
ROUND_SECONDS = 0.1
#: The models on which ALPS is timed, as (lattice, L, β), and the measured sweeps of each run.
ALPS_MODELS = [("chain", 64, 16), ("square", 8, 8), ("square", 16, 8)]
ALPS_SWEEPS = 40_000


def hamiltonian(
    links: NDArray[Any], zz: float, hop: float = 0.0, field: float = 0.0
) -> sparse.csr_array:
    """Return H = Σ (zz σᶻσᶻ + hop (σ⁺σ⁻ + σ⁻σ⁺)) − field Σ σˣ."""
    n_sites = int(links.max()) + 1
    states = np.arange(2**n_sites)

    def flipping(bits: int, amplitudes: NDArray[Any]) -> sparse.csr_array:
        return sparse.csr_array((amplitudes, (states, states ^ bits)), shape=(len(states),) * 2)

    parts = [flipping(1 << site, np.full(len(states), -field)) for site in range(n_sites)]
    for first, second in links.tolist():
        differ = ((states >> first) ^ (states >> second)) & 1
        parts.append(flipping(0, zz * (1.0 - 2 * differ)))
        parts.append(flipping(1 << first | 1 << second, hop * differ))
    return sum(parts[1:], parts[0])


def show_energy(label: str, table: pd.DataFrame, exact: float) -> None:
    """Print the energy at Δτ = 0 beside the exact one."""
    found = bmexplore.extrapolate(table).set_index("quantity").loc["energy"].to_dict()
    print(
        f"{label}: E/N = {with_error(found['value'], found['value_err'])} ({found['status']}, "
        f"chi2/dof {found['chi2_per_dof']:.2g}, slices {found['slices']}), against {exact:.6f}"
    )


def rings() -> None:
    """Compare rings of 8 with their exact thermal energies."""
    links = bmexplore.Lattice(8, 1).place([(0,), (1,)])

    def show(label: str, table: pd.DataFrame, matrix: sparse.csr_array) -> None:
        levels = np.linalg.eigvalsh(matrix.toarray())
        show_energy(label, table, levels @ softmax(-table["beta"].iloc[0] * levels) / 8)
        finest = table.iloc[-1]
        energy = with_error(finest["energy"], finest["energy_err"])
        print(f"  with {finest['slices']} slices, {energy} ({finest['status']})")

    table = bmexplore.compare(STUDIES / "xxz-ring.toml", jobs=1)
    for delta in table["Delta"].unique():
        matrix = hamiltonian(links, zz=delta / 4, hop=0.5)
        show(f"xxz, Δ = {delta:g}", table[table["Delta"] == delta], matrix)
    table = bmexplore.compare(STUDIES / "transverse-ring.toml", jobs=1)
    show("transverse-ising", table, hamiltonian(links, zz=-1, field=1))


def heisenberg_4() -> None:
    """Compare the cold 4 × 4 Heisenberg model with its ground state, by Lanczos's method."""
    links = bmexplore.Lattice(4).place([(0, 0), (1, 0)], [(0, 0), (0, 1)])
    (ground,), _ = eigsh(hamiltonian(links, zz=0.25, hop=0.5), k=1, which="SA")
    show_energy("4 × 4", bmexplore.compare(STUDIES / "heisenberg-4.toml", jobs=1), ground / 16)


def heisenberg_16() -> None:
    """Extrapolate the 16 × 16 Heisenberg model, and time that."""
    start = cpu_seconds()
    table = bmexplore.compare(STUDIES / "heisenberg-16.toml", jobs=1)
    show_energy("16 × 16", table, HEISENBERG_16)
    print(f"  {cpu_seconds() - start:.0f} CPU seconds")


def cpu_seconds() -> float:
    """Return the CPU time of this process and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def search_beside(
    study: str, parameters: dict[str, Any], rivals: Sequence[str], steps: int
) -> None:
    """Search a study, and measure its answers anew beside some named algorithms."""
    path = STUDIES / f"{study}.toml"
    label = "-".join([study, *(f"{key}{value}" for key, value in parameters.items())])
    result = bmexplore.search(path, parameters, out=RUNS / label, jobs=1)
    print(f"{label}\n  best: {result.description}")
    algorithms: dict[str, Any] = {"best": result.best, "fastest": result.fastest}
    algorithms |= {name: name for name in rivals}
    for name, algorithm in algorithms.items():
        samples = bmexplore.sample(path, parameters, algorithm, steps=steps, seed=2, jobs=1)
        row = samples.table.iloc[0]
        print(
            f"  {name:14} τ = {with_error(row['tau'], row['tau_err'])} ({row['status']}, "
            f"{row['slowest']}), {row['seconds_per_sample']:.2e} s per sample, "
            f"E/N = {with_error(row['energy'], row['energy_err'])}",
            flush=True,
        )


def find_loop() -> None:
    """Search with `loop` hidden, at three values of Δ."""
    for delta in (0, 1, 2):
        search_beside("find-loop", {"Delta": delta}, ["loop"], steps=50_000)


def price() -> None:
    """Time a sweep of `loop` and one of Swendsen-Wang on as many spins, in turns."""
    cases: list[tuple[dict[str, Any], int]] = [
        ({"L": 16, "beta": 32, "Delta": 1, "slices": 256}, 512),
        ({"L": 16, "beta": 16, "Delta": 0}, 512),
        ({"L": 16, "beta": 8, "Delta": 2}, 512),
        ({"L": 8, "beta": 1, "Delta": 0}, 64),
        ({"lattice": "chain", "L": 64, "beta": 16, "Delta": 1}, 128),
        ({"lattice": "chain", "L": 64, "beta": 64, "Delta": 0, "slices": 128}, 128),
    ]
    for parameters, ising_size in cases:
        samplers = [
            bmexplore.Sampler("xxz", parameters, "loop", chains=1, seed=1, jobs=1),
            bmexplore.Sampler("ising", {"L": ising_size}, "swendsen-wang", chains=1, jobs=1),
        ]
        n_spins = ising_size**2
        assert all(sampler.states.size == n_spins for sampler in samplers)
        for sampler in samplers:
            sampler.advance(100)
        rounds = [[ns_per_spin(sampler) for sampler in samplers] for _ in range(ROUNDS)]
        loop, ising = np.median(rounds, axis=0)
        ratio = statistics.median(first / second for first, second in rounds)
        print(f"{parameters}, {n_spins:,} spins: {loop:.2f} against {ising:.2f} ns, {ratio:.2f}×")


def ns_per_spin(sampler: bmexplore.Sampler) -> float:
    """Return the CPU time of a step for each spin, from one short round."""
    n_spins = sampler.states.size
    steps = max(1, int(ROUND_SECONDS * 1e9 / n_spins))
    start = time.process_time()
    sampler.advance(steps)
    return (time.process_time() - start) * 1e9 / (steps * n_spins)


def alps() -> None:
    """Time an independent sample of the energy, over a whole run, here and in ALPS."""
    program = shutil.which("loop")
    if program is None:
        print("ALPS's program loop is not on the PATH")
        return
    for lattice, size, beta in ALPS_MODELS:
        print(f"Heisenberg {lattice}, L = {size}, β = {beta}")
        parameters = {"lattice": lattice, "L": size, "beta": beta}
        sampler = bmexplore.Sampler("xxz", parameters, "loop", seed=1, jobs=1)
        sampler.advance(200)
        sampler.sample(20)  # This compiles the kernels that measure.
        start = cpu_seconds()
        row = sampler.sample(ALPS_SWEEPS // 4).table.iloc[0]
        sweep = (cpu_seconds() - start) / ALPS_SWEEPS
        print(
            f"  loop  τ(E) = {with_error(row['tau_energy'], row['tau_energy_err'])} "
            f"({row['status']}), {2 * row['tau_energy'] * sweep:.2e} s per sample "
            f"({2 * row['tau_energy'] * row['ns_per_spin'] * row['n_spins'] / 1e9:.2e} in moves), "
            f"E/N = {with_error(row['energy'], row['energy_err'])} at Δτ = {row['dtau']:g}"
        )
        print(f"  ALPS  {run_alps(program, lattice, size, beta)}", flush=True)


def run_alps(program: str, lattice: str, size: int, beta: float) -> str:
    """Run ALPS's loop algorithm in continuous time, and return its results in words."""
    burn = 200
    text = (
        f'LATTICE="{lattice} lattice"; MODEL="spin"; local_S=0.5; J=1; L={size}; T={1 / beta}; '
        f'ALGORITHM="loop"; THERMALIZATION={burn}; SWEEPS={ALPS_SWEEPS}; SEED=1;\n{{}}\n'
    )
    start = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(
            [program], input=text, text=True, capture_output=True, check=True, cwd=folder
        )
    sweep = (cpu_seconds() - start) / (burn + ALPS_SWEEPS)
    found = re.search(r"^Energy Density: (\S+) \+/- (\S+); tau = (\S+)", run.stdout, re.MULTILINE)
    assert found is not None, run.stdout
    energy, error, tau = map(float, found.groups())
    tau += 0.5  # ALPS reports Σρ alone.
    return (
        f"τ(E) = {tau:.2f} by its own binning, {2 * tau * sweep:.2e} s per sample, "
        f"E/N = {with_error(energy, error)}"
    )


CASES: dict[str, Callable[[], None]] = {
    "rings": rings,
    "heisenberg-4": heisenberg_4,
    "heisenberg-16": heisenberg_16,
    "price": price,
    "alps": alps,
    "find-loop": find_loop,
    "critical-chain": partial(
        search_beside, "critical-chain", {}, ["swendsen-wang", "wolff"], steps=40_000
    ),
    "triangular": partial(
        search_beside, "triangular", {}, ["swendsen-wang", "wolff"], steps=200_000
    ),
}

if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        CASES[case_name]()
