"""Finds fast, exact Monte Carlo updates for spin models.

The names that are listed here are public, and so is `bmexplore.testing`. The other submodules are
private, and may change between releases.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

# These imports are for type checkers and editors only. See `_MODULE_OF` below.
if TYPE_CHECKING:
    from bmexplore.api.algorithms import load_algorithm as load_algorithm
    from bmexplore.api.compare import compare as compare
    from bmexplore.api.dimod_sampler import DimodSampler as DimodSampler
    from bmexplore.api.extrapolate import extrapolate as extrapolate
    from bmexplore.api.fit import fit as fit
    from bmexplore.api.plugins import list as list
    from bmexplore.api.plugins import new_plugin as new_plugin
    from bmexplore.api.sample import sample as sample
    from bmexplore.api.sampler import Sampler as Sampler
    from bmexplore.api.search import load_study as load_study
    from bmexplore.api.search import report as report
    from bmexplore.api.search import search as search
    from bmexplore.api.verify import verify as verify
    from bmexplore.engines.choice import local_sweep as local_sweep
    from bmexplore.errors import InputError as InputError
    from bmexplore.errors import NotApplicable as NotApplicable
    from bmexplore.errors import NoWinner as NoWinner
    from bmexplore.hookspecs import hookimpl as hookimpl
    from bmexplore.kernels.random import RandomStream as RandomStream
    from bmexplore.kernels.random import random_index as random_index
    from bmexplore.kernels.random import random_uniform as random_uniform
    from bmexplore.kernels.union_find import find_root as find_root
    from bmexplore.kernels.union_find import join_clusters as join_clusters
    from bmexplore.learning.rules import LearnedClustersRule as LearnedClustersRule
    from bmexplore.learning.rules import LearnedGibbsRule as LearnedGibbsRule
    from bmexplore.machine.features import Cell as Cell
    from bmexplore.machine.features import CellGraphs as CellGraphs
    from bmexplore.machine.features import Feature as Feature
    from bmexplore.machine.features import FeatureSet as FeatureSet
    from bmexplore.machine.features import Member as Member
    from bmexplore.machine.graph_probabilities import graph_probabilities as graph_probabilities
    from bmexplore.machine.layers import Layer as Layer
    from bmexplore.model.estimators import Estimators as Estimators
    from bmexplore.model.family import ModelFamily as ModelFamily
    from bmexplore.model.hamiltonian import Hamiltonian as Hamiltonian
    from bmexplore.model.lattice import Lattice as Lattice
    from bmexplore.model.model import Model as Model
    from bmexplore.model.starts import random_states as random_states
    from bmexplore.model.tables import Tables as Tables
    from bmexplore.model.terms import Terms as Terms
    from bmexplore.model.user_observables import FunctionOfMeans as FunctionOfMeans
    from bmexplore.model.user_observables import Observable as Observable
    from bmexplore.moves import CompositeMove as CompositeMove
    from bmexplore.moves import Move as Move
    from bmexplore.moves import Work as Work
    from bmexplore.moves.colouring import colour_classes as colour_classes
    from bmexplore.moves.diagnostics import Diagnostics as Diagnostics
    from bmexplore.parameters import Search as Search
    from bmexplore.updates.algorithm import Algorithm as Algorithm
    from bmexplore.updates.algorithm import NamedAlgorithm as NamedAlgorithm
    from bmexplore.updates.machine_rule import MachineRule as MachineRule
    from bmexplore.updates.update_rule import UpdateRule as UpdateRule

#: The module that defines each public name. A module is imported when one of its names is first
#: used, so that `bmexplore --help` does not have to wait for numba and pandas.
_MODULE_OF = {
    "load_algorithm": "bmexplore.api.algorithms",
    "compare": "bmexplore.api.compare",
    "DimodSampler": "bmexplore.api.dimod_sampler",
    "extrapolate": "bmexplore.api.extrapolate",
    "fit": "bmexplore.api.fit",
    "list": "bmexplore.api.plugins",
    "new_plugin": "bmexplore.api.plugins",
    "sample": "bmexplore.api.sample",
    "Sampler": "bmexplore.api.sampler",
    "load_study": "bmexplore.api.search",
    "report": "bmexplore.api.search",
    "search": "bmexplore.api.search",
    "verify": "bmexplore.api.verify",
    "local_sweep": "bmexplore.engines.choice",
    "InputError": "bmexplore.errors",
    "NoWinner": "bmexplore.errors",
    "NotApplicable": "bmexplore.errors",
    "hookimpl": "bmexplore.hookspecs",
    "RandomStream": "bmexplore.kernels.random",
    "random_index": "bmexplore.kernels.random",
    "random_uniform": "bmexplore.kernels.random",
    "find_root": "bmexplore.kernels.union_find",
    "join_clusters": "bmexplore.kernels.union_find",
    "LearnedClustersRule": "bmexplore.learning.rules",
    "LearnedGibbsRule": "bmexplore.learning.rules",
    "Cell": "bmexplore.machine.features",
    "CellGraphs": "bmexplore.machine.features",
    "Feature": "bmexplore.machine.features",
    "FeatureSet": "bmexplore.machine.features",
    "Member": "bmexplore.machine.features",
    "graph_probabilities": "bmexplore.machine.graph_probabilities",
    "Layer": "bmexplore.machine.layers",
    "Estimators": "bmexplore.model.estimators",
    "ModelFamily": "bmexplore.model.family",
    "Hamiltonian": "bmexplore.model.hamiltonian",
    "Lattice": "bmexplore.model.lattice",
    "Model": "bmexplore.model.model",
    "Tables": "bmexplore.model.tables",
    "random_states": "bmexplore.model.starts",
    "Terms": "bmexplore.model.terms",
    "FunctionOfMeans": "bmexplore.model.user_observables",
    "Observable": "bmexplore.model.user_observables",
    "CompositeMove": "bmexplore.moves",
    "Move": "bmexplore.moves",
    "Work": "bmexplore.moves",
    "colour_classes": "bmexplore.moves.colouring",
    "Diagnostics": "bmexplore.moves.diagnostics",
    "Search": "bmexplore.parameters",
    "Algorithm": "bmexplore.updates.algorithm",
    "MachineRule": "bmexplore.updates.machine_rule",
    "NamedAlgorithm": "bmexplore.updates.algorithm",
    "UpdateRule": "bmexplore.updates.update_rule",
}
# `from bmexplore import *` must not hide Python's own `list`, and must not need dimod.
__all__ = sorted(set(_MODULE_OF) - {"list", "DimodSampler"})


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("bmexplore.testing")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bmexplore' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> Any:
    # Tools such as `help` fetch every name that is listed here.
    if importlib.util.find_spec("dimod") is None:
        return sorted(set(_MODULE_OF) - {"DimodSampler"})
    return sorted(_MODULE_OF)
