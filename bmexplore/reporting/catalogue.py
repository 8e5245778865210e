"""The table of what the plugins offer."""

import inspect

import pandas as pd

from bmexplore.model.family import ModelFamily
from bmexplore.registry import Registry
from bmexplore.updates.update_rule import UpdateRule


def catalogue(registry: Registry) -> pd.DataFrame:
    """Return a table with the kind, name, parameters and summary of every registered class."""
    rows = []
    for kind, classes in registry.classes.items():
        for name, plugin_class in classes.items():
            docstring = inspect.cleandoc(plugin_class.__doc__ or "")
            summary = docstring.partition("\n")[0]
            rows.append((kind, name, _parameters(plugin_class), summary))
    return pd.DataFrame(rows, columns=["kind", "name", "parameters", "summary"])


def _parameters(plugin_class: type) -> str:
    """Return the parameters with their defaults, such as "T, L=16, J=1.0"."""
    fields = getattr(plugin_class, "model_fields", {})  # A feature set has none.
    shown = []
    for name, field in fields.items():
        if name == "beta" and issubclass(plugin_class, ModelFamily):
            continue  # Every model takes beta in place of T.
        if field.is_required() or field.default_factory or field.default in (None, ()):
            shown.append(name)
        elif isinstance(field.default, UpdateRule):
            shown.append(f"{name}={field.default.name}")
        else:
            shown.append(f"{name}={field.default}")
    return ", ".join(shown)
