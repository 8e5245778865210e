"""A model family for a model that the user gives as a Python object."""

import dataclasses
import math
from typing import Any, Self

from pydantic import Field

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily
from bmexplore.model.hamiltonian import Hamiltonian
from bmexplore.model.model import Model


class ObjectModel(ModelFamily):
    """Wraps a Hamiltonian or a Model, so that the rest of bmexplore sees only families."""

    name = "given"
    source: Any = Field(exclude=True)  # a Hamiltonian or a Model

    def build(self, beta: float) -> Model:
        if isinstance(self.source, Hamiltonian):
            return self.source.model(beta)
        if not math.isclose(beta, self.source.beta):
            if self.source.log_weight is not None:
                raise InputError(
                    "this Model's log_weight is valid only at its own beta; leave T and beta out"
                )
            if self.source.estimators is not None:
                raise InputError(
                    "this Model's estimators are valid only at its own beta; leave T and beta out"
                )
        return dataclasses.replace(self.source, beta=beta)

    def critical_temperature(self) -> float | None:
        """Return the object's own temperature, so that the user need not repeat it."""
        if isinstance(self.source, Hamiltonian):
            return self.source.temperature
        return 1 / self.source.beta

    def smaller(self) -> Self:
        if isinstance(self.source, Hamiltonian):
            return self.model_copy(update={"source": self.source.piece()})
        return self
