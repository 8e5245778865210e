"""The object that `search` and `load_study` return."""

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
from bmexplore.study.outcome import Winner
from bmexplore.updates.algorithm import Algorithm


class SearchResult:
    """The results of a search. `search` and `load_study` make this object.

    Until the study is finished, only `folder`, `about`, `trials` and `study` are filled.

    Attributes:
        folder: The study's folder.
        about: A dict of facts about the study. `model`, `parameters`, `objective`, `without` and
            `seed` define the search, and `trials` counts its trials. `trial` is the number of the
            trial that became `best`, and `verified` says how `best` was checked. `packages` and
            `plugins` give the versions with which the study began.
        description: A sentence that says what one step of `best` does.
        recipe: Text that spells out one step of `best`, with every probability.
        comparison: A table with the rows `best` and `fastest`, and then the baselines.
        finalists: A table of the final measurements, from which `best` and `fastest` were chosen.
            It gives each finalist's `trial`, `description` and `algorithm_file` within the folder.
            The column `answer` says whether the finalist became `best` or `fastest`.
        diagnostics: The rows of `comparison`, and a row for `best` with each of its parts left
            out. The table also gives the sizes of the clusters.
        scaling: The rows of `comparison`, and the same algorithms at larger sizes.
        trials: A table of all trials, with each one's `stage`, `description` and `param.*` values.
    """

    def __init__(self, study: optuna.Study, storage: Storage, plugins: Sequence[object]) -> None:
        """Read the results.

        Args:
            study: The optuna study that holds the trials.
            storage: The study's folder and database.
            plugins: The plugins that the winner is made of, beyond the installed ones.
        """
        self._storage = storage
        self._plugins = plugins
        self._found: Findings = findings_of(study, storage.folder)
        winner = self._found.winner
        self.folder: Path = storage.folder
        self.about: dict[str, Any] = self._found.about
        self.description: str = winner.description if winner else ""
        self.recipe: str = "\n".join(winner.recipe) if winner else ""
        self.comparison: pd.DataFrame = self._found.comparison
        self.finalists: pd.DataFrame = self._found.finalists
        self.diagnostics: pd.DataFrame = self._found.diagnostics
        self.scaling: pd.DataFrame = self._found.scaling
        self.trials: pd.DataFrame = self._found.trials

    @cached_property
    def best(self) -> Algorithm | None:
        """The winning algorithm, or None if the study is unfinished or has no winner.

        It minimises the search's objective. Only `best` and `fastest` need the search's plugins.

        Raises:
            InputError: The winner uses a rule or a feature set of a plugin that was not given.
        """
        return self._algorithm_of(self._found.winner)

    @cached_property
    def fastest(self) -> Algorithm | None:
        """The algorithm with the fewest CPU seconds per independent sample.

        It is None if `best` is None. It is also None for a study that was finished in the storage
        format 1, until you extend that study with more trials.

        Raises:
            InputError: It uses a rule or a feature set of a plugin that was not given.
        """
        return self._algorithm_of(self._found.fastest)

    def _algorithm_of(self, answer: Winner | None) -> Algorithm | None:
        if answer is None:
            return None
        algorithm = Registry(self._plugins, quiet=True).algorithm(tomllib.loads(answer.moves))
        assert isinstance(algorithm, Algorithm)
        return algorithm

    @cached_property
    def study(self) -> optuna.Study:
        """The optuna study. A trial's value there is the logarithm of the objective."""
        return self._storage.load()

    def __repr__(self) -> str:
        return study_page.as_text(self._found)

    def _repr_html_(self) -> str:
        return study_page.summary(self._found)
