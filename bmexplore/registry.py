"""Finding plugins, and turning names and values into the objects that they stand for."""

import hashlib
import importlib.metadata
import importlib.util
import itertools
import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pluggy

from bmexplore import hookspecs
from bmexplore.errors import InputError, unknown
from bmexplore.machine.features import FeatureSet
from bmexplore.machine.layers import Layer
from bmexplore.machine.rules import Algorithm, NamedAlgorithm, UpdateRule
from bmexplore.model.family import ModelFamily
from bmexplore.parameters import check

_log = logging.getLogger("bmexplore")

#: Each kind of plugin: its hook and its base class.
KINDS: dict[str, tuple[str, type]] = {
    "model": ("register_models", ModelFamily),
    "feature set": ("register_feature_sets", FeatureSet),
    "update rule": ("register_update_rules", UpdateRule),
    "algorithm": ("register_algorithms", NamedAlgorithm),
}


class Registry:
    """The installed plugins, and `extra` ones: paths, or objects that implement hooks."""

    def __init__(self, extra: Sequence[object] = ()) -> None:
        self.extra = tuple(
            Path(x).resolve() if isinstance(x, str | os.PathLike) else x for x in extra
        )
        self.classes: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.sources: dict[tuple[str, str], str] = {}
        self._manager = pluggy.PluginManager("bmexplore")
        self._manager.add_hookspecs(hookspecs)
        points = importlib.metadata.entry_points(group="bmexplore")
        # Our own come first, so that nobody's plugin can change what a built-in name means.
        for point in sorted(
            points, key=lambda p: (getattr(p.dist, "name", "") != "bmexplore", p.name)
        ):
            source = f"{point.dist.name} {point.dist.version}" if point.dist else point.name
            try:
                self._add(point.load(), source)
            except Exception as error:
                _log.warning("the plugin %s (%s) is left out: %r", point.name, source, error)
        for given in self.extra:
            source = given.name if isinstance(given, Path) else getattr(given, "__name__", "object")
            try:
                for plugin in _import_path(given) if isinstance(given, Path) else [given]:
                    self._add(plugin, source)
            except Exception as error:
                raise InputError(f"the plugin {source}: {type(error).__name__}: {error}") from error

    def _add(self, plugin: object, source: str) -> None:
        if self._manager.is_registered(plugin):
            return
        self._manager.register(plugin, str(id(plugin)))
        self._manager.check_pending()
        others = [each for each in self._manager.get_plugins() if each is not plugin]
        for kind, (hook, base) in KINDS.items():
            for found in itertools.chain(*self._manager.subset_hook_caller(hook, others)()):
                if not (isinstance(found, type) and issubclass(found, base)):
                    raise TypeError(f"{hook} gave {found!r}, not a subclass of {base.__name__}")
                name = found.name  # type: ignore[attr-defined]
                if self.classes[kind].setdefault(name, found) is not found:
                    raise ValueError(f"{self.sources[kind, name]} already has the {kind} {name!r}")
                self.sources.setdefault((kind, name), source)

    def find(self, kind: str, name: object) -> Any:
        if not isinstance(name, str) or name not in self.classes[kind]:
            raise InputError(unknown(kind, name, self.classes[kind]))
        return self.classes[kind][name]

    def model(self, name: str, values: Mapping[str, Any]) -> ModelFamily:
        return check(self.find("model", name), values, f"the model {name}")

    def algorithm(self, data: Mapping[str, Any]) -> Algorithm | NamedAlgorithm:
        """The inverse of `dump_algorithm`."""
        if "moves" in data:
            return Algorithm([self._rule(move) for move in _tables(data["moves"], "moves")])
        name = data["name"]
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


def _import_path(path: Path) -> Iterator[object]:
    """A file, a package, or each file of a plain folder."""
    if path.is_dir() and not (path / "__init__.py").exists():
        for file in sorted(path.glob("*.py")):
            yield from _import_path(file)
        return
    # numba finds cached code by its module's name, which must be the same in every process.
    name = f"_bmexplore_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        file = path / "__init__.py" if path.is_dir() else path
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None or spec.loader is None:
            raise FileNotFoundError(f"{path} is not a Python file or a folder")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    yield sys.modules[name]
