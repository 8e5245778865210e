from collections.abc import Iterator
from functools import partial

from bmexplore import Cell, Feature, FeatureSet, Member, Model
from bmexplore_plugins.features.subsets import Subset, connected_groups, named_classes


def all_satisfied(links: Subset, cell: Cell) -> float:
    return all(cell.satisfied(*link) for link in links)


class Conjunction(FeatureSet):
    """F is 1 if every link of a subset of a cell is satisfied; those links are frozen."""

    name = "conjunction"

    def members(self, model: Model) -> Iterator[Member]:
        for cell, name, words, subsets in named_classes(model):
            variants = [
                Feature(
                    model.cells[cell],
                    partial(all_satisfied, links),
                    groups=[sorted(group) for group in connected_groups(links)],
                )
                for links in subsets
            ]
            yield Member(
                name,
                variants,
                f"{words} if {'both' if len(subsets[0]) == 2 else 'all'} are satisfied",
            )
