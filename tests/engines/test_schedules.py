"""Schedules and mixtures take many steps in one compiled call, and give the chain of Python."""

import copy
import dataclasses
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from bmexplore import Layer, Move, Work
from bmexplore.moves import Mixture, Schedule, schedules
from bmexplore_plugins import Conjunction
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import model_of, move_of, preferring

PLAQUETTE = model_of("plaquette-ising", L=10, K=0.5, T=3.5)
VARIANTS = [Layer(features=Conjunction(), member="plaquette:01+23", draw="lattice")]
ANTITHETIC_VARIANTS = MultiCluster(layers=VARIANTS, antithetic=0.98)
ALGORITHMS = {
    "schedule": [MultiCluster(antithetic=0.98), Local()],
    "mixture": ANTITHETIC_VARIANTS,
    "mixture-of-single-clusters": SingleCluster(layers=VARIANTS),
    "schedule-with-mixture": [SingleCluster(), ANTITHETIC_VARIANTS, Local()],
}


class Counting(Move):
    """A plugin's own move, which counts its steps in its state."""

    def start(self, rng):
        return [0]

    def advance(self, state, spins, steps):
        state[0] += steps
        return Work(steps, steps, steps)


def new_chain(move):
    return move.start(np.random.default_rng(1)), np.ones(PLAQUETTE.n_spins, np.int8)


def assert_same_as_single_steps(move, monkeypatch, is_compiled=True):
    state, spins = new_chain(move)
    twin, twins_spins = copy.deepcopy(state), spins.copy()
    work, states = Work(), []
    for _ in range(50):
        work += move.advance(twin, twins_spins, 1)
        states.append(twins_spins.tolist())

    # Calls then end between two rows, after no more than seven steps.
    monkeypatch.setattr(schedules, "_SPINS_PER_CALL", 7 * len(spins))
    if is_compiled:
        monkeypatch.setattr(Schedule, "_step", None)
        monkeypatch.setattr(Mixture, "_step", None)
    out = np.empty((13, len(spins)), np.int8)
    long_work = move.advance(state, spins, 11) + move.record(state, spins, 3, out)
    assert out.tolist() == states[13::3]
    assert spins.tolist() == states[-1]
    assert pickle.dumps(state) == pickle.dumps(twin)
    assert dataclasses.astuple(long_work) == pytest.approx(dataclasses.astuple(work))


@pytest.mark.parametrize("engine", ["general", "lattice"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_compiled_call_gives_the_chain_of_single_steps(name, engine, monkeypatch):
    move = move_of(ALGORITHMS[name], preferring(engine, PLAQUETTE))
    assert move.engine == engine
    assert_same_as_single_steps(move, monkeypatch)


def test_schedules_may_be_nested_and_may_mix_engines(monkeypatch):
    inner = move_of([ANTITHETIC_VARIANTS, Local()], preferring("lattice", PLAQUETTE))
    local = move_of(Local(), preferring("general", PLAQUETTE))
    assert_same_as_single_steps(Schedule([local, inner, local]), monkeypatch)


def test_a_mixture_of_schedules_is_right_too(monkeypatch):
    parts = [move_of([rule, Local()], PLAQUETTE) for rule in (MultiCluster(), SingleCluster())]
    assert_same_as_single_steps(Mixture(parts), monkeypatch, is_compiled=False)


def test_a_plugins_own_move_takes_all_its_steps():
    move = Schedule([move_of(Local(), PLAQUETTE), Counting()])
    state, spins = new_chain(move)
    move.advance(state, spins, 20)
    move.record(state, spins, 3, np.empty((10, len(spins)), np.int8))
    assert state.parts[1] == [50]


def test_a_schedule_gives_a_mixture_of_single_clusters_its_own_burn_in(monkeypatch):
    move = move_of([SingleCluster(layers=VARIANTS), Local()], PLAQUETTE)
    burnt = []
    for variant in move.moves[0].moves:
        monkeypatch.setattr(variant, "burn", lambda *_, variant=variant: burnt.append(variant))
    move.burn(*new_chain(move), 10)
    assert burnt == list(move.moves[0].moves)
    assert not move_of([ANTITHETIC_VARIANTS, Local()], PLAQUETTE).needs_own_burn


RUN_SCHEDULE = """
import sys, numpy as np, bmexplore
from bmexplore_plugins import Ising
from bmexplore_plugins.rules import Local, MultiCluster
rules = [{"local": Local(), "clusters": MultiCluster()}[name] for name in sys.argv[1:]]
move = bmexplore.Algorithm(rules).build(Ising(L=16).build(0.44))
move.advance(move.start(np.random.default_rng(1)), np.ones(256, np.int8), 100)
"""


@pytest.mark.slow
def test_a_new_combination_of_known_kernels_compiles_nothing(tmp_path):
    def messages(*names):
        command = [sys.executable, "-c", RUN_SCHEDULE, *names]
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, env=settings, capture_output=True, check=True).stderr

    assert b"compiling" in messages("clusters", "local")
    assert messages("local", "local", "clusters") == b""
