"""Describing a class that a script, a notebook or a function defines, for its fingerprint."""

import ast
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import numbers
import textwrap
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel

from bmexplore.parameters import Search
from bmexplore.plugin_files import is_users_module
from bmexplore.storage.file_digests import files_digest, is_in_script, is_plugin_code

#: The methods with which code fills a list, a dict or a set.
_MODIFYING_METHODS = ("append", "extend", "add", "setdefault", "update")
#: The types of the caches and counters that code may keep outside its functions.
_VARIABLE_TYPES = (list, dict, set, np.ndarray, int, float)


def definition_text(plugin_class: type) -> str:
    """Return a text that changes whenever a class, or something that it refers to, is edited."""
    # The first reading finds the caches and counters, which the second reading leaves out.
    first_reading = _DefinitionReader(ignored_names=set())
    first_reading.describe_class(plugin_class)
    return _DefinitionReader(first_reading.modified_names).describe_class(plugin_class)


def function_text(function: object) -> str:
    """Return what `definition_text` does, for a function or an object that holds functions."""
    first_reading = _DefinitionReader(ignored_names=set())
    first_reading.describe(function)
    return _DefinitionReader(first_reading.modified_names).describe(function)


class _DefinitionReader:
    """Describes a class as text, with the functions, classes and values that it refers to.

    Python cannot give the source of a class that a notebook defined. So the class is described by
    its attributes: its methods, its constants and its fields.
    """

    def __init__(self, ignored_names: set[str]) -> None:
        self._ignored_names = ignored_names
        #: The variables and attributes that the code itself modifies. They are no constants.
        self.modified_names: set[str] = set()
        #: The objects whose description is under way. An object may refer to itself.
        self._enclosing: list[object] = []

    def describe_class(self, cls: type) -> str:
        """Return the description of a class, without what it inherits."""
        parts: dict[str, Any] = {"bases": cls.__bases__}
        for name, value in vars(cls).items():
            is_added_by_python = name.startswith(("__", "_abc_")) or name == "model_config"
            is_own_method = isinstance(value, FunctionType) and value.__module__ == cls.__module__
            if (is_own_method or not is_added_by_python) and f".{name}" not in self._ignored_names:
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
        return self.describe(parts)

    def describe(self, value: Any) -> str:
        """Return the description of any value."""
        """Return a text for any value. It holds no address, so it is the same in every process."""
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
            return files_digest(value.__name__) if is_users_module(value.__name__) else "library"
        if isinstance(value, CodeType):
            return self.describe((value.co_code, value.co_names, value.co_consts))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, functools.cached_property):
            return self.describe(value.func)
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        # Decorators such as staticmethod, functools.cache and numba.njit set this attribute.
        if not isinstance(value, type) and hasattr(value, "__wrapped__"):
            is_own_wrapper = getattr(value, "__globals__", {}).get("__name__") == "__main__"
            if not is_own_wrapper:
                return self.describe(value.__wrapped__)
        if not isinstance(value, type | FunctionType):
            return None

        # A definition in a file is known by that file, and one in a library by its name alone.
        is_users = is_users_module(value.__module__ or "__main__")
        if is_in_script(value) or (is_users and "<locals>" in value.__qualname__):
            if isinstance(value, type):
                return self.describe_class(value)
            return self._describe_function(value)
        if is_users:
            return f"{value.__name__} in {files_digest(value.__module__)}"
        return value.__name__

    def _describe_function(self, function: FunctionType) -> str:
        referred_to = _closure_values(function)
        if is_in_script(function):  # The globals of a file are covered by the file's text.
            for name in _global_names(function.__code__) & function.__globals__.keys():
                referred_to[name] = function.__globals__[name]
        code: str | CodeType
        try:
            # The source, unlike the bytecode, stays the same under another version of Python.
            code = textwrap.dedent(inspect.getsource(function.__code__))
        except OSError:  # The function was typed at a prompt, or given to `python -c`.
            code = function.__code__
        else:
            for name in _modified_names(code):
                is_attribute = name.startswith(".")
                # Other names are local variables, or modules, as in `np.append`.
                if is_attribute or isinstance(referred_to.get(name), _VARIABLE_TYPES):
                    self.modified_names.add(name)
        constants = {
            name: value for name, value in referred_to.items() if name not in self._ignored_names
        }
        return self.describe((code, function.__defaults__, function.__kwdefaults__, constants))

    def _describe_data(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return self.describe(value.tolist())
            return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, PurePath):
            return value.name
        if isinstance(value, tuple | list):
            in_order = [self.describe(item) for item in value]
            return "[" + ", ".join(in_order) + "]"
        if isinstance(value, set | frozenset | dict):
            items = value.items() if isinstance(value, dict) else value
            in_order = sorted(self.describe(item) for item in items)
            return "{" + ", ".join(in_order) + "}"
        return self.describe((type(value), _settings_of(value)))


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
    if is_plugin_code(type(instance)):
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


def _closure_values(function: FunctionType) -> dict[str, Any]:
    """Return the variables that a function takes from the functions around it."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":  # Python adds this one for `super()`.
            with suppress(ValueError):  # The variable has no value yet.
                values[name] = cell.cell_contents
    return values


def _modified_names(source: str) -> set[str]:
    """Return what a function modifies in place: "x" for a variable, and ".x" for an attribute."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The source of a lambda may be only a part of a statement.
        return set()
    names = set()
    for node in ast.walk(tree):
        target = _modified_by(node)
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Attribute):
            names.add(f".{target.attr}")
    return names


def _modified_by(node: ast.AST) -> ast.AST | None:
    """Return the `x` of `x += 1`, `x[key] = 1` or `x.append(1)`, and None for other code."""
    if isinstance(node, ast.AugAssign):
        return node.target
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return node.value
    if isinstance(node, ast.Attribute) and node.attr in _MODIFYING_METHODS:
        return node.value
    return None
