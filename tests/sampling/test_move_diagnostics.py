"""A move's own diagnostics reach the row, and can keep a run from being `ok`."""

import math
from pathlib import Path

import pandas as pd
import pytest

import bmexplore as bm
from bmexplore_plugins.rules import Local
from helpers import one_row

WARM = {"L": 4, "T": 5}


class Counting(bm.CompositeMove):
    """Local sweeps that trust a run only once each chain has made `wanted` measured steps."""

    def __init__(self, model, wanted):
        super().__init__([bm.local_sweep(model)])
        self.wanted = wanted

    def advance(self, state, spins, steps):
        state.extra = (state.extra or 0) + steps
        return self.moves[0].advance(state.parts[0], spins, steps)

    def reset_diagnostics(self, state):
        state.extra = 0

    def diagnostics(self, states):
        steps = pd.Series([state.extra for state in states]).rename_axis("chain")
        return bm.Diagnostics(f"saw {steps.min()}", self.wanted / steps.min(), {"steps": steps})


class Demanding(bm.UpdateRule):
    name = "demanding"
    wanted: int

    def build(self, model):
        return Counting(model, self.wanted)


@pytest.mark.parametrize(("wanted", "status"), [(3000, "ok"), (3001, "too-short")])
def test_a_move_can_veto_ok_even_when_it_is_scheduled_and_clamped(wanted, status):
    algorithm = bm.Algorithm([Local(), Demanding(wanted=wanted)])
    samples = bm.sample("ising", WARM, algorithm, steps=3000, clamp={0: 1}, seed=1, jobs=1)
    row = samples.table.iloc[0]
    assert row["status"] == status
    assert "saw 3000" in row["note"]
    assert ("needs at least 3100 steps" in row["note"]) == (status != "ok")
    assert samples.diagnostics["steps"].tolist() == [3000] * 4


def test_an_open_ended_run_goes_on_until_the_move_is_content():
    plain = one_row("ising", WARM, Demanding(wanted=0), chains=2)
    wanted = 2 * int(plain["steps"])
    row = one_row("ising", WARM, Demanding(wanted=wanted), chains=2)
    assert row["status"] == "ok"
    assert row["steps"] + row["burn"] >= wanted


def test_a_folder_gets_the_curves_and_an_extended_run_keeps_counting():
    for steps in (20, 50):
        bm.sample("ising", WARM, Demanding(wanted=1), steps=steps, out="run", seed=1, jobs=1)
    table = pd.read_csv("run/diagnostics.csv")
    assert table.to_numpy().tolist() == [["steps", "chain", chain, 50] for chain in range(4)]
    assert Path("run/diagnostics.png").read_bytes().startswith(b"\x89PNG")


def test_a_shortfall_that_would_compare_as_no_veto_is_refused():
    with pytest.raises(bm.InputError, match="shortfall"):
        bm.Diagnostics(shortfall=math.nan)


class Older(bm.Move):
    """A move that was written before `Move` had diagnostics and prices."""

    def advance(self, state, spins, steps):
        spins[:] = state.choice([-1, 1], len(spins))
        return bm.Work(steps, steps, steps)


def never_called(*arguments):
    raise AssertionError("this method is the plugin's own")


@pytest.mark.parametrize(
    "own",
    [
        {"diagnostics": {}, "reset_diagnostics": True, "sweeps_per_step": None, "sweep_price": "?"},
        {"diagnostics": lambda self, state: never_called(), "sweep_price": never_called},
        {
            "diagnostics": lambda self, verbose=False: never_called(),
            "reset_diagnostics": lambda self: never_called(),
            "sweeps_per_step": never_called,
        },
    ],
)
@pytest.mark.parametrize("clamp", [None, {0: 1}])
@pytest.mark.parametrize("n_rules", [1, 2])
def test_an_older_move_may_use_the_new_names_for_its_own_purposes(own, clamp, n_rules):
    class Rule(bm.UpdateRule):
        name = "older"

        def build(self, model):
            return type("OwnNames", (Older,), own)()

    algorithm = bm.Algorithm([Rule()] * n_rules)
    samples = bm.sample("ising", WARM, algorithm, steps=20, clamp=clamp, seed=1, jobs=1)
    assert samples.table["sweeps_per_step"].tolist() == [n_rules]
    assert not samples.diagnostics
