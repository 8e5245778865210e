"""The built-in update rules."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bmexplore import MachineRule, Model, Move, Search, UpdateRule, local_sweep


def flips_are_free(values: Mapping[str, Any], _: Model | None = None) -> bool:
    """Whether clusters are flipped without a heat bath."""
    return values["closure"] == "accept" or (values["bonds"] == 1 and values["ghost"])


def is_polynomial(_: Mapping[str, Any], model: Model) -> bool:
    return model.log_weight is None


class MultiCluster(MachineRule):
    """Draw all of a machine's hidden units, then decide every cluster."""

    name = "multi-cluster"
    # At 1, either would make some chains periodic.
    antithetic: Annotated[
        float,
        Field(ge=0, le=0.98),
        Search(0, 0.98, exact=(0.0, 0.98), when=is_polynomial, alone=True),
    ] = 0.0
    contrary: Annotated[
        float, Field(ge=0.5, le=0.98), Search(0.5, 0.98, exact=(0.5, 0.98), when=flips_are_free)
    ] = 0.5

    @model_validator(mode="after")
    def _contrary_is_used(self) -> Self:
        if self.contrary != 0.5 and not flips_are_free(dict(self)):
            raise ValueError("contrary is unused when a heat bath decides the clusters")
        return self

    def build(self, model: Model) -> Move:
        return self.flip_all(model, self.antithetic, self.contrary)

    def describe(self, model: Model) -> str:
        text = super().describe(model)
        if self.antithetic:
            text += f", all antithetically (a = {self.antithetic:.3g})"
        if self.contrary > 0.5:
            return f"{text}, and flip all clusters with contrary flips (q = {self.contrary:.3g})"
        return f"{text}, and update all clusters"


class SingleCluster(MachineRule):
    """Grow one of a machine's clusters from a random site and flip it (Wolff, 1989)."""

    name = "single-cluster"

    def build(self, model: Model) -> Move:
        return self.flip_one(model)

    def describe(self, model: Model) -> str:
        return (
            f"{super().describe(model)}, growing and flipping one cluster at a time, "
            "a set number that comes to about half a sweep"
        )


class Local(UpdateRule):
    """Update every site in turn."""

    name = "local"
    companion = opaque = True
    method: Annotated[Literal["metropolis", "gibbs"], Search()] = "metropolis"

    def build(self, model: Model) -> Move:
        return local_sweep(model, heat_bath=self.method == "gibbs")

    def describe(self, model: Model) -> str:
        return f"make one {self.method.capitalize()} sweep"
