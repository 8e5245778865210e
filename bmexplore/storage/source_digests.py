"""The fingerprint of a plugin class's code.

A class in a file or a package is known by the text of those files, and of the user's own modules
that they import. A class in a script or a notebook is known by its own definition and by what that
refers to, because the rest of the script, such as the number of trials, may change freely.

No fingerprint holds a path, or any of bmexplore's own code. Folders store fingerprints, so a change
to how they are worked out needs a new folder format.
"""

import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import json
import numbers
import sys
import textwrap
import weakref
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel

from bmexplore.errors import InputError
from bmexplore.hookspecs import kind_of
from bmexplore.parameters import Search
from bmexplore.plugin_files import (
    helpers_of,
    is_built_in_module,
    is_users_module,
    location_of,
    source_files,
)

#: The digest of each class's files when this process first looked at them.
_first_seen: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def source_digest(plugin_class: type) -> str | None:
    """Return a hash of the code of a class and its base classes, or None if all is built in.

    Raises:
        InputError: If the class's files were edited after this process imported them. The results
            of the old code would otherwise be stored under the fingerprint of the new code.
    """
    descriptions = []
    for base in plugin_class.__mro__:
        if not _is_plugin_code(base):
            continue
        if not _is_in_script(base):
            descriptions.append(_unedited_files_digest(base))
        # A class that a function makes may also depend on that function's arguments.
        if _is_in_script(base) or "<locals>" in base.__qualname__:
            descriptions.append(_DefinitionReader().describe_class(base))
    return _text_digest(descriptions) if descriptions else None


def function_digest(function: object) -> str:
    """Return a hash of a user's function, or of an object that holds functions."""
    return _text_digest([_DefinitionReader()._describe(function)])


def _is_plugin_code(base: type) -> bool:
    """Return False for the classes of bmexplore, and for library classes such as pydantic's."""
    if is_built_in_module(base.__module__):
        return False
    return kind_of(base) is not None or _is_in_script(base) or is_users_module(base.__module__)


def _is_in_script(definition: Any) -> bool:
    """Return whether a class or function is from a script, a notebook or code with no module."""
    module_name = definition.__module__
    if module_name in ("__main__", None):
        return True
    return module_name not in sys.builtin_module_names and location_of(module_name) is None


def _unedited_files_digest(plugin_class: type) -> str:
    digest = _files_digest(plugin_class.__module__)
    if _first_seen.setdefault(plugin_class, digest) != digest:
        raise InputError(
            f"the source of {plugin_class.__name__} has changed since Python imported it; "
            "reload its module, or start Python anew"
        )
    return digest


def _files_digest(module_name: str) -> str:
    """Hash the file or package that holds a module, and the user's modules that it imports."""
    location = location_of(module_name)
    assert location is not None
    digests = [_location_digest(each) for each in [location, *helpers_of(location)]]
    return _text_digest(sorted(digests))


def _location_digest(location: Path) -> str:
    texts = []
    for file in source_files(location):
        name_in_package = file.relative_to(location).as_posix()  # It is "." for a single file.
        # Reading as text turns Windows line ends into plain ones.
        text = file.read_text(encoding="utf-8-sig", errors="backslashreplace")
        texts.append(f"{name_in_package}\n{text}")
    return _text_digest(sorted(texts))


def _text_digest(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


class _DefinitionReader:
    """Describes a class as text, with the functions, classes and values that it refers to.

    Python cannot give the source of a class that a notebook defined. So the class is described by
    its attributes: its methods, its constants and its fields.
    """

    def __init__(self) -> None:
        #: The objects whose description is under way. An object may refer to itself.
        self._enclosing: list[object] = []

    def describe_class(self, cls: type) -> str:
        """Return the description of a class, without what it inherits."""
        parts: dict[str, Any] = {"bases": cls.__bases__}
        for name, value in vars(cls).items():
            is_added_by_python = name.startswith(("__", "_abc_")) or name == "model_config"
            is_own_method = isinstance(value, FunctionType) and value.__module__ == cls.__module__
            if is_own_method or not is_added_by_python:
                parts[name] = value
        if issubclass(cls, BaseModel):  # pydantic keeps the fields elsewhere.
            for name in inspect.get_annotations(cls).keys() & cls.model_fields.keys():
                field = cls.model_fields[name]
                searches = [mark for mark in field.metadata if isinstance(mark, Search)]
                default = None if field.is_required() else field.default
                choices = get_args(field.annotation)
                parts[name] = (default, field.default_factory, choices, searches)
            for name, attribute in cls.__private_attributes__.items():
                parts[name] = attribute.default
        return self._describe(parts)

    def _describe(self, value: Any) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, numbers.Number | str | bytes | range | enum.Enum):
            return repr(value)
        if any(value is enclosing for enclosing in self._enclosing):
            return "itself"
        self._enclosing.append(value)
        description = self._describe_code(value) or self._describe_data(value)
        self._enclosing.pop()
        return description

    def _describe_code(self, value: Any) -> str | None:
        """Describe a module, a class or a function. Return None for anything else."""
        if isinstance(value, ModuleType):
            return _files_digest(value.__name__) if is_users_module(value.__name__) else "library"
        if isinstance(value, CodeType):
            return self._describe((value.co_code, value.co_names, value.co_consts))
        if isinstance(value, property):
            return self._describe(value.fget)
        if isinstance(value, functools.cached_property):
            return self._describe(value.func)
        if isinstance(value, functools.partial):
            return self._describe((value.func, value.args, value.keywords))
        if not isinstance(value, type | FunctionType):
            # staticmethod, classmethod, functools.cache and numba.njit all set this attribute.
            wrapped = getattr(value, "__wrapped__", None)
            return None if wrapped is None else self._describe(wrapped)

        is_users = is_users_module(value.__module__ or "__main__")
        if _is_in_script(value) or (is_users and "<locals>" in value.__qualname__):
            if isinstance(value, type):
                return self.describe_class(value)
            return self._describe_function(value)
        if is_users:
            return f"{value.__name__} in {_files_digest(value.__module__)}"
        return value.__name__

    def _describe_function(self, function: FunctionType) -> str:
        try:
            # The source, unlike the bytecode, stays the same under another version of Python.
            code: object = textwrap.dedent(inspect.getsource(function.__code__))
        except OSError:  # It was typed at a prompt, or given to `python -c`.
            code = function.__code__
        referred_to = {}
        if _is_in_script(function):  # The globals of a file are covered by the file's text.
            for name in _global_names(function.__code__) & function.__globals__.keys():
                referred_to[name] = function.__globals__[name]
        closure = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in closure:
            if name != "__class__":  # Python adds this one for `super()`.
                referred_to[name] = cell.cell_contents
        return self._describe((code, function.__defaults__, function.__kwdefaults__, referred_to))

    def _describe_data(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return _text_digest([self._describe(value.tolist())])
        if isinstance(value, PurePath):
            return value.name
        if isinstance(value, tuple | list):
            return f"[{', '.join(self._describe(item) for item in value)}]"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(self._describe(item) for item in value))}}}"
        if isinstance(value, dict):
            return f"{{{', '.join(sorted(self._describe(item) for item in value.items()))}}}"
        return self._describe((type(value), _settings_of(value)))


def _settings_of(instance: Any) -> dict[str, Any]:
    """Return the attributes that tell an object from others of its class, as far as they are known.

    Defaults are left out, because an upgrade of bmexplore may add fields to its classes.
    """
    if isinstance(instance, BaseModel):
        return {name: getattr(instance, name) for name in instance.model_fields_set}
    if dataclasses.is_dataclass(instance):
        return {
            field.name: getattr(instance, field.name)
            for field in dataclasses.fields(instance)
            if getattr(instance, field.name) is not field.default
        }
    if _is_plugin_code(type(instance)):
        return getattr(instance, "__dict__", {})
    return {}


def _global_names(code: CodeType) -> set[str]:
    """Return the global names that a function reads, also in its lambdas and inner functions."""
    names = {
        instruction.argval
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _global_names(constant)
    return names
