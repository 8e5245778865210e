"""A program written against a released commit must keep working."""

import json
from pathlib import Path

import pytest

from release.interface import describe_interface

RELEASES = sorted(Path(__file__).parent.glob("*/interface.json"))


def broken_arguments(released, current):
    """The ways in which a call that worked with the `released` arguments could now go wrong."""
    current_by_name = {argument["name"]: argument for argument in current}
    for position, argument in enumerate(released):
        name = argument["name"]
        if name not in current_by_name:
            yield f"{name} is gone"
            continue
        now = current_by_name.pop(name)
        if argument["positional"] and not (now["positional"] and current.index(now) == position):
            yield f"{name} has moved"
        if argument["default"] not in (None, now["default"]):
            yield f"the default of {name} has changed"
    for name, argument in current_by_name.items():
        if argument["default"] is None:
            yield f"{name} is new and required"


def broken_promises(released, current):
    for name, old in released["names"].items():
        if name not in current["names"]:
            yield f"{name} is gone"
            continue
        new = current["names"][name]
        for attribute in set(old["attributes"]) - set(new["attributes"]):
            yield f"{name}.{attribute} is gone"
        for method, arguments in old["arguments"].items():
            for fault in broken_arguments(arguments, new["arguments"].get(method, [])):
                yield f"{name}.{method}: {fault}"
    for section in ("flags", "attributes", "columns"):
        for owner, names in released[section].items():
            for name in set(names) - set(current[section].get(owner, [])):
                yield f"{section} of {owner}: {name} is gone"
    for table, names in released["columns"].items():
        kept = [name for name in current["columns"].get(table, []) if name in names]
        if kept != names:
            yield f"the columns of {table} are in another order"


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.parent.name)
def test_released_names_arguments_flags_and_columns_are_all_there(path, quick_search):
    released = json.loads(path.read_text(encoding="utf-8"))
    assert list(broken_promises(released, describe_interface())) == []


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"bmexplore.Layer"', '"bmexplore.Stratum"', "bmexplore.Layer is gone"),
        ('"name": "thin"', '"name": "stride"', "thin is gone"),
        ('"positional": true', '"positional": false', "has moved"),
        ("\"'supervised'\"", "\"'unsupervised'\"", "the default of method has changed"),
        ('"--plot-kind"', '"--kind"', "--plot-kind is gone"),
        ('"tau", "tau_err"', '"tau_err", "tau"', "in another order"),
    ],
)
def test_a_broken_promise_is_noticed(old, new, fault):
    text = (Path(__file__).parent / "ba0dcd1" / "interface.json").read_text(encoding="utf-8")
    faults = broken_promises(json.loads(text), json.loads(text.replace(old, new)))
    assert any(fault in each for each in faults)
