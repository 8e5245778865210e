"""The feature set `conjunction`, which freezes several links of a cell at once."""

from collections.abc import Iterator
from functools import partial

from bmexplore import Cell, Feature, FeatureSet, Member, Model
from bmexplore_plugins.features.subsets import Subset, connected_groups, subset_classes


def all_satisfied(links: Subset, cell: Cell) -> bool:
    """Return whether each of the links has the lower of its two energies."""
    return all(cell.satisfied(*link) for link in links)


class Conjunction(FeatureSet):
    """F is 1 if every link of a subset of a cell is satisfied; those links are frozen.

    There is one member for each class of subsets that the cell's symmetries map onto each other.
    Its variants are the subsets of the class.
    """

    name = "conjunction"

    def members(self, model: Model) -> Iterator[Member]:
        for subset_class in subset_classes(model):
            cells = model.cells[subset_class.cell_name]
            variants = []
            for links in subset_class.subsets:
                groups = [sorted(group) for group in connected_groups(links)]
                variants.append(Feature(cells, partial(all_satisfied, links), groups))
            quantifier = "both" if len(subset_class.subsets[0]) == 2 else "all"
            description = f"{subset_class.description} if {quantifier} are satisfied"
            yield Member(subset_class.name, variants, description)
