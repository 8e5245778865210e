"""A search's result, read from its optuna study."""

import tomllib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from bmexplore.registry import Registry
from bmexplore.reporting import study_page
from bmexplore.reporting.findings import Findings, findings_of
from bmexplore.storage.database import Storage
from bmexplore.updates.rules import Algorithm


class SearchResult:
    """What a study holds. Until it is finished, only `trials`, `about` and `study` are filled.

    `comparison` has the row `best` beside the baselines, and `finalists` the ranking that chose
    it. `diagnostics` adds the winner without each of its parts, and `scaling` larger sizes.
    """

    def __init__(self, study: optuna.Study, storage: Storage, plugins: Sequence[object]) -> None:
        self._storage, self._plugins = storage, plugins
        self._found: Findings = findings_of(study, storage.folder)
        self.folder: Path = storage.folder
        self.about: dict[str, Any] = self._found.about
        self.description: str = self._found.description
        self.recipe: str = "\n".join(self._found.recipe)
        self.comparison: pd.DataFrame = self._found.comparison
        self.finalists: pd.DataFrame = self._found.finalists
        self.diagnostics: pd.DataFrame = self._found.diagnostics
        self.scaling: pd.DataFrame = self._found.scaling
        self.trials: pd.DataFrame = self._found.trials

    @cached_property
    def best(self) -> Algorithm | None:
        """The winner. It alone needs the plugins that the search had."""
        if not self._found.moves:
            return None
        algorithm = Registry(self._plugins, quiet=True).algorithm(tomllib.loads(self._found.moves))
        assert isinstance(algorithm, Algorithm)
        return algorithm

    @cached_property
    def study(self) -> optuna.Study:
        return self._storage.load()

    def __repr__(self) -> str:
        return study_page.as_text(self._found)

    def _repr_html_(self) -> str:
        return study_page.summary(self._found)
