"""The hooks that plugins implement, and how they are called. Each returns a list of classes."""

import itertools

import pluggy

from bmexplore.machine.features import FeatureSet
from bmexplore.model.family import ModelFamily
from bmexplore.model.user_observables import Observable
from bmexplore.updates.algorithm import NamedAlgorithm
from bmexplore.updates.update_rule import UpdateRule

hookspec = pluggy.HookspecMarker("bmexplore")
hookimpl = pluggy.HookimplMarker("bmexplore")
"""The decorator that marks a function of a plugin as a hook.

The function takes no arguments and returns a list of classes. Its name must be `register_models`,
`register_feature_sets`, `register_update_rules`, `register_algorithms` or `register_observables`.
"""

#: For each kind of plugin class, the name of its hook and its base class.
KINDS: dict[str, tuple[str, type]] = {
    "model": ("register_models", ModelFamily),
    "feature set": ("register_feature_sets", FeatureSet),
    "update rule": ("register_update_rules", UpdateRule),
    "algorithm": ("register_algorithms", NamedAlgorithm),
    "observable": ("register_observables", Observable),
}


class _Hooks:
    """The specifications that pluggy checks a plugin's hooks against."""

    @hookspec
    def register_models(self) -> list[type[ModelFamily]]:
        """Return the plugin's subclasses of ModelFamily."""
        raise NotImplementedError

    @hookspec
    def register_feature_sets(self) -> list[type[FeatureSet]]:
        """Return the plugin's subclasses of FeatureSet."""
        raise NotImplementedError

    @hookspec
    def register_update_rules(self) -> list[type[UpdateRule]]:
        """Return the plugin's subclasses of UpdateRule."""
        raise NotImplementedError

    @hookspec
    def register_algorithms(self) -> list[type[NamedAlgorithm]]:
        """Return the plugin's subclasses of NamedAlgorithm."""
        raise NotImplementedError

    @hookspec
    def register_observables(self) -> list[type[Observable]]:
        """Return the plugin's subclasses of Observable."""
        raise NotImplementedError


def kind_of(plugin_class: type) -> str | None:
    """Return the key of KINDS to which a class belongs, or None if it is no plugin class."""
    for kind, (_, base) in KINDS.items():
        if issubclass(plugin_class, base):
            return kind
    return None


def class_of(plugin: object) -> type:
    """Return the class of an instance, or the argument itself if it is a class."""
    return plugin if isinstance(plugin, type) else type(plugin)


def classes_offered_by(plugin: object) -> list[type] | None:
    """Return the classes that the hooks of a module or an object give, or None if it has no hooks.

    A plugin class, or an instance of one, offers that class.
    """
    if kind_of(class_of(plugin)) is not None:
        return [class_of(plugin)]
    manager = pluggy.PluginManager("bmexplore")
    manager.add_hookspecs(_Hooks)
    manager.register(plugin)
    manager.check_pending()  # This refuses a misspelt hook.
    if not manager.get_hookcallers(plugin):
        return None
    classes = []
    for hook_name, base in KINDS.values():
        call_hook = getattr(manager.hook, hook_name)
        for offered in itertools.chain.from_iterable(call_hook()):
            if not (isinstance(offered, type) and issubclass(offered, base)):
                raise TypeError(f"{hook_name} gave {offered!r}, not a subclass of {base.__name__}")
            classes.append(offered)
    return classes
