import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def imports(source):
    """The full name of everything that the source imports, by `import` or by `from`."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would hide its package from these tests"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def private_parts_used(source):
    """The private parts of bmexplore that the source imports, or reaches as attributes."""
    used = {name.split(".")[1] for name in imports(source) if name.startswith("bmexplore.")}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("bmexplore", "bm"):
            used.add(node.attr)
    return used - {*dir(bmexplore), "testing"}


@pytest.mark.parametrize(
    "source",
    [
        "import bmexplore.kernels.random",
        "import numpy, bmexplore.kernels as k",
        "from bmexplore import Move, kernels",
        "from bmexplore.kernels.random import draw",
        "import bmexplore as bm\nbm.kernels.random",
    ],
)
def test_every_way_to_reach_a_private_part_is_noticed(source):
    assert private_parts_used(source) == {"kernels"}


def test_the_core_names_no_plugin():
    names = {name for plugins in REGISTRY.classes.values() for name in plugins}
    for path in CORE:
        source = path.read_text(encoding="utf-8")
        nodes = ast.walk(ast.parse(source))
        assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}, path
        assert not any(name.startswith("bmexplore_plugins") for name in imports(source)), path


def test_each_part_imports_only_the_parts_before_it():
    for path in CORE:
        part = path.relative_to(ROOT / "bmexplore").parts[0].removesuffix(".py")
        if not part.startswith("__"):
            used = private_parts_used(path.read_text(encoding="utf-8"))
            assert used <= set(PARTS[: PARTS.index(part) + 1]), path


def test_the_plugins_use_only_the_public_api():
    for path in (ROOT / "plugins").rglob("*.py"):
        assert private_parts_used(path.read_text(encoding="utf-8")) == set(), path


def test_every_public_name_has_a_docstring_that_names_its_arguments():
    faults = []
    for name in dir(bmexplore):
        public = getattr(bmexplore, name)
        functions = {name: getattr(public, "py_func", public)}
        if inspect.isclass(public):
            functions = {
                f"{name}.{key}": getattr(public, key)
                for key in vars(public)
                if not key.startswith(("_", "model_")) and inspect.isroutine(getattr(public, key))
            }
            faults += [name] if not public.__doc__ else []
        for label, function in functions.items():
            if inspect.isroutine(function):
                arguments = set(inspect.signature(function).parameters) - {"self"}
                text = inspect.getdoc(function) or ""
                if not text or not all(re.search(rf"\b{each}\b", text) for each in arguments):
                    faults.append(label)
    assert faults == []


def test_the_architecture_page_shows_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    packages = [part for part in PARTS if (ROOT / "bmexplore" / part).is_dir()]
    assert [package for package in packages if f"{package}/" not in page] == []
    for path in re.findall(r"`([\w/]+\.py)`", page):
        assert (ROOT / "bmexplore" / path).exists() or (ROOT / path).exists(), path


def test_the_docs_name_every_hook_export_column_and_plugin():
    docs = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    names = [hook for hook, _ in KINDS.values()] + dir(bmexplore) + list(bmexplore.list()["name"])
    names += [column for column in COLUMNS if not column.endswith("_err")]
    assert [name for name in names if not re.search(rf"`(bmexplore\.|@)?{name}\b", docs)] == []
    assert all(getattr(bmexplore, name) for name in dir(bmexplore))


def test_the_api_reference_shows_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    shown = re.findall(r"^::: bmexplore\.(\S+)$", page, re.M)
    # `dir` leaves DimodSampler out where dimod is not installed.
    public = {*dir(bmexplore), "DimodSampler"}
    public |= {f"testing.{name}" for name in bmexplore.testing.__all__}
    assert [name for name in sorted(public) if shown.count(name) != 1] == []


def test_help_does_not_import_the_heavy_libraries():
    code = "import sys, bmexplore.cli.main; print({'numba', 'pandas', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
