"""The base class of model plugins."""

from abc import abstractmethod
from typing import Self

from pydantic import PositiveFloat, model_validator

from bmexplore.errors import InputError, cause_of
from bmexplore.model.model import Model
from bmexplore.parameters import Plugin


class ModelFamily(Plugin):
    """A named model with parameters. Subclasses add fields and `build`."""

    T: PositiveFloat | None = None
    beta: PositiveFloat | None = None

    @abstractmethod
    def build(self, beta: float) -> Model:
        """The model at this inverse temperature."""

    def critical_temperature(self) -> float | None:
        """The temperature to use when none is given."""
        return None

    def larger(self) -> Self | None:
        """The same model at twice the size, on which a search ranks its finalists."""
        return None

    def smaller(self) -> Self:
        """An instance with the same local structure that is small enough to enumerate."""
        return self

    def describe(self) -> str:
        """A line for the user before any work, such as what was read from a file."""
        return ""

    @model_validator(mode="after")
    def _one_temperature(self) -> Self:
        if self.T is not None and self.beta is not None:
            raise ValueError("give T or beta, not both")
        if self.T is None and self.beta is None and self.critical_temperature() is None:
            raise ValueError("T or beta is required: Tc is not known for these parameters")
        return self


def resolved_parameters(family: ModelFamily) -> dict[str, object]:
    """The family's own parameters, then both T and beta."""
    own = family.model_dump(mode="json", exclude={"T", "beta"}, exclude_none=True, fallback=str)
    return {**own, **_temperatures(family)}


def build_model(family: ModelFamily) -> Model:
    try:
        model = family.build(_temperatures(family)["beta"])
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"the model {family.name}: {cause_of(error)}") from error
    if not isinstance(model, Model):
        raise InputError(f"the model {family.name}: build gave {model!r:.80}, not a Model")
    return model


def _temperatures(family: ModelFamily) -> dict[str, float]:
    if family.beta is not None:
        return {"T": 1 / family.beta, "beta": family.beta}
    temperature = family.T or family.critical_temperature()
    assert temperature is not None
    return {"T": temperature, "beta": 1 / temperature}
