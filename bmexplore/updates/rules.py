"""The names that the rest of bmexplore uses from this package."""

from bmexplore.updates.algorithm import Algorithm, LabelledAlgorithms, NamedAlgorithm, resolve
from bmexplore.updates.machine_rule import MachineRule, machines_of
from bmexplore.updates.update_rule import UpdateRule, layers_of

__all__ = [
    "Algorithm",
    "LabelledAlgorithms",
    "MachineRule",
    "NamedAlgorithm",
    "UpdateRule",
    "layers_of",
    "machines_of",
    "resolve",
]
