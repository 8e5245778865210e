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
from typing import Any

from bmexplore import Algorithm
from bmexplore_plugins import Ising, PlaquetteIsing, algorithms

COMMAND = [sys.executable, "-m", "bmexplore"]


def start(arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*COMMAND, *arguments.split()], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def run(arguments: str) -> tuple[bytes, float, int]:
    """The output, the seconds on the clock, and the peak of resident bytes."""
    begun, process = time.perf_counter(), start(arguments)
    assert process.stdout is not None
    output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0, arguments
    return output, time.perf_counter() - begun, usage.ru_maxrss * 1024


def sample(algorithm: str, size: int, steps: int, burn: int, jobs: int = 1) -> tuple[Any, ...]:
    options = f"--steps {steps} --burn {burn} --jobs {jobs} --seed 1 --format json"
    output, seconds, peak = run(f"sample ising -p L={size} -a {algorithm} {options}")
    return json.loads(output)[0], seconds, peak


def large() -> None:
    for algorithm in ("swendsen-wang", "metropolis"):
        small = sample(algorithm, 256, 2000, 200)[0]["ns_per_spin"]
        row, _, peak = sample(algorithm, 4096, 16, 40)
        print(
            f"{algorithm}, L = 4096: {peak / row['n_spins']:.0f} bytes per spin at peak, "
            f"{row['ns_per_spin']:.2f} ns per spin, {row['ns_per_spin'] / small:.2f} times L = 256"
        )


def set_up() -> None:
    for family, named in [
        (Ising, algorithms.SwendsenWang()),
        (Ising, algorithms.Wolff()),
        (Ising, algorithms.Metropolis()),
        (PlaquetteIsing, algorithms.HubbardStratonovich()),
    ]:
        seconds = []
        for size in (64, 512, 1024, 2048):  # the first loads the kernels
            begun, chosen = time.perf_counter(), family(L=size)
            model = chosen.build(1 / (chosen.critical_temperature() or 1))
            Algorithm(named.moves(model)).build(model)
            seconds.append(f"{time.perf_counter() - begun:.2f}")
        print(f"set-up of {named.name} at L = 512, 1024, 2048: {', '.join(seconds[1:])} s")


def two_cores() -> None:
    def seconds(steps: int, jobs: int) -> float:
        return sample("swendsen-wang", 256, steps, 0, jobs)[1]

    rounds = [(seconds(16, 1), seconds(16_000, 1), seconds(16_000, 2)) for _ in range(3)]
    whole = statistics.median(one / two for _, one, two in rounds)
    chains = statistics.median((one - fixed) / (two - fixed) for fixed, one, two in rounds)
    print(f"two cores: {chains:.2f} times one; {whole:.2f} with Python's start-up")


def waits() -> None:
    print(f"--help: {statistics.median(run('--help')[1] for _ in range(9)):.2f} s")
    for algorithm in ("swendsen-wang", "wolff", "partial-decoupling"):
        process = start(f"sample ising -p L=1024 -a {algorithm} --steps 1000000")
        time.sleep(10)
        begun = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.communicate()
        print(f"Ctrl-C to exit, {algorithm} at L = 1024: {time.perf_counter() - begun:.2f} s")


if __name__ == "__main__":
    for part in (large, set_up, two_cores, waits):
        part()
