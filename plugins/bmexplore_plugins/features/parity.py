"""The feature set `parity`, which gives the algorithms of Swendsen-Wang and of Niedermayer."""

import math
from collections.abc import Iterator

from bmexplore import Feature, FeatureSet, Member, Model


class Parity(FeatureSet):
    """F is the product of a term's spins, as in Eq. (3) of Wang (2017).

    There is one member for each of the model's named terms. Its cells are the terms themselves.
    """

    name = "parity"

    def members(self, model: Model) -> Iterator[Member]:
        for term_name, terms in model.terms.items():
            feature = Feature(cells=terms.sites, value=math.prod)
            yield Member(term_name, [feature], description=f"each {term_name}")
