"""What holds for the program as a whole: its version, its output's encoding, its exit status."""

import importlib.metadata
import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from bmexplore.errors import FaultyPlugin, blaming

TINY = "ising -p L=3 -p T=3 --seed 1"
QUITTER = """
import sys
import bmexplore as bm

class Quitter(bm.ModelFamily):
    name = "quitter"

    def build(self, beta):
        return bm.Model(2, beta, {"link": bm.Terms([[0, 1]], 1.0)})

    def critical_temperature(self):
        sys.exit(0)

@bm.hookimpl
def register_models():
    return [Quitter]
"""


def test_version_is_printed_without_the_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "bmexplore", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"bmexplore {importlib.metadata.version('bmexplore')}\n"
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numba", "numpy", "pandas", "optuna"})


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("list", "swendsen-wang"),
        ("list --format latex", "swendsen-wang"),
        (f"sample {TINY} -a wolff --steps 10", "wolff"),
        (f"compare {TINY} -a wolff --steps 10 --format csv", "wolff"),
        (f"verify {TINY} -a wolff --jobs 1", "passed"),
        (f"fit {TINY} --features pairs --out fitted.toml", r"log \u03c0"),
        (f"search {TINY} --trials 3 --jobs 1", "best (lowest "),
        ("new-plugin τ/../idea", "idea"),
    ],
)
@pytest.mark.slow
def test_no_command_needs_a_utf8_stdout(run, quick_search, monkeypatch, encoding, line, expected):
    Path("τ").mkdir()
    stdout = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    code, _, err = run(line)
    assert code == 0, err
    assert expected in stdout.buffer.getvalue().decode(encoding)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_notes_and_errors_need_no_utf8_stderr(encoding):
    def run_program(line):
        command = [sys.executable, "-m", "bmexplore", *line.split()]
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        return subprocess.run(command, capture_output=True, encoding=encoding, env=environment)

    done = run_program(f"sample {TINY} -a wolff --steps 10 --series series.csv --format csv")
    assert (done.returncode, "too-short" in done.stderr) == (0, True), done.stderr
    assert len(pd.read_csv("series.csv")) == 40
    done = run_program("sample τ")
    assert (done.returncode, r"unknown model '\u03c4'" in done.stderr) == (2, True), done.stderr


def test_sample_writes_its_files_although_it_cannot_print(run, monkeypatch):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(sys, "stdout", closed)
    files = "--series series.csv --states states.npy --labels labels.csv"
    assert run(f"sample {TINY} -a wolff --steps 10 {files}")[0] == 3
    assert len(pd.read_csv("series.csv")) == 40
    assert len(pd.read_csv("labels.csv")) == 9
    assert Path("states.npy").exists()


@pytest.mark.parametrize("command", ["compare", "sample", "search", "verify"])
def test_a_plugin_that_exits_does_not_pass_for_success(run, command):
    Path("mine.py").write_text(QUITTER)
    code, out, err = run(f"{command} quitter --plugins mine.py")
    assert (code, out) == (3, "")
    assert "a plugin ended the run early: SystemExit: 0 (mine.py, line 12)" in err


def test_an_exit_is_blamed_on_the_plugin():
    with (
        pytest.raises(FaultyPlugin, match="the rule mine: SystemExit: 0"),
        blaming("the rule mine"),
    ):
        sys.exit(0)
