import ast
import re
import subprocess
import sys
from pathlib import Path

import bmexplore
from bmexplore.registry import KINDS
from bmexplore.sampling.measurement import COLUMNS
from helpers import REGISTRY

ROOT = Path(__file__).parents[1]
CORE = sorted((ROOT / "bmexplore").rglob("*.py"))
#: Each part of the core may import only itself and the parts before it.
PARTS = [
    "errors",
    "memory",
    "parameters",
    "kernels",
    "model",
    "machine",
    "moves",
    "engines",
    "updates",
    "hookspecs",
    "plugin_files",
    "registry",
    "sampling",
    "learning",
    "storage",
    "inputs",
    "execution",
    "study",
    "reporting",
    "scaffold",
    "api",
    "testing",
    "cli",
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


def test_help_does_not_import_the_heavy_libraries():
    code = "import sys, bmexplore.cli.main; print({'numba', 'pandas', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
