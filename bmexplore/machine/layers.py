"""A layer: one hidden unit on each placement of a feature, as in Eq. (10) of Wang (2017)."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from bmexplore.errors import NotApplicable, blaming, unknown
from bmexplore.machine.features import CellGraphs, Draw, Feature, FeatureSet, Member, has_graphs
from bmexplore.model.model import MAX_STRENGTH, Model
from bmexplore.parameters import Parameters, Search

Bias = Annotated[float, Field(allow_inf_nan=True)]
#: Of the cost of a cell graph. Above 1, two small groups are cheaper than one that is larger.
EXPONENT = 2.0


class Layer(Parameters):
    """Units with P(h=1|s) = σ(W·F + b).

    W is solved so that the layer takes `share` (default 1) of what earlier layers have left of
    `term` (default: the highest-order term that it reaches), or is given as `weight`. `weight` and
    `bias` may hold one value per unit. `bias` and `draw` default to the member's.

    Cell graphs take `share` of every term in their cells. A graph costs Σ (size − 1)^`exponent`
    over its groups.
    """

    features: FeatureSet
    member: str | None = None
    term: str | None = None
    share: Annotated[float | None, Search(0.0, 1.25, exact=(1.0,))] = None
    weight: float | tuple[float, ...] | None = None
    bias: Annotated[Bias | tuple[float, ...] | None, Search(-3.0, 3.0, exact=(None,))] = None
    draw: Draw | None = None
    exponent: Annotated[float | None, Field(gt=0, le=8), Search(0.5, 4.0, exact=(EXPONENT,))] = None

    @field_validator("share", "weight", "bias")
    @classmethod
    def _within_reach(cls, value: Any) -> Any:
        for each in value if isinstance(value, tuple) else [value or 0]:
            if not (abs(each) <= MAX_STRENGTH or math.isinf(each)):
                raise ValueError(f"should be a number of size at most {MAX_STRENGTH:g}")
        return value

    @model_validator(mode="after")
    def _share_or_weight(self) -> Self:
        if self.weight is not None and (self.share is not None or self.term is not None):
            raise ValueError("give weight, or share and term, not both")
        return self

    @field_serializer("features")
    def _by_name(self, features: FeatureSet) -> str:
        return features.name


def members_of(features: FeatureSet, model: Model) -> list[Member]:
    with blaming(f"the feature set {features.name}"):
        members = list(features.members(model))
        for member in members:
            if not isinstance(member, Member) or not isinstance(member.name, str):
                raise TypeError(f"members must give Members with names, not {member!r:.80}")
            variants = member.variants if isinstance(member.variants, list | tuple) else ()
            if not variants or not any(
                all(isinstance(each, kind) for each in variants) for kind in (Feature, CellGraphs)
            ):
                raise TypeError(f"the member {member.name} must have a list of Features")
        if len({member.name for member in members}) < len(members):
            raise ValueError("two members have the same name")
    return members


def find_member(layer: Layer, model: Model) -> Member:
    members = {member.name: member for member in members_of(layer.features, model)}
    name = layer.features.name
    if not members:
        raise NotApplicable(f"the feature set {name!r} has no member on this model")
    if layer.member is None and len(members) > 1:
        raise NotApplicable(f"a layer of {name!r} must name its member: {', '.join(members)}")
    if layer.member is not None and layer.member not in members:
        raise NotApplicable(unknown(f"member of {name!r} on this model", layer.member, members))
    member = members[layer.member or next(iter(members))]
    for key in unused_keys(member):
        if getattr(layer, key) is not None:
            raise NotApplicable(f"{key} is unused by the feature {name} {member.name}")
    return member


def unused_keys(member: Member) -> tuple[str, ...]:
    """Of a layer."""
    return ("term", "weight", "bias", "draw") if has_graphs(member) else ("exponent",)


def describe_layer(layer: Layer, model: Model) -> str:
    member = find_member(layer, model)
    bias = member.bias if layer.bias is None else layer.bias
    subject = member.description or f"the feature {layer.features.name} {member.name}"
    if layer.weight is None:
        share = 1 if layer.share is None else layer.share
        details = [f"share {share:.3g}" + (f" of the {layer.term} term" if layer.term else "")]
    else:
        details = [f"W {_number(layer.weight)}"]
    cost = f"least Σ (group size − 1)^{layer.exponent or EXPONENT:.3g}"
    details.append(cost if has_graphs(member) else f"b {_number(bias)}")
    if len(member.variants) > 1:
        details.append(
            {
                "all": f"all {len(member.variants)} variants",
                "cell": "a random variant per cell",
                "lattice": "a random variant per step",
            }[layer.draw or member.draw]
        )
    action = "pass down" if member.passes_down else "freeze"
    return f"hidden units that {action} {subject} ({', '.join(details)})"


def _number(value: float | tuple[float, ...]) -> str:
    return "per unit" if isinstance(value, tuple) else f"= {value:.3g}"
