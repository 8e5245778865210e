"""Where a class or function is defined, and the hash of the files that define it."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from bmexplore.hookspecs import kind_of
from bmexplore.plugin_files import (
    helpers_of,
    is_built_in_module,
    is_users_module,
    location_of,
    source_files,
)


def is_plugin_code(base: type) -> bool:
    """Return False for the classes of bmexplore, and for library classes such as pydantic's."""
    if is_built_in_module(base.__module__):
        return False
    return kind_of(base) is not None or is_in_script(base) or is_users_module(base.__module__)


def is_in_script(definition: Any) -> bool:
    """Return whether a class or function is from a script, a notebook or code with no module."""
    module_name = definition.__module__
    if module_name in ("__main__", None):
        return True
    return module_name not in sys.builtin_module_names and location_of(module_name) is None


def files_digest(module_name: str) -> str:
    """Hash the file or package that holds a module, and the user's modules that it imports."""
    location = location_of(module_name)
    assert location is not None
    digests = [_location_digest(each) for each in [location, *helpers_of(location)]]
    return text_digest(sorted(digests))


def _location_digest(location: Path) -> str:
    texts = []
    for file in source_files(location):
        name_in_package = file.relative_to(location).as_posix()  # It is "." for a single file.
        # Reading as text turns Windows line ends into plain ones.
        text = file.read_text(encoding="utf-8-sig", errors="backslashreplace")
        texts.append(f"{name_in_package}\n{text}")
    return text_digest(sorted(texts))


def text_digest(texts: list[str]) -> str:
    """Return one hash of several texts."""
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()
