"""Importing plugins that are given by path."""

import hashlib
import importlib.util
import sys
from pathlib import Path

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
