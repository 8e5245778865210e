"""The axes of a grid of models, and the sets of samples that an average over one axis makes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bmexplore.errors import InputError, unknown
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.sampling.disorder import SAMPLES_COLUMN

#: The most models that one grid may have.
MAX_GRID = 10_000
_RANGE = re.compile(r"\s*([+-]?\d{1,100})\.\.([+-]?\d{1,100})\s*")


def as_list(value: Any) -> list[Any]:
    """Return the values of one parameter, which may be given as a single value."""
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return list(value)
    return [value]


def grid_axes(
    parameters: Mapping[str, Any], family_class: type[ModelFamily]
) -> dict[str, list[Any]]:
    """Return each parameter's values. Text such as "1..3" stands for the integers 1, 2 and 3.

    The models are counted before any range is written out, so a huge range is refused at once.
    """
    stretches = {
        key: _stretches(key, value, _takes_text(family_class, key))
        for key, value in parameters.items()
    }
    size = math.prod(sum(_length(each) for each in of_key) for of_key in stretches.values())
    if not 0 < size <= MAX_GRID:
        raise InputError(
            f"the parameters make {size:,} models, but a grid must have 1 to {MAX_GRID:,}"
        )
    return {key: [value for each in of_key for value in each] for key, of_key in stretches.items()}


def _takes_text(family_class: type[ModelFamily], key: str) -> bool:
    """Return whether the parameter is a text or a path, in which two dots are no range."""
    if key not in family_class.model_fields:
        return False
    annotation = family_class.model_fields[key].annotation
    return any(kind in (str, Path) for kind in (annotation, *get_args(annotation)))


def _stretches(key: str, value: Any, takes_text: bool) -> list[Sequence[Any]]:
    """Return a parameter's values in stretches, each of which is a range or holds one value."""
    if isinstance(value, range):
        return [value]
    stretches: list[Sequence[Any]] = []
    for item in as_list(value):
        match = _RANGE.fullmatch(item) if isinstance(item, str) and not takes_text else None
        if match is None:
            stretches.append([item])
            continue
        first, last = int(match[1]), int(match[2])
        if last < first:
            raise InputError(f"{key} = {item} is an empty range; write {last}..{first}")
        stretches.append(range(first, last + 1))
    return stretches


def _length(stretch: Sequence[Any]) -> int:
    if isinstance(stretch, range) and stretch:
        return stretch.index(stretch[-1]) + 1  # `len` overflows on a huge range
    return len(stretch)


def sample_sets(
    key: str, axes: Mapping[str, Sequence[Any]], families: Sequence[ModelFamily]
) -> list[list[int]]:
    """Return the indices of each set of `families` that differ only in the parameter `key`.

    `families` holds a model for each combination of the `axes`, of which the last varies fastest.

    Raises:
        InputError: If the values of `key` are not distinct samples of one system.
    """
    fields = type(families[0]).model_fields
    if key not in fields:
        raise InputError(f"average: {unknown('parameter', key, fields)}")
    if len(axes.get(key, ())) < 2:
        raise InputError(f"an average over {key} needs at least two values of it, such as 1..20")
    if SAMPLES_COLUMN in fields and key != SAMPLES_COLUMN:
        raise InputError(f"the model has a parameter named like the column {SAMPLES_COLUMN!r}")

    indices = np.arange(len(families)).reshape([len(values) for values in axes.values()])
    sets = np.moveaxis(indices, list(axes).index(key), -1).reshape(-1, len(axes[key])).tolist()
    for members in sets:
        _require_samples_of_one_system(key, [families[index] for index in members])
    return sets


def _require_samples_of_one_system(key: str, samples: Sequence[ModelFamily]) -> None:
    first_parameters = resolved_parameters(samples[0])
    n_spins = build_model(samples[0]).n_spins
    seen = set()
    for sample in samples:
        parameters = resolved_parameters(sample)
        value = str(parameters.get(key))
        if value in seen:
            raise InputError(f"{key} = {value} is given twice; an average counts each sample once")
        seen.add(value)
        if parameters["T"] != first_parameters["T"]:
            raise InputError(f"cannot average over {key}, as it changes the temperature")
        if build_model(sample).n_spins != n_spins:
            raise InputError(f"cannot average over {key}, as it changes the number of spins")
