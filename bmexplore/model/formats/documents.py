"""Parsing JSON and Python dicts. Nothing is evaluated, and a repeated key is an error."""

import ast
import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bmexplore.errors import InputError
from bmexplore.memory import require_memory

#: Python's parser is slow, and needs this much memory for each character.
_MEMORY_PER_CHARACTER = 250
_MAX_PYTHON_CHARACTERS = 2**24
_JSON_START = re.compile(r'\s*\{\s*"')

_Schema = TypeVar("_Schema", bound=BaseModel)


def parse_dict(text: str) -> dict[Any, Any]:
    """Return the dict that a text spells in JSON, or else in Python."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        json_error = error
    try:
        return _parse_python_dict(text)
    except InputError:
        if _JSON_START.match(text):
            raise InputError(f"it is not valid JSON: {json_error}") from None
        raise


def parse_document(text: str, schema: type[_Schema], name: str) -> _Schema:
    """Return the dict in a text as a checked record. `name` names the form in messages."""
    try:
        return schema.model_validate(parse_dict(text))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(str(step) for step in problem["loc"])
        raise InputError(f"as {name}, it has a fault at {where}: {problem['msg']}") from None


def parse_literal(source: str | ast.expr) -> Any:
    """Return the value of a Python literal, or None if `source` is no literal."""
    try:
        return ast.literal_eval(source)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def as_label(value: Any) -> Any:
    """Return a label with its lists turned into tuples, which JSON cannot spell."""
    if isinstance(value, list | tuple):
        return tuple(as_label(item) for item in value)
    if not isinstance(value, str | int | float):
        raise InputError(f"{value!r:.60} cannot be the label of a variable")
    return value


def _without_repeated_keys(items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Python and JSON would keep only the last value, where the writer may have meant the sum."""
    result = {}
    for key, value in items:
        if key in result:
            raise InputError(f"the key {key!r:.60} is given twice; add its weights up, or keep one")
        result[key] = value
    return result


def _parse_python_dict(text: str) -> dict[Any, Any]:
    if len(text) > _MAX_PYTHON_CHARACTERS:
        raise InputError(
            f"a Python dict is limited to {_MAX_PYTHON_CHARACTERS >> 20} MiB; "
            "save it as JSON or as rows of terms"
        )
    require_memory(_MEMORY_PER_CHARACTER * len(text), "parsing it", "save it as rows of terms")
    try:
        statements = ast.parse(text.lstrip(" \t")).body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise InputError(f"it is neither JSON nor a plain Python dict: {error}") from None
    statement = statements[0]
    is_one_value = len(statements) == 1 and isinstance(statement, ast.Expr | ast.Assign)
    node = getattr(statement, "value", None)
    if not is_one_value or not isinstance(node, ast.Dict):
        raise InputError("it should hold one plain dict and nothing else")
    items = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            raise InputError(f"line {value.lineno}: ** is not read, because nothing is evaluated")
        items.append((as_label(_plain_value(key)), _plain_value(value)))
    return _without_repeated_keys(items)


def _plain_value(node: ast.expr) -> Any:
    value = parse_literal(node)
    if value is None:
        raise InputError(
            f"line {node.lineno}: {ast.unparse(node):.60} is not made of plain numbers, text and "
            "tuples, and nothing is evaluated"
        )
    return value
