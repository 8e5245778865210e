"""The command line that repeats a search. The study stores it, and the study's page shows it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import optuna

from bmexplore.errors import InputError
from bmexplore.inputs.request import Request
from bmexplore.model.family import ModelFamily, resolved_parameters
from bmexplore.model.object_model import ObjectModel
from bmexplore.parameters import check, parse_assignments
from bmexplore.storage.folders import model_definition
from bmexplore.storage.study_files import SearchOptions

_ATTRIBUTE = "repeat command"
_MODEL_WAS_AN_OBJECT = "the model was given as a Python object"


@dataclass(frozen=True)
class RepeatCommand:
    """The words of a command line, or else the `obstacles` to writing one, as clauses.

    The command names neither the study's folder nor its storage, so it holds no password. A study
    of format 1 did not store its command. Its command is rebuilt, and is not known to be complete.
    """

    words: Sequence[str] = ()
    obstacles: Sequence[str] = ()
    is_complete: bool = True

    def sample_words(self, algorithm_file: str) -> list[str] | None:
        """Return the command that samples the same model with this file, if there is one."""
        if self.obstacles:
            return None
        # The target and the plugins come before the options that only a search has.
        arguments = self.words[len(["bmexplore", "search"]) :]
        target_and_plugins = itertools.takewhile(
            lambda word: word not in ("--without", "--objective"), arguments
        )
        return ["bmexplore", "sample", *target_and_plugins, "-a", algorithm_file]


def repeat_command(request: Request, family: ModelFamily, options: Sequence[str]) -> RepeatCommand:
    """Return the command that searches the same model with the same plugins and `options`.

    Its paths are absolute, so that it can be run in any directory.
    """
    obstacles = []
    plugin_words: list[str] = []
    for plugin in request.registry.extra:
        if isinstance(plugin, Path):
            if str(plugin) not in plugin_words:  # the study file may list it too
                plugin_words += ["--plugins", str(plugin)]
        elif plugin is type(family):
            obstacles.append(_MODEL_WAS_AN_OBJECT)
        else:
            name = getattr(plugin, "__name__", type(plugin).__name__)
            obstacles.append(f"the plugin {name} was given as a Python object")
    if obstacles:
        return RepeatCommand(obstacles=obstacles)

    target_words = _target_words(request, family)
    if target_words is None:
        return RepeatCommand(obstacles=["a parameter of the model has no form that -p can read"])
    return RepeatCommand(["bmexplore", "search", *target_words, *plugin_words, *options])


def option_words(options: SearchOptions, seed: int) -> list[str]:
    """Return the options of a search as the words of a command line."""
    words = []
    for name in options.without:
        words += ["--without", name]
    words += ["--objective", options.objective]
    if options.trials is not None:
        words += ["--trials", str(options.trials)]
    if options.timeout is not None:
        words += ["--timeout", str(options.timeout).removesuffix(".0")]
    return [*words, "--seed", str(seed)]


def store_repeat_command(study: optuna.Study, command: RepeatCommand) -> None:
    """Store the command in the study, in place of that of an earlier search."""
    study.set_user_attr(_ATTRIBUTE, asdict(command))


def load_repeat_command(study: optuna.Study, trial_count: int) -> RepeatCommand:
    """Return the study's stored command, or else as much of it as the study's definition tells."""
    if _ATTRIBUTE in study.user_attrs:
        return RepeatCommand(**study.user_attrs[_ATTRIBUTE])
    definition = study.user_attrs["definition"]
    if definition["model"] == ObjectModel.name:
        return RepeatCommand(obstacles=[_MODEL_WAS_AN_OBJECT])
    options = SearchOptions(
        trials=trial_count or None, objective=definition["objective"], without=definition["without"]
    )
    words = ["bmexplore", "search", definition["model"]]
    words += _parameter_words(_assignments(with_one_temperature(definition["parameters"])))
    words += option_words(options, definition["seed"])
    return RepeatCommand(words, is_complete=False)


def with_one_temperature(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters with only one of T and beta, from which the other follows exactly."""
    beta_follows_from_t = 1 / parameters["T"] == parameters["beta"]
    redundant = "beta" if beta_follows_from_t else "T"
    return {name: value for name, value in parameters.items() if name != redundant}


def _target_words(request: Request, family: ModelFamily) -> list[str] | None:
    """Return the target and the -p options that give this model, or None if there are none."""
    parameters = with_one_temperature(resolved_parameters(family))
    for name, value in family:
        if isinstance(value, Path):
            parameters[name] = value.absolute()
    if _can_be_typed(parameters, family, from_study_file=()):
        return [family.name, *_parameter_words(_assignments(parameters))]

    # A value such as a list cannot be typed after -p, but the study file may hold it.
    if request.file.path is None:
        return None
    in_file = set(request.file.parameters) - set(request.overrides) - {"T", "beta"}
    typed = {name: value for name, value in parameters.items() if name not in in_file}
    if _can_be_typed(typed, family, from_study_file=in_file):
        return [str(request.file.path.absolute()), *_parameter_words(_assignments(typed))]
    return None


def _can_be_typed(
    parameters: Mapping[str, Any], family: ModelFamily, from_study_file: Iterable[str]
) -> bool:
    """Return whether the parameters, as text after -p, would be read back as the same model."""
    for value in parameters.values():
        if "," in str(value) and not isinstance(value, Path):
            return False  # commas separate the values of a grid
    values = {name: getattr(family, name) for name in from_study_file}
    try:
        values |= parse_assignments(_assignments(parameters))
        read_back = check(type(family), values, "the command")
    except InputError:
        return False
    # A definition leaves out a parameter that is None, or that its plugin excludes from tables.
    left_out = family.model_fields_set - set(values) - {"T", "beta"}
    if any(getattr(family, name) is not getattr(read_back, name) for name in left_out):
        return False
    return model_definition(read_back) == model_definition(family)


def _assignments(parameters: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value}" for name, value in parameters.items()]


def _parameter_words(assignments: Sequence[str]) -> list[str]:
    words = []
    for assignment in assignments:
        words += ["-p", assignment]
    return words
