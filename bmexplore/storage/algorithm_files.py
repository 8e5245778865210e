"""Algorithm files, and algorithms that are given by name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field

from bmexplore.errors import InputError
from bmexplore.parameters import Parameters, check, parse_assignments
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.storage.formats import FORMAT, read_toml
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm


class _Content(Parameters):
    """The keys and sections that an algorithm file may hold. The registry checks `moves`."""

    format: int = FORMAT
    about: dict[str, Any] = Field(default_factory=dict)
    moves: Any


def read_algorithm(
    text: str, registry: Registry, base: Path = Path()
) -> Algorithm | NamedAlgorithm:
    """Return the algorithm that a user's text stands for.

    The text is `name`, `name:key=value,...`, or the path of a .toml file relative to `base`.
    """
    if text.lower().endswith(".toml"):
        content = check(_Content, read_toml(base / text), text)
        try:
            return registry.algorithm({"moves": content.moves})
        except InputError as error:
            raise InputError(f"{text}: {error}") from None
    name, _, settings = text.partition(":")
    values = parse_assignments(settings.split(",") if settings else [])
    return registry.algorithm({"name": name.strip(), "values": values})


def moves_text(algorithm: Algorithm) -> str:
    """Return an algorithm's moves as TOML."""
    return tomli_w.dumps(dump_algorithm(algorithm))


def algorithm_text(moves: str, about: Mapping[str, Any]) -> str:
    """Return a whole algorithm file, from the result of `moves_text` and notes on its origin."""
    return "\n".join([f"format = {FORMAT}\n", moves, tomli_w.dumps({"about": about})])
