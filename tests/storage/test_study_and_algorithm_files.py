import math
from importlib.resources import files
from pathlib import Path

import pytest

from bmexplore import Algorithm, InputError, Layer
from bmexplore.inputs.request import Request
from bmexplore.storage.algorithm_files import algorithm_text, moves_text, read_algorithm
from bmexplore.storage.study_files import read_study
from bmexplore_plugins import Conjunction, Parity
from bmexplore_plugins.rules import Local, MultiCluster
from helpers import REGISTRY

STUDY = 'model = "ising"\n[parameters]\nL = 6\nT = 2.5\n'
LAYER = "[[moves]]\nrule = 'multi-cluster'\n[[moves.layers]]\nfeatures = 'parity'\n"
SHIPPED = sorted(Path(files("bmexplore.studies") / "__init__.py").parent.rglob("*.toml"))


def write(text, name="file.toml", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def test_an_algorithm_survives_its_file():
    layers = [
        Layer(
            features=Conjunction(),
            member="plaquette:01+23",
            share=1 / 3,
            bias=-math.inf,
            draw="cell",
        ),
        Layer(features=Parity(), weight=(0.1, 0.2), bias=(1.0, -1.0)),
    ]
    algorithm = Algorithm([MultiCluster(layers=layers, antithetic=0.3), Local(method="gibbs")])
    assert (
        read_algorithm(write(algorithm_text(moves_text(algorithm), {"seed": 1})), REGISTRY)
        == algorithm
    )


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_files_are_valid(path):
    if "[[moves]]" in path.read_text():
        assert read_algorithm(str(path), REGISTRY).moves
    else:
        request = Request(path, None, REGISTRY, None, None)
        assert len(request.algorithms((), request.grid()[0])) == len(
            request.run_options().algorithms
        )


def test_a_file_saved_on_windows_reads_the_same():
    windows = write(STUDY.replace("\n", " \t\r\n\r\n"), encoding="utf-8-sig")
    assert read_study(Path(windows)).parameters == {"L": 6, "T": 2.5}


def test_arguments_win_over_the_file_and_beta_replaces_its_t():
    family = Request(write(STUDY), {"L": "8", "beta": 0.3}, REGISTRY, None, None).family()
    assert (family.L, family.T, family.beta) == (8, None, 0.3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STUDY.replace("2.5", "2,5"), "not valid TOML.*line 4"),
        (STUDY.replace("parameters", "paramters"), "did you mean 'parameters'"),
        (STUDY + "[search]\ntrails = 3", r"\[search\].*did you mean 'trials'"),
        (STUDY + "[run]\nsteps = 0", r"\[run\].*steps = 0"),
        (STUDY + "[search]\nobjective = 'second'", "did you mean 'seconds'"),
        (STUDY.replace("2.5", "true"), "T = True: should be a number"),
        (STUDY.replace("L = 6", "L = []"), "0 models"),
        ("format = 2\nnew = 1\n" + STUDY, "format 2, newer than 1"),
        ("", "model is required"),
    ],
)
def test_a_broken_study_file_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        Request(write(text), None, REGISTRY, None, None).family()


def test_other_encodings_and_huge_files_are_refused():
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_study(Path(write(STUDY, encoding="utf-16")))
    with pytest.raises(InputError, match="past the limit of 16 MiB"):
        read_study(Path(write("#" * (2**24 + 1))))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("moves = []", "at least one move"),
        ("[moves]\nrule = 'local'", "list of tables"),
        ("[[moves]]\nmethod = 'gibbs'", "needs the key 'rule'"),
        ("[[moves]]\nrule = 'multicluster'", "did you mean 'multi-cluster'"),
        ("[[moves]]\nrule = 'multi-cluster'\nantithetic = 1.0", "less than or equal to 0.98"),
        ("[[moves]]\nrule = 'multi-cluster'\nbonds = 0.5\ncontrary = 0.9", "contrary is unused"),
        ("[[moves]]\nrule = 'single-cluster'\ncontrary = 0.9", "unknown key 'contrary'"),
        (
            LAYER + "shares = 1",
            "'share'",
        ),
        (
            LAYER + "share = 1\nweight = 1",
            "not both",
        ),
    ],
)
def test_a_broken_algorithm_file_names_its_fault(text, cause):
    with pytest.raises(InputError, match=f"file.toml.*{cause}"):
        read_algorithm(write(text), REGISTRY)
