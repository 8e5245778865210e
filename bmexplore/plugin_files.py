"""Plugins' files: finding them, importing them by path, and sending them to other machines."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from bmexplore.errors import InputError

_TEST_FILES = ("test_*", "*_test.py", "conftest.py")
_TEST_FOLDERS = ("test", "tests")
#: The files of a plain folder that are not imported as plugins.
_NOT_PLUGINS = ("test_*", "conftest.py", "setup.py", ".*")
_MODULE_PREFIX = "_bmexplore_plugin_"


def is_built_in_entry_point(point: importlib.metadata.EntryPoint) -> bool:
    """Return whether an installed plugin came with bmexplore."""
    return point.dist is not None and point.dist.name == "bmexplore"


def is_built_in_module(name: str) -> bool:
    """Return whether the named module belongs to bmexplore or to the plugins that come with it."""
    return name.partition(".")[0] in _built_in_packages()


@functools.cache
def _built_in_packages() -> set[str]:
    points = importlib.metadata.entry_points(group="bmexplore")
    return {"bmexplore"} | {point.module for point in points if is_built_in_entry_point(point)}


def modules_at(path: Path) -> list[Path]:
    """Return the modules at a path: a file, a package, or each file of a plain folder."""
    if not path.exists():
        raise InputError(f"the plugin {path} does not exist")
    if (path / "__init__.py").exists() or path.suffix == ".py":
        return [path]
    files = [file for file in sorted(path.glob("*.py")) if not _matches(file, _NOT_PLUGINS)]
    if not files:
        raise InputError(f"the plugin {path} is neither a .py file nor a folder that holds any")
    return files


def source_files(module: Path) -> list[Path]:
    """Return a module's one file, or the .py files of a package without its tests."""
    if not module.is_dir():
        return [module]
    files = []
    for file in _python_files(module):
        names = file.relative_to(module).parts
        is_hidden = any(name.startswith(".") for name in names)
        is_test = _matches(file, _TEST_FILES) or any(name in _TEST_FOLDERS for name in names)
        if not is_hidden and not is_test:
            files.append(file)
    return files


def _python_files(module: Path) -> list[Path]:
    return sorted(module.rglob("*.py")) if module.is_dir() else [module]


def _matches(file: Path, patterns: tuple[str, ...]) -> bool:
    return any(file.match(pattern) for pattern in patterns)


# Helpers: the user's own modules that a plugin imports.


def location_of(module_name: str) -> Path | None:
    """Return the file of a module, or the folder of the whole package that holds the module.

    The result is None if the module has no file. Nothing is imported.
    """
    # A folder without __init__.py has no file, so the search goes on with the next longer name.
    parts = module_name.split(".")
    for length in range(1, len(parts) + 1):
        name = ".".join(parts[:length])
        if name in sys.modules:
            filename = getattr(sys.modules[name], "__file__", None)
        elif length == 1 and (spec := importlib.util.find_spec(name)):
            filename = spec.origin
        else:
            filename = None
        if filename and Path(filename).is_file():
            file = Path(filename).resolve()
            return file.parent if file.name == "__init__.py" else file
    return None


def is_users_module(name: str) -> bool:
    """Return whether the named module is in the user's own files, and is not the running script."""
    if name == "__main__" or is_built_in_module(name):
        return False
    location = location_of(name)
    if location is None:
        return False
    return not any(location.is_relative_to(folder) for folder in _library_folders())


@functools.cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return [Path(folder).resolve() for folder in folders]


def helpers_of(module: Path) -> list[Path]:
    """Return the location of each of the user's modules that a file or package imports.

    The modules that those helpers import are included.
    """
    helpers: list[Path] = []
    unread = [module]
    while unread:
        for name in _imported_names(unread.pop()):
            location = location_of(name) if is_users_module(name) else None
            if location is not None and location != module and location not in helpers:
                helpers.append(location)
                unread.append(location)
    return helpers


def _imported_names(module: Path) -> list[str]:
    """Return the absolute names that the import statements of a file or package mention."""
    names = []
    for file in source_files(module):
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):  # It is a compiled module, or a draft that nothing runs.
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


# Importing by path.


@dataclass(frozen=True)
class _ImportedHelper:
    location: Path
    digest: str


#: The helpers of the plugins that this process has imported by path, as they were at that time.
_imported_helpers: list[_ImportedHelper] = []


def import_module_at(path: Path) -> ModuleType:
    """Import a file or a package, and do so anew whenever it or one of its helpers was edited.

    Workers import the plugin for themselves, and a notebook must run the same code as they do.
    """
    if any(_digest(helper.location) != helper.digest for helper in _imported_helpers):
        _forget_plugins_and_helpers()
    # numba finds cached code by its module's name, which must be the same in every process.
    name = _MODULE_PREFIX + _digest(path)
    if name in sys.modules:
        return sys.modules[name]

    file = path / "__init__.py" if path.is_dir() else path
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    _remove_cached_bytecode(path)
    try:
        code = compile(file.read_bytes(), file, "exec", dont_inherit=True)
        exec(code, vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        for location in helpers_of(path):
            _imported_helpers.append(_ImportedHelper(location, _digest(location)))
    return module


def _digest(module: Path) -> str:
    digest = hashlib.sha256(bytes(module))
    if module.exists():
        for file in _python_files(module):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def _forget_plugins_and_helpers() -> None:
    """Make Python read all plugins that were given by path, and their helpers, once more."""
    locations = {helper.location for helper in _imported_helpers}
    _imported_helpers.clear()
    names = list(sys.modules)
    stale = [name for name in names if name.startswith(_MODULE_PREFIX)]
    stale += [name for name in names if is_users_module(name) and location_of(name) in locations]
    for name in set(stale):
        del sys.modules[name]
    for location in locations:
        _remove_cached_bytecode(location)


def _remove_cached_bytecode(module: Path) -> None:
    """Python would miss an edit that keeps a file's length and falls within the same second."""
    for file in _python_files(module):
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()


# Sending plugins to other machines.

#: The relative path and the content of each file of a plugin.
_Contents = tuple[tuple[str, bytes], ...]


@dataclass(frozen=True)
class _PackedPlugin:
    """Pickles with a plugin's files, and unpickles as a path that holds the same code."""

    path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.path, _contents_of(self.path))


def packed(plugin: object) -> object:
    """Return what to pickle in place of a plugin, for a machine that may not see our files."""
    return _PackedPlugin(plugin) if isinstance(plugin, Path) else plugin


def _contents_of(path: Path) -> _Contents:
    if not path.exists():
        return ()
    contents = []
    for module in modules_at(path):
        for file in _python_files(module):
            contents.append((str(file.relative_to(path.parent)), file.read_bytes()))
    return tuple(contents)


def _unpack(path: Path, contents: _Contents) -> Path:
    if _contents_of(path) == contents:
        return path
    return Path(_temporary_copy(contents).name, path.name)


@functools.cache
def _temporary_copy(contents: _Contents) -> tempfile.TemporaryDirectory[str]:
    """Write the files to a new folder. The cache keeps that folder until the process ends."""
    folder = tempfile.TemporaryDirectory(prefix="bmexplore-")
    for relative_path, content in contents:
        file = Path(folder.name, relative_path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return folder
