import functools
import gc
import importlib.metadata
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from bmexplore.cli.main import main
from quick import be_quick

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Tests start many interpreters, and each would compile the package's source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# There is a test process per core, so more threads only wait, and they wait busily.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Compiling makes millions of objects, which the default would scan again and again.
gc.set_threshold(100_000)
# Every job looks for plugins, and on a tiny model that takes longer than the job.
importlib.metadata.entry_points = functools.cache(importlib.metadata.entry_points)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def quick_search(monkeypatch):
    be_quick(monkeypatch)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a command line, and gives its exit status, stdout and stderr."""

    def run(line):
        monkeypatch.delenv("BMEXPLORE_TRACEBACK", raising=False)
        words = line.split() if isinstance(line, str) else line
        monkeypatch.setattr(sys, "argv", ["bmexplore", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
