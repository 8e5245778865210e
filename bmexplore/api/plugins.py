"""`list` and `new_plugin`: what the plugins offer, and a start for a new one."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bmexplore.api.common import File
from bmexplore.registry import Registry
from bmexplore.reporting.catalogue import catalogue
from bmexplore.scaffold import write_plugin


def list(*, plugins: Sequence[object] = ()) -> pd.DataFrame:
    """List the models, feature sets, update rules and named algorithms that the plugins offer.

    Args:
        plugins: Plugins to load beside the installed ones: paths, classes, or objects with hooks.

    Returns:
        A table with one row per class, and the columns `kind`, `name`, `parameters` and `summary`.
    """
    return catalogue(Registry(plugins))


def new_plugin(name: File) -> Path:
    """Write a package with a working feature set, its test and a study, as a start for your own.

    Args:
        name: The folder to make. The feature set takes its name from the folder.

    Returns:
        The folder's path.

    Raises:
        InputError: If the folder exists, or if its name is taken or cannot name a package.
    """
    folder = Path(name)
    write_plugin(folder)
    return folder
