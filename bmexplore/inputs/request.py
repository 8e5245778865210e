"""What a user asks for, checked before any work: a target, its parameters and algorithms."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import loky
from pydantic import Field

from bmexplore.errors import InputError, NotApplicable
from bmexplore.inputs.algorithms import AnyAlgorithm, label_algorithms
from bmexplore.inputs.grids import as_list, grid_axes
from bmexplore.inputs.targets import Target, open_target, path_parameters
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.parameters import Parameters, check
from bmexplore.sampling.clusters import CLUSTER_COLUMNS
from bmexplore.sampling.measurement import COLUMNS, YIELDING_COLUMNS
from bmexplore.storage.study_files import RunOptions, SearchOptions, Seed
from bmexplore.updates.algorithm import LabelledAlgorithms, resolve

_log = logging.getLogger("bmexplore")

#: A model's parameters are columns of the tables too, so they cannot have these names.
_RESERVED_NAMES = {
    *COLUMNS,
    *CLUSTER_COLUMNS,
    *("algorithm", "model", "check", "trial", "stage", "description"),
}.difference(YIELDING_COLUMNS)
_TEMPERATURE_KEYS = ("T", "beta")

_Options = TypeVar("_Options", bound=Parameters)


class CommonOptions(Parameters):
    """The options that every command takes."""

    seed: Seed | None = None
    jobs: Annotated[int, Field(ge=1, le=256)] = Field(default_factory=loky.cpu_count)


def check_common(seed: int | None, jobs: int | None) -> CommonOptions:
    """Return the checked seed and number of jobs. Without `jobs`, all cores are used."""
    return _merged_options(CommonOptions, {}, {"seed": seed, "jobs": jobs})


class Request:
    """The arguments of one command, joined with its study file and its plugins.

    Arguments that are given win over the study file, which wins over the defaults. Each method
    returns one checked part of the request, or raises an InputError.

    Args:
        target: A model's name, a study file, or a Python object that describes a model.
        parameters: The model's parameters. A list of values makes a grid.
        plugins: Plugins to load beside the installed ones and those of the study file.
        seed: The seed, or None for that of the study file.
        jobs: The number of cores to use, or None for all.

    Attributes:
        file: The study file. For any other target it holds only the model, and has no path.
        registry: The plugin classes that the command can use.
        overrides: The model's parameters that were given as arguments.
        axes: The values of each parameter that was given, with ranges such as 1..20 written out.
        seed: The seed, or None if neither the arguments nor the study file give one.
        jobs: The number of cores to use.
        jobs_given: Whether the user chose that number.
    """

    def __init__(
        self,
        target: Target,
        parameters: Mapping[str, Any] | None,
        plugins: Sequence[object],
        seed: int | None,
        jobs: int | None,
    ) -> None:
        self.file, self.registry = open_target(target, plugins)
        family_class = self.registry.find("model", self.file.model)
        if reserved := _RESERVED_NAMES.intersection(family_class.model_fields):
            raise InputError(
                f"the model {family_class.name} has a parameter named like the column "
                f"{min(reserved)!r}"
            )
        self.overrides = dict(parameters or {})
        self.axes = grid_axes(self._parameters_of_file(family_class) | self.overrides, family_class)
        common = check_common(self.file.seed if seed is None else seed, jobs)
        self.seed = common.seed
        self.jobs = common.jobs
        self.jobs_given = jobs is not None

    def _parameters_of_file(self, family_class: type[ModelFamily]) -> dict[str, Any]:
        parameters = dict(self.file.parameters)
        # An argument for either T or beta replaces whichever of the two the file has.
        if any(key in self.overrides for key in _TEMPERATURE_KEYS):
            for key in _TEMPERATURE_KEYS:
                parameters.pop(key, None)
        # A path in a study file is relative to that file.
        for key in path_parameters(family_class):
            if key in parameters and self.file.path is not None:
                folder = self.file.path.parent
                parameters[key] = [folder / str(path) for path in as_list(parameters[key])]
        return parameters

    def grid(self) -> list[ModelFamily]:
        """Return one model for each combination of the parameters' values.

        The last of the `axes` varies fastest. What the models say about themselves, such as what
        was read from a file, is logged.
        """
        families = []
        for combination in itertools.product(*self.axes.values()):
            values = dict(zip(self.axes, combination, strict=True))
            families.append(self.registry.model(self.file.model, values))
        distinct_descriptions = dict.fromkeys(family.describe() for family in families)
        for description in distinct_descriptions:
            if description:
                _log.info("%s", description)
        return families

    def family(self) -> ModelFamily:
        """Return the one model, for a command that takes no grid."""
        for key, values in self.axes.items():
            if len(values) > 1:
                raise InputError(f"{key} has several values, but only compare takes a grid")
        return self.grid()[0]

    def search_options(self, **given: Any) -> SearchOptions:
        """Return the study file's [search] options, overridden by those given that are not None."""
        return _merged_options(SearchOptions, self.file.search, given)

    def run_options(self, **given: Any) -> RunOptions:
        """Return the study file's [run] options, overridden by those given that are not None."""
        return _merged_options(RunOptions, self.file.run, given)

    def algorithms(self, given: Sequence[AnyAlgorithm], family: ModelFamily) -> LabelledAlgorithms:
        """Return the given algorithms by label, or else those of the study file, if it has any.

        A named algorithm passes its values on to its rules, which may refuse them. So each
        algorithm is tried on a small instance of `family`.
        """
        if given:
            labelled = label_algorithms(given, self.registry)
        else:
            base = Path() if self.file.path is None else self.file.path.parent
            labelled = label_algorithms(self.run_options().algorithms, self.registry, base)
        small_model = build_model(family.smaller())
        for algorithm in labelled.values():
            with suppress(NotApplicable):  # The algorithm's row will say so.
                resolve(algorithm, small_model)
        return labelled


def _merged_options(
    kind: type[_Options], from_file: Mapping[str, Any], given: Mapping[str, Any]
) -> _Options:
    overrides = {key: value for key, value in given.items() if value is not None}
    return check(kind, {**from_file, **overrides}, "option")
