"""The built-in update rules."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bmexplore import MachineRule, Model, Move, Search, UpdateRule, local_sweep

#: The largest `antithetic` and `contrary`. At 1, either would make some chains periodic.
MAX_PROBABILITY = 0.98


def flips_are_free(values: Mapping[str, Any], model: Model | None = None) -> bool:
    """Return whether a machine rule with these values flips its clusters without a heat bath."""
    bonds_take_everything = values["bonds"] == 1 and values["ghost"]
    return bonds_take_everything or values["closure"] == "accept"


def is_polynomial(values: Mapping[str, Any], model: Model) -> bool:
    """Return whether the model has no opaque weight."""
    return model.log_weight is None


class MultiCluster(MachineRule):
    """Draw all of a machine's hidden units, then decide every cluster.

    The rule also takes the fields of a `MachineRule`: `layers`, `bonds`, `ghost` and `closure`.
    With all its defaults, it is the update of Swendsen and Wang.

    Args:
        antithetic: The probability that a hidden unit mirrors its last outcome, in place of a fresh
            draw. It has no effect if another move runs between the steps of this rule.
        contrary: The probability that a cluster takes the opposite decision, to flip or not, to the
            site before its first site. At ½, the decisions are independent.
    """

    name = "multi-cluster"
    honours_forbidden_states = True
    handles_many_values = True
    antithetic: Annotated[
        float,
        Field(ge=0, le=MAX_PROBABILITY),
        Search(0, MAX_PROBABILITY, exact=(0.0, MAX_PROBABILITY), when=is_polynomial, alone=True),
    ] = 0.0
    contrary: Annotated[
        float,
        Field(ge=0.5, le=MAX_PROBABILITY),
        Search(0.5, MAX_PROBABILITY, exact=(0.5, MAX_PROBABILITY), when=flips_are_free),
    ] = 0.5

    @model_validator(mode="after")
    def _check_contrary_is_used(self) -> Self:
        if self.contrary != 0.5 and not flips_are_free(dict(self)):
            raise ValueError("contrary is unused when a heat bath decides the clusters")
        return self

    def build(self, model: Model) -> Move:
        return self.flip_all(model, self.antithetic, self.contrary)

    def describe(self, model: Model) -> str:
        text = super().describe(model)
        if self.antithetic > 0:
            text += f", all antithetically (a = {self.antithetic:.3g})"
        if self.contrary > 0.5:
            return f"{text}, and flip all clusters with contrary flips (c = {self.contrary:.3g})"
        return f"{text}, and update all clusters"


class SingleCluster(MachineRule):
    """Grow one of a machine's clusters from a random site and flip it (Wolff, 1989).

    The rule also takes the fields of a `MachineRule`: `layers`, `bonds`, `ghost` and `closure`.

    Args:
        reflections: For sites with many values. With "in-turn", successive clusters take the
            model's reflections in turn. By default each seed draws one that changes its value.
    """

    name = "single-cluster"
    honours_forbidden_states = True
    handles_many_values = True
    reflections: Annotated[
        Literal["in-turn"] | None,
        Search(exact=(None, "in-turn"), when=lambda values, model: model.n_values > 2),
    ] = None

    def build(self, model: Model) -> Move:
        if self.reflections == "in-turn":
            return self.flip_one(model, in_turn=True)
        return self.flip_one(model)  # A subclass's own `flip_one` may take nothing but the model.

    def describe(self, model: Model) -> str:
        if self.reflections == "in-turn":
            return f"{super().describe(model)}, growing one cluster for each reflection in turn"
        return (
            f"{super().describe(model)}, growing and flipping one cluster at a time (a step has a "
            "fixed number of clusters, about half a sweep in all)"
        )


class Local(UpdateRule):
    """Update every site in turn.

    Args:
        method: "metropolis", or "gibbs" for a heat bath.
    """

    name = "local"
    companion = True
    opaque = True
    honours_forbidden_states = True
    handles_many_values = True
    method: Annotated[Literal["metropolis", "gibbs"], Search()] = "metropolis"

    def build(self, model: Model) -> Move:
        return local_sweep(model, heat_bath=self.method == "gibbs")

    def describe(self, model: Model) -> str:
        return f"make one {self.method.capitalize()} sweep"

    def describe_details(self, model: Model) -> list[str]:
        if self.method == "gibbs":
            update = "Draw each site's value with probabilities in proportion to exp(−βH)."
        elif model.n_values == 2:
            update = "Flip each site with probability min(1, exp(−βΔH)), or ½ if ΔH = 0."
        else:
            update = (
                "Propose one of its other values to each site at random, and take that with "
                "probability min(1, exp(−βΔH))."
            )
        return [f"  Visit the sites in a fixed order, as on a checkerboard. {update}"]
