"""An upgrade of bmexplore does not lock a user out of a folder.

Each test writes a folder, and then changes the built-in plugins as a later release might.
"""

import json
from pathlib import Path
from typing import Annotated

import pydantic
import pytest

import bmexplore
import bmexplore_plugins
from bmexplore import InputError, Model, Search, Terms
from bmexplore.registry import Registry
from bmexplore.storage.model_digests import model_fingerprint
from bmexplore.storage.source_digests import source_digest
from helpers import REGISTRY

TINY = {"L": 3, "T": 3.0}
HOOKS = {
    "model": "register_models",
    "update rule": "register_update_rules",
    "algorithm": "register_algorithms",
}


@pytest.fixture
def upgrade(monkeypatch):
    """Gives a function that adds a subclass of a built-in, which replaces it unless renamed."""

    def upgrade(kind, name, new_name=None, **new_fields):
        old = REGISTRY.find(kind, name)
        new = pydantic.create_model(
            old.__name__, __base__=old, __module__=old.__module__, **new_fields
        )
        new.name = new_name or name
        if new_name is None:  # The named algorithms must build the new rule.
            monkeypatch.setattr(bmexplore_plugins.algorithms, old.__name__, new, raising=False)
        classes = list((REGISTRY.classes[kind] | {new.name: new}).values())
        monkeypatch.setattr(bmexplore_plugins, HOOKS[kind], bmexplore.hookimpl(lambda: classes))

    return upgrade


def compare(algorithms=(), parameters=TINY):
    return bmexplore.compare("ising", parameters, algorithms, steps=100, out="grid", jobs=1)


def search(trials):
    without = list(REGISTRY.classes["feature set"])
    return bmexplore.search("ising", TINY, trials=trials, out="study", seed=1, without=without)


@pytest.mark.parametrize(
    ("kind", "name"), [("model", "ising"), ("update rule", "local"), ("algorithm", "wolff")]
)
@pytest.mark.slow
def test_a_new_field_with_a_default(kind, name, upgrade, quick_search):
    Path("mine.toml").write_text("[[moves]]\nrule = 'local'")
    table = compare(["wolff", "mine.toml"])
    trials = search(5).trials
    Path("grid/rows/1.json").unlink()
    upgrade(kind, name, novelty=(Annotated[float, Search(0, 1, exact=(0.5,))], 0.5))

    continued = compare(["wolff", "mine.toml"])
    assert continued["ns_per_spin"][0] == table["ns_per_spin"][0]
    assert continued["energy"].tolist() == table["energy"].tolist()
    extended = search(7).trials
    assert len(extended) == 7
    assert extended["ns_per_spin"][:5].equals(trials["ns_per_spin"])


def test_a_new_field_that_is_not_at_its_default_is_another_model(upgrade):
    compare(["wolff"])
    upgrade("model", "ising", novelty=(float, 0.5))
    with pytest.raises(InputError, match="another comparison, with novelty"):
        compare(["wolff"], TINY | {"novelty": 1})


@pytest.mark.slow
def test_a_new_baseline(upgrade, quick_search):
    table = compare()
    rows = search(4).comparison["algorithm"].tolist()
    Path("grid/rows/1.json").unlink()
    upgrade("algorithm", "metropolis", new_name="newcomer")

    assert "newcomer" in bmexplore.compare("ising", TINY, steps=100, jobs=1)["algorithm"].tolist()
    continued = compare()
    assert continued[["algorithm", "energy"]].equals(table[["algorithm", "energy"]])
    assert search(5).comparison["algorithm"].tolist() == rows


def test_a_baseline_that_the_user_adds_by_name_is_not_left_out_in_silence():
    compare(["wolff"])
    with pytest.raises(InputError, match="algorithms that lack metropolis"):
        compare(["wolff", "metropolis"])


def test_a_new_folder_has_format_2():
    compare(["wolff"])
    assert json.loads(Path("grid/grid.json").read_text())["format"] == 2


def test_the_hash_of_a_model_s_terms_never_changes():
    """Stored folders hold this value. A change to it needs a new folder format."""
    terms = {"field": Terms([[1]], 0.1), "link": Terms([[2, 0], [0, 1]], [-1.5, 2])}
    assert (
        model_fingerprint(Model(3, 1.0, terms), with_cells=False).terms[:16] == "a4fbe766940b4697"
    )


def test_the_hash_of_a_plugin_s_source_never_changes():
    """Stored folders hold this value. A change to it needs a new folder format."""
    ladder = Path(__file__).parents[1] / "release" / "ba0dcd1" / "ladder.py"
    assert source_digest(Registry([ladder]).find("model", "ladder"))[:16] == "208ea0187e28bbee"
