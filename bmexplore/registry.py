"""Finding plugins, and turning names and values into the objects that they stand for."""

import importlib.metadata
import itertools
import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pluggy

from bmexplore import hookspecs
from bmexplore.errors import InputError, cause_of, unknown
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import Layer
from bmexplore.model.family import ModelFamily
from bmexplore.parameters import check
from bmexplore.plugin_files import import_module_at, modules_at
from bmexplore.updates.rules import Algorithm, MachineRule, NamedAlgorithm, UpdateRule

_log = logging.getLogger("bmexplore")

#: Each kind of plugin: its hook and its base class.
KINDS: dict[str, tuple[str, type]] = {
    "model": ("register_models", ModelFamily),
    "feature set": ("register_feature_sets", FeatureSet),
    "update rule": ("register_update_rules", UpdateRule),
    "algorithm": ("register_algorithms", NamedAlgorithm),
}


class Registry:
    """The installed plugins, and `extra` ones: paths, classes, or objects that implement hooks.

    A plugin that is broken, or takes a name that is in use, is reported and left out.
    """

    def __init__(self, extra: Sequence[object] = (), quiet: bool = False) -> None:
        given = extra if isinstance(extra, list | tuple) else [extra]
        self.extra = tuple(
            Path(x).resolve() if isinstance(x, str | os.PathLike) else x for x in given
        )
        self.classes: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.sources: dict[tuple[str, str], str] = {}
        self._faults: list[str] = []
        files = [file for x in self.extra if isinstance(x, Path) for file in modules_at(x)]
        points = importlib.metadata.entry_points(group="bmexplore")
        # Our own come first, so that nobody's plugin can change what a built-in name means.
        for point in sorted(points, key=lambda p: (not _is_built_in(p), p.name)):
            # An author's working copy takes the place of the installed one.
            if _is_built_in(point) or point.module not in {file.stem for file in files}:
                source = f"{point.dist.name} {point.dist.version}" if point.dist else point.name
                self._load(point.load, source)
        for file in files:
            self._load(partial(import_module_at, file), file.name, needs_hooks=file in self.extra)
        for each in self.extra:
            if not isinstance(each, Path):
                self._load(lambda: each, getattr(each, "__name__", type(each).__name__))  # noqa: B023
        for fault in () if quiet else self._faults:
            _log.warning("%s", fault)

    def _load(self, load: Callable[[], object], source: str, needs_hooks: bool = True) -> None:
        try:
            offered = _classes_of(load())
            if needs_hooks and offered is None:
                raise InputError("it has no function that is marked @bmexplore.hookimpl")
        except (Exception, SystemExit) as error:
            self._faults.append(f"the plugin {source} is left out: {cause_of(error)}")
            return
        for found in offered or ():
            try:
                self._add(found, source)
            except InputError as error:
                self._faults.append(f"{found.__name__} of the plugin {source} is left out: {error}")

    def _add(self, found: type, source: str) -> str:
        kind = next(kind for kind, (_, base) in KINDS.items() if issubclass(found, base))
        name = getattr(found, "name", None)
        if not isinstance(name, str) or not re.fullmatch(r"[^\s:,=]+", name):
            raise InputError(f"its name must be text without spaces or any of :,= not {name!r}")
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise InputError(f"the {kind} {name!r} must define {', '.join(missing)}")
        if self.classes[kind].setdefault(name, found) is not found:
            raise InputError(f"{self.sources[kind, name]} already has the {kind} {name!r}")
        self.sources.setdefault((kind, name), source)
        return name

    def adopt(self, plugin: object) -> str:
        """Register the class of an object that a user hands over, and return its name."""
        found = plugin if isinstance(plugin, type) else type(plugin)
        if not issubclass(found, tuple(base for _, base in KINDS.values())):
            raise InputError(f"{plugin!r:.80} is no model, feature set, rule or algorithm")
        if isinstance(plugin, FeatureSet) and vars(plugin) != vars(found()):
            raise InputError(f"the feature set {plugin.name} must take no arguments")
        if not any(found in each.values() for each in self.classes.values()):
            try:
                self._add(found, found.__name__)
            except InputError as error:
                raise InputError(f"the plugin {found.__name__}: {error}") from None
            self.extra += (found,)
        return str(found.name)  # type: ignore[attr-defined]

    def adopt_parts(self, algorithm: Algorithm) -> None:
        for rule in algorithm.moves:
            for part in [rule, *(layer.features for layer in getattr(rule, "layers", ()))]:
                self.adopt(part)

    def find(self, kind: str, name: object) -> Any:
        if not isinstance(name, str) or name not in self.classes[kind]:
            raise InputError("; ".join([unknown(kind, name, self.classes[kind]), *self._faults]))
        return self.classes[kind][name]

    def is_feature_set(self, name: str) -> bool:
        """Whether, as an algorithm's name, this stands for a layer of a feature set."""
        return name in self.classes["feature set"] and name not in self.classes["algorithm"]

    def is_built_in(self, kind: str, name: str) -> bool:
        return self.sources[kind, name].startswith("bmexplore ")

    def versions(self) -> dict[str, Any]:
        packages = ("bmexplore", "numpy", "numba", "optuna", "scipy")
        return {
            "packages": {name: importlib.metadata.version(name) for name in packages},
            "plugins": sorted(set(self.sources.values())),
        }

    def plain_machine(self) -> type[MachineRule]:
        return next(k for k in self.classes["update rule"].values() if issubclass(k, MachineRule))

    def layer_alone(self, features: str, values: Mapping[str, Any]) -> Algorithm:
        """The first machine rule, as it is by default, with this one layer."""
        rule = self.plain_machine().name
        return Algorithm([self._rule({"rule": rule, "layers": [{**values, "features": features}]})])

    def model(self, name: str, values: Mapping[str, Any]) -> ModelFamily:
        return check(self.find("model", name), values, f"the model {name}")

    def algorithm(self, data: Mapping[str, Any]) -> Algorithm | NamedAlgorithm:
        """The inverse of `dump_algorithm`."""
        if "moves" in data:
            return Algorithm([self._rule(move) for move in _tables(data["moves"], "moves")])
        name = data["name"]
        if self.is_feature_set(name):
            return self.layer_alone(name, data["values"])
        return check(self.find("algorithm", name), data["values"], f"the algorithm {name}")

    def _rule(self, values: dict[str, Any]) -> UpdateRule:
        kind = self.find("update rule", _take(values, "rule", "a move"))
        if "layers" in values:
            values["layers"] = [self._layer(each) for each in _tables(values["layers"], "layers")]
        return check(kind, values, f"the rule {kind.name}")

    def _layer(self, values: dict[str, Any]) -> Layer:
        features = self.find("feature set", _take(values, "features", "a layer"))()
        return check(Layer, {"features": features, **values}, f"a layer of {features.name}")


def dump_algorithm(algorithm: Algorithm | NamedAlgorithm) -> dict[str, Any]:
    """An algorithm as names and plain values."""
    if isinstance(algorithm, NamedAlgorithm):
        return {"name": algorithm.name, "values": algorithm.model_dump()}
    return {"moves": [{"rule": r.name, **r.model_dump(exclude_none=True)} for r in algorithm.moves]}


def _tables(value: object, key: str) -> list[dict[str, Any]]:
    if not isinstance(value, list | tuple) or not all(isinstance(x, Mapping) for x in value):
        raise InputError(f"{key} must be a list of tables, written [[...]], not {value!r:.80}")
    return [dict(each) for each in value]


def _take(values: dict[str, Any], key: str, owner: str) -> Any:
    if key not in values:
        raise InputError(f"{owner} needs the key {key!r}; it has {', '.join(values) or 'none'}")
    return values.pop(key)


def _is_built_in(point: importlib.metadata.EntryPoint) -> bool:
    return getattr(point.dist, "name", "") == "bmexplore"


def _classes_of(plugin: object) -> list[type] | None:
    """What a plugin's hooks return, or None if it has none. A class stands for itself."""
    found = plugin if isinstance(plugin, type) else type(plugin)
    if issubclass(found, tuple(base for _, base in KINDS.values())):
        return [found]
    manager = pluggy.PluginManager("bmexplore")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    manager.check_pending()
    classes = []
    for hook, base in KINDS.values():
        for each in itertools.chain(*getattr(manager.hook, hook)()):
            if not (isinstance(each, type) and issubclass(each, base)):
                raise TypeError(f"{hook} gave {each!r}, not a subclass of {base.__name__}")
            classes.append(each)
    return classes if manager.get_hookcallers(plugin) else None
