import ast
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bmexplore
from bmexplore import InputError
from bmexplore.registry import KINDS, Registry
from bmexplore.sampling.summary import COLUMNS
from helpers import REGISTRY

ROOT = Path(__file__).parents[1]
CORE = sorted((ROOT / "bmexplore").rglob("*.py"))
PARTS = [
    *("errors", "memory", "parameters", "kernels", "model", "machine", "hookspecs", "plugin_files"),
    *("registry", "sampling", "study", "reporting", "scaffold", "testing", "api", "cli"),
]


def imports(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    return [node.module for node in nodes if isinstance(node, ast.ImportFrom)]


def test_the_core_names_no_plugin():
    names = {name for plugins in REGISTRY.classes.values() for name in plugins}
    for path in CORE:
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}, path
        assert not any(module.startswith("bmexplore_plugins") for module in imports(path)), path


def test_each_part_imports_only_the_parts_before_it():
    for path in CORE:
        part = path.relative_to(ROOT / "bmexplore").parts[0].removesuffix(".py")
        used = {m.split(".")[1] for m in imports(path) if m.startswith("bmexplore.")}
        assert part.startswith("__") or used <= set(PARTS[: PARTS.index(part) + 1]), path


def test_the_built_ins_use_only_the_public_api():
    for path in (ROOT / "plugins").rglob("*.py"):
        assert not any(module.startswith("bmexplore.") for module in imports(path)), path


def test_the_docs_name_every_hook_export_column_and_plugin():
    docs = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    names = [hook for hook, _ in KINDS.values()] + dir(bmexplore) + list(bmexplore.list()["name"])
    names += [column for column in COLUMNS if not column.endswith("_err")]
    assert [name for name in names if not re.search(rf"`(bmexplore\.|@)?{name}\b", docs)] == []
    assert all(getattr(bmexplore, name) for name in dir(bmexplore))


def test_the_plugin_in_the_docs_works_in_worker_processes():
    code = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(encoding="utf-8"), re.S
    )
    Path("mine.py").write_text(code[1], encoding="utf-8")
    table = bmexplore.verify(
        "ladder", {"T": 2}, ["aligned-bonds", "wolff"], plugins=["mine.py"], seed=1, jobs=2
    )
    assert table["status"].tolist() == ["passed"] * 6


def test_a_broken_installed_plugin_is_named_and_the_others_work(monkeypatch, caplog):
    points = [*importlib.metadata.entry_points(group="bmexplore")]
    broken = importlib.metadata.EntryPoint("broken", "no_such_module", "bmexplore")
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [broken, *points])
    assert Registry().classes == REGISTRY.classes
    assert "the plugin broken" in caplog.text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("@hookimpl\ndef register_models(): return [int]", "not a subclass of ModelFamily"),
        ("@hookimpl\ndef register_model(): return []", "unknown hook 'register_model'"),
        (
            "class Mine(ModelFamily): name = 'ising'\n"
            "@hookimpl\ndef register_models(): return [Mine]",
            "already has the model 'ising'",
        ),
    ],
)
def test_a_broken_plugin_file_is_named_with_its_fault(body, cause):
    Path("mine.py").write_text(f"from bmexplore import ModelFamily, hookimpl\n{body}")
    with pytest.raises(InputError, match=f"mine.py.*{cause}"):
        Registry(["mine.py"])


def test_help_does_not_import_the_heavy_libraries():
    code = "import sys, bmexplore.cli.main; print({'numba', 'pandas', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
