"""Importing plugins that are given by path, and sending them to other machines."""

import hashlib
import importlib.util
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bmexplore.errors import InputError

_NOT_PLUGINS = ("test_*", "conftest.py", "setup.py", ".*")


def modules_at(path: Path) -> list[Path]:
    """A file, a package, or each file of a plain folder."""
    if not path.exists():
        raise InputError(f"the plugin {path} does not exist")
    if (path / "__init__.py").exists() or path.suffix == ".py":
        return [path]
    files = [file for file in sorted(path.glob("*.py")) if not any(map(file.match, _NOT_PLUGINS))]
    if not files:
        raise InputError(f"the plugin {path} is neither a .py file nor a folder that holds any")
    return files


def import_module_at(path: Path) -> object:
    # numba finds cached code by its module's name, which must be the same in every process.
    # It changes with the source, so that a notebook runs the same code as its workers.
    sources = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    digest = hashlib.sha256(b"".join([bytes(path), *(file.read_bytes() for file in sources)]))
    name = f"_bmexplore_plugin_{digest.hexdigest()[:12]}"
    if name not in sys.modules:
        file = path / "__init__.py" if path.is_dir() else path
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Not through the loader, whose bytecode cache misses an edit within one second.
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


_Sources = tuple[tuple[str, bytes], ...]
_copies: list[tempfile.TemporaryDirectory[str]] = []


@dataclass(frozen=True)
class _Packed:
    """Unpickles as a path that holds the same code."""

    path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self.path, _sources(self.path))


def packed(plugin: object) -> object:
    """What to pickle for a machine that may not see this one's files."""
    return _Packed(plugin) if isinstance(plugin, Path) else plugin


def _sources(path: Path) -> _Sources:
    modules = modules_at(path) if path.exists() else []
    files = [f for each in modules for f in (sorted(each.rglob("*.py")) or [each])]
    return tuple((str(file.relative_to(path.parent)), file.read_bytes()) for file in files)


@cache
def _unpacked(path: Path, sources: _Sources) -> Path:
    if _sources(path) == sources:
        return path
    _copies.append(folder := tempfile.TemporaryDirectory(prefix="bmexplore-"))
    for name, source in sources:
        Path(folder.name, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder.name, name).write_bytes(source)
    return Path(folder.name, path.name)
