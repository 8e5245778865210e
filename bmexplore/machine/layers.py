"""A layer: one hidden unit on each placement of a feature, as in Eq. (10) of Wang (2017)."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from bmexplore.errors import NotApplicable, blaming, unknown
from bmexplore.machine.embedding import as_spins
from bmexplore.machine.features import CellGraphs, Draw, Feature, FeatureSet, Member, has_graphs
from bmexplore.model.model import MAX_STRENGTH, Model
from bmexplore.parameters import Parameters, Search

#: A bias may be infinite. For example, b = −∞ gives the bonds of Swendsen and Wang.
Bias = Annotated[float, Field(allow_inf_nan=True)]
#: The default exponent in the cost of a cell graph. With an exponent above 1, two small groups
#: are cheaper than one larger group with as many ties.
DEFAULT_EXPONENT = 2.0


class Layer(Parameters):
    """A layer of a Boltzmann machine, which has one hidden unit on each cell of a feature F.

    A unit is active with the probability σ(W·F + b). You usually give a `share` instead of the
    weight W. bmexplore then solves for the W at which the layer accounts for that fraction of one
    of the model's terms. A layer that is set by its share also works at other sizes and
    temperatures. Give all the arguments by keyword.

    Args:
        features: The feature set, as an instance.
        member: The name of one of its members. It may be left out if there is only one.
        term: The name of the term of which the layer takes a share. The default is the term of
            the highest order to which the feature's hidden units can contribute.
        share: The fraction of `term` that the layer takes. If earlier layers took some of the
            term, this is a fraction of what they left. The default is 1. Cell graphs take this
            fraction of every term in their cells.
        weight: W itself, in place of `share` and `term`. It is one number, or one for each unit.
        bias: The bias b, as one number or one for each unit. The default is the member's bias.
        draw: Which variants a step uses: "all" of them, a random one for each "cell", or a random
            one for the whole "lattice". The default is the member's choice.
        exponent: For cell graphs only. A graph costs Σ (size − 1)^exponent over its groups, and
            the cheapest graphs are preferred. The default is 2.
    """

    features: FeatureSet
    member: str | None = None
    term: str | None = None
    share: Annotated[float | None, Search(0.0, 1.25, exact=(1.0,))] = None
    weight: float | tuple[float, ...] | None = None
    bias: Annotated[Bias | tuple[float, ...] | None, Search(-3.0, 3.0, exact=(None,))] = None
    draw: Draw | None = None
    exponent: Annotated[
        float | None, Field(gt=0, le=8), Search(0.5, 4.0, exact=(DEFAULT_EXPONENT,))
    ] = None

    @field_validator("share", "weight", "bias")
    @classmethod
    def _check_size(cls, value: Any) -> Any:
        if value is None:
            return value
        numbers = value if isinstance(value, tuple) else (value,)
        for number in numbers:
            if math.isnan(number) or MAX_STRENGTH < abs(number) < math.inf:
                raise ValueError(f"should be a number of size at most {MAX_STRENGTH:g}")
        return value

    @model_validator(mode="after")
    def _check_share_or_weight(self) -> Self:
        if self.weight is not None and (self.share is not None or self.term is not None):
            raise ValueError("give weight, or share and term, not both")
        return self

    @field_serializer("features")
    def _write_features_by_name(self, features: FeatureSet) -> str:
        return features.name


def share_of(layer: Layer) -> float:
    """Return the layer's share, or the default share of 1."""
    return 1.0 if layer.share is None else layer.share


def exponent_of(layer: Layer) -> float:
    """Return the exponent in the cost of the layer's cell graphs, or the default."""
    return DEFAULT_EXPONENT if layer.exponent is None else layer.exponent


def bias_of(layer: Layer, member: Member) -> float | tuple[float, ...]:
    """Return the layer's bias, or its member's if the layer gives none."""
    return member.bias if layer.bias is None else layer.bias


def draw_of(layer: Layer, member: Member) -> Draw:
    """Return how the layer draws variants, or how its member does if the layer does not say."""
    return member.draw if layer.draw is None else layer.draw


def feature_label(layer: Layer, member: Member) -> str:
    """Return the words by which messages name the layer's feature."""
    return f"the feature {layer.features.name} {member.name}"


def members_of(features: FeatureSet, model: Model, up_to: str | None = None) -> list[Member]:
    """Return a feature set's members on a model. Raise FaultyPlugin if they are malformed.

    The list ends at the member named `up_to`, since those after it may take long to make.
    """
    members: dict[str, Member] = {}
    model = as_spins(model)
    with blaming(f"the feature set {features.name}"):
        for member in features.members(model):
            _check_member(member)
            if member.name in members:
                raise ValueError("two members have the same name")
            members[member.name] = member
            if member.name == up_to:
                break
    return list(members.values())


def _check_member(member: object) -> None:
    if not isinstance(member, Member) or not isinstance(member.name, str):
        raise TypeError(f"members must give Members with names, not {member!r:.80}")
    variants = member.variants if isinstance(member.variants, list | tuple) else ()
    all_features = all(isinstance(variant, Feature) for variant in variants)
    all_graphs = all(isinstance(variant, CellGraphs) for variant in variants)
    if not variants or not (all_features or all_graphs):
        raise TypeError(f"the member {member.name} must have a list of Features")


def find_member(layer: Layer, model: Model) -> Member:
    """Return the member that a layer selects on a model.

    Raise NotApplicable if there is no such member, or if the layer sets a key that it ignores.
    """
    members = {member.name: member for member in members_of(layer.features, model, layer.member)}
    set_name = layer.features.name
    if not members:
        raise NotApplicable(f"the feature set {set_name!r} has no member on this model")

    if layer.member in members:
        member = members[layer.member]
    elif layer.member is not None:
        raise NotApplicable(unknown(f"member of {set_name!r} on this model", layer.member, members))
    elif len(members) > 1:
        raise NotApplicable(f"a layer of {set_name!r} must name its member: {', '.join(members)}")
    else:
        (member,) = members.values()

    for key in unused_keys(member):
        if getattr(layer, key) is not None:
            raise NotApplicable(
                f"{key} is unused by {feature_label(layer, member)}; leave it out of the layer"
            )
    return member


def unused_keys(member: Member) -> tuple[str, ...]:
    """Return the fields of a `Layer` that have no meaning for this member."""
    if has_graphs(member):
        return ("term", "weight", "bias", "draw")
    return ("exponent",)


def describe_layer(layer: Layer, model: Model) -> str:
    """Return a phrase such as "hidden units that freeze each link (share 1, b = -inf)"."""
    member = find_member(layer, model)

    details = []
    if layer.weight is not None:
        details.append(_describe_parameter("W", layer.weight))
    elif layer.term:
        details.append(f"share {share_of(layer):.3g} of the {layer.term} term")
    else:
        details.append(f"share {share_of(layer):.3g}")

    if has_graphs(member):
        details.append(f"exponent {exponent_of(layer):.3g}")
    else:
        details.append(_describe_parameter("b", bias_of(layer, member)))

    if len(member.variants) > 1:
        words_for_draw = {
            "all": f"all {len(member.variants)} variants",
            "cell": "a random variant per cell",
            "lattice": "a random variant per step",
        }
        details.append(words_for_draw[draw_of(layer, member)])

    action = "pass down" if member.passes_down else "freeze"
    subject = member.description or feature_label(layer, member)
    return f"hidden units that {action} {subject} ({', '.join(details)})"


def _describe_parameter(symbol: str, value: float | tuple[float, ...]) -> str:
    if isinstance(value, tuple):
        return f"{symbol} per unit"
    return f"{symbol} = {value:.3g}"
