import math
from collections.abc import Iterator

from bmexplore import Feature, FeatureSet, Member, Model


class Parity(FeatureSet):
    """F is the product of a term's spins, as in Eq. (3) of Wang (2017)."""

    name = "parity"

    def members(self, model: Model) -> Iterator[Member]:
        for name, terms in model.terms.items():
            yield Member(name, [Feature(terms.sites, math.prod)], f"each {name}")
