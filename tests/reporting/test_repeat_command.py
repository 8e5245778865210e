"""The command on a study's page must repeat that study, or the page must say why it cannot."""

import html
import re
import shlex
import shutil
from pathlib import Path

import pytest

import bmexplore
from bmexplore_plugins import Ising
from bmexplore_plugins.rules import SingleCluster
from helpers import seeded_rows

REPEATABLE = ["algorithm", "energy", "tau", "status"]
TINY = {"L": 3, "T": 3.0}
PLUGIN = """
import bmexplore as bm
from bmexplore_plugins.rules import SingleCluster

class Own(bm.NamedAlgorithm):
    name = "{name}"
    baseline = True

    def moves(self, model):
        return [SingleCluster()]

@bm.hookimpl
def register_algorithms():
    return [Own]
"""
FILE_STUDY = """
model = "file"
plugins = ["listed.py"]
[parameters]
path = "my models/ring, closed.txt"
convention = "physics"
beta = 0.49
"""
MODEL_WITH_A_LIST = """
import bmexplore as bm
from bmexplore_plugins import Ising

class Listed(Ising):
    name = "listed"
    marks: tuple[int, ...] = ()

@bm.hookimpl
def register_models():
    return [Listed]
"""
STUDY_WITH_A_LIST = """
model = "listed"
plugins = ["listed.py"]
parameters = { L = 4, marks = [[1, 2]] }
"""


def repeat_section(folder):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    return html.unescape(page.partition("To repeat the run")[2].partition("<p>Plugins")[0])


def command_of(folder):
    return shlex.split(re.search("<pre>(.*)</pre>", repeat_section(folder))[1])


def assert_command_repeats(result, run, monkeypatch):
    """Run the page's command in another directory, and compare the studies."""
    command = command_of(result.folder)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    status, _, message = run(command[1:])
    assert status == 0, message
    (folder,) = Path("runs").iterdir()
    repeated = bmexplore.load_study(folder)
    assert repeated.about == result.about
    assert repeated.trials[REPEATABLE].equals(result.trials[REPEATABLE])
    assert seeded_rows(repeated.comparison)[REPEATABLE].equals(
        seeded_rows(result.comparison)[REPEATABLE]
    )
    assert command_of(folder) == command


@pytest.mark.slow
def test_the_command_has_the_plugins_the_timeout_and_the_files_directory(
    quick_search, run, monkeypatch
):
    Path("project/my models").mkdir(parents=True)
    ring = "".join(f"{site} {(site + 1) % 6} 1\n" for site in range(6))
    Path("project/my models/ring, closed.txt").write_text(ring)
    Path("project/study.toml").write_text(FILE_STUDY)
    Path("project/listed.py").write_text(PLUGIN.format(name="from-the-study-file"))
    Path("given.py").write_text(PLUGIN.format(name="from-the-argument"))
    options = {"trials": 6, "timeout": 77, "without": ["wolff"], "seed": 5, "jobs": 1}
    result = bmexplore.search("project/study.toml", plugins=["given.py"], out="study", **options)
    assert {"from-the-study-file", "from-the-argument"} <= set(result.trials["algorithm"])
    assert "--timeout 77 " in repeat_section("study")
    assert_command_repeats(result, run, monkeypatch)


@pytest.mark.slow
def test_a_list_is_left_to_the_study_file_that_holds_it(quick_search, run, monkeypatch):
    Path("listed.py").write_text(MODEL_WITH_A_LIST)
    Path("study.toml").write_text(STUDY_WITH_A_LIST)
    result = bmexplore.search("study.toml", TINY, out="study", trials=3, seed=1, jobs=1)
    assert_command_repeats(result, run, monkeypatch)


def test_the_command_has_no_storage_but_has_a_number_of_workers_that_matters(quick_search):
    storage = "sqlite:///trials.db?timeout=31415"  # a URL's query may hold a password
    bmexplore.search("ising", TINY, out="study", storage=storage, trials=3, seed=1, jobs=7)
    assert command_of("study")[-2:] == ["--jobs", "7"]
    assert "sqlite" not in repeat_section("study")
    assert "timeout" not in repeat_section("study")


class OwnModel(Ising):
    name = "own-model"


class OwnRule(SingleCluster):
    name = "own-rule"


@pytest.mark.parametrize(
    ("target", "parameters", "plugins", "reason"),
    [
        (Ising(L=3).build(0.3), {}, [], "the model was given as a Python object"),
        (OwnModel, TINY, [], "the model was given as a Python object"),
        ("ising", TINY, [OwnRule], "the plugin OwnRule was given as a Python object"),
        ("listed", TINY | {"marks": [(1, 2)]}, ["listed.py"], "no form that -p can read"),
    ],
)
@pytest.mark.slow
def test_the_page_says_why_there_is_no_command(quick_search, target, parameters, plugins, reason):
    Path("listed.py").write_text(MODEL_WITH_A_LIST)
    bmexplore.search(target, parameters, out="study", plugins=plugins, trials=3, seed=8, jobs=1)
    section = repeat_section("study")
    assert reason in section
    assert "the seed 8" in section
    assert "bmexplore search" not in section


def test_the_page_of_format_1_says_what_its_command_may_lack(quick_search):
    shutil.copytree(Path(__file__).parents[1] / "study" / "format1" / "study", "study")
    bmexplore.report("study")
    assert command_of("study")[:5] == ["bmexplore", "search", "ising", "-p", "L=4"]
    assert "did not record its whole command" in repeat_section("study")
