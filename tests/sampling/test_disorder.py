"""Averages over disorder: against enumeration, and on rows that are made up."""

import itertools
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmexplore
from bmexplore import FunctionOfMeans, InputError
from bmexplore.execution import batches
from bmexplore.reporting.crossings import TC, Crossing, find_crossing
from bmexplore.reporting.curves import curves, trusted_rows
from bmexplore.reporting.frames import measurements_frame
from bmexplore.sampling.disorder import disorder_average
from bmexplore.sampling.disputes import with_disputes
from bmexplore.sampling.means import functions_of_means
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.summary import UPPER_BOUND
from helpers import model_of

GLASS = "edwards-anderson"
KEY = "disorder_seed"
QUICK = {"steps": 200, "seed": 1, "jobs": 1}
STATES = np.array(list(itertools.product([-1, 1], repeat=9)))
FUNCTIONS = functions_of_means(model_of(GLASS, L=3, T=1.0), {})


def first_links(states):
    return states[:, :1] * states[:, 1:3]


def m2(states):
    return states.mean(axis=1) ** 2


def m4(states):
    return m2(states) ** 2


def exact_means(seed, temperature):
    """The thermal means of one 3×3 glass, by a sum over all states and all pairs of states."""
    links = model_of(GLASS, L=3, T=temperature, disorder_seed=seed).terms["link"]
    energies = -STATES[:, links.sites].prod(axis=2) @ links.couplings
    weights = np.exp(-energies / temperature)
    weights /= weights.sum()
    overlaps = STATES @ STATES.T / 9
    correlations = (STATES.T * weights) @ STATES
    x = np.arange(9) % 3
    y = np.arange(9) // 3
    waves = sum(np.cos(2 * np.pi * (each[:, None] - each) / 3) for each in (x, y)) / 2
    return {
        "energy": weights @ energies / 9,
        "q2": weights @ overlaps**2 @ weights,
        "q4": weights @ overlaps**4 @ weights,
        "m2": weights @ m2(STATES),
        "m4": weights @ m4(STATES),
        "links": weights @ first_links(STATES),
        "chi_0": (correlations**2).sum() / 9,
        "chi_k": (correlations**2 * waves).sum() / 9,
    }


@pytest.mark.slow
def test_an_average_agrees_with_the_enumeration_of_the_same_glasses():
    seeds = range(1, 9)
    observables = {
        "links": first_links,
        "ratio": FunctionOfMeans(lambda second, fourth: fourth / second**2, [m2, m4]),
        "xi": "xi_over_L",
    }
    grid = {"L": 3, "T": 2.0, KEY: seeds}
    options = {"steps": 10_000, "seed": 1, "jobs": 1, "observables": observables, "out": "glass"}
    row = bmexplore.compare(GLASS, grid, ["metropolis"], average=KEY, **options).iloc[0]
    each = bmexplore.compare(GLASS, grid, ["metropolis"], **options)
    exact = pd.DataFrame([exact_means(seed, 2.0) for seed in seeds])
    mean = {name: np.mean(list(values), axis=0) for name, values in exact.items()}
    expected = {
        "energy": mean["energy"],
        "order": mean["q2"],
        "order_binder": mean["q4"] / mean["q2"] ** 2,
        "binder": mean["m4"] / mean["m2"] ** 2,
        "ratio": mean["m4"] / mean["m2"] ** 2,
        "links": mean["links"],
        "xi": math.sqrt(mean["chi_0"] / mean["chi_k"] - 1) / (2 * math.sin(math.pi / 3) * 3),
    }
    assert (row["status"], row["samples"]) == ("ok", 8)
    tolerance = {}
    for name, value in expected.items():
        # The glasses are the same, so only thermal noise is left. It is far below the row's error.
        tolerance[name] = 4 * np.linalg.norm(list(each[f"{name}_err"]), axis=0) / len(seeds)
        assert np.all(np.abs(row[name] - value) < tolerance[name]), name
    assert row["energy_err"] == pytest.approx(exact["energy"].sem(), rel=0.1)
    # The mean of the samples' own ratios would not have passed.
    assert abs(each["binder"].mean() - expected["binder"]) > tolerance["binder"]


def made_up(seed, second=0.5, fourth=0.3, **fields):
    row = Measurement(
        algorithm="a",
        status="ok",
        parameters={"L": 4, KEY: seed, "T": 1.0},
        n_spins=16,
        averages={
            "order": Quantity(second, 1e-3),
            "order_binder": Quantity(fourth / second**2, 1e-3),
        },
        means={"order_binder": np.array([second, fourth])},
        tau=Quantity(2.0, 0.1),
        steps=100,
    )
    return replace(row, **fields)


def made_up_samples(count=12):
    return [made_up(seed) for seed in range(count)]


def test_the_errors_match_the_scatter_between_independent_sets_of_samples():
    rng = np.random.default_rng(1)
    averages = []
    for _ in range(300):
        second = rng.uniform(0.1, 0.9, 40)
        fourth = second**2 * rng.uniform(1, 2, 40)
        rows = [made_up(seed, second[seed], fourth[seed]) for seed in range(40)]
        averages.append(disorder_average(rows, KEY, FUNCTIONS))
    table = measurements_frame(averages)
    second_moment_of_uniform = 0.5**2 + 0.8**2 / 12
    truths = {"order": 0.5, "order_binder": 1.5 * second_moment_of_uniform / 0.5**2}
    for name, truth in truths.items():
        scatter = np.sqrt(np.mean((table[name] - truth) ** 2))
        # The scatter of 300 sets is known to 4%.
        assert np.sqrt(np.mean(table[f"{name}_err"] ** 2)) == pytest.approx(scatter, rel=0.15)


def test_the_error_of_a_crossing_allows_for_the_same_samples_at_every_temperature():
    rng = np.random.default_rng(1)
    temperatures = np.linspace(0.8, 1.2, 9)

    def fitted_crossing(shifts, attrs):
        rows = []
        for (size, shift), temperature in itertools.product(shifts.items(), temperatures):
            ratio = Quantity(1.5 + 0.1 * size * (temperature - 1) + shift, 0.01)
            parameters = {"L": size, "T": temperature}
            averages = {"order_binder": ratio}
            rows.append(made_up(0, parameters=parameters, n_spins=size, averages=averages))
        table = measurements_frame(rows)
        table.attrs = attrs
        ((_, curve),) = curves(table, "L")
        crossing = find_crossing(curve, "L")
        assert isinstance(crossing, Crossing)
        return crossing.fit

    shifts = [{4: rng.normal(0, 0.01), 8: rng.normal(0, 0.01)} for _ in range(60)]
    scatter = np.std([fitted_crossing(each, {"average": KEY}).values[TC] for each in shifts])
    assert 0.8 < fitted_crossing(shifts[0], {"average": KEY}).errors[TC] / scatter < 1.7
    assert fitted_crossing(shifts[0], {}).errors[TC] / scatter < 0.6


def test_samples_that_are_not_ok_stay_in_the_average_and_are_named():
    rows = made_up_samples()
    for seed in (2, 3, 4, 9):
        rows[seed] = made_up(seed, 0.8, status="too-short", note="needs more")
    rows[7] = made_up(7, status="unmixed", note="stuck", tau=Quantity(50.0, 9.0), steps=900)
    average = disorder_average(rows, KEY, FUNCTIONS)
    assert (average.status, average.steps) == ("unmixed", 900)
    assert average.average("order").value == pytest.approx(0.6)
    assert (average.tau.value, average.tau.error) == pytest.approx((6.0, 4.0))
    assert average.note == (
        "unmixed in 1 of 12 samples (disorder_seed = 7); at disorder_seed = 7: stuck; "
        "too-short in 4 of 12 samples (disorder_seed = 2..4, 9); at disorder_seed = 2: needs more; "
        "the slowest sample is disorder_seed = 7, tau 50(9) (unmixed)"
    )


@pytest.mark.parametrize("status", ["failed", "not-applicable"])
def test_a_sample_that_was_not_run_leaves_no_average(status):
    rows = made_up_samples()
    rows[0] = Measurement(algorithm="a", status=status, note="why", parameters=rows[0].parameters)
    average = disorder_average(rows, KEY, FUNCTIONS)
    assert (average.status, average.n_spins) == (status, 16)
    assert math.isnan(average.average("order").value) and math.isnan(average.tau.value)
    assert average.note.startswith(f"{status} in 1 of 12 samples (disorder_seed = 0); at ")


def test_a_missing_value_is_not_skipped():
    rows = made_up_samples()
    rows[5] = made_up(5, averages={}, means={})
    average = disorder_average(rows, KEY, FUNCTIONS)
    for name in ("order", "order_binder"):
        assert math.isnan(average.average(name).value)
        assert f"{name} is left out, as 1 of 12 samples (disorder_seed = 5) lack" in average.note


def test_rows_without_means_give_no_ratio():
    rows = [made_up(seed, means={}) for seed in range(3)]
    average = disorder_average(rows, KEY, FUNCTIONS)
    assert math.isnan(average.average("order_binder").value)
    assert "did not store its means" in average.note
    assert "the errors are rough" in average.note


def test_a_function_of_means_that_depends_on_the_sample_is_left_out():
    rows = [
        made_up(seed, observed={"x": Quantity(2.0 * seed)}, means={"x": np.array(2.0)})
        for seed in (1, 2)
    ]
    average = disorder_average(rows, KEY, {"x": lambda mean: mean})
    assert math.isnan(average.observed["x"].value)
    assert "x is left out, as its formula differs from sample to sample" in average.note


def test_one_upper_bound_on_tau_is_carried_to_the_average():
    rows = made_up_samples()
    rows[1] = made_up(1, note="something else")
    rows[2] = made_up(2, note=UPPER_BOUND)
    assert UPPER_BOUND in disorder_average(rows, KEY, FUNCTIONS).note


def test_a_dispute_in_one_sample_is_carried_to_the_average():
    rows = made_up_samples()
    rows[3], _ = with_disputes([rows[3], made_up(3, 0.51, algorithm="b")])
    table = measurements_frame([disorder_average(rows, KEY, FUNCTIONS)])
    assert table["note"][0].startswith("DISPUTED in 1 of 12 samples (disorder_seed = 3); at ")
    assert trusted_rows(table).empty


def test_a_folder_resumes_and_can_be_read_with_and_without_the_average(run, monkeypatch):
    line = f"compare {GLASS} -p {KEY}=1..2,5 -p L=3,4 -p T=2,3 -a metropolis -a gibbs --steps 200"
    line += " --observe xi_over_L --jobs 1 --out glass --format json"
    status, out, _ = run(f"{line} --average {KEY} --plot binder.png")
    averaged = pd.DataFrame(json.loads(out))
    assert (status, len(averaged), KEY in averaged) == (0, 8, False)
    assert set(averaged["samples"]) == {3} and Path("binder.png").exists()

    Path("glass/rows/5.json").unlink()
    resumed = pd.DataFrame(json.loads(run(f"{line} --average {KEY}")[1]))
    repeatable = ["order_binder", "order_binder_err", "xi_over_L", "tau", "note"]
    assert resumed[repeatable].equals(averaged[repeatable])

    monkeypatch.setattr(batches, "measure", None)  # Nothing may be measured again.
    each = pd.DataFrame(json.loads(run(line)[1]))
    assert list(each[KEY].unique()) == [1, 2, 5]
    energies = each.groupby(["L", "T", "algorithm"], sort=False)["energy"].mean()
    assert list(averaged["energy"]) == pytest.approx(list(energies))
    assert list(zip(averaged["L"], averaged["T"], averaged["algorithm"], strict=True)) == list(
        energies.index
    )


def test_a_study_file_gives_ranges_observables_and_the_average():
    Path("glass.toml").write_text(
        f'model = "{GLASS}"\n[parameters]\nL = 3\nT = 2.0\n{KEY} = ["1..3", 7]\n'
        f'[run]\nalgorithms = ["metropolis"]\nobservables = ["xi_over_L"]\naverage = "{KEY}"\n'
    )
    table = bmexplore.compare("glass.toml", **QUICK)
    assert list(table["samples"]) == [4] and "xi_over_L_err" in table
    assert list(bmexplore.compare("glass.toml", average="", **QUICK)[KEY]) == [1, 2, 3, 7]


@pytest.mark.parametrize(
    ("model", "grid", "key", "message"),
    [
        (GLASS, {KEY: "1..4"}, "disorder_sed", "did you mean 'disorder_seed'"),
        (GLASS, {}, KEY, "at least two values"),
        (GLASS, {KEY: "3..3"}, KEY, "at least two values"),
        (GLASS, {KEY: ["1..3", "02"]}, KEY, "disorder_seed = 2 is given twice"),
        (GLASS, {"L": [3, 4]}, "L", "changes the number of spins"),
        (GLASS, {"T": [1, 2]}, "T", "changes the temperature"),
        ("ising", {"T": None, "J": [1, 2]}, "J", "changes the temperature"),
        (GLASS, {KEY: "5..1"}, KEY, r"write 1\.\.5"),
        (GLASS, {KEY: "1..10001"}, KEY, "make 10,001 models"),
        (GLASS, {KEY: f"1..{10**30}"}, KEY, "must have 1 to 10,000"),
        (GLASS, {KEY: range(10**30)}, KEY, "must have 1 to 10,000"),
        (GLASS, {KEY: range(10**30), "L": []}, KEY, "make 0 models"),
    ],
)
def test_a_wrong_average_is_refused_before_any_work(model, grid, key, message):
    with pytest.raises(InputError, match=message):
        bmexplore.compare(model, {"L": 3, "T": 2.0, **grid}, average=key, out="glass", **QUICK)
    assert not Path("glass").exists()


def test_two_dots_in_a_path_are_no_range():
    Path("1..3").write_text("0 1 1.0\n")
    parameters = {"path": "1..3", "convention": "physics", "form": "edges", "T": 2.0}
    assert list(bmexplore.compare("file", parameters, ["gibbs"], **QUICK)["n_spins"]) == [2]


def test_the_samples_can_be_files():
    Path("a.txt").write_text("0 1 1.0\n")
    Path("b.txt").write_text("0 1 -2.0\n")
    grid = {"path": ["a.txt", "b.txt"], "convention": "physics", "form": "edges", "T": 2.0}
    each = bmexplore.compare("file", grid, ["gibbs"], **QUICK)
    (row,) = bmexplore.compare("file", grid, ["gibbs"], average="path", **QUICK).to_dict("records")
    assert (row["samples"], row["energy"]) == (2, pytest.approx(each["energy"].mean()))
