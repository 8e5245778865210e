"""Each test starts an interpreter with its own cache, and some with another target machine."""

import os
import platform
import re
import subprocess
import sys

import pytest

SWEEP = """
import numpy as np, bmexplore
from bmexplore_plugins import Ising
from bmexplore.kernels.circuit import sweep_planes
model = Ising(L=70).build(0.44)
move, spins = bmexplore.local_sweep(model), np.ones(model.n_spins, np.int8)
move.advance(move.start(np.random.default_rng(1)), spins, 20)
print(np.packbits(spins < 0).tobytes().hex())
if sweep_planes.stats.cache_misses:
    print(*sweep_planes.inspect_llvm().values())
"""


def sweep(cache, **settings):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, **settings}
    done = subprocess.run(
        [sys.executable, "-c", SWEEP], env=environment, capture_output=True, text=True, check=True
    )
    return *done.stdout.split("\n", 1), done.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features below are x86's")
def test_kernels_compile_once_use_vectors_and_give_the_same_spins_without_avx():
    spins, code, first = sweep("cache")
    assert first.count("compiling kernels") == 1
    assert sweep("cache") == (spins, "", "")
    # The generator's rotation and the gates' logic, on several words at once.
    assert re.search(r"call <\d+ x i64> @llvm\.fshl", code)
    assert re.search(r"= and <\d+ x i64>", code)
    assert sweep("plain", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")[0] == spins
