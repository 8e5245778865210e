"""Every update on the built-in models of many values, and plugins that are written for spins."""

import re
from pathlib import Path

import pytest

import bmexplore
from bmexplore import Feature, FeatureSet, Member, Move, NotApplicable, UpdateRule, Work
from bmexplore_plugins.rules import Local
from helpers import assert_close, one_row

ROOT = Path(__file__).parents[2]
SEEDED = {"seed": 1, "jobs": 1}
TEXTBOOK = ["metropolis", "gibbs", "swendsen-wang", "wolff"]
RING = {"lattice": "chain", "L": 5}
#: The energy per site at L = 4.
EXACT_ENERGIES = [
    ("clock", {"lattice": "chain", "q": 4, "beta": 1}, -2.145374 / 4),
    ("potts", {"lattice": "chain", "q": 4, "beta": 1}, -2.007148 / 4),
    ("potts", {"q": 3}, -1.710062),
    ("potts", {"q": 4}, -1.680869),
    ("blume-capel", {"D": 1, "T": 1.398}, -0.390070),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("potts", {"q": 5, "h": 0.4, "T": 1.5}),
        ("potts", {"q": 4, "J": -1, "h": -0.3, "T": 0.7, **RING}),
        ("clock", {"q": 6, "T": 2}),
        ("clock", {"q": 5, "J": -1, "T": 2, "lattice": "triangular"}),
        ("blume-capel", {"D": 1, "T": 1, **RING}),
        ("ashkin-teller", {"K": -0.4, "T": 2, **RING}),
    ],
    ids=str,
)
def test_the_textbook_updates_pass_verify(name, parameters):
    table = bmexplore.verify(name, parameters, TEXTBOOK, **SEEDED)
    assert set(table["check"]) == {"ties", "distribution", "ergodicity"}
    assert set(table["status"]) == {"passed"}, table[table["status"] != "passed"].to_string()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", TEXTBOOK)
@pytest.mark.parametrize(("name", "parameters", "energy"), EXACT_ENERGIES)
def test_the_exact_energies_are_met(name, parameters, energy, algorithm):
    row = one_row(name, {"L": 4, **parameters}, algorithm, steps=40_000)
    assert row["status"] == "ok", row["note"]
    assert row["energy_err"] < 0.007
    assert_close(row, "energy", energy)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "parameters", "energy"), EXACT_ENERGIES)
def test_block_gibbs_meets_the_exact_energies(name, parameters, energy):
    # A few healthy runs in a hundred are called too-short by chance. This run has no fixed length,
    # so in that case it goes on.
    row = one_row(name, {"L": 4, **parameters}, "block-gibbs")
    assert row["status"] == "ok", row["note"]
    assert row["energy_err"] < 0.007
    assert_close(row, "energy", energy)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["tempering", "block-gibbs"])
def test_the_other_updates_pass_verify_and_meet_the_exact_energy(algorithm):
    ring = ("clock", {"lattice": "chain", "L": 4, "q": 4, "beta": 1})
    assert set(bmexplore.verify(*ring, [algorithm], **SEEDED)["status"]) == {"passed"}
    assert_close(one_row(*ring, algorithm, steps=3000), "energy", -2.145374 / 4)


class Flips(Move):
    def advance(self, state, spins, steps):
        assert set(spins) <= {-1, 1}
        spins *= -1
        return Work(steps)


class OldRule(UpdateRule):
    name = "old-rule"

    def build(self, model):
        assert model.n_values == 2
        return Flips()


class OldSubclass(Local):
    """It must not inherit the promise of the built-in rule, whose `build` it replaces."""

    name = "old-subclass"

    def build(self, model):
        return OldRule().build(model)


@pytest.mark.parametrize("rule", [OldRule(), OldSubclass()], ids=["rule", "subclass"])
def test_a_rule_for_spins_is_never_run_on_many_values(rule):
    potts = ("potts", {"L": 3})
    for algorithm in (rule, bmexplore.Algorithm([Local(), rule])):
        for options in ({}, {"clamp": {0: 1}}):
            with pytest.raises(NotApplicable, match="written for two values"):
                bmexplore.sample(*potts, algorithm, **options, **SEEDED)
    with pytest.raises(AssertionError, match="written for two values"):
        bmexplore.testing.assert_exact(rule, *potts)
    # With q = 2 the user sees 0 and 1, and the rule sees spins.
    samples = bmexplore.sample("potts", {"L": 3, "q": 2}, rule, steps=2, states=True, **SEEDED)
    assert set(samples.states.ravel()) == {0, 1}


@pytest.mark.slow
def test_a_feature_set_for_spins_sees_only_spins():
    seen = set()

    def aligned(cell):
        seen.update(cell)
        return len(set(cell)) == 1

    class Aligned(FeatureSet):
        name = "aligned"

        def members(self, model):
            assert set(model.terms) == {"link"}
            yield Member("plaquette", [Feature(model.cells["plaquette"], aligned)])

    bmexplore.testing.assert_exact(Aligned, "potts", {"T": 1.5})
    assert seen == {-1, 1}


def test_the_example_in_the_docs_runs():
    page = (ROOT / "docs/many-values.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?assert.*?)```", page, re.S)[1], {})
