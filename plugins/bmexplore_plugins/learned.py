"""The rules and algorithms that propose from a fitted machine."""

import zipfile
from pathlib import Path
from typing import Any, Literal, Self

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

#: The arrays in the .npz file of a restricted Boltzmann machine.
ARRAYS = ("weights", "visible_biases", "hidden_biases")


class LearnedClusters(LearnedClustersRule):
    """Propose by a fitted machine's cluster update, and accept by the true weight.

    `LearnedClustersRule` describes the fields.
    """

    name = "learned-clusters"
    features = "pairs"


class LearnedGibbs(LearnedGibbsRule):
    """Propose by block Gibbs in a restricted Boltzmann machine, and accept by the true weight.

    `LearnedGibbsRule` describes the fields.
    """

    name = "learned-gibbs"
    features = "linear"


class SelfLearning(NamedAlgorithm):
    """Liu, Qi, Meng and Fu (2017): fit a pairwise model, and propose with its cluster update.

    Args:
        reach: The fit couples pairs of sites that are up to this many links apart.
        flip: "all" proposes by Swendsen-Wang steps, and "one" by Wolff steps.
        steps: The cluster steps per proposal. The default is 1, or 16 on an opaque weight.
        samples: The number of states that are drawn for the fit.
        shared: Whether pairs of one class share a coupling.
    """

    name = "self-learning"
    reach: int = 1
    flip: Literal["all", "one"] = "all"
    steps: int | None = None
    samples: int | None = None
    shared: bool = True

    def moves(self, model: Model) -> list[UpdateRule]:
        return [LearnedClusters(**dict(self))]


class Rbm(NamedAlgorithm):
    """Huang and Wang (2017): propose with a restricted Boltzmann machine, fitted or from `path`.

    Args:
        hidden: The least number of hidden units in a fit. The default is the number of spins.
        steps: The block Gibbs steps per proposal. The default is 1, or 16 on an opaque weight.
        samples: The number of states that are drawn for the fit.
        shared: Whether the fit shares weights among the translations that keep the model.
        path: A .npz file with the `weights`, `visible_biases` and `hidden_biases` of your own
            machine, which is then used in place of a fit.
        vartype: The values of that machine's units: "spin" for ±1, or "binary" for 0 and 1.
    """

    name = "rbm"
    hidden: int | None = None
    steps: int | None = None
    samples: int | None = None
    shared: bool = True
    path: Path | None = None
    vartype: Literal["spin", "binary"] | None = None

    @model_validator(mode="after")
    def _check_read_or_fitted(self) -> Self:
        if (self.path is None) != (self.vartype is None):
            raise ValueError("path and vartype (spin or binary) go together; give both or neither")
        if self.path is not None and (self.hidden or self.samples):
            raise ValueError("hidden and samples are unused with a path")
        return self

    def moves(self, model: Model) -> list[UpdateRule]:
        values = self.model_dump(exclude={"path"})
        if self.path is not None:
            values.update(_read_arrays(self.path))
        return [LearnedGibbs(**values)]


def _read_arrays(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            return {name: archive[name] for name in ARRAYS}
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} should be a .npz file of {', '.join(ARRAYS)}: {error}") from None
