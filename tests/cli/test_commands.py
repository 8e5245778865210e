import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bmexplore.kernels import jit
from bmexplore.sampling import chains

REQUIRED = """algorithm L T n_spins energy energy_err binder binder_err tau tau_err slowest
tau_energy tau_energy_err sweeps_per_step acceptance ns_per_spin seconds_per_sample status"""


@pytest.mark.slow
def test_search_from_the_shell():
    line = "search plaquette-ising -p L=4 -p K=0.5 --trials 6 --seed 1 --jobs 1 --format json"
    command = [sys.executable, "-m", "bmexplore", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)[0]["algorithm"] == "best"
    assert "best (lowest τ): " in done.stderr
    assert "Warning" not in done.stderr
    names = {path.name for path in Path("runs/plaquette-ising_K0.5_L4_seed1").iterdir()}
    assert names >= {"study.db", "trials.csv", "comparison.csv", "best.toml", "report.html"}


def test_compare_makes_a_grid_and_a_row_says_when_an_algorithm_does_not_apply(run):
    code, out, err = run(
        "compare ising -p L=4,6 -p T=2,3 -a gibbs -a kandel-domany --steps 9 --jobs 1 --format json"
    )
    rows = json.loads(out, parse_constant=pytest.fail)
    assert code == 0
    assert [(r["L"], r["T"]) for r in rows[::2]] == [(4, 2), (4, 3), (6, 2), (6, 3)]
    assert set(rows[0]) >= set(REQUIRED.split())
    assert [row["status"] for row in rows[:2]] == ["too-short", "not-applicable"]
    assert rows[1]["tau"] is None
    assert "frustrated" in rows[1]["note"]
    assert "needs at least" in err


def test_sample_writes_series_and_states_that_agree(run):
    code, out, _ = run(
        "sample ising -p L=4 -p h=0.5 -p T=3 -a wolff --steps 100 --thin 5 --chains 3 "
        "--series series.csv --states states.npy --format csv"
    )
    series, states = pd.read_csv("series.csv"), np.load("states.npy")
    assert code == 0
    assert list(series)[:4] == ["chain", "step", "energy", "magnetization"]
    assert series["step"].tolist() == list(range(5, 101, 5)) * 3
    assert (states.dtype, states.shape) == (np.int8, (3, 20, 16))
    s = states.reshape(60, 4, 4)
    energy = -(s * (np.roll(s, 1, 1) + np.roll(s, 1, 2) + 0.5)).mean(axis=(1, 2))
    assert series["energy"].tolist() == pytest.approx(energy)
    assert pd.read_csv(io.StringIO(out))["energy"][0] == pytest.approx(energy.mean())


@pytest.mark.parametrize(("algorithm", "status"), [("wolff", 0), ("niedermayer:b=inf", 1)])
def test_verify_exits_1_when_a_check_fails(run, algorithm, status):
    code, out, _ = run(f"verify -a {algorithm} --seed 1")
    assert code == status
    assert ("ergodicity: 200000 steps from" in out) == bool(status)


def test_list_shows_each_kind_of_plugin(run):
    rows = json.loads(run("list --format json")[1])
    assert {row["kind"] for row in rows} == {
        "model",
        "feature set",
        "update rule",
        "algorithm",
        "observable",
    }
    assert all(row["summary"] for row in rows)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("search isnig", "did you mean 'ising'"),
        ("search ising -p l=8", "did you mean 'L'"),
        ("search ising -p K=0.2", "unknown key 'K'"),
        ("search ising -p lattice=sqare", "did you mean 'square'"),
        ("search ising -p T=0", "T = '0': should be greater than 0"),
        ("search ising -p T=nan", "finite"),
        ("search ising -p T=1e-30", "raise T"),
        ("search ising -p J=1e-200", "at most 1e+50"),
        ("search ising -p L=400", "search's limit"),
        ("compare ising -a niedermayer:W=1e308", "at most 1e+06"),
        ("search ising -p T=2 -p beta=1", "not both"),
        ("search ising -p T=2 -p T=3", "T is given twice"),
        ("search ising -p T=2,3", "only compare takes a grid"),
        ("search ising -p L", "KEY=VALUE"),
        ("search ising -p L=2", "too small"),
        ("search ising -p L=4.5", "integer"),
        ("search ising -p L=100000", "past the limit"),
        ("search plaquette-ising -p K=0.3", "T or beta is required"),
        ("search fully-frustrated -p L=5 -p T=1", "even"),
        ("search ising --trials 0", "trials = 0"),
        ("search ising --jobs 0", "jobs = 0"),
        ("search ising --seed -1", "seed = -1"),
        ("search ising --objective sweep", "did you mean 'sweeps'"),
        ("search missing.toml", "cannot read missing.toml"),
        ("search ising --out mine.csv", "cannot use mine.csv"),
        ("search ising --plugins missing.py", "missing.py"),
        ("compare ising -a wolf", "did you mean 'wolff'"),
        ("compare ising -a niedermayer:bias=1", "unknown key 'bias'"),
        ("compare ising -a gibbs -a swendsen-wang:contrary=1", "contrary = 1.0"),
        ("compare ising -a hubbard-stratonovich", "does not apply: it breaks up four-spin"),
        ("compare ising -p L=8,1", "too small"),
        ("compare ising --steps 1000000000", "past the limit"),
        ("compare ising --plot figure.doc", "picture type"),
        ("compare ising --plot missing/figure.png", "not a writable folder"),
        ("compare ising --plot-kind tau", "unused"),
        ("sample ising", "needs one algorithm"),
        ("sample ising -a kandel-domany", "does not apply"),
        ("sample ising -a gibbs --steps 5 --thin 10", "no measurement"),
        ("sample ising -a gibbs --series mine.csv", "already exists"),
        ("sample ising -p L=1024 -a gibbs --steps 4000000 --states big.npy", "GiB"),
        ("verify -p L=4", "unused without a model"),
        ("verify ising -a kandel-domany", "does not apply"),
    ],
)
def test_bad_input_exits_2_with_one_message_before_any_work(run, monkeypatch, line, cause):
    monkeypatch.delattr(chains.Chains, "burn")
    # The first process to compile a kernel says so. That line is no second error message.
    monkeypatch.setattr(jit.NOTICE, "given", True)
    Path("mine.csv").write_text("my results")
    code, out, err = run(line)
    assert (code, out, len(err.splitlines())) == (2, "", 1), err
    assert cause in err
    assert [(p.name, p.read_text()) for p in Path().iterdir()] == [("mine.csv", "my results")]


def test_an_internal_error_exits_3(run, monkeypatch):
    monkeypatch.delattr(chains.Chains, "burn")
    code, _, err = run("sample ising -a gibbs")
    assert (code, err.splitlines()[-1].split(":")[0]) == (3, "internal error")


@pytest.mark.parametrize(
    "command", ["search", "compare", "sample", "verify", "fit", "report", "list", "new-plugin"]
)
def test_each_command_prints_its_help(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert f"bmexplore {command}" in out
