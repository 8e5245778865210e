"""Which proposals become trials, and how long they run, with workers that make their answers up."""

import hashlib
from dataclasses import replace

import optuna
import pytest

from bmexplore.execution.jobs import Failure
from bmexplore.execution.workers import Pool, ready
from bmexplore.model.family import build_model
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.study.context import RACE_STREAM, SearchContext
from bmexplore.study.goals import promise, value_to_beat
from bmexplore.study.race import Race
from bmexplore.study.space import Space
from bmexplore.study.trial_job import TrialResult
from bmexplore.study.trial_runner import TrialRunner
from bmexplore.updates.algorithm import Algorithm
from bmexplore_plugins.rules import MultiCluster
from helpers import REGISTRY

FAMILY = REGISTRY.model("ising", {"L": 4, "T": 3.0})


def context_without(*names, seed=1):
    model = build_model(FAMILY)
    space = Space(REGISTRY, model, names)
    return SearchContext(REGISTRY, FAMILY, model, space, {}, "sweeps", seed=seed, timeout=1)


def run_of(tau, steps, price=1000.0, status="too-short"):
    return Measurement(
        status=status,
        tau=Quantity(tau, 0.1 * tau),
        steps=steps,
        sweeps_per_step=1.0,
        sweep_price=price,
    )


def no_progress(stage, done, total):
    pass


def race(true_taus, prices=None):
    """Race algorithms whose estimates cannot pass a fifth of the run. Return their last lengths."""
    lengths = {}

    def answer(function, job, timeout):
        number, steps = job.stream[-1], job.plan.steps
        lengths[number] = steps
        estimate = 1 / (1 / true_taus[number] + 5 / steps)
        price = 1000.0 if prices is None else prices[number]
        return ready(TrialResult(run_of(estimate, steps, price), form=str(number)))

    algorithms = {number: Algorithm([MultiCluster()]) for number in range(len(true_taus))}
    result = Race([], context_without(), Pool(1, answer), no_progress).run(algorithms)
    survivors = [number for number in algorithms if number not in result.dropped]
    return survivors, [lengths[number] for number in algorithms]


def test_one_good_structure_ends_the_race_after_the_first_short_runs():
    survivors, lengths = race([500, 900, 2, 4, 300, 1e6])
    assert survivors == [2, 3]
    assert set(lengths) == {125}


def test_a_structure_that_is_behind_in_tau_stays_if_its_sweep_is_cheap_enough():
    survivors, _ = race([2, 500, 500, 500], prices=[1000, 1000, 10, 1000])
    assert survivors == [0, 2]


def test_while_nothing_is_resolved_the_slowest_drop_out_and_the_others_run_longer():
    survivors, lengths = race([1e5, 2e4, 1e4, 5000, 3000, 1000, 500, 150, 60])
    assert 8 in survivors
    assert lengths == [125, 125, 125, 500, 500, 2000, 2000, 2000, 2000]


def test_a_short_run_with_a_low_estimate_neither_leads_nor_prunes_others():
    cut_short, long_run = run_of(tau=20, steps=125), run_of(tau=120, steps=20_000)
    assert promise(long_run, "sweeps") < promise(cut_short, "sweeps")
    assert value_to_beat([cut_short, long_run], "sweeps") == pytest.approx(132)


def made_up_answer(function, job, timeout):
    """A third of the algorithms do not apply, and the others share 400 canonical forms."""
    number = int.from_bytes(hashlib.sha256(repr(job.algorithm).encode()).digest()[:4])
    if number % 3 == 0:
        return ready(Failure("not-applicable", "made up"))
    form = number % 400
    run = run_of(1 + form % 37, steps=4000, price=100.0 * (1 + form % 11), status="ok")
    if job.stream[0] == RACE_STREAM:
        run = replace(run, status="too-short")
    return ready(TrialResult(run, "made up", str(form)))


def trials_after(totals, context):
    study = optuna.create_study()
    for total in totals:
        trials = TrialRunner(study, context, Pool(1, made_up_answer), no_progress).run(total)
    assert len(study.trials) == len(trials)
    return trials


def test_no_trial_is_a_duplicate_or_does_not_apply_and_a_resumed_study_makes_the_same_trials():
    context = context_without(seed=2)
    unbroken = trials_after([45], context)
    assert len({trial.form for trial in unbroken}) == 45
    assert {trial.stage for trial in unbroken} == {"structure", "corner", "neighbour", "tpe"}
    skips = [twin for trial in unbroken for twin in trial.skips_before]
    assert None in skips and any(twin is not None for twin in skips)

    after_tpe_trials = [trial.number + 1 for trial in unbroken if trial.stage == "tpe"]
    resumed = trials_after([1, 6, *after_tpe_trials[:5], 45], context)
    for trial, again in zip(unbroken, resumed, strict=True):
        assert (trial.stage, trial.point, trial.form) == (again.stage, again.point, again.form)
        assert trial.measurement.status == again.measurement.status


def test_a_space_that_holds_nothing_new_ends_the_search_early():
    rules = [name for name in REGISTRY.classes["update rule"] if name != "local"]
    trials = trials_after([50], context_without(*rules))
    assert 1 <= len(trials) <= 2
