"""The worm against enumeration and a transfer matrix, and among the other parts of bmexplore."""

import dataclasses

import numpy as np
import pytest

from bmexplore import Algorithm, InputError, Model, Sampler, Terms, Work
from bmexplore.sampling.checks import check_ergodicity
from bmexplore.sampling.exact import Enumeration
from bmexplore_plugins.tempering import ParallelTempering
from bmexplore_plugins.worm import exits
from bmexplore_plugins.worm.kernel import WINDINGS
from bmexplore_plugins.worm.move import WormMove
from bmexplore_plugins.worm.rule import Worm
from helpers import assert_close, distribution, model_of, move_of, one_row
from planar_models import planar_model
from transfer_matrix import OpenGlass

OPEN = (False, False)
CYLINDER = (True, False)


def scattered_parts():
    """A triangle with a dangling link, a separate link, and a site without any."""
    links = Terms([[0, 1], [1, 2], [2, 0], [2, 3], [4, 5]], [1, -1, 0.5, 0.7, -0.3])
    return Model(7, 0.7, {"link": links})


QUICK_MODELS = {
    "odd triangular torus": lambda: planar_model("triangular", 3, 3),
    "glass on a cylinder": lambda: planar_model("j1-j2", 4, 3, periodic=CYLINDER, glass=True),
    "open kagome": lambda: planar_model("kagome", 2, 2, periodic=OPEN),
    "scattered parts": scattered_parts,
}
SLOW_MODELS = {
    "odd antiferromagnet": lambda: model_of("ising", L=3, J=-1, T=1.2),
    "even square torus": lambda: model_of("ising", L=4),
    "shuffled square torus": lambda: planar_model("square", 3, 3, T=3),
    "hot square torus": lambda: model_of("ising", L=3, T=1e6),
    "open square glass": lambda: planar_model("square", 3, 4, T=1, periodic=OPEN, glass=True),
    "even glass": lambda: model_of("edwards-anderson", L=4, T=1),
    "diluted square": lambda: planar_model("square", 3, 4, kept=0.7),
    "cold triangular torus": lambda: model_of("ising", lattice="triangular", J=-1, L=4, T=0.2),
    "open triangular": lambda: planar_model("triangular", 3, 4, T=0.5, periodic=OPEN),
    "honeycomb torus": lambda: planar_model("honeycomb", 3, 2, glass=True),
    "open honeycomb": lambda: planar_model("honeycomb", 3, 2, periodic=OPEN),
    "hexagon with chords": lambda: planar_model("honeycomb-j2", 3, 2, periodic=OPEN),
    "kagome torus": lambda: planar_model("kagome", 2, 2, T=1),
    "j1-j2 torus": lambda: planar_model("j1-j2", 3, 4, T=0.9),
    "stripes": lambda: planar_model("j1-j2-equal", 4, 4, T=2.5),
    "plaquette torus": lambda: planar_model("plaquette", 3, 4),
    "plaquettes alone": lambda: planar_model("plaquette-only", 3, 4, periodic=OPEN),
}
MODELS = QUICK_MODELS | SLOW_MODELS
CASES = [*QUICK_MODELS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_MODELS)]


@pytest.mark.parametrize("name", CASES)
def test_the_worm_keeps_the_distribution_and_reaches_every_state(name):
    model = MODELS[name]()
    move = move_of("worm", model)
    check = distribution(move, model)
    assert check.passed, check.detail
    check = check_ergodicity(move, Enumeration(model), np.random.default_rng(1))
    assert check.passed, check.detail


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["straight=0,winding_weight=1", "straight=0.98,sweeps=0.1"])
@pytest.mark.parametrize("name", ["even glass", "j1-j2 torus", "glass on a cylinder"])
def test_every_setting_is_exact(name, keys):
    model = MODELS[name]()
    check = distribution(move_of(f"worm:{keys}", model), model)
    assert check.passed, check.detail


def small_torus():
    return model_of("j1-j2", L=3, J2=-0.2, T=2.5)


def test_abandoning_long_steps_keeps_the_distribution():
    model = small_torus()
    move = Worm().build(model)
    move.set_step(move.closings, most_moves=model.n_spins)
    work = move.advance(move.start(np.random.default_rng(1)), np.ones(9, np.int8), 1000)
    assert 0.2 < work.accepted / work.proposed < 0.8
    check = distribution(move, model)
    assert check.passed, check.detail


def too_cold(model, monkeypatch):
    return Worm().build(dataclasses.replace(model, beta=1.04 * model.beta))


def blind_to_one_winding(model, monkeypatch):
    move = Worm().build(model)
    move.tables.gates[:, WINDINGS] &= 1
    return move


def with_unbalanced_exits(model, monkeypatch):
    right = exits.exit_probabilities

    def wrong(log_weights, straight):
        """One exit in twenty ignores the weights."""
        return 0.95 * right(log_weights, straight) + 0.05 / log_weights.shape[-1]

    monkeypatch.setattr(exits, "exit_probabilities", wrong)
    return Worm().build(model)


class StopsAfterEnoughWork(WormMove):
    def advance(self, state, spins, steps):
        work = Work()
        while work.sweeps < steps / 3:
            work += super().advance(state, spins, 1)
        return work


def stopped_by_its_work(model, monkeypatch):
    return StopsAfterEnoughWork(model, sweeps=0.1, straight=0.9, winding_weight=0.2)


@pytest.mark.parametrize(
    "mistake",
    [
        too_cold,
        blind_to_one_winding,
        with_unbalanced_exits,
        pytest.param(stopped_by_its_work, marks=pytest.mark.slow),
    ],
)
def test_the_check_rejects_a_slightly_wrong_worm(mistake, monkeypatch):
    model = small_torus()
    assert not distribution(mistake(model, monkeypatch), model).passed


@pytest.mark.slow
@pytest.mark.parametrize("couplings", ["bimodal", "gaussian"])
def test_an_open_glass_has_the_energy_of_its_transfer_matrix(couplings):
    glass = OpenGlass.random(16, couplings)
    row = one_row(glass.model(1.0), {}, "worm", steps=20_000)
    assert row["status"] == "ok"
    assert_close(row, "energy", glass.energy(1.0))
    # The comparison is sharp enough to see a temperature that is 1% off.
    assert 0.01 * row["specific_heat"] > 4 * row["energy_err"]


@pytest.mark.slow
def test_a_torus_has_kaufmans_energy_and_specific_heat():
    row = one_row("ising", {"L": 16}, "worm", steps=50_000)
    assert row["status"] == "ok"
    assert_close(row, "energy", -1.453064853)
    assert_close(row, "specific_heat", 1.498704959)


@pytest.mark.slow
def test_the_worm_is_exact_inside_parallel_tempering():
    model = planar_model("square", 4, 4, T=0.7, glass=True)
    tempering = Algorithm([ParallelTempering(moves=[Worm()], temperatures=[0.7, 1.1, 1.8])])
    row = one_row(model, None, tempering, steps=5000)
    exact = Enumeration(model)
    assert row["status"] == "ok"
    assert_close(row, "energy", exact.probability @ exact.energy)


def test_a_run_does_not_depend_on_how_it_is_split():
    model = model_of("j1-j2", L=8, J2=-0.4, T=0.9)
    whole, split = (Sampler(model, {}, "worm", seed=1, jobs=1) for _ in range(2))
    whole.advance(30)
    split.advance(13)
    split.save("run.npz")
    split = Sampler.load("run.npz")
    for _ in range(17):
        split.advance(1)
    assert np.array_equal(whole.states, split.states)


@pytest.mark.parametrize("lattice", ["triangular", "j1-j2"])
def test_a_step_does_the_work_that_it_announces(lattice):
    model = planar_model(lattice, 12, 12, T=1)
    move = Worm(sweeps=4).build(model)
    work = move.advance(move.start(np.random.default_rng(1)), np.ones(144, np.int8), 2000)
    assert work.sweeps / 2000 == pytest.approx(move.sweeps_per_step, rel=0.4)
    assert move.sweeps_per_step == pytest.approx(4, rel=0.4)


@pytest.mark.parametrize("spins", [np.ones(9), np.ones(8, np.int8), np.zeros(9, np.int8)])
def test_spins_that_the_kernel_would_misread_are_refused(spins):
    move = Worm().build(small_torus())
    with pytest.raises(InputError, match="spin"):
        move.advance(move.start(np.random.default_rng(1)), spins, 1)


def test_the_recipe_gives_the_numbers_of_the_move():
    rule = Worm(sweeps=10, straight=0.75, winding_weight=0.3)
    model = planar_model("kagome", 4, 4)
    move = rule.build(model)
    text = "\n".join(rule.describe_details(model))
    assert "32 of 3 sides and 16 of 6 sides" in text
    assert "0.75 g_ij + 0.25" in text and "probability 0.3," in text
    assert f"until {move.closings} of them" in text and f"than {move.most_moves} cross" in text
    on_plane = "\n".join(rule.describe_details(planar_model("square", 4, 4, periodic=OPEN)))
    assert "hole" in on_plane and "wind" not in on_plane
