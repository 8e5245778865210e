"""The ranking of the finals, on constructed measurements, so that no test depends on a clock."""

import math
from dataclasses import replace

import optuna
import pytest

from bmexplore.execution.verification import CheckResult
from bmexplore.execution.workers import Pool, ready
from bmexplore.model.family import build_model
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.study.context import SearchContext
from bmexplore.study.diagnosis import Diagnosis
from bmexplore.study.finalists import choose_finalists
from bmexplore.study.finals import Finals
from bmexplore.study.space import Space
from bmexplore.study.trial_job import TrialResult
from bmexplore.study.trial_runner import TrialRunner
from bmexplore.study.trials import Trial
from helpers import REGISTRY

FAMILY = REGISTRY.model("ising", {"L": 4, "T": 3.0})
ASKED, DOUBLED = 4, 8
#: Trial 0 is the baseline wolff. These are the points of trials 1 and 2.
POINTS = [{"rule": "multi-cluster"}, {"rule": "local"}]


def context_for(objective):
    model = build_model(FAMILY)
    baselines = {"wolff": REGISTRY.find("algorithm", "wolff")()}
    space = Space(REGISTRY, model)
    return SearchContext(REGISTRY, FAMILY, model, space, baselines, objective, seed=1, timeout=1)


def row(tau, seconds, energy=-1.0, cost=1.0):
    """A measurement that is `ok`. Its τ and its seconds per sample have errors of 2%."""
    return Measurement(
        status="ok",
        averages={"energy": Quantity(energy, 0.001)},
        tau=Quantity(tau, 0.02 * tau),
        seconds_per_sample=Quantity(seconds, 0.02 * seconds),
        cost=cost,
    )


def trials_with(rows):
    trials = [Trial(0, "baseline", {}, replace(rows[0], algorithm="wolff"))]
    for number, point in enumerate(POINTS, start=1):
        trials.append(Trial(number, "structure", point, rows[number]))
    return trials


class ScriptedRunner:
    """Stands in for the workers. `rows[size][number]` is what a trial measures at a size."""

    def __init__(self, rows, trials, context):
        self.rows = rows
        self.algorithms = [trial.algorithm(context) for trial in trials]

    def measure(self, stage, requests):
        return [replace(self.row_for(request), algorithm=request.label) for request in requests]

    def diagnose(self, stage, requests):
        return [Diagnosis(measurement) for measurement in self.measure(stage, requests)]

    def start_verifying(self, request):
        return lambda: [CheckResult("best", "ising", {}, 9, "distribution", "passed", 1, "")]

    def row_for(self, request):
        number = 0 if request.label == "wolff" else self.algorithms.index(request.algorithm)
        return self.rows[request.family.L][number]


def hold_finals(objective, doubled, asked):
    context = context_for(objective)
    trials = trials_with(doubled)
    runner = ScriptedRunner({DOUBLED: doubled, ASKED: asked}, trials, context)
    return Finals(trials, context, runner).run()


def statuses(result):
    return {trial.number: run.status for trial, run in result.finalists.items()}


#: Trial 1 has the lowest τ, and trial 2 the fewest seconds per sample.
SLOW_SWEEPS_AND_CHEAP_ONES = [row(3, 3e-3), row(1, 2e-3), row(2, 1e-3)]


@pytest.mark.parametrize(("objective", "order"), [("sweeps", [1, 2]), ("seconds", [2, 1])])
def test_the_objective_ranks_the_finalists_and_picks_the_winner(objective, order):
    rows = SLOW_SWEEPS_AND_CHEAP_ONES
    finalists = choose_finalists(trials_with(rows), context_for(objective))
    assert [trial.number for trial in finalists] == [0, *order]

    result = hold_finals(objective, doubled=rows, asked=rows)
    assert result.winner.number == order[0]
    assert result.comparison[0].measurement == replace(rows[order[0]], algorithm="best")
    assert statuses(result) == {0: "ok", 1: "ok", 2: "ok"}


@pytest.mark.parametrize(("seconds", "winner"), [(1.02e-3, 1), (1.04e-3, 2)])
def test_in_seconds_the_cheaper_sweep_wins_only_within_one_error(seconds, winner):
    """The combined error of two times near 1e-3 is 0.029e-3."""
    rows = [row(3, 3e-3), row(9, seconds, cost=1), row(1, 1e-3, cost=2)]
    assert hold_finals("seconds", doubled=rows, asked=rows).winner.number == winner


@pytest.mark.parametrize(("objective", "best"), [("sweeps", 1.0), ("seconds", 4e-3)])
def test_trials_are_rated_and_pruned_by_the_objective(objective, best):
    cutoffs = []

    def answer(function, job, timeout):
        cutoffs.append(job.plan.cutoff)
        return ready(TrialResult(replace(row(1.0, 4e-3), algorithm=job.label), "made up"))

    study = optuna.create_study()
    TrialRunner(study, context_for(objective), Pool(1, answer), lambda *_: None).run(8)
    assert study.best_value == pytest.approx(math.log(best))
    # The last trial is a structure, which may be 1.5 times slower than the best structure.
    assert cutoffs[-1] == (objective, pytest.approx(1.5 * best))


@pytest.mark.parametrize(
    ("objective", "leader_when_asked"), [("sweeps", row(3.2, 1e-3)), ("seconds", row(1, 3.2e-3))]
)
def test_a_leader_that_a_baseline_beats_gives_way_to_the_next(objective, leader_when_asked):
    doubled = [row(3, 3e-3), row(1, 1e-3), row(2, 2e-3)]
    result = hold_finals(objective, doubled, asked=[doubled[0], leader_when_asked, doubled[2]])
    assert result.winner.number == 2
    assert statuses(result) == {0: "ok", 1: "beaten", 2: "ok"}
    notes = [run.note for trial, run in result.finalists.items() if trial.number == 1]
    assert notes == ["at the size you asked for, wolff is faster"]


@pytest.mark.parametrize(
    ("objective", "leader_when_asked"),
    [
        ("sweeps", row(3.07, 1e-3)),  # behind by 0.07, with a combined error of 0.086
        ("sweeps", row(1, 9e-3)),  # behind only in the other objective
        ("seconds", row(9, 1e-3)),
    ],
)
def test_a_leader_is_beaten_only_in_the_objective_and_by_over_one_error(
    objective, leader_when_asked
):
    doubled = [row(3, 3e-3), row(1, 1e-3), row(2, 2e-3)]
    result = hold_finals(objective, doubled, asked=[doubled[0], leader_when_asked, doubled[2]])
    assert result.winner.number == 1


def test_a_baseline_that_is_not_ok_beats_nobody():
    doubled = [row(3, 3e-3), row(1, 1e-3), row(2, 2e-3)]
    too_short = replace(row(0.6, 1e-4), status="too-short")
    assert hold_finals("sweeps", doubled, asked=[too_short, *doubled[1:]]).winner.number == 1


def test_the_baseline_wins_when_it_beats_every_trial():
    doubled = [row(3, 3e-3), row(1, 1e-3), row(2, 2e-3)]
    result = hold_finals("sweeps", doubled, asked=[row(0.6, 1e-3), *doubled[1:]])
    assert result.winner.label == "wolff"
    assert statuses(result) == {0: "ok", 1: "beaten", 2: "beaten"}


def test_once_a_baseline_has_won_a_trial_that_was_clearly_behind_it_gets_no_turn():
    """Trial 2 would win if it were measured again, but its trial was far behind wolff's 0.6."""
    doubled = [row(3, 3e-3), row(1, 1e-3), row(2, 2e-3)]
    result = hold_finals("sweeps", doubled, asked=[row(0.6, 1e-3), doubled[1], row(0.1, 1e-3)])
    assert result.winner.label == "wolff"
