"""Finding plugins, and turning names and values into the objects that they stand for."""

import importlib.metadata
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args, get_origin

from bmexplore.errors import InputError, cause_of, unknown
from bmexplore.hookspecs import KINDS, class_of, classes_offered_by, kind_of
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import Layer
from bmexplore.model.family import ModelFamily
from bmexplore.parameters import check
from bmexplore.plugin_files import import_module_at, is_built_in_entry_point, modules_at
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm
from bmexplore.updates.machine_rule import MachineRule
from bmexplore.updates.update_rule import UpdateRule, layers_of, wrapped_rules

_log = logging.getLogger("bmexplore")

#: TOML has no null. So a rule's table lists, under this key, the fields that are None although
#: their default is not. No field's name can begin with an underscore.
_NONE_KEY = "_none"


class Registry:
    """The plugin classes that a command can use, by kind and name.

    A plugin that is broken, or takes a name that is in use, is reported and left out.

    Args:
        extra: Plugins to load beside the installed ones. Each is a path, a plugin class, or an
            object that implements hooks.
        quiet: Whether to keep silent about the plugins that are left out.

    Attributes:
        extra: The extra plugins, and the classes adopted since. A worker that is given these
            builds an equal registry.
        classes: For each key of KINDS, the classes by name.
        sources: For each pair of a kind and a name, the package or file that gave the class.
    """

    def __init__(self, extra: Sequence[object] = (), quiet: bool = False) -> None:
        self.extra = tuple(plugin_list(extra))
        self.classes: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.sources: dict[tuple[str, str], str] = {}
        self._faults: list[str] = []

        paths = [plugin for plugin in self.extra if isinstance(plugin, Path)]
        files = [file for path in paths for file in modules_at(path)]
        self._load_installed(replaced={file.stem for file in files})
        for file in files:
            with self._noting_faults(file.name):
                # A file that was only found in a folder may be a helper, which has no hooks.
                self._add_all(import_module_at(file), file.name, needs_hooks=file in paths)
        for plugin in self.extra:
            if not isinstance(plugin, Path):
                source = getattr(plugin, "__name__", type(plugin).__name__)
                with self._noting_faults(source):
                    self._add_all(plugin, source)
        if not quiet:
            for fault in self._faults:
                _log.warning("%s", fault)

    def _load_installed(self, replaced: set[str]) -> None:
        """Load the installed plugins, except the modules that an author's working copy replaces."""
        points = importlib.metadata.entry_points(group="bmexplore")
        by_name = sorted(points, key=lambda point: point.name)
        built_in = [point for point in by_name if is_built_in_entry_point(point)]
        others = [point for point in by_name if not is_built_in_entry_point(point)]
        # Our own come first, so that nobody's plugin can change what a built-in name means.
        for point in built_in + [point for point in others if point.module not in replaced]:
            source = f"{point.dist.name} {point.dist.version}" if point.dist else point.name
            with self._noting_faults(source):
                self._add_all(point.load(), source)

    @contextmanager
    def _noting_faults(self, source: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._faults.append(f"the plugin {source} is left out: {cause_of(error)}")

    def _add_all(self, plugin: object, source: str, needs_hooks: bool = True) -> None:
        offered = classes_offered_by(plugin)
        if offered is None and needs_hooks:
            raise InputError("it has no function that is marked @bmexplore.hookimpl")
        for plugin_class in offered or ():
            try:
                self._add(plugin_class, source)
            except InputError as error:
                class_name = plugin_class.__name__
                self._faults.append(f"{class_name} of the plugin {source} is left out: {error}")

    def _add(self, plugin_class: type, source: str) -> None:
        kind = kind_of(plugin_class)
        assert kind is not None
        name = getattr(plugin_class, "name", None)
        if not isinstance(name, str) or not re.fullmatch(r"[^\s:,=]+", name):
            raise InputError(f"its name must be text without spaces or any of :,= not {name!r}")
        if missing := sorted(getattr(plugin_class, "__abstractmethods__", ())):
            raise InputError(f"the {kind} {name!r} must define {', '.join(missing)}")
        if issubclass(plugin_class, UpdateRule) and "rule" in plugin_class.model_fields:
            raise InputError(
                f"the {kind} {name!r} has a field named 'rule', but in an algorithm file that "
                "key holds the rule's own name; rename the field"
            )
        if name not in self.classes[kind]:
            self.classes[kind][name] = plugin_class
            self.sources[kind, name] = source
        elif self.classes[kind][name] is not plugin_class:
            raise InputError(f"{self.sources[kind, name]} already has the {kind} {name!r}")

    def adopt(self, plugin: object) -> str:
        """Register a class that a user hands over, or the class of an object. Return its name."""
        plugin_class: Any = class_of(plugin)
        kind = kind_of(plugin_class)
        if kind is None:
            raise InputError(f"{plugin!r:.80} is no model, feature set, rule or algorithm")
        if isinstance(plugin, FeatureSet) and vars(plugin) != vars(plugin_class()):
            raise InputError(f"the feature set {plugin.name} must take no arguments")
        if plugin_class not in self.classes[kind].values():
            try:
                self._add(plugin_class, plugin_class.__name__)
            except InputError as error:
                raise InputError(f"the plugin {plugin_class.__name__}: {error}") from None
            self.extra += (plugin_class,)
        return str(plugin_class.name)

    def adopt_parts(self, algorithm: Algorithm) -> None:
        """Register the classes of all the rules and feature sets in an algorithm."""
        for rule in all_rules(algorithm):
            self.adopt(rule)
            for layer in layers_of(rule):
                self.adopt(layer.features)

    def find(self, kind: str, name: object) -> Any:
        """Return the class of this kind and name, or raise an InputError that lists the names."""
        if not isinstance(name, str) or name not in self.classes[kind]:
            # The class may belong to a plugin that was left out.
            raise InputError("; ".join([unknown(kind, name, self.classes[kind]), *self._faults]))
        return self.classes[kind][name]

    def is_feature_set(self, name: str) -> bool:
        """Return whether, as an algorithm's name, `name` stands for a layer of a feature set."""
        return name in self.classes["feature set"] and name not in self.classes["algorithm"]

    def is_built_in(self, kind: str, name: str) -> bool:
        """Return whether the class of this kind and name came with bmexplore."""
        return self.sources[kind, name].startswith("bmexplore ")

    def versions(self) -> dict[str, Any]:
        """Return the versions of the main packages and the plugins' sources, for the record."""
        packages = ("bmexplore", "numpy", "numba", "optuna", "scipy")
        return {
            "packages": {name: importlib.metadata.version(name) for name in packages},
            "plugins": sorted(set(self.sources.values())),
        }

    def plain_machine(self) -> type[MachineRule]:
        """Return the first registered rule that describes a machine."""
        rules = self.classes["update rule"].values()
        return next(rule for rule in rules if issubclass(rule, MachineRule))

    def layer_alone(self, features: str, values: Mapping[str, Any]) -> Algorithm:
        """Return the plain machine rule with one layer, of this feature set and these values."""
        layer = {**values, "features": features}
        return Algorithm([self._rule({"rule": self.plain_machine().name, "layers": [layer]})])

    def model(self, name: str, values: Mapping[str, Any]) -> ModelFamily:
        """Return the named model with these parameters, which are checked."""
        return check(self.find("model", name), values, f"the model {name}")

    def algorithm(self, data: Mapping[str, Any]) -> Algorithm | NamedAlgorithm:
        """Return the algorithm that `dump_algorithm` turned into `data`. Its values are checked."""
        if "moves" in data:
            return Algorithm([self._rule(table) for table in _tables(data["moves"], "moves")])
        name = data["name"]
        if self.is_feature_set(name):
            return self.layer_alone(name, data["values"])
        return check(self.find("algorithm", name), data["values"], f"the algorithm {name}")

    def _rule(self, table: Mapping[str, Any]) -> UpdateRule:
        values = dict(table)
        rule_class = self.find("update rule", _take(values, "rule", "a move"))
        for key, field in rule_class.model_fields.items():
            if key in values:
                values[key] = self._field_value(key, values[key], field.annotation)
        none_fields = values.pop(_NONE_KEY, [])
        if not isinstance(none_fields, list):
            raise InputError(f"{_NONE_KEY} must be a list of keys, not {none_fields!r:.80}")
        for key in none_fields:
            values.setdefault(str(key), None)
        return check(rule_class, values, f"the rule {rule_class.name}")

    def _field_value(self, key: str, value: Any, annotation: Any) -> Any:
        """Turn the tables in a rule's field into layers or rules, if it is declared to hold any."""
        held_classes = _layer_or_rule_classes(annotation)
        if not held_classes and key == "layers" and _are_tables_of_layers(value):
            held_classes = [Layer]  # The field may be declared as a bare `tuple`.
        if not held_classes:
            return value
        if isinstance(value, list | tuple) or get_origin(annotation) in (tuple, list, Sequence):
            return [self._held(table, held_classes[0]) for table in _tables(value, key)]
        if isinstance(value, Mapping):
            return self._held(value, held_classes[0])
        return value

    def _held(self, table: Mapping[str, Any], declared: type) -> Layer | UpdateRule:
        if issubclass(declared, Layer):
            return self._layer(table)
        # If the field is declared as one particular rule, its table need not name that rule.
        if issubclass(declared, UpdateRule) and hasattr(declared, "name") and "rule" not in table:
            return self._rule({"rule": declared.name, **table})
        return self._rule(table)

    def _layer(self, table: Mapping[str, Any]) -> Layer:
        values = dict(table)
        features = self.find("feature set", _take(values, "features", "a layer"))()
        return check(Layer, {"features": features, **values}, f"a layer of {features.name}")


def all_rules(algorithm: Algorithm) -> list[UpdateRule]:
    """Return an algorithm's rules, with the rules that they wrap at any depth."""
    rules = []
    unvisited = list(algorithm.moves)
    while unvisited:
        rule = unvisited.pop(0)
        rules.append(rule)
        for wrapped in wrapped_rules(rule).values():
            unvisited += wrapped
    return rules


def dump_algorithm(algorithm: Algorithm | NamedAlgorithm) -> dict[str, Any]:
    """Return an algorithm as names and plain values, for a file or for a worker."""
    if isinstance(algorithm, NamedAlgorithm):
        return {"name": algorithm.name, "values": algorithm.model_dump()}
    return {"moves": [_dump_rule(rule) for rule in algorithm.moves]}


def _dump_rule(rule: UpdateRule) -> dict[str, Any]:
    table = {"rule": rule.name, **rule.model_dump(exclude_none=True)}
    for key, field in type(rule).model_fields.items():
        value = getattr(rule, key)
        # pydantic dumps a wrapped rule as its declared class, without its name or its own fields.
        if isinstance(value, UpdateRule):
            table[key] = _dump_rule(value)
        elif isinstance(value, tuple | list) and value and isinstance(value[0], UpdateRule):
            table[key] = [_dump_rule(wrapped) for wrapped in value]
        elif value is None and field.default is not None:
            table.setdefault(_NONE_KEY, []).append(key)
    return table


def plugin_list(plugins: object) -> list[object]:
    """Return a user's plugins as a list, with absolute paths. One plugin may be given alone."""
    given = plugins if isinstance(plugins, list | tuple) else [plugins]
    return [Path(each).resolve() if isinstance(each, str | os.PathLike) else each for each in given]


def _layer_or_rule_classes(annotation: Any) -> list[type]:
    """Return the classes of layers and rules in an annotation such as `tuple[Layer, ...]`."""
    if get_origin(annotation) is not None:
        return [each for part in get_args(annotation) for each in _layer_or_rule_classes(part)]
    if isinstance(annotation, type) and issubclass(annotation, Layer | UpdateRule):
        return [annotation]
    return []


def _are_tables_of_layers(value: object) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return all(isinstance(item, Mapping) and "features" in item for item in value)


def _tables(value: object, key: str) -> Sequence[Mapping[str, Any]]:
    if isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value):
        return value
    raise InputError(f"{key} must be a list of tables, written [[...]], not {value!r:.80}")


def _take(values: dict[str, Any], key: str, owner: str) -> Any:
    """Remove a required key from `values`, and return its value."""
    if key not in values:
        raise InputError(f"{owner} needs the key {key!r}; it has {', '.join(values) or 'none'}")
    return values.pop(key)
