"""Large lattices, two cores, start-up and Ctrl-C, through the command line.

    python studies/benchmarks/scale.py

Run any command once beforehand, so that the kernels are compiled. It takes 3 minutes, on Linux.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple

from bmexplore import Algorithm, ModelFamily, NamedAlgorithm
from bmexplore_plugins import Ising, PlaquetteIsing, algorithms

COMMAND = [sys.executable, "-m", "bmexplore"]


class Finished(NamedTuple):
    """What a command printed, the seconds on the clock, and its peak of resident memory."""

    output: bytes
    seconds: float
    peak_bytes: int

    def row(self) -> dict[str, Any]:
        """Return the first row of a table that was printed as JSON."""
        return json.loads(self.output)[0]


def start(arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*COMMAND, *arguments.split()], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def run(arguments: str) -> Finished:
    begun = time.perf_counter()
    process = start(arguments)
    assert process.stdout is not None
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)  # Unlike `wait`, this gives the peak of memory.
    assert status == 0, arguments
    return Finished(output, time.perf_counter() - begun, peak_bytes=usage.ru_maxrss * 1024)


def sample(algorithm: str, size: int, steps: int, burn: int, jobs: int = 1) -> Finished:
    options = f"--steps {steps} --burn {burn} --jobs {jobs} --seed 1 --format json"
    return run(f"sample ising -p L={size} -a {algorithm} {options}")


def time_large_lattices() -> None:
    for algorithm in ("swendsen-wang", "metropolis"):
        small = sample(algorithm, 256, steps=2000, burn=200)
        large = sample(algorithm, 4096, steps=16, burn=40)
        bytes_per_spin = large.peak_bytes / large.row()["n_spins"]
        ns_per_spin = large.row()["ns_per_spin"]
        ratio = ns_per_spin / small.row()["ns_per_spin"]
        print(
            f"{algorithm}, L = 4096: {bytes_per_spin:.0f} bytes per spin at peak, "
            f"{ns_per_spin:.2f} ns per spin, {ratio:.2f} times L = 256"
        )


def set_up_seconds(family: ModelFamily, algorithm: NamedAlgorithm) -> float:
    """Return the time that it takes to build a model at its Tc, and the algorithm's move."""
    begun = time.perf_counter()
    temperature = family.critical_temperature()
    assert temperature is not None
    model = family.build(1 / temperature)
    Algorithm(algorithm.moves(model)).build(model)
    return time.perf_counter() - begun


def time_set_up() -> None:
    for family, algorithm in [
        (Ising, algorithms.SwendsenWang()),
        (Ising, algorithms.Wolff()),
        (Ising, algorithms.Metropolis()),
        (PlaquetteIsing, algorithms.HubbardStratonovich()),
    ]:
        set_up_seconds(family(L=64), algorithm)  # This loads the kernels.
        seconds = [set_up_seconds(family(L=size), algorithm) for size in (512, 1024, 2048)]
        shown = ", ".join(f"{each:.2f}" for each in seconds)
        print(f"set-up of {algorithm.name} at L = 512, 1024, 2048: {shown} s", end="; ")
        print(f"per spin, the last takes {seconds[-1] / (16 * seconds[0]):.2f} times the first")


def time_two_cores() -> None:
    def seconds(steps: int, jobs: int) -> float:
        return sample("swendsen-wang", 256, steps, burn=0, jobs=jobs).seconds

    gains_of_chains = []
    gains_of_whole_command = []
    for _ in range(3):
        start_up = seconds(steps=16, jobs=1)
        one_core = seconds(steps=16_000, jobs=1)
        two_cores = seconds(steps=16_000, jobs=2)
        gains_of_chains.append((one_core - start_up) / (two_cores - start_up))
        gains_of_whole_command.append(one_core / two_cores)
    print(
        f"two cores: {statistics.median(gains_of_chains):.2f} times one; "
        f"{statistics.median(gains_of_whole_command):.2f} with Python's start-up"
    )


def time_waits() -> None:
    help_seconds = statistics.median(run("--help").seconds for _ in range(9))
    print(f"--help: {help_seconds:.2f} s")
    for algorithm in ("swendsen-wang", "wolff", "partial-decoupling"):
        process = start(f"sample ising -p L=1024 -a {algorithm} --steps 1000000")
        time.sleep(10)  # By then the chains are running.
        begun = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.communicate()
        print(f"Ctrl-C to exit, {algorithm} at L = 1024: {time.perf_counter() - begun:.2f} s")


if __name__ == "__main__":
    time_large_lattices()
    time_set_up()
    time_two_cores()
    time_waits()
