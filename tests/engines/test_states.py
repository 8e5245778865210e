"""A chain's state is plain data, and a built-in move refuses spins that it would misread."""

import copy
import dataclasses
import gc
import itertools
import pickle
import weakref

import numpy as np
import pytest

from bmexplore import InputError, Layer
from bmexplore_plugins import Conjunction, LinkSum
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import model_of, move_of, preferring

PLAQUETTE = model_of("plaquette-ising", L=10, K=0.5, T=3.5)
OPAQUE = dataclasses.replace(model_of("ising", L=4), log_weight=lambda s: 0.01 * s.sum() ** 2)
VARIANTS = [Layer(features=Conjunction(), member="plaquette:01+23", draw="lattice")]
PASSED_DOWN = [Layer(features=LinkSum())]

ON_BOTH_ENGINES = {
    "metropolis": (Local(), PLAQUETTE),
    "gibbs": (Local(method="gibbs"), PLAQUETTE),
    "all-clusters": (MultiCluster(), PLAQUETTE),
    "antithetic": (MultiCluster(antithetic=0.98, contrary=0.9), PLAQUETTE),
    "antithetic-passed-down": (MultiCluster(layers=PASSED_DOWN, antithetic=0.98), PLAQUETTE),
    "single-cluster": (SingleCluster(), PLAQUETTE),
    "single-passed-down": (SingleCluster(layers=PASSED_DOWN), PLAQUETTE),
    "mixture": (MultiCluster(layers=VARIANTS, antithetic=0.98), PLAQUETTE),
    "schedule": ([SingleCluster(), MultiCluster(layers=VARIANTS), Local()], PLAQUETTE),
    "corrected": (MultiCluster(), OPAQUE),
    "corrected-single": (SingleCluster(), OPAQUE),
}
#: For each case: the algorithm, the model, and the engine that must run it.
CASES = {
    f"{name}-{engine}": (algorithm, preferring(engine, model), engine)
    for name, (algorithm, model) in ON_BOTH_ENGINES.items()
    for engine in ("general", "lattice")
}
CASES |= {
    "heat-bath": (
        MultiCluster(layers=PASSED_DOWN, antithetic=0.9, bonds=0.5),
        PLAQUETTE,
        "general",
    ),
    "accept": (MultiCluster(layers=PASSED_DOWN, bonds=0.9, closure="accept"), PLAQUETTE, "general"),
    "single-heat-bath": (SingleCluster(layers=PASSED_DOWN, bonds=0.5), PLAQUETTE, "general"),
    "opaque-sweep": (Local(), OPAQUE, "python"),
}


class Chain:
    """A chain of one case, in the middle of its run."""

    def __init__(self, case):
        self.algorithm, self.model, engine = CASES[case]
        self.move = self.new_move()
        assert self.move.engine == engine
        self.state = self.move.start(np.random.default_rng(1))
        self.spins = np.ones(self.model.n_spins, np.int8)
        self.move.burn(self.state, self.spins, 3)
        self.move.advance(self.state, self.spins, 7)

    def new_move(self):
        return move_of(self.algorithm, self.model)


@pytest.fixture(params=CASES)
def chain(request):
    return Chain(request.param)


def future(move, state, spins):
    """All that a chain does next, through every method of a move."""
    spins = spins.copy()
    out = np.empty((20, len(spins)), np.int8)
    work = move.record(state, spins, 1, out)
    move.burn(state, spins, 2)
    spins[0] *= -1
    move.forget(state)
    work += move.advance(state, spins, 5)
    return out.tolist(), spins.tolist(), work


def test_a_pickled_state_continues_bit_for_bit_with_the_same_or_a_new_move(chain):
    saved = pickle.dumps(chain.state)
    unbroken = future(chain.move, chain.state, chain.spins)
    assert future(chain.move, pickle.loads(saved), chain.spins) == unbroken
    assert future(chain.new_move(), pickle.loads(saved), chain.spins) == unbroken


def test_a_live_state_continues_with_a_new_move(chain):
    unbroken = future(chain.move, copy.deepcopy(chain.state), chain.spins)
    assert future(chain.new_move(), chain.state, chain.spins) == unbroken


def test_a_deep_copy_is_an_independent_chain(chain):
    twin, before = copy.deepcopy(chain.state), pickle.dumps(chain.state)
    twins_future = future(chain.move, twin, chain.spins)
    assert pickle.dumps(chain.state) == before
    assert future(chain.move, chain.state, chain.spins) == twins_future


def leaves(value):
    if dataclasses.is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part)
    else:
        yield value


def test_a_state_holds_only_arrays_numbers_and_generators(chain):
    assert dataclasses.is_dataclass(chain.state)
    plain = np.ndarray | np.random.Generator | bytes | float | int | None
    assert [leaf for leaf in leaves(chain.state) if not isinstance(leaf, plain)] == []


@pytest.mark.parametrize("engine", ["general", "lattice"])
@pytest.mark.parametrize("algorithm", ["metropolis", "wolff"])
def test_scratch_arrays_are_not_pickled(algorithm, engine):
    def pickled_size(size):
        move = move_of(algorithm, preferring(engine, model_of("ising", L=size)))
        return len(pickle.dumps(move.start(np.random.default_rng(1))))

    assert pickled_size(64) == pickled_size(8)


def test_scratch_arrays_and_tables_are_freed_with_the_state():
    chain = Chain("all-clusters-general")
    move = weakref.ref(chain.move)
    del chain
    gc.collect()
    assert move() is None


@pytest.mark.parametrize("engine", ["general", "lattice"])
def test_the_state_of_another_move_is_refused(engine):
    rule, rng = MultiCluster(antithetic=0.9), np.random.default_rng(1)
    small, large = (preferring(engine, model_of("ising", L=size)) for size in (4, 16))
    move = move_of(rule, large)
    for state in [move_of(rule, small).start(rng), move_of(Local(), large).start(rng), rng]:
        with pytest.raises(InputError, match="not made by this move"):
            move.advance(state, np.ones(large.n_spins, np.int8), 1)


def test_spins_of_another_value_are_refused_and_left_alone(chain):
    out = np.empty((2, len(chain.spins)), np.int8)
    wrong_values = set(range(-128, 128)) - {-1, 1}
    for value, site in itertools.product(wrong_values, [0, -1]):
        spins = chain.spins.copy()
        spins[site] = value
        given = spins.tolist()
        with pytest.raises(InputError, match=r"must all be \+1 or -1"):
            chain.move.advance(chain.state, spins, 1)
        with pytest.raises(InputError, match=r"must all be \+1 or -1"):
            chain.move.record(chain.state, spins, 1, out)
        assert spins.tolist() == given


def test_spins_that_a_kernel_would_misread_are_refused(chain):
    n_spins = len(chain.spins)
    read_only = np.broadcast_to(chain.spins, n_spins)
    for spins, described in [
        (np.ones(n_spins - 1, np.int8), f"shaped ({n_spins - 1},)"),
        (np.ones((1, n_spins), np.int8), f"shaped (1, {n_spins})"),
        (np.ones(n_spins), "float64"),
        (np.ones(n_spins, bool), "bool"),
        (np.ones(2 * n_spins, np.int8)[::2], "not contiguous"),
        (read_only, "read-only"),
        ([1] * n_spins, "a list"),
    ]:
        with pytest.raises(InputError, match=f"int8 arrays of {n_spins} sites") as raised:
            chain.move.advance(chain.state, spins, 1)
        assert isinstance(raised.value, TypeError)
        assert described in str(raised.value)


@pytest.mark.parametrize("out", [np.ones((2, 99), np.int8), np.ones((2, 100)), np.ones(100, "i1")])
def test_rows_that_a_kernel_would_overrun_are_refused(out):
    chain = Chain("metropolis-general")
    with pytest.raises(TypeError, match="int8 arrays of 100 sites"):
        chain.move.record(chain.state, chain.spins, 1, out)
