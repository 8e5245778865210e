"""The ways in which a user can say which algorithms to run."""

import os
from collections.abc import Sequence
from pathlib import Path

from bmexplore.errors import InputError
from bmexplore.machine.features import FeatureSet
from bmexplore.parameters import check
from bmexplore.registry import Registry
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore.updates.algorithm import Algorithm, LabelledAlgorithms, NamedAlgorithm
from bmexplore.updates.update_rule import UpdateRule

#: A name with optional values, an algorithm file's path, or a Python object or class. A rule stands
#: for a step of that rule alone, and a feature set for a machine with one layer of it.
AnyAlgorithm = str | os.PathLike[str] | Algorithm | NamedAlgorithm | UpdateRule | FeatureSet | type


def label_algorithms(
    given: Sequence[AnyAlgorithm], registry: Registry, base: Path = Path()
) -> LabelledAlgorithms:
    """Return the given algorithms by the labels that their rows will have.

    A text is its own label, and an object is labelled by its name and its place in `given`. The
    paths of algorithm files are relative to `base`.
    """
    if isinstance(given, str):
        given = [given]
    labelled: LabelledAlgorithms = {}
    for number, item in enumerate(given, start=1):
        if isinstance(item, str | os.PathLike):
            label = os.fspath(item)
            algorithm = read_algorithm(label, registry, base)
        else:
            label = f"{getattr(item, 'name', 'algorithm')} #{number}"
            algorithm = _from_object(item, registry)
        if label in labelled:
            raise InputError(f"the algorithm {label} is given twice")
        labelled[label] = algorithm
    return labelled


def _from_object(given: object, registry: Registry) -> Algorithm | NamedAlgorithm:
    """Return the algorithm that an object stands for, and register its classes for the workers."""
    if isinstance(given, type) and issubclass(given, UpdateRule | NamedAlgorithm):
        given = check(given, {}, given.__name__)
    if isinstance(given, UpdateRule):
        given = Algorithm([given])
    if isinstance(given, Algorithm):
        registry.adopt_parts(given)
        return given
    name = registry.adopt(given)
    if isinstance(given, NamedAlgorithm):
        return given
    return registry.layer_alone(name, {})
