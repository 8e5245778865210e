"""The answer `fastest`. Its finals run on constructed measurements, so no test reads a clock."""

import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

import bmexplore
from bmexplore.execution import children
from bmexplore.execution.verification import CheckResult
from bmexplore.model.family import build_model
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.study import conclusion
from bmexplore.study.context import SearchContext
from bmexplore.study.diagnosis import Diagnosis
from bmexplore.study.fastest import ClockFinals
from bmexplore.study.finals import Finals
from bmexplore.study.space import Space
from bmexplore.study.timing import with_timing
from bmexplore.study.trials import Trial
from helpers import REGISTRY

FAMILY = REGISTRY.model("ising", {"L": 4, "T": 3.0})
#: Trial 0 is the baseline wolff. These are the points of trials 1 to 3.
POINTS = [
    {"rule": "multi-cluster"},
    {"rule": "local"},
    {"rule": "multi-cluster", "then": "local"},
]


def row(tau, ns_per_spin, energy=-1.0, status="ok"):
    measurement = Measurement(
        status=status,
        n_spins=16,
        averages={"energy": Quantity(energy, 0.001)},
        tau=Quantity(tau, 0.02 * tau),
        sweeps_per_step=1.0,
        steps=10_000,
    )
    return with_timing(measurement, Quantity(ns_per_spin, 0.0))


class ScriptedRunner:
    """Stands in for the workers. `larger` and `asked` list what each trial measures at a size."""

    def __init__(self, algorithms, larger, asked, in_turns, wrong, with_thinning):
        self.algorithms = algorithms
        self.larger, self.asked = larger, asked
        self.in_turns, self.wrong, self.with_thinning = in_turns, wrong, with_thinning

    def number_of(self, request):
        return 0 if request.label == "wolff" else self.algorithms.index(request.algorithm)

    def row_for(self, request):
        number = self.number_of(request)
        if request.plan.thin > 1 and number in self.with_thinning:
            return self.with_thinning[number]
        return (self.asked if request.family.L == FAMILY.L else self.larger)[number]

    def measure(self, stage, requests):
        return [replace(self.row_for(request), algorithm=request.label) for request in requests]

    def diagnose(self, stage, requests):
        return [Diagnosis(measurement) for measurement in self.measure(stage, requests)]

    def time_in_turns(self, requests):
        times = {}
        for request in requests:
            value = self.in_turns.get(self.number_of(request), self.row_for(request).ns_per_spin)
            times[request.label] = Quantity(value, 0.03 * value)
        return times

    def start_verifying(self, request):
        status = "failed" if self.number_of(request) in self.wrong else "passed"
        return lambda: [CheckResult("best", "ising", {}, 9, "distribution", status, 1, "")]

    def announce(self, stage):
        pass


def hold_both_finals(larger, asked=None, in_turns=None, wrong=(), with_thinning=None):
    model = build_model(FAMILY)
    baselines = {"wolff": REGISTRY.find("algorithm", "wolff")()}
    space = Space(REGISTRY, model)
    context = SearchContext(REGISTRY, FAMILY, model, space, baselines, "sweeps", seed=1, timeout=1)
    trials = [Trial(0, "baseline", {}, replace(larger[0], algorithm="wolff"))]
    for number, point in enumerate(POINTS, start=1):
        trials.append(Trial(number, "structure", point, larger[number]))
    algorithms = [trial.algorithm(context) for trial in trials]
    runner = ScriptedRunner(
        algorithms, larger, asked or larger, in_turns or {}, wrong, with_thinning or {}
    )
    first = Finals(trials, context, runner).run()
    assert first.winner.number == 1
    return ClockFinals(trials, first, context, runner).run()


def seconds_by_row(result):
    return {
        each.measurement.algorithm: each.measurement.seconds_per_sample.value
        for each in result.comparison
    }


def status_of(number, result):
    return next(run.status for trial, run in result.finalists.items() if trial.number == number)


#: Trial 1 has the lowest τ. Trial 2 needs the least time, and trial 3 the next least.
ROWS = [row(3, 10), row(1, 50), row(5, 2), row(4, 5)]


def test_the_fastest_is_the_trial_with_the_least_time_and_best_stays():
    result = hold_both_finals(ROWS)
    assert result.winner.number == 2
    assert result.verified == "enumeration"
    expected = {"best": 1600e-9, "fastest": 320e-9, "wolff": 960e-9}
    assert seconds_by_row(result) == pytest.approx(expected)
    assert list(seconds_by_row(result)) == list(expected)


def test_the_times_taken_in_turns_decide_and_their_noise_is_in_the_error():
    result = hold_both_finals(ROWS, in_turns={2: 5.0})
    assert result.winner.number == 3
    seconds = result.comparison[1].measurement.seconds_per_sample
    assert seconds.error / seconds.value == pytest.approx((0.02**2 + 0.03**2) ** 0.5)


def test_a_leader_that_is_slower_than_a_baseline_at_the_size_asked_for_gives_way():
    result = hold_both_finals(ROWS, asked=[ROWS[0], ROWS[1], row(5, 6.01), ROWS[3]])
    assert result.winner.number == 3
    assert status_of(2, result) == "beaten"


def test_the_best_baseline_is_the_fastest_if_it_beats_every_leader():
    result = hold_both_finals(ROWS, asked=[row(3, 1), *ROWS[1:]])
    assert result.winner.label == "wolff"
    assert seconds_by_row(result)["fastest"] == seconds_by_row(result)["wolff"]


def test_a_leader_that_fails_verify_or_has_other_averages_is_not_the_fastest():
    result = hold_both_finals(ROWS, wrong=[2])
    assert (result.winner.number, status_of(2, result)) == (3, "failed")
    biased = row(5, 2, energy=-1.1)
    result = hold_both_finals(ROWS, asked=[*ROWS[:2], biased, ROWS[3]])
    assert (result.winner.number, status_of(2, result)) == (3, "biased")
    assert hold_both_finals(ROWS, wrong=[0, 2, 3]).winner.number == 1


def test_a_finalist_that_a_baseline_beats_in_tau_may_be_the_fastest():
    larger = [row(3, 10), row(1, 50), row(0.5, 2), row(4, 5)]
    result = hold_both_finals(larger, asked=ROWS)
    assert (result.winner.number, status_of(2, result)) == (2, "ok")


def test_a_baseline_that_is_stuck_unnoticed_is_not_the_fastest():
    stuck = row(3, 0.1, energy=-1.1, status="unmixed")
    assert hold_both_finals([stuck, *ROWS[1:]]).winner.number == 2


def test_a_cheap_baseline_that_was_too_short_runs_on_and_may_be_the_fastest():
    too_short = row(300, 0.01, status="too-short")
    result = hold_both_finals([too_short, *ROWS[1:]], with_thinning={0: row(400, 0.01)})
    assert result.winner.label == "wolff"
    assert result.comparison[1].measurement.tau.value == 400


def tiny_search(**options):
    options = {"out": "study", "trials": 6, "seed": 1, "jobs": 1} | options
    return bmexplore.search("ising", {"L": 4, "T": 3.0}, **options)


def test_a_search_gives_both_answers_on_one_screen_and_a_file_for_each_finalist(quick_search, run):
    result = tiny_search()
    table = result.comparison.set_index("algorithm")
    assert list(table.index[:2]) == ["best", "fastest"]
    is_ok = table["status"] == "ok"
    assert table.loc["fastest", "seconds_per_sample"] == table["seconds_per_sample"][is_ok].min()
    about = tomllib.loads(Path("study/fastest.toml").read_text("utf-8"))["about"]
    assert about["verified"] == "enumeration"
    assert bmexplore.load_algorithm("study/fastest.toml") == result.fastest
    assert bmexplore.load_study("study").fastest == result.fastest
    assert "τ against the price of a sweep" in Path("study/report.html").read_text(encoding="utf-8")

    for finalist in result.finalists.to_dict("records"):
        file = Path("study", finalist["algorithm_file"])
        assert bmexplore.load_algorithm(file).moves
        assert tomllib.loads(file.read_text("utf-8"))["about"]["trial"] == finalist["trial"]

    lines = repr(result).splitlines()
    assert len(lines) <= 24
    command = shlex.split(" ".join(lines).replace("\\", "").partition("run:")[2])
    assert command[-2:] == ["-a", "study/fastest.toml"]
    assert run([*command[1:], "--steps", "100", "--jobs", "1"])[0] == 0


@pytest.mark.slow
def test_a_search_that_is_stopped_in_its_finals_repeats_none_of_their_runs(
    quick_search, monkeypatch
):
    def interrupt(**fields):
        raise KeyboardInterrupt

    unbroken = tiny_search(out="unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(conclusion, "Outcome", interrupt)  # This is after the last run.
        tiny_search()
    assert any(Path("study/unfinished-finals").iterdir())

    monkeypatch.delattr(children, "perform")
    resumed = tiny_search()
    assert not Path("study/unfinished-finals").exists()
    assert Path("study/best.toml").read_bytes() == Path("unbroken/best.toml").read_bytes()
    assert resumed.comparison["tau"][0] == unbroken.comparison["tau"][0]
