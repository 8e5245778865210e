"""The folder of a comparison, which keeps each row as it is measured."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily
from bmexplore.model.user_observables import AnyObservable
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.measurement import Measurement
from bmexplore.storage.default_algorithms import applicable
from bmexplore.storage.fingerprints import (
    Fingerprints,
    accept_format_1,
    describe_observables,
    require_unedited,
    take_fingerprints,
)
from bmexplore.storage.folders import (
    claimed,
    fresh_seed,
    model_definition,
    require_same,
    updated_model_definition,
)
from bmexplore.storage.formats import FOLDER_FORMAT, read_json, read_json_object
from bmexplore.storage.study_files import RunOptions
from bmexplore.storage.writing import write_text
from bmexplore.updates.algorithm import LabelledAlgorithms

_log = logging.getLogger("bmexplore")

_DEFINITION_FILE = "grid.json"
_ROWS_FOLDER = "rows"
_WHAT = "comparison"


@dataclass(frozen=True)
class Grid:
    """The rows of a comparison that have been measured so far.

    The rows are numbered from 0, through all algorithms on the first model, then on the second,
    and so on.

    Attributes:
        seed: The seed from which every row takes its random numbers.
        folder: Where the rows are kept. Without a folder, the grid keeps nothing.
    """

    seed: int
    folder: Path | None = None

    def row(self, index: int) -> Measurement | None:
        """Return the row with this number, or None if it has not been kept."""
        if self.folder is None or not _row_file(self.folder, index).exists():
            return None
        return Measurement.from_json(read_json_object(_row_file(self.folder, index)))

    def keep(self, index: int, row: Measurement) -> None:
        """Store the row with this number, if there is a folder."""
        if self.folder is not None:
            write_text(_row_file(self.folder, index), json.dumps(row.to_json()))


def _row_file(folder: Path, index: int) -> Path:
    return folder / _ROWS_FOLDER / f"{index}.json"


@contextmanager
def open_grid(
    folder: Path | None,
    registry: Registry,
    families: Sequence[ModelFamily],
    algorithms: LabelledAlgorithms,
    options: RunOptions,
    seed: int | None,
    observables: Mapping[str, AnyObservable],
) -> Iterator[Grid]:
    """Lock a comparison's folder, and start the comparison or continue the one that is there.

    Args:
        folder: The folder, or None to keep nothing.
        registry: The plugins.
        families: The models of the grid.
        algorithms: The algorithms to run on each model. If they are the default baselines, then
            built-in baselines that are newer than the folder are removed from this dict.
        options: The length and the number of the chains.
        seed: The user's seed. Without one, a new comparison draws a seed, and a stored comparison
            keeps its own.
        observables: The observables that the user has added, by the names of their columns.

    Raises:
        InputError: If the folder holds another comparison, or its models or plugins were edited.
    """
    if folder is None:
        yield Grid(fresh_seed() if seed is None else seed)
        return
    with claimed(folder, _WHAT, _DEFINITION_FILE):
        if (folder / _DEFINITION_FILE).exists():
            stored = read_json(folder / _DEFINITION_FILE)
            _remove_newer_baselines(algorithms, stored["algorithms"], registry, families)
            seed = stored["seed"] if seed is None else seed
            asked = _definition(families, algorithms, options, seed, observables)
            require_same(_updated(stored, families, registry), asked, folder, _WHAT)
            fingerprints = take_fingerprints(families, algorithms.values(), (), observables)
            _check_fingerprints(folder, stored, families, fingerprints)
        else:
            seed = fresh_seed() if seed is None else seed
            fingerprints = take_fingerprints(families, algorithms.values(), (), observables)
            definition = {
                "format": FOLDER_FORMAT,
                **_definition(families, algorithms, options, seed, observables),
                **registry.versions(),
                "fingerprints": fingerprints.to_json(),
            }
            _write_definition(folder, definition)
        (folder / _ROWS_FOLDER).mkdir(exist_ok=True)
        yield Grid(seed, folder)


def _definition(
    families: Sequence[ModelFamily],
    algorithms: LabelledAlgorithms,
    options: RunOptions,
    seed: int,
    observables: Mapping[str, AnyObservable],
) -> dict[str, Any]:
    definition = {
        "models": [model_definition(family) for family in families],
        "algorithms": list(algorithms),
        "settings": {label: dump_algorithm(algorithm) for label, algorithm in algorithms.items()},
        **options.model_dump(include={"steps", "burn", "chains", "thin"}),
        "seed": seed,
        "observables": sorted(observables),
        "observable_settings": describe_observables(observables),
    }
    return _as_read_back(definition)


def _as_read_back(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return values as JSON gives them back, with lists for tuples and text for paths."""
    return json.loads(json.dumps(values, default=str))


def _write_definition(folder: Path, definition: Mapping[str, Any]) -> None:
    write_text(folder / _DEFINITION_FILE, json.dumps(definition, indent=1))


def _updated(
    stored: dict[str, Any], families: Sequence[ModelFamily], registry: Registry
) -> dict[str, Any]:
    """Return a stored definition with defaults for the fields that an upgrade has added since."""
    models = stored["models"]
    if len(models) == len(families):
        pairs = zip(models, families, strict=True)
        models = [updated_model_definition(model, family) for model, family in pairs]
    settings = {}
    for label, values in stored["settings"].items():
        try:
            settings[label] = _as_read_back(dump_algorithm(registry.algorithm(values)))
        except InputError:  # The comparison with what is asked for will name the difference.
            settings[label] = values
    no_observables: dict[str, Any] = {"observables": [], "observable_settings": {}}
    return no_observables | stored | {"models": models, "settings": settings}


def _remove_newer_baselines(
    algorithms: LabelledAlgorithms,
    stored_labels: Sequence[str],
    registry: Registry,
    families: Sequence[ModelFamily],
) -> None:
    """Let a comparison of the default baselines keep its rows when an upgrade brings more."""
    new_labels = [label for label in algorithms if label not in stored_labels]
    if not new_labels:
        return
    defaults: LabelledAlgorithms = {}
    for family in families:
        defaults |= applicable(registry, family, baselines_only=True)
    if list(algorithms) != list(defaults):
        return
    for label in new_labels:
        if registry.is_built_in("algorithm", label):
            _log.info(
                "the comparison in the folder was begun without the baseline %s, so that "
                "baseline is left out",
                label,
            )
            del algorithms[label]


def _check_fingerprints(
    folder: Path,
    stored: dict[str, Any],
    families: Sequence[ModelFamily],
    fingerprints: Fingerprints,
) -> None:
    if "fingerprints" in stored:
        require_unedited(stored["fingerprints"], fingerprints, folder, _WHAT)
    else:
        accept_format_1(stored["models"], families, fingerprints, folder, _WHAT)
        _write_definition(folder, stored | {"fingerprints": fingerprints.to_json()})
