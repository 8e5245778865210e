"""Worms, blocks and wrappers in a search: where they are tried, and what they may spend."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import optuna
import pytest

import bmexplore
from bmexplore import Algorithm, Diagnostics, Layer, Move, Search, UpdateRule, Work, local_sweep
from bmexplore.execution.workers import Pool, ready
from bmexplore.inputs.request import Request
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.plan import Plan, ordinary_step_price
from bmexplore.sampling.runs import run_chains
from bmexplore.storage.database import Storage
from bmexplore.study.canonical import canonical_form
from bmexplore.study.context import SearchContext
from bmexplore.study.explanation import ablations
from bmexplore.study.search import PreparedSearch
from bmexplore.study.space import Space
from bmexplore.study.trial_job import TrialResult
from bmexplore.study.trial_runner import TrialRunner
from bmexplore.updates.recipe import recipe
from bmexplore_plugins import CellGraph
from bmexplore_plugins.rules import Local, MultiCluster
from bmexplore_plugins.tempering import ParallelTempering, ladder
from helpers import REGISTRY, model_of

GLASS = REGISTRY.model("edwards-anderson", {"L": 8, "T": 1.0})
FEW_SETS = ["parity", "link-sum", "conjunction", "cell-energy"]
DEAR = ["block-heat-bath", "parallel-tempering", "replica-clusters"]
CELL_GRAPHS = MultiCluster(layers=(Layer(features=CellGraph(), member="plaquette"),))


def glass_context():
    model = build_model(GLASS)
    return SearchContext(
        REGISTRY, GLASS, model, Space(REGISTRY, model, FEW_SETS), {}, "sweeps", 1, 1
    )


def made_up_trials(taus, total, study=None, dear_steps=100):
    """Search with workers that give each outermost rule the τ in `taus`, and the others 1000."""
    context = glass_context()

    def answer(function, job, timeout):
        rule = job.algorithm["moves"][0]["rule"]
        form = hashlib.sha256(repr(job.algorithm).encode()).hexdigest()
        tau = taus.get(rule, 1000) * (1 + int(form[:2], 16) / 2560)
        run = Measurement(
            status="ok",
            tau=Quantity(tau, 0.1 * tau),
            steps=dear_steps if rule in DEAR else 100,
            burn=0,
            chains=4,
            sweeps_per_step=1.0,
            sweep_price=ordinary_step_price(context.model),
        )
        return ready(TrialResult(run, "made up", form))

    runner = TrialRunner(study or optuna.create_study(), context, Pool(1, answer), lambda *_: None)
    return runner.run(total)


def dear_rules_of(trials):
    return {value for trial in trials for value in trial.point.values() if value in DEAR}


@pytest.mark.parametrize(
    ("taus", "tried"),
    [({"worm": 3}, []), ({"worm": 12}, DEAR[:1]), ({"block-heat-bath": 2}, DEAR[:1]), ({}, DEAR)],
)
def test_a_dear_rule_is_tried_only_while_the_cheaper_rules_are_slow(taus, tried):
    assert dear_rules_of(made_up_trials(taus, 40)) == set(tried)


def test_tempering_is_tried_around_a_sweep_and_around_the_best_machine_and_is_tuned():
    trials = made_up_trials({"multi-cluster": 200, "parallel-tempering": 70}, 60)
    first = {
        (each.point.get("wrapper"), each.point["rule"]) for each in trials if each.stage == "dear"
    }
    for wrapper in DEAR[1:]:
        assert {(wrapper, "local"), (wrapper, "multi-cluster")} <= first
    assert any("parallel-tempering.swap_rate.value" in trial.point for trial in trials)


def test_dear_rules_that_use_up_their_share_leave_the_trials_to_the_others():
    def dear_count(steps):
        trials = made_up_trials({"parallel-tempering": 50}, 60, dear_steps=steps)
        assert len(trials) == 60
        return sum(bool(dear_rules_of([trial])) for trial in trials)

    assert dear_count(20_000) <= 11 < 18 <= dear_count(100)


def test_a_search_with_dear_rules_resumes_as_if_unbroken():
    taus = {"replica-clusters": 50}
    study = optuna.create_study()
    made_up_trials(taus, 25, study, dear_steps=5000)
    resumed = made_up_trials(taus, 45, study, dear_steps=5000)
    unbroken = made_up_trials(taus, 45, dear_steps=5000)
    assert [trial.point for trial in resumed] == [trial.point for trial in unbroken]


class Twice(UpdateRule):
    name = "twice"
    inner: Annotated[tuple[UpdateRule, ...], Search()]

    def build(self, model):
        return Algorithm(self.inner * 2).build(model)


def test_the_space_fills_the_marked_field_of_any_wrapper():
    space = Space(Registry([Twice]), model_of("ising", L=4))
    assert all(point["rule"] != "twice" for point in space.structures())
    point = {"wrapper": "twice", "rule": "single-cluster", "then": "local"}
    (wrapper,) = space.algorithm_at(point).moves
    assert [rule.name for rule in wrapper.inner] == ["single-cluster", "local"]


def test_a_wrapper_is_told_apart_explained_and_spelt_out_by_what_it_wraps():
    context = glass_context()
    wrapped = [(Local(),), (Local(method="gibbs"),), (MultiCluster(),), (CELL_GRAPHS, Local())]
    algorithms = [
        Algorithm([ParallelTempering(moves=moves, temperatures=[2])]) for moves in wrapped
    ]
    assert len({canonical_form(each, context.model).digest for each in algorithms}) == 4

    simpler = {each.label: each.algorithm for each in ablations(algorithms[-1], context)}
    assert simpler["without the wrapper parallel-tempering"] == Algorithm(wrapped[-1])
    assert simpler["without the move multi-cluster"] == algorithms[0]
    assert simpler["without the layer cell-graph plaquette"].moves[0].moves[0] == MultiCluster()
    tables = recipe(Algorithm([CELL_GRAPHS]), context.model)[1:]
    assert recipe(Algorithm([Twice(inner=(CELL_GRAPHS,))]), context.model)[2:] == tables
    assert {f"    {line}" for line in tables} <= set(recipe(algorithms[-1], context.model))


def test_a_ladder_is_tuned_once_for_all_the_trials_that_share_it(monkeypatch):
    tunings = []
    monkeypatch.setattr(ladder, "_remembered", {})
    monkeypatch.setattr(ladder, "_tune", lambda *keys: tunings.append(keys) or np.array([1.0, 2.0]))
    for values, rule in [
        ({}, ParallelTempering()),
        ({}, ParallelTempering(moves=[MultiCluster()], rounds=3)),
        ({}, ParallelTempering(swap_rate=0.3)),
        ({"disorder_seed": 1}, ParallelTempering()),
    ]:
        rule._ladder(model_of("edwards-anderson", L=4, T=1, **values))
    assert len(tunings) == 3


class DearSweep(Move):
    """A heat bath whose step claims 100 dear sweeps, and is not `ok` before `needed` steps."""

    sweeps_per_step = 100.0

    def __init__(self, model, needed):
        self.sweep = local_sweep(model, heat_bath=True)
        self.sweep_price = ordinary_step_price(model) / 10
        self.needed = needed

    def start(self, rng):
        return {"sweep": self.sweep.start(rng), "steps": 0}

    def advance(self, state, spins, steps):
        return self.record(state, spins, steps, spins[None].copy())

    def record(self, state, spins, thin, out):
        state["steps"] += thin * len(out)
        return Work(100 * self.sweep.record(state["sweep"], spins, thin, out).sweeps)

    def diagnostics(self, states):
        return Diagnostics("", self.needed / states[0]["steps"])


def test_a_budget_counts_a_step_by_its_price_and_waits_for_a_run_that_is_nearly_ok():
    model = model_of("ising", L=4, T=5)
    plan = Plan(precision=0.001, most_steps=120_000, burn=100, counts_price=True)

    def outcome(needed, plan=plan):
        run = run_chains(model, DearSweep(model, needed), plan, np.random.SeedSequence(1))
        return run.length, run.status

    assert outcome(1) == (3000, "ok")
    assert outcome(1, replace(plan, counts_price=False)) == (30_000, "ok")
    length, status = outcome(6000)
    assert 5900 <= length <= 12_000
    assert status == "ok"
    assert outcome(20_000) == (3000, "too-short")


def test_a_study_of_the_first_release_keeps_its_space():
    shutil.copytree(Path(__file__).parents[1] / "release" / "ba0dcd1", ".", dirs_exist_ok=True)
    request = Request("file", {"path": "ring.txt", "convention": "physics", "T": 1.5}, (), 2, 1)
    options = request.search_options(without=["conjunction", "link-sum", "cell-graph"])
    prepared = PreparedSearch(request, options)
    folder = Path("unfinished-study")
    new_space = prepared.attach(optuna.create_study(), Path("new")).space
    assert "parallel-tempering" in new_space.dear_rules
    with Storage.of(folder, None).opened() as study:
        space = prepared.attach(study, folder).space
        stored = [trial.params for trial in study.trials if trial.params]
    assert space.rule_names == ["multi-cluster", "single-cluster", "local"]
    assert not space.dear_rules
    assert space.structures()[: len(stored)] == stored


@pytest.mark.slow
def test_blocks_win_on_a_cold_glass_and_the_report_does_not_speak_of_their_clusters(quick_search):
    parameters = {"L": 8, "T": 0.5}
    without = [*FEW_SETS, "worm"]
    result = bmexplore.search(
        "edwards-anderson", parameters, trials=18, without=without, seed=1, jobs=1
    )
    assert result.best.moves[0].name == "block-heat-bath"
    assert result.about["verified"] == "enumeration"
    assert set(result.finalists["L"]) == {8}
    assert "random blocks of width" in " ".join(str(result).split())
    assert "Hamze" in result.recipe
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert "Swendsen and Wang would freeze in its place" in page
