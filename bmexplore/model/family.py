"""The base class of model plugins."""

from abc import abstractmethod
from typing import Self

from pydantic import PositiveFloat, model_validator

from bmexplore.errors import InputError, cause_of
from bmexplore.model.model import Model
from bmexplore.parameters import Plugin


class ModelFamily(Plugin):
    """The base class of plugins that define a model with a name and parameters.

    A subclass sets `name` and defines `build`. Its annotated fields are its parameters, in addition
    to `T` and `beta`.

    Args:
        T: The temperature. It may be left out where `critical_temperature` knows one.
        beta: The inverse temperature, which may be given in place of `T`.
    """

    T: PositiveFloat | None = None
    beta: PositiveFloat | None = None

    @abstractmethod
    def build(self, beta: float) -> Model:
        """Build the model that the fields describe.

        Args:
            beta: The inverse temperature, however the user gave it.

        Returns:
            The model at that temperature.
        """

    def critical_temperature(self) -> float | None:
        """Return the temperature to use when the user gives none, or None if there is none."""
        return None

    def larger(self) -> Self | None:
        """Return the same model at twice the size, on which a search ranks its finalists.

        By default this returns None, and the search ranks them on the model itself.
        """
        return None

    def smaller(self) -> Self:
        """Return a version of the model that is small enough for `verify` to enumerate.

        That version should have the same local structure, and at most 20 spins. By default this
        returns the model itself.
        """
        return self

    def describe(self) -> str:
        """Return a line to show before any work begins, such as what was read from a file."""
        return ""

    @model_validator(mode="after")
    def _one_temperature(self) -> Self:
        if self.T is not None and self.beta is not None:
            raise ValueError("give T or beta, not both")
        if self.T is None and self.beta is None and self.critical_temperature() is None:
            raise ValueError("T or beta is required: Tc is not known for these parameters")
        return self


def resolved_parameters(family: ModelFamily) -> dict[str, object]:
    """Return the family's own parameters as plain values, followed by both T and beta."""
    own = family.model_dump(mode="json", exclude={"T", "beta"}, exclude_none=True, fallback=str)
    return {**own, **_temperature_and_beta(family)}


def build_model(family: ModelFamily) -> Model:
    """Return the family's model. Any fault in the plugin's code becomes an InputError."""
    try:
        model = family.build(_temperature_and_beta(family)["beta"])
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"the model {family.name}: {cause_of(error)}") from error
    if not isinstance(model, Model):
        raise InputError(f"the model {family.name}: build gave {model!r:.80}, not a Model")
    return model


def _temperature_and_beta(family: ModelFamily) -> dict[str, float]:
    if family.beta is not None:
        return {"T": 1 / family.beta, "beta": family.beta}
    temperature = family.critical_temperature() if family.T is None else family.T
    assert temperature is not None
    return {"T": temperature, "beta": 1 / temperature}
