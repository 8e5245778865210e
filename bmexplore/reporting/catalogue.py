"""The table of what the plugins offer."""

import inspect

import pandas as pd

from bmexplore.model.family import ModelFamily
from bmexplore.registry import Registry


def catalogue(registry: Registry) -> pd.DataFrame:
    rows = [
        (kind, name, _parameters(plugin), inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0])
        for kind, plugins in registry.classes.items()
        for name, plugin in plugins.items()
    ]
    return pd.DataFrame(rows, columns=["kind", "name", "parameters", "summary"])


def _parameters(plugin: type) -> str:
    return ", ".join(
        name if field.is_required() or field.default in (None, ()) else f"{name}={field.default}"
        for name, field in getattr(plugin, "model_fields", {}).items()
        if not (issubclass(plugin, ModelFamily) and name == "beta")
    )
