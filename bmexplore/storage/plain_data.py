"""Storing nested plain data as JSON and arrays, without pickle.

`encode` turns a value into a tree that JSON can hold, and puts its arrays aside. No class is ever
named in the tree, so reading it cannot run any code. A record, such as a dataclass, is restored
into a `template`: a fresh record of the same kind, which the reader makes itself.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array

_DEEPEST = 50


class NotPlainData(Exception):
    """A value cannot be stored, or a stored value does not fit its template."""


def encode(value: Any, arrays: dict[str, Array], depth: int = 0) -> Any:
    """Return `value` as a tree for JSON, and add its arrays to `arrays` under new keys."""
    if depth > _DEEPEST:
        raise NotPlainData("it refers to itself")

    def child(item: Any) -> Any:
        return encode(item, arrays, depth + 1)

    if isinstance(value, np.generic):
        return {"numpy scalar": child(np.asarray(value))}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is bytes:
        return {"bytes": child(np.frombuffer(value, np.uint8))}
    if type(value) is np.ndarray and not value.dtype.hasobject:
        key = f"array_{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, np.random.Generator):
        spawned = getattr(value.bit_generator.seed_seq, "n_children_spawned", 0)
        return {"generator": child(value.bit_generator.state), "spawned": spawned}
    if type(value) in (list, tuple):
        return {type(value).__name__: [child(item) for item in value]}
    if type(value) is dict:
        return {"dict": [[child(key), child(item)] for key, item in value.items()]}
    return {"record": {name: child(item) for name, item in _fields(value).items()}}


def decode(tree: Any, arrays: Mapping[str, Array], template: Any = None) -> Any:
    """Return the value that `encode` was given.

    The generators and the arrays of `template` are overwritten in place wherever they fit, so that
    whatever else refers to them sees the stored values too.
    """
    if not isinstance(tree, dict):
        return tree
    if "numpy scalar" in tree:
        return decode(tree["numpy scalar"], arrays)[()]
    if "bytes" in tree:
        return decode(tree["bytes"], arrays).tobytes()
    if "array" in tree:
        return _restored_array(arrays[tree["array"]], template)
    if "generator" in tree:
        return _restored_generator(decode(tree["generator"], arrays), tree["spawned"], template)
    if "list" in tree:
        return _decoded_items(tree["list"], arrays, template)
    if "tuple" in tree:
        return tuple(_decoded_items(tree["tuple"], arrays, template))
    if "dict" in tree:
        templates = template if isinstance(template, dict) else {}
        keys = [decode(key, arrays) for key, _ in tree["dict"]]
        items = zip(keys, tree["dict"], strict=True)
        return {key: decode(item, arrays, templates.get(key)) for key, (_, item) in items}
    return _restored_record(tree["record"], arrays, template)


def _fields(record: Any) -> dict[str, Any]:
    """Return the fields of a named tuple, a dataclass or a simple object."""
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        return dict(zip(record._fields, record, strict=True))
    if dataclasses.is_dataclass(record) and not hasattr(record, "__dict__"):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    # Any other class may keep data outside its attributes, as a function or a set does.
    has_only_attributes = type(record).__new__ is object.__new__ and not callable(record)
    if has_only_attributes and hasattr(record, "__dict__") and not hasattr(record, "__slots__"):
        return dict(vars(record))
    raise NotPlainData(f"it holds a {type(record).__name__}")


def _decoded_items(trees: list[Any], arrays: Mapping[str, Array], template: Any) -> list[Any]:
    fits = isinstance(template, list | tuple) and len(template) == len(trees)
    templates = template if fits else [None] * len(trees)
    return [decode(tree, arrays, each) for tree, each in zip(trees, templates, strict=True)]


def _restored_array(stored: Array, template: Any) -> Array:
    if not isinstance(template, np.ndarray) or not template.flags.writeable:
        return stored
    if (template.shape, template.dtype) != (stored.shape, stored.dtype):
        # A kernel checks no bounds, so it must never get an array of a size that it did not expect.
        raise NotPlainData("one of its arrays has changed its shape or type")
    template[...] = stored
    return template


def _restored_generator(state: Any, spawned: int, template: Any) -> np.random.Generator:
    if not isinstance(template, np.random.Generator):
        raise NotPlainData("it has made a new random generator since it was started")
    try:
        template.bit_generator.state = state
    except (TypeError, ValueError) as error:
        raise NotPlainData(f"its random generator is of another kind: {error}") from None
    # Generators that are spawned later must not repeat those that were spawned before.
    seeds = template.bit_generator.seed_seq
    if isinstance(seeds, np.random.SeedSequence):
        seeds.spawn(max(0, spawned - seeds.n_children_spawned))
    return template


def _restored_record(trees: Mapping[str, Any], arrays: Mapping[str, Array], template: Any) -> Any:
    templates = _fields(template)
    is_simple_object = not (isinstance(template, tuple) or dataclasses.is_dataclass(template))
    # A simple object may gain attributes as it runs, but a record with declared fields may not.
    if not (
        templates.keys() <= trees.keys() and (is_simple_object or len(templates) == len(trees))
    ):
        raise NotPlainData(f"the fields of its {type(template).__name__} have changed")
    values = {name: decode(tree, arrays, templates.get(name)) for name, tree in trees.items()}
    if isinstance(template, tuple):
        return template._replace(**values)  # type: ignore[attr-defined]
    for name, value in values.items():
        object.__setattr__(template, name, value)  # this works for a frozen dataclass too
    return template
