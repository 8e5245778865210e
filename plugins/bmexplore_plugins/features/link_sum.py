"""The feature set `link-sum`, which breaks a four-spin term up into links."""

from collections.abc import Iterator
from functools import partial

from bmexplore import Cell, Feature, FeatureSet, Member, Model
from bmexplore_plugins.features.subsets import Subset, are_two_opposite_links, subset_classes


def link_sum(links: Subset, cell: Cell) -> float:
    """Return the sum of two links' products, or their difference if their four-spin term is < 0."""
    first, second = links
    four_spin_sign = cell.sign(*first, *second)
    return cell.product(*first) + four_spin_sign * cell.product(*second)


class LinkSum(FeatureSet):
    """F is the sum of two disjoint links of a cell, passed down: Eqs. (7)-(9) of Wang (2017).

    There is one member for each class of such pairs of links. Its variants are the pairs of the
    class, such as the horizontal and the vertical pair, and each cell draws one of them per step.
    """

    name = "link-sum"

    def members(self, model: Model) -> Iterator[Member]:
        for subset_class in subset_classes(model):
            if not are_two_opposite_links(subset_class.subsets[0]):
                continue
            cells = model.cells[subset_class.cell_name]
            variants = [Feature(cells, partial(link_sum, links)) for links in subset_class.subsets]
            yield Member(
                subset_class.name,
                variants,
                description=f"the sum of {subset_class.description}",
                passes_down=True,
                bias=0.0,
                draw="cell",
            )
