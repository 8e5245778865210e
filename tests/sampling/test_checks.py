"""The exact checks pass correct samplers, and catch each known way to write a wrong one."""

import dataclasses

import numpy as np
import pytest

import bmexplore
from bmexplore import Algorithm, Feature, FeatureSet, Layer, Member, Move, Terms, UpdateRule, Work
from bmexplore.moves import Mixture, Schedule
from bmexplore.sampling.checks import (
    REPLICAS,
    check_algorithm,
    check_distribution,
    check_ergodicity,
)
from bmexplore.sampling.exact import Enumeration
from bmexplore_plugins import Conjunction, LinkSum
from bmexplore_plugins.rules import Local, MultiCluster
from helpers import distribution, model_of, move_of, small_model
from sampling.mistakes import Plain

IN_FIELD = small_model("ising", T=3, h=0.2)
PLAQUETTE = small_model("plaquette-ising", K=0.5, T=3.5)
OPPOSITE = Layer(features=Conjunction(), member="plaquette:01+23", draw="lattice")


def ergodicity(move, model):
    return check_ergodicity(move, Enumeration(model), np.random.default_rng(1))


def assert_caught(move, model, replicas=REPLICAS):
    check = distribution(move, model, replicas)
    assert not check.passed
    assert "are expected" in check.detail


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bonds", "clusters", "accept", "wolff"])
def test_the_plain_sampler_passes_without_its_mistakes(kind):
    assert distribution(Plain(IN_FIELD, kind), IN_FIELD, REPLICAS).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mistake"),
    [
        ("bonds", "bond probability 2% off"),
        ("bonds", "odd terms not tied to the ghost"),
        ("bonds", "the ghost's cluster is flipped"),
        ("bonds", "the flip pattern depends on the spins"),
        ("clusters", "contrary flips in a heat bath"),
        ("accept", "an irreversible proposal under accept"),
        ("accept", "a rejection does not restore the spins"),
        ("wolff", "Wolff draws a unit twice"),
        ("wolff", "contrary flips in Wolff"),
        ("wolff", "Wolff stops once enough spins have flipped"),
    ],
)
def test_a_mistake_in_the_plain_sampler_is_caught(kind, mistake):
    assert_caught(Plain(IN_FIELD, kind, mistake), IN_FIELD)


@pytest.mark.parametrize("factor", [0.98, 1.02])
def test_the_shared_test_catches_the_engines_bond_probability_2_percent_off(factor):
    model = small_model("ising")
    beta = -np.log(1 - factor * (1 - np.exp(-2 * model.beta))) / 2
    assert_caught(move_of("swendsen-wang", dataclasses.replace(model, beta=beta)), model, 20_000)


class Stale(Move):
    """Keeps its hidden units, whatever else changes the spins within a replica."""

    def __init__(self, move):
        self.move = move

    def start(self, rng):
        return self.move.start(rng)

    def advance(self, state, spins, steps):
        return self.move.advance(state, spins, steps)


class Restarting(Move):
    """Drops all that is kept for each new replica, so that only the mistake under test is left."""

    def __init__(self, move):
        self.move = move

    def start(self, rng):
        return self.move.start(rng)

    def forget(self, state):
        for part, own in zip(self.move.moves, state.parts, strict=True):
            getattr(part, "move", part).forget(own)

    def advance(self, state, spins, steps):
        return self.move.advance(state, spins, steps)


def antithetic(model, *layers):
    return move_of(MultiCluster(layers=layers, antithetic=0.98), model)


@pytest.mark.slow
@pytest.mark.parametrize("after", ["a local sweep", "another machine", "a change of variant"])
def test_hidden_units_kept_too_long_are_caught(after):
    class Careless(UpdateRule):
        name = "careless"

        def build(self, model):
            if after == "a change of variant":
                join, parts = Mixture, antithetic(model, OPPOSITE).moves
            else:
                other = move_of(Local() if after == "a local sweep" else MultiCluster(), model)
                join, parts = Schedule, [antithetic(model), other]
            assert distribution(Restarting(join(parts)), model).passed
            return Restarting(join([*map(Stale, parts)]))

    seed = np.random.SeedSequence(1)
    checks = check_algorithm(Algorithm([Careless()]), PLAQUETTE, seed, ["distribution"])
    assert [check.name for check in checks if not check.passed] == ["distribution"]


def test_bonds_kept_after_their_coupling_changed_are_caught():
    class Blind(Stale):
        """Looks ahead at the next couplings, and tells the bonds that nothing has changed."""

        def forget(self, state):
            self.move.forget(state)

        def advance(self, state, spins, steps):
            hidden = state.hidden
            carried = [*state.stream, hidden.is_current, hidden.outcomes, hidden.bonds, spins]
            for _ in range(steps):
                before = [array.copy() for array in carried]
                self.move.advance(state, spins, 1)
                for array, old in zip(carried, before, strict=True):
                    array[:] = old
                self.move.advance(state, spins, 1)
            return Work(steps, steps, steps)

    assert_caught(Blind(antithetic(PLAQUETTE, Layer(features=LinkSum()))), PLAQUETTE, 20_000)


def test_the_average_remainder_of_two_variants_is_caught():
    """Each variant leaves J − 2K on its own links and J on the others, never J − K on all."""
    sites = PLAQUETTE.terms["link"].sites

    def with_average_remainder(variant):
        shift = 0.5 * np.repeat([1, -1] if variant == 0 else [-1, 1], 9)
        model = dataclasses.replace(
            PLAQUETTE, terms={**PLAQUETTE.terms, "link": Terms(sites, 1 + shift)}
        )
        move = move_of(MultiCluster(layers=[OPPOSITE]), model).moves[variant]
        assert move.units.groups["n_kinds"].tolist() == [1, 1]  # one remainder on all links
        return move

    assert_caught(Mixture([*map(with_average_remainder, (0, 1))]), PLAQUETTE)


def test_a_variant_that_depends_on_the_spins_is_caught():
    class Peeking(Mixture):
        def advance(self, state, spins, steps):
            for _ in range(steps):
                variant = int(spins[0] == spins[1])
                self.moves[variant].advance(state.parts[variant], spins, 1)
            return Work(steps, steps, steps)

    assert_caught(Peeking(move_of(MultiCluster(layers=[OPPOSITE]), PLAQUETTE).moves), PLAQUETTE)


@pytest.mark.slow
def test_verify_finds_a_bias_that_the_ground_state_hides():
    class Biased(UpdateRule):
        name = "biased"

        def build(self, model):
            return Plain(model, "bonds", "bond probability 2% off")

    checks = check_algorithm(
        Algorithm([Biased()]), small_model("ising", T=0.5), np.random.SeedSequence(1)
    )
    assert [check.name for check in checks if not check.passed] == ["distribution"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_verify_finds_a_fault_of_the_lattice_engine_alone(wrapped, monkeypatch):
    """A plugin's own move reports the engine "plugin", whatever it wraps."""

    class Wrapping(UpdateRule):
        name = "wrapping"

        def build(self, model):
            return Stale(bmexplore.local_sweep(model))

    def checked():
        algorithm = Algorithm([Wrapping() if wrapped else Local()])
        model = small_model("ising", T=5)
        return check_algorithm(algorithm, model, np.random.SeedSequence(1), ["distribution"])[-1]

    monkeypatch.setattr("bmexplore.sampling.checks.REPLICAS", 2000)
    assert checked().passed
    monkeypatch.setattr("bmexplore.engines.lattice.local._flip_threshold", lambda *_: 2**30)
    check = checked()
    assert not check.passed
    assert "on the lattice engine, at T = 5" in check.detail


@pytest.mark.slow
def test_false_alarms_are_no_more_common_than_stated():
    class Still(Move):
        def advance(self, state, spins, steps):
            return Work(steps, steps, steps)

    exact, rng = Enumeration(IN_FIELD), np.random.default_rng(1)
    details = [check_distribution(Still(), exact, rng, 3000).detail for _ in range(300)]
    p = np.array([float(detail.split("p = ")[1].split()[0]) for detail in details])
    assert np.mean(p < 0.05) < 0.05 + 3 * np.sqrt(0.05 / 300)
    assert p.min() > 1e-4


def test_antithetic_strength_one_is_not_ergodic_at_one_half():
    model = small_model("ising", beta=np.log(2) / 2)
    assert ergodicity(MultiCluster().flip_all(model, antithetic=0.98), model).passed
    assert not ergodicity(MultiCluster().flip_all(model, antithetic=1.0), model).passed


@pytest.mark.slow
@pytest.mark.parametrize("values", [{"L": 8, "lattice": "chain", "beta": 0.5}, {"L": 3, "T": 4}])
def test_metropolis_that_always_takes_a_free_flip_is_not_ergodic(values):
    model = model_of("ising", **values)
    links = np.zeros((model.n_spins,) * 2)
    links[tuple(model.terms["link"].sites.T)] = model.beta
    links += links.T

    class Eager(Move):
        def advance(self, rng, spins, steps):
            for _ in range(steps):
                for site, limit in enumerate(rng.exponential(size=len(spins))):
                    spins[site] *= -1 if 2 * spins[site] * (links[site] @ spins) < limit else 1
            return Work(steps, steps, steps)

    assert ergodicity(move_of("metropolis", model), model).passed
    assert not ergodicity(Eager(), model).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "parameters", "algorithm", "failed"),
    [
        ("fully-frustrated", {"T": 0.25}, "kandel-domany:local=false", ["ergodicity"]),
        ("fully-frustrated", {"T": 0.25}, "kandel-domany", []),
        ("ising", {"J": 0, "T": 1}, "wolff", []),
        ("ising", {}, "niedermayer:b=inf", ["ergodicity"]),
    ],
)
def test_verify_tells_exact_from_ergodic(target, parameters, algorithm, failed, monkeypatch):
    monkeypatch.setattr("bmexplore.sampling.checks.REPLICAS", 10_000)
    table = bmexplore.verify(target, parameters, [algorithm], seed=1)
    assert table["check"].tolist() == ["ties", "distribution", "ergodicity"]
    assert table["check"][table["status"] != "passed"].tolist() == failed
    assert table["note"][table["status"] == "failed"].str.contains(r"steps from [+-]{9}").all()


@pytest.mark.parametrize(
    ("value", "groups"),
    [
        # Either spin may flip alone, but not both.
        (lambda cell: max(cell[0], cell[1]), [[0], [1]]),
        # F is kept, but the choice of groups is not.
        (
            lambda cell: cell.product(0, 1),
            lambda cell: [[[0, 1, 2]] if cell[2] == cell[3] else [[0, 1]]],
        ),
    ],
)
def test_inconsistent_groups_fail_the_check_of_ties(value, groups):
    class Careless(FeatureSet):
        name = "careless"

        def members(self, model):
            yield Member("only", [Feature(model.cells["plaquette"], value, groups)])

    algorithm = Algorithm([MultiCluster(layers=[Layer(features=Careless(), bias=-1)])])
    (check,) = check_algorithm(algorithm, PLAQUETTE, np.random.SeedSequence(1))
    assert (check.name, check.passed) == ("ties", False)
    assert "careless only: the spins (" in check.detail
