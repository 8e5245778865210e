"""A run whose update does not connect the allowed states is never `ok`."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import bmexplore
from bmexplore import Hamiltonian, Layer, Model, Move, Tables, Terms, Work
from bmexplore.model.starts import are_allowed, random_starts
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.connectivity import find_disconnection
from bmexplore.testing import assert_ergodic, assert_exact
from bmexplore_plugins import CellGraph
from bmexplore_plugins.rules import MultiCluster, SingleCluster
from constrained_models import (
    colouring,
    hard_core,
    ring_links,
    square_links,
    vertex_model,
    world_lines,
)
from helpers import assert_close, move_of

FORMS = Path(__file__).parents[1] / "model" / "forms"
EXPECTED = json.loads((FORMS / "expected.json").read_text())
GRAPHS = [Layer(features=CellGraph())]


def row_of(target, algorithm, **options):
    return bmexplore.sample(
        target, algorithm=algorithm, **{"seed": 1, "jobs": 1, **options}
    ).table.iloc[0]


def disconnection(model, move, tau=1.0):
    """What the check finds after two chains have started in the same state."""
    start = random_starts(model, np.random.default_rng(1), 1)[[0, 0]]
    chains = Chains(model, move, np.random.SeedSequence(1), 2, initial=start)
    return find_disconnection(chains, tau, length=1000)


class FlipSets(Move):
    """Try to flip some sets of sites, in a model whose allowed states are equally likely."""

    def __init__(self, model, sets):
        self.model = model
        self.masks = np.ones((len(sets), model.n_spins), np.int8)
        for mask, sites in zip(self.masks, sets, strict=True):
            mask[sites] = -1

    def advance(self, rng, spins, steps):
        for _ in range(steps):
            proposals = self.masks * spins
            possible = np.flatnonzero(are_allowed(self.model, proposals))
            for index in rng.permutation(possible)[: rng.integers(len(possible) + 1)]:
                if are_allowed(self.model, (self.masks[index] * spins)[None])[0]:
                    spins *= self.masks[index]
        return Work(steps, steps, steps)


@pytest.mark.parametrize(("seed", "chains"), [(0, 1), (1, 1), (2, 2), (3, 4)])
def test_gibbs_is_never_ok_where_single_flips_do_not_connect(seed, chains):
    h = Hamiltonian.from_file(FORMS / "zeros_bayes.uai")
    for initial in (None, [0] * 9, [1] * 9):
        row = row_of(h, "gibbs", seed=seed, chains=chains, steps=16_000, initial=initial)
        assert row["status"] != "ok"
    assert "does not connect the allowed states" in row["note"]


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("zeros_markov.uai", "gibbs"),
        pytest.param("zeros_bayes.uai", "swendsen-wang", marks=pytest.mark.slow),
    ],
)
def test_an_update_that_connects_is_ok_and_right(name, algorithm):
    row = row_of(Hamiltonian.from_file(FORMS / name), algorithm)
    assert row["status"] == "ok"
    assert_close(row, "energy", EXPECTED[name]["mean_energy"] / EXPECTED[name]["n_variables"])


@pytest.mark.slow
def test_verify_finds_that_gibbs_is_exact_but_not_ergodic():
    h = Hamiltonian.from_file(FORMS / "zeros_bayes.uai")
    assert_exact("gibbs", h)
    with pytest.raises(AssertionError, match="never reached"):
        assert_ergodic("gibbs", h)
    assert_ergodic("swendsen-wang", h)


@pytest.mark.slow
def test_verify_finds_a_move_that_enters_a_forbidden_state():
    class Careless(bmexplore.UpdateRule):
        name = "careless"
        honours_forbidden_states = True

        def build(self, model):
            return bmexplore.local_sweep(dataclasses.replace(model, tables={}))

    with pytest.raises(AssertionError, match="entered the forbidden state"):
        assert_exact(Careless(), hard_core(ring_links(6)))


def test_one_stuck_constraint_among_thousands_is_found():
    lattice = hard_core(square_links(70))
    equal = Tables.from_weights([[4900, 4901]], np.eye(2))
    model = Model(4902, 1.0, lattice.terms, tables={**lattice.tables, "equal": equal})
    assert disconnection(model, move_of("gibbs", model), tau=2) is not None


def test_one_isolated_state_among_a_thousand_is_found():
    # Only all eight sites together can leave the state in which they are all occupied.
    weights = np.indices([2] * 8).sum(axis=0) != 7
    tables = {"wide": Tables.from_weights([range(8)], weights)}
    model = Model(10, 1.0, {"field": Terms([[8], [9]], 0.1)}, tables=tables)
    assert "never met the run's states" in disconnection(model, move_of("gibbs", model))


@pytest.mark.slow
def test_a_winding_number_of_world_lines_is_found_though_draw_start_keeps_it():
    length, layers = 6, 12
    model = world_lines(length, layers, step=2.0)
    model = dataclasses.replace(
        model,
        terms={},
        draw_start=lambda rng: np.tile(rng.choice([-1, 1], length), layers),
    )
    sites = np.arange(length * layers).reshape(layers, length)
    corners = [np.roll(sites, (-up, -right), (0, 1)) for up in (0, 1) for right in (0, 1)]
    is_unshaded = np.indices(sites.shape).sum(axis=0) % 2 == 1
    local = FlipSets(model, [*np.stack(corners, axis=-1)[is_unshaded], *sites.T])
    assert "winding number" in disconnection(model, local, tau=5)


@pytest.mark.slow
def test_a_winding_number_of_dimers_is_found():
    model = vertex_model(6, 1)
    right = np.arange(36).reshape(6, 6)
    faces = np.stack([right, right + 36, np.roll(right, -1, 0), np.roll(right, -1, 1) + 36], -1)
    assert disconnection(model, FlipSets(model, faces.reshape(-1, 4)), tau=3) is not None


@pytest.mark.parametrize(
    "rule", [MultiCluster, pytest.param(SingleCluster, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("delta", [0, 1, 2])
def test_loops_are_ok(rule, delta):
    assert row_of(world_lines(8, 32, step=0.25, delta=delta), rule(layers=GRAPHS))["status"] == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_updates_that_connect_raise_no_false_alarm(seed):
    loops = MultiCluster(layers=GRAPHS)
    assert row_of(world_lines(16, 64, step=0.25), loops, seed=seed)["status"] == "ok"
    assert row_of(hard_core(square_links(12), field=0), "gibbs", seed=seed)["status"] == "ok"
    assert row_of(hard_core(ring_links(16)), "metropolis", seed=seed)["status"] == "ok"


@pytest.mark.parametrize("algorithm", ["metropolis", "swendsen-wang"])
def test_baselines_that_keep_the_magnetisation_of_xxz_are_not_ok(algorithm):
    ring = {"L": 8, "lattice": "chain", "beta": 2}
    assert row_of("xxz", algorithm, parameters=ring, steps=4000)["status"] != "ok"


@pytest.mark.slow
@pytest.mark.parametrize(("delta", "is_connected"), [(-1, False), (0, True)])
def test_a_parity_of_winding_numbers_is_found_in_a_large_model(delta, is_connected):
    """Without diagonal graphs, loops keep the parity of the hops, which on odd L is that of W."""
    values = {"L": 5, "J": -1, "Delta": delta, "beta": 4}
    row = row_of("xxz", "loop", parameters=values, steps=3000, initial=np.ones(6400))
    assert row["status"] == ("ok" if is_connected else "unmixed")
    assert ("conserved parity" in row["note"]) != is_connected


def test_gibbs_keeps_the_winding_number_of_three_colours_but_connects_five():
    assert "winding number" in row_of(colouring(square_links(6), 3), "gibbs", steps=4000)["note"]
    assert row_of(colouring(square_links(6), 5), "gibbs", steps=4000)["status"] == "ok"
