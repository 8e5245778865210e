from pathlib import Path

import pytest

import bmexplore
from bmexplore import InputError
from bmexplore_plugins.rules import Local, MultiCluster


class Mine(Local):
    """A user's own rule."""

    name = "mine"


def test_a_loaded_algorithm_runs_as_its_file_does():
    Path("best.toml").write_text(
        '[[moves]]\nrule = "multi-cluster"\n[[moves]]\nrule = "local"\nmethod = "gibbs"\n'
    )
    algorithm = bmexplore.load_algorithm(Path("best.toml"))
    assert list(algorithm.moves) == [MultiCluster(), Local(method="gibbs")]
    loaded, from_file = (
        bmexplore.sample("ising", {"L": 3}, each, steps=50, seed=1, jobs=1)
        for each in (algorithm, "best.toml")
    )
    assert loaded.series.equals(from_file.series)


def test_a_plugins_rule_needs_its_plugin():
    Path("best.toml").write_text('[[moves]]\nrule = "mine"\n')
    assert list(bmexplore.load_algorithm("best.toml", plugins=[Mine]).moves) == [Mine()]
    with pytest.raises(InputError, match="unknown update rule 'mine'"):
        bmexplore.load_algorithm("best.toml")


@pytest.mark.parametrize(
    ("path", "message"),
    [("wolff", "needs the path"), (3, "needs the path"), ("gone.toml", r"gone\.toml")],
)
def test_anything_but_an_algorithm_file_is_refused(path, message):
    with pytest.raises(InputError, match=message):
        bmexplore.load_algorithm(path)
