"""The hooks that plugins implement. Each returns a list."""

import pluggy

from bmexplore.machine.features import FeatureSet
from bmexplore.model.family import ModelFamily
from bmexplore.updates.rules import NamedAlgorithm, UpdateRule

hookspec = pluggy.HookspecMarker("bmexplore")
hookimpl = pluggy.HookimplMarker("bmexplore")


@hookspec
def register_models() -> list[type[ModelFamily]]:
    """Subclasses of ModelFamily."""
    raise NotImplementedError


@hookspec
def register_feature_sets() -> list[type[FeatureSet]]:
    """Subclasses of FeatureSet."""
    raise NotImplementedError


@hookspec
def register_update_rules() -> list[type[UpdateRule]]:
    """Subclasses of UpdateRule."""
    raise NotImplementedError


@hookspec
def register_algorithms() -> list[type[NamedAlgorithm]]:
    """Subclasses of NamedAlgorithm."""
    raise NotImplementedError
