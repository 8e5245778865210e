"""Describes the public interface of the installed bmexplore as plain data.

To pin a new release, run `python tests/release/interface.py > tests/release/COMMIT/interface.json`
in an environment where that release is installed.
"""

import dataclasses
import inspect
import json
import tempfile

import typer

import bmexplore
import bmexplore_plugins
from bmexplore.cli.main import app

HOOKS = ["register_models", "register_feature_sets", "register_update_rules", "register_algorithms"]
TINY = {"L": 3, "T": 3.0}


def describe_interface():
    """The public names with their arguments, the flags, and the columns of every table."""
    public = {f"bmexplore.{name}": getattr(bmexplore, name) for name in dir(bmexplore)}
    for name in bmexplore.testing.__all__:
        public[f"bmexplore.testing.{name}"] = getattr(bmexplore.testing, name)
    for hook in HOOKS:
        for plugin in getattr(bmexplore_plugins, hook)():
            public[f"{plugin.__module__}.{plugin.__name__}"] = plugin
            if hasattr(bmexplore_plugins, plugin.__name__):
                public[f"bmexplore_plugins.{plugin.__name__}"] = plugin
    return {
        "names": {name: describe_object(value) for name, value in public.items()},
        "flags": describe_flags(),
        **describe_results(),
    }


def describe_object(value):
    description = {"arguments": {}, "attributes": []}
    if inspect.isfunction(value):
        description["arguments"]["()"] = describe_arguments(value)
    if not inspect.isclass(value) or issubclass(value, Exception):
        return description
    description["arguments"]["()"] = describe_arguments(value)
    own_classes = [base for base in value.__mro__ if base.__module__.startswith("bmexplore")]
    names = {name for base in own_classes for name in vars(base) if not name.startswith("_")}
    if dataclasses.is_dataclass(value):
        names |= {field.name for field in dataclasses.fields(value)}
    description["attributes"] = sorted(names)
    for name in sorted(names):
        if inspect.isfunction(method := getattr(value, name, None)):
            description["arguments"][name] = describe_arguments(method)
    return description


def describe_arguments(function):
    return [
        {
            "name": argument.name,
            "positional": argument.kind is not argument.KEYWORD_ONLY,
            "default": None if argument.default is argument.empty else repr(argument.default),
        }
        for argument in inspect.signature(function).parameters.values()
    ]


def describe_flags():
    flags = {}
    for name, command in typer.main.get_command(app).commands.items():
        flags[name] = [flag for each in command.params for flag in each.opts + each.secondary_opts]
    return flags


def describe_results():
    """The attributes of the objects that the functions return, and the columns of their tables."""
    options = {"seed": 1, "jobs": 1}
    with tempfile.TemporaryDirectory() as folder:
        search = bmexplore.search("ising", TINY, out=folder, trials=5, **options)
    results = {
        "search": search,
        "sample": bmexplore.sample("ising", TINY, "wolff", steps=100, **options),
        "fit": bmexplore.fit("ising", TINY, "pairs", seed=1),
    }
    tables = {
        "compare": bmexplore.compare("ising", TINY, ["wolff"], steps=100, **options),
        "verify": bmexplore.verify("ising", TINY, ["wolff"], **options),
        "list": bmexplore.list(),
    }
    attributes = {}
    for function, result in results.items():
        attributes[function] = [name for name in dir(result) if not name.startswith("_")]
        for name, value in vars(result).items():
            if hasattr(value, "columns"):
                tables[f"{function}.{name}"] = value
    attributes["search.about"] = sorted(search.about)
    attributes["fit.about"] = sorted(results["fit"].about)
    columns = {name: list(table.columns) for name, table in tables.items()}
    return {"attributes": attributes, "columns": columns}


if __name__ == "__main__":
    print(json.dumps(describe_interface(), indent=1, sort_keys=True))
