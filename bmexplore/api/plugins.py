"""`list` and `new_plugin`: what the plugins offer, and a start for a new one."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bmexplore.api.common import File
from bmexplore.registry import Registry
from bmexplore.reporting.catalogue import catalogue
from bmexplore.scaffold import write_plugin


def list(*, plugins: Sequence[object] = ()) -> pd.DataFrame:
    """The models, feature sets, update rules and named algorithms that the plugins offer."""
    return catalogue(Registry(plugins))


def new_plugin(name: File) -> Path:
    """Write a folder: a package with a feature set of the folder's name, its test and a study."""
    write_plugin(Path(name))
    return Path(name)
