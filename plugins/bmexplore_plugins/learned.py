"""The rules and algorithms that propose from a fitted machine."""

import zipfile
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from bmexplore import (
    InputError,
    LearnedClustersRule,
    LearnedGibbsRule,
    Model,
    NamedAlgorithm,
    UpdateRule,
)

ARRAYS = ("weights", "visible_biases", "hidden_biases")


class LearnedClusters(LearnedClustersRule):
    """Propose by a fitted machine's cluster update, and accept by the true weight."""

    name = "learned-clusters"
    features = "pairs"


class LearnedGibbs(LearnedGibbsRule):
    """Propose by block Gibbs in a restricted Boltzmann machine, and accept by the true weight."""

    name = "learned-gibbs"
    features = "linear"


class SelfLearning(NamedAlgorithm):
    """Liu, Qi, Meng and Fu (2017): fit a pairwise model, and propose with its cluster update."""

    name = "self-learning"
    reach: int = 1
    flip: Literal["all", "one"] = "all"
    steps: int | None = None
    samples: int | None = None
    shared: bool = True

    def moves(self, model: Model) -> list[UpdateRule]:
        return [LearnedClusters(**dict(self))]


class Rbm(NamedAlgorithm):
    """Huang and Wang (2017): propose with a restricted Boltzmann machine, fitted or from `path`."""

    name = "rbm"
    hidden: int | None = None
    steps: int | None = None
    samples: int | None = None
    shared: bool = True
    path: Path | None = None
    vartype: Literal["spin", "binary"] | None = None

    @model_validator(mode="after")
    def _own_or_fitted(self) -> Self:
        if (self.path is None) != (self.vartype is None):
            raise ValueError("path and vartype (spin or binary) go together")
        if self.path and (self.hidden or self.samples):
            raise ValueError("hidden and samples are unused with a path")
        return self

    def moves(self, model: Model) -> list[UpdateRule]:
        values = self.model_dump(exclude={"path"})
        if self.path:
            try:
                with self.path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                    values |= {name: file[name] for name in ARRAYS}
            except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
                raise InputError(
                    f"{self.path} should be a .npz file of {', '.join(ARRAYS)}: {error}"
                ) from None
        return [LearnedGibbs(**values)]
