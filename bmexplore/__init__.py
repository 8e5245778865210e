"""Finds fast, exact Monte Carlo updates for spin models.

What is named here is public, and so is `bmexplore.testing`. Other submodules are not.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bmexplore.api import compare as compare
    from bmexplore.api import fit as fit
    from bmexplore.api import list as list
    from bmexplore.api import load_study as load_study
    from bmexplore.api import new_plugin as new_plugin
    from bmexplore.api import report as report
    from bmexplore.api import sample as sample
    from bmexplore.api import search as search
    from bmexplore.api import verify as verify
    from bmexplore.errors import InputError as InputError
    from bmexplore.errors import NotApplicable as NotApplicable
    from bmexplore.errors import NoWinner as NoWinner
    from bmexplore.hookspecs import hookimpl as hookimpl
    from bmexplore.learning.rules import LearnedClustersRule as LearnedClustersRule
    from bmexplore.learning.rules import LearnedGibbsRule as LearnedGibbsRule
    from bmexplore.machine.features import Cell as Cell
    from bmexplore.machine.features import CellGraphs as CellGraphs
    from bmexplore.machine.features import Feature as Feature
    from bmexplore.machine.features import FeatureSet as FeatureSet
    from bmexplore.machine.features import Member as Member
    from bmexplore.machine.layers import Layer as Layer
    from bmexplore.machine.moves import Move as Move
    from bmexplore.machine.moves import Work as Work
    from bmexplore.machine.paths import local_sweep as local_sweep
    from bmexplore.machine.rules import Algorithm as Algorithm
    from bmexplore.machine.rules import MachineRule as MachineRule
    from bmexplore.machine.rules import NamedAlgorithm as NamedAlgorithm
    from bmexplore.machine.rules import UpdateRule as UpdateRule
    from bmexplore.model.family import ModelFamily as ModelFamily
    from bmexplore.model.hamiltonian import Hamiltonian as Hamiltonian
    from bmexplore.model.lattice import Lattice as Lattice
    from bmexplore.model.model import Model as Model
    from bmexplore.model.terms import Terms as Terms
    from bmexplore.parameters import Search as Search

# Names are imported when first used, so that `bmexplore --help` does not wait for numba.
_HOMES = {
    name: module
    for module, names in {
        "api": "compare fit list load_study new_plugin report sample search verify",
        "errors": "InputError NotApplicable NoWinner",
        "hookspecs": "hookimpl",
        "learning.rules": "LearnedClustersRule LearnedGibbsRule",
        "machine.features": "Cell CellGraphs Feature FeatureSet Member",
        "machine.layers": "Layer",
        "machine.moves": "Move Work",
        "machine.paths": "local_sweep",
        "machine.rules": "Algorithm MachineRule NamedAlgorithm UpdateRule",
        "model.family": "ModelFamily",
        "model.hamiltonian": "Hamiltonian",
        "model.lattice": "Lattice",
        "model.model": "Model",
        "model.terms": "Terms",
        "parameters": "Search",
    }.items()
    for name in names.split()
}
# A star import must not hide Python's own `list`.
__all__ = sorted(set(_HOMES) - {"list"})


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("bmexplore.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'bmexplore' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bmexplore.{_HOMES[name]}"), name)


def __dir__() -> Any:
    return sorted(_HOMES)
