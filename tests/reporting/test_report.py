import re
from pathlib import Path

import pytest

import bmexplore
from bmexplore import InputError

PLUGIN = """
import bmexplore as bm
from bmexplore_plugins.rules import SingleCluster

class Marked(bm.NamedAlgorithm):
    name = "<script>[red]$x^$"
    baseline = True

    def moves(self, model):
        return [Own()]

class Own(SingleCluster):
    name = "own"

@bm.hookimpl
def register_algorithms():
    return [Marked]

@bm.hookimpl
def register_update_rules():
    return [Own]
"""


def test_the_page_stands_alone_keeps_text_as_text_and_is_rebuilt_without_the_model(run):
    Path("mine.py").write_text(PLUGIN)
    model = Path("<b>ring.txt")
    model.write_text("".join(f"<i>{j} <i>{(j + 1) % 6} 1\n" for j in range(6)))
    values = {"path": model, "convention": "physics", "T": 1.5}
    options = {"without": ["wolff", "swendsen-wang"], "plugins": ["mine.py"], "trials": 2}
    result = bmexplore.search("file", values, out="study", seed=1, jobs=1, **options)
    page = Path("study/report.html").read_text(encoding="utf-8")
    for text in page, result._repr_html_():
        assert not re.search("<(script|b|i)>", text)
        assert "&lt;script&gt;[red]" in text
    assert "&lt;i&gt;" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="(.{9})', page))
    assert "<script>[red]$x^$" in repr(result)
    assert max(map(len, repr(result).splitlines())) <= 100

    for file in model, Path("mine.py"), Path("study/comparison.csv"):
        file.unlink()
    Path("study/report.html").write_text("spoilt")
    assert run("report study")[:2] == (0, "wrote study/report.html\n")
    assert Path("study/report.html").read_text(encoding="utf-8") == page
    assert Path("study/comparison.csv").exists()
    loaded = bmexplore.load_study("study")
    assert loaded.diagnostics.equals(result.diagnostics)
    assert len(loaded.study.trials) == 2
    with pytest.raises(InputError, match="unknown update rule 'own'"):
        _ = loaded.best


def test_a_folder_without_a_study_is_refused_and_left_alone(run):
    status, _, message = run("report .")
    assert (status, message) == (2, "error: . holds no study\n")
    assert not [*Path().iterdir()]
