"""The cache of compiled kernels. Most tests start an interpreter with its own cache."""

import ast
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bmexplore
from bmexplore.kernels.jit import kernel_sources

PACKAGE = Path(bmexplore.__file__).parent
SWEEP = """
import numpy as np, bmexplore
from bmexplore_plugins import Ising
from bmexplore.engines.lattice.kernel_circuit import sweep_planes
model = Ising(L=70).build(0.44)
move, spins = bmexplore.local_sweep(model), np.ones(model.n_spins, np.int8)
move.advance(move.start(np.random.default_rng(1)), spins, 20)
print(np.packbits(spins < 0).tobytes().hex())
if sweep_planes.stats.cache_misses:
    print(*sweep_planes.inspect_llvm().values())
"""
SMALL_KERNEL = """
import numpy as np
from bmexplore.kernels.packing import greedy_colours
greedy_colours(np.array([0, 1]), np.array([0]))
"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the CPU features are x86's")


def python(*arguments, **settings):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True
    )


def sweep(cache, **settings):
    done = python("-c", SWEEP, NUMBA_CACHE_DIR=cache, **settings)
    assert done.returncode == 0, done.stderr
    return *done.stdout.split("\n", 1), done.stderr


@pytest.mark.slow
@on_x86
def test_kernels_compile_once_use_vectors_and_give_the_same_spins_without_avx():
    spins, code, first = sweep("cache")
    assert first.count("compiling kernels") == 1
    assert sweep("cache") == (spins, "", "")
    # The generator's rotation and the gates' logic, on several words at once.
    assert re.search(r"call <\d+ x i64> @llvm\.fshl", code)
    assert re.search(r"= and <\d+ x i64>", code)
    assert sweep("plain", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")[0] == spins


@pytest.mark.slow
@on_x86
def test_each_kind_of_cpu_has_its_own_files_in_a_shared_cache():
    for name, features in [("x86-64", ""), ("x86-64", "+popcnt"), ("generic", "")]:
        cpu = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
        assert python("-c", SMALL_KERNEL, NUMBA_CACHE_DIR="cache", **cpu).returncode == 0
    indexes = [path.name for path in Path("cache").rglob("*.nbi")]
    assert len(indexes) == 3
    assert sum("_x86_64_" in name for name in indexes) == 2


def imported_modules(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return [module for module in modules if module.startswith("bmexplore.")]


def test_the_cache_notices_a_change_in_any_file_that_a_kernel_uses():
    decorator = re.compile(r"^@(kernel|helper|inline|building_block|intrinsic)$", re.MULTILINE)
    files = [path for path in PACKAGE.rglob("*.py") if decorator.search(path.read_text("utf-8"))]
    assert len(files) > 10
    for path in files:
        covered = kernel_sources(path.parent)
        assert path in covered
        for module in set(imported_modules(path)) - {"bmexplore.errors"}:
            assert PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py") in covered, path


@pytest.mark.slow
def test_an_install_without_any_writable_cache_folder_works():
    """Files stand where the folders would be made, since permissions do not bind root."""
    install = Path("install").resolve()
    shutil.copytree(PACKAGE, install / "bmexplore", ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(install.rglob("__init__.py")):
        (marker.parent / "__pycache__").touch()
    home = Path("home").resolve()
    home.touch()
    settings = {
        "PYTHONPATH": os.pathsep.join([str(install), *sys.path]),
        "NUMBA_CACHE_DIR": "",
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home),
    }
    listed = python("-m", "bmexplore", "list", **settings)
    assert listed.returncode == 0, listed.stderr
    assert "swendsen-wang" in listed.stdout
    command = "sample ising -p L=4 -a metropolis --steps 200 --jobs 2 --seed 1"
    sampled = python("-m", "bmexplore", *command.split(), **settings)
    assert sampled.returncode == 0, sampled.stderr
    assert sampled.stderr.count("NUMBA_CACHE_DIR") == sampled.stderr.count("compiling") == 1
    assert list(Path().rglob("*.nbi")) == []


@pytest.mark.parametrize("command", ["list", "sample ising -p L=4"])
def test_numba_without_its_compiler_is_refused_by_name(command):
    done = python("-m", "bmexplore", *command.split(), NUMBA_DISABLE_JIT="1")
    assert done.returncode == 2
    assert "unset NUMBA_DISABLE_JIT" in done.stderr
    assert "Traceback" not in done.stderr
