"""`load_algorithm`: read an algorithm file."""

import os
from collections.abc import Sequence

from bmexplore.api.common import File
from bmexplore.errors import InputError
from bmexplore.registry import Registry
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore.updates.algorithm import Algorithm


def load_algorithm(path: File, *, plugins: Sequence[object] = ()) -> Algorithm:
    """Read an algorithm file, such as the `best.toml` of a study.

    Args:
        path: The .toml file.
        plugins: Any plugins that the file needs and that are not installed. Give them as paths,
            classes, or objects that implement hooks.

    Returns:
        The algorithm. `sample`, `Sampler`, `compare` and `verify` all take it.

    Raises:
        InputError: If the file cannot be read, is not an algorithm file, or names an unknown rule.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).lower().endswith(".toml"):
        raise InputError(f"load_algorithm needs the path of a .toml file, not {path!r:.80}")
    algorithm = read_algorithm(os.fspath(path), Registry(plugins))
    assert isinstance(algorithm, Algorithm)
    return algorithm
