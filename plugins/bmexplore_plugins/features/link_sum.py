from collections.abc import Iterator
from functools import partial

from bmexplore import Cell, Feature, FeatureSet, Member, Model
from bmexplore_plugins.features.subsets import Subset, connected_groups, named_classes


def link_sum(links: Subset, cell: Cell) -> float:
    """The sum of two links' products; their difference if the four-spin coupling is negative."""
    first, second = links
    return cell.product(*first) + cell.sign(*first, *second) * cell.product(*second)


class LinkSum(FeatureSet):
    """F is the sum of two disjoint links of a cell, passed down: Eqs. (7)-(9) of Wang (2017)."""

    name = "link-sum"

    def members(self, model: Model) -> Iterator[Member]:
        for cell, name, words, subsets in named_classes(model):
            if len(subsets[0]) == len(connected_groups(subsets[0])) == 2:
                variants = [Feature(model.cells[cell], partial(link_sum, s)) for s in subsets]
                yield Member(
                    name, variants, f"the sum of {words}", passes_down=True, bias=0.0, draw="cell"
                )
