"""A run that is split by a checkpoint must equal an unbroken run."""

import dataclasses
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmexplore
from bmexplore import Hamiltonian, InputError, Sampler
from bmexplore.sampling import chains, runs
from bmexplore.storage import run_folders
from bmexplore.storage.checkpoints import Checkpoint
from helpers import assert_close, model_of

LADDER = Path(__file__).parents[1] / "release" / "ba0dcd1" / "ladder.py"
TIMINGS = ["ns_per_spin", "seconds_per_sample", "seconds_per_sample_err", "training_seconds"]


def without_timings(table):
    note = table["note"].str.replace(r"trained in \S+ s", "trained", regex=True)
    return table.drop(columns=TIMINGS).assign(note=note)


def assert_resumes(sampler, **load_options):
    sampler.advance(13)
    sampler.save("run.npz")
    resumed = Sampler.load("run.npz", **load_options)
    for each in (sampler, resumed):
        each.advance(5)
    one, other = (each.sample(30, states=True) for each in (sampler, resumed))
    assert np.array_equal(one.states, other.states)
    assert one.series.equals(other.series)
    assert without_timings(one.table).equals(without_timings(other.table))
    assert one.labels == other.labels


@pytest.mark.parametrize("engine", ["general", "lattice"])
@pytest.mark.parametrize(
    "algorithm",
    [
        "metropolis",
        "swendsen-wang:antithetic=0.9",
        "wolff",
        "hubbard-stratonovich",
        "cell-energy",
        pytest.param("self-learning:samples=300", marks=pytest.mark.slow),
        pytest.param("rbm:hidden=2,samples=300", marks=pytest.mark.slow),
    ],
)
def test_every_rule_resumes_bit_for_bit(algorithm, engine):
    model = dataclasses.replace(model_of("plaquette-ising", L=4), preferred_engine=engine)
    assert_resumes(Sampler(model, {}, algorithm, seed=1))


def test_a_schedule_resumes_after_an_update_with_a_clamp_and_a_second_replica():
    sampler = Sampler(
        "fully-frustrated", {"L": 4, "T": 1}, "kandel-domany", clamp={0: [1, -1, 1, 1]}
    )
    sampler.update({"T": 0.8})
    sampler.sample(5, observables=["signed_overlap"])
    assert_resumes(sampler)


def test_a_hamiltonian_is_saved_with_its_labels_and_can_be_updated_after_loading():
    terms = {(("x", 0), ("x", 1)): 1.0, (("x", 1), "y"): -0.5, ("y", ("x", 0)): 0.3, (): 2.0}
    sampler = Sampler(Hamiltonian.from_terms(terms, "qubo"), {"T": 0.7}, "cell-graph", seed=1)
    assert_resumes(sampler)
    resumed = Sampler.load("run.npz")
    resumed.update({"T": 3})
    assert resumed.sample(5).table["T"][0] == 3


def test_a_checkpoint_holds_arrays_and_json_with_a_format():
    Sampler("ising", {"L": 4}, "wolff").save("run.npz")
    with np.load("run.npz", allow_pickle=False) as file:
        arrays = dict(file)
    header = json.loads(arrays["bmexplore_checkpoint"].tobytes())
    assert header["format"] == 1
    arrays["bmexplore_checkpoint"] = np.frombuffer(
        json.dumps(header | {"format": 2}).encode(), "u1"
    )
    np.savez("newer.npz", **arrays)
    with pytest.raises(InputError, match="format 2, newer than 1; upgrade"):
        Sampler.load("newer.npz")


def test_other_files_are_neither_loaded_nor_replaced():
    sampler = Sampler("ising", {"L": 4}, "wolff")
    np.savez("data.npz", x=np.ones(3))
    sampler.save("whole.npz")
    Path("cut.npz").write_bytes(Path("whole.npz").read_bytes()[:500])
    for name, cause in (
        ("data.npz", "not a checkpoint"),
        ("cut.npz", "damaged"),
        ("none", "cannot read"),
    ):
        with pytest.raises(InputError, match=cause):
            Sampler.load(name)
    with pytest.raises(InputError, match="already exists"):
        sampler.save("data.npz")


def test_an_edited_model_file_is_noticed():
    Path("ring.txt").write_text("0 1 1\n1 2 1\n0 2 1\n")
    assert_resumes(Sampler("file", {"path": "ring.txt", "convention": "physics", "T": 1}, "gibbs"))
    Path("ring.txt").write_text("0 1 -1\n1 2 -1\n0 2 -1\n")
    with pytest.raises(InputError, match="saved from another model: the model's terms"):
        Sampler.load("run.npz")


def test_a_model_with_a_python_weight_must_be_given_again():
    ring = model_of("ising", L=4, lattice="chain", T=2)
    model = dataclasses.replace(ring, log_weight=lambda s: 0.3 * s[0] * s[2])
    assert_resumes(Sampler(model, {}, "gibbs"), target=model)
    with pytest.raises(InputError, match="give the model again as target"):
        Sampler.load("run.npz")


def test_a_state_that_cannot_be_saved_goes_on_with_fresh_numbers_and_says_so():
    options = {"seed": 1, "jobs": 1, "plugins": [LADDER]}
    sampler = Sampler("ladder", {"T": 2}, "aligned-bonds", **options)
    start = sampler.sample(50, states=True).states
    sampler.save("run.npz")
    resumed = Sampler.load("run.npz", plugins=[LADDER], jobs=1)
    assert np.array_equal(resumed.states, start[:, -1])
    row = resumed.sample(2500).table.iloc[0]
    assert "fresh random numbers" in row["note"]
    exact = bmexplore.sample("ladder", {"T": 2}, "wolff", steps=100_000, **options).table.iloc[0]
    assert_close(row, "energy", exact["energy"])


def ends(states):
    return states[:, 0] * states[:, -1]


def run_in(folder, **options):
    options = {"steps": 900, "seed": 1, "states": True, "thin": 2} | options
    observables = {"ends": ends, "S": "structure_factor"}
    values = {"L": 6, "h": 0.01, "T": 2.5}
    return bmexplore.sample(
        "ising", values, "wolff", out=folder, observables=observables, **options
    )


def assert_same(one, other):
    assert np.array_equal(one.states, other.states)
    assert one.series.equals(other.series)
    for column in one.table.columns.drop(TIMINGS):
        np.testing.assert_array_equal(one.table[column][0], other.table[column][0], column)


@pytest.mark.parametrize("steps", [900, None])
def test_a_run_that_is_interrupted_at_every_checkpoint_equals_an_unbroken_run(monkeypatch, steps):
    monkeypatch.setattr(chains, "_SPINS_PER_CALL", 36 * (40 if steps else 2000))
    unbroken = run_in(None, steps=steps)
    monkeypatch.setattr(runs, "_SHORTEST_STRETCH_SECONDS", 0)
    pauses = 0

    def save_and_then_break_off(folder):
        """Every second pause breaks off, so that some unsaved work is lost each time."""
        nonlocal pauses
        pauses += 1
        if pauses % 2 == 0:
            raise KeyboardInterrupt
        folder.save()

    monkeypatch.setattr(run_folders.RunFolder, "save_if_due", save_and_then_break_off)
    for _ in range(100):
        try:
            resumed = run_in("run", steps=steps)
            break
        except KeyboardInterrupt:
            continue
    assert pauses > 8
    assert_same(resumed, unbroken)
    assert np.array_equal(np.load("run/S.npy"), unbroken.table["S"][0])
    assert pd.read_csv("run/summary.csv")["ends"][0] == pytest.approx(unbroken.table["ends"][0])


def test_more_steps_extend_a_run_and_fewer_are_refused():
    run_in("run", steps=2000, seed=None)
    extended = run_in("run", steps=3000, seed=None)
    unbroken = run_in(None, steps=3000, burn=200, seed=int(extended.table["seed"][0]))
    assert np.array_equal(extended.states, unbroken.states)
    assert extended.table["S_err"][0] == pytest.approx(unbroken.table["S_err"][0])
    assert extended.table["tau"][0] == pytest.approx(unbroken.table["tau"][0])
    with pytest.raises(InputError, match="holds 3000 steps, more than the 2000"):
        run_in("run", steps=2000, seed=None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"parameters": {"L": 4, "T": 3}}, "T = 2.0, not 3.0"),
        ({"algorithm": "gibbs"}, "algorithm = wolff, not gibbs"),
        ({"seed": 2}, "seed = 1, not 2"),
        ({"thin": 2}, "thin = 1, not 2"),
        ({"burn": 7}, "burn = 100, not 7"),
        ({"clamp": {0: 1}}, "clamp"),
        ({"initial": [1] * 16}, "initial"),
        ({"observables": {"x": lambda s: s[:, 1]}}, "the function of the observable x has changed"),
    ],
)
def test_the_folder_of_another_run_is_refused(change, cause):
    arguments = {"parameters": {"L": 4, "T": 2}, "algorithm": "wolff", "seed": 1, "steps": 20}
    arguments["observables"] = {"x": lambda s: s[:, 0]}
    bmexplore.sample("ising", out="run", **arguments)
    with pytest.raises(InputError, match=f"run holds another run, .*{cause}"):
        bmexplore.sample("ising", out="run", **arguments | change)


@pytest.mark.slow
def test_the_same_command_continues_after_a_kill_and_after_ctrl_c(run):
    line = "sample ising -p L=64 -a swendsen-wang --steps 150000 --thin 10 --seed 1 --jobs 1"
    status, unbroken, _ = run(f"{line} --format json")
    assert status == 0

    def position():
        path = Path("run/checkpoint.npz")
        return Checkpoint.read(path).header["position"] if path.exists() else None

    # Checkpoints come at every pause here, so that the test does not depend on the machine's speed.
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from bmexplore.storage.run_folders import RunFolder;"
        "RunFolder.save_if_due = RunFolder.save;"
        "from bmexplore.cli.main import main; main()"
    )
    for stop in (signal.SIGKILL, signal.SIGINT):
        before = position()
        command = [sys.executable, "-c", program, *line.split(), "--out", "run"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            while position() == before or position()["measurements"] == 0:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.01)
            process.send_signal(stop)
            message = process.communicate(timeout=60)[1].decode()
    assert "the same command continues the run" in message
    assert position()["measurements"] < 15_000
    resumed = run(f"{line} --out run --format json")[1]
    rows = [json.loads(text)[0] | dict.fromkeys(TIMINGS) for text in (unbroken, resumed)]
    assert rows[0] == rows[1]


def test_states_that_go_to_a_file_are_those_that_are_kept_in_memory():
    hamiltonian = Hamiltonian.from_terms({(n, n + 1): 1.0 for n in range(10)}, "qubo")
    kept = bmexplore.sample(hamiltonian, {"T": 1}, "gibbs", states=True, seed=1)
    written = bmexplore.sample(hamiltonian, {"T": 1}, "gibbs", states="states.npy", seed=1)
    assert kept.table["burn"][0] > 100  # so the first measurements had to be dropped
    assert np.array_equal(np.load("states.npy"), kept.states)
    assert isinstance(written.states, np.memmap)
    assert [path.name for path in Path().iterdir()] == ["states.npy"]


def test_an_open_ended_run_keeps_its_burn_in_when_it_is_extended():
    first = bmexplore.sample("ising", {"L": 6}, "gibbs", seed=1, out="run")
    burn, steps = (int(first.table[name][0]) for name in ("burn", "steps"))
    assert burn > 100
    extended = bmexplore.sample("ising", {"L": 6}, "gibbs", steps=steps + 100, out="run")
    assert (extended.table["burn"][0], extended.table["steps"][0]) == (burn, steps + 100)
    assert np.array_equal(extended.energies[:, :steps], first.energies)
