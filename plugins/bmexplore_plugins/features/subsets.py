"""Subsets of a cell's links, sorted into symmetry classes."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache

from bmexplore import Model

Link = tuple[int, ...]
Subset = tuple[Link, ...]
#: A cell with more links than this has too many subsets to try.
MAX_LINKS = 8


def link_classes(model: Model, cell: str) -> list[list[Subset]]:
    """The subsets of two or more links, in classes that the cell's symmetries map together."""
    links = tuple((link, name) for link, name in model.terms_in(cell).items() if len(link) == 2)
    return _classes(links, model.cells[cell].shape[1]) if len(links) <= MAX_LINKS else []


@cache
def _classes(links: tuple[tuple[Link, str], ...], width: int) -> list[list[Subset]]:
    names = dict(links)
    symmetries = [
        order
        for order in itertools.permutations(range(width))
        if all(names.get(_moved([link], order)[0]) == name for link, name in links)
    ]
    classes = {
        tuple(sorted({_moved(subset, order) for order in symmetries}))
        for size in range(2, len(links) + 1)
        for subset in itertools.combinations(names, size)
    }
    return [list(each) for each in sorted(classes, key=lambda each: (len(each[0]), each))]


def _moved(links: Iterable[Link], order: tuple[int, ...]) -> Subset:
    return tuple(sorted(tuple(sorted(order[end] for end in link)) for link in links))


def connected_groups(links: Subset) -> list[set[int]]:
    groups: list[set[int]] = []
    for link in links:
        touched = [group for group in groups if group & set(link)]
        groups = [group for group in groups if group not in touched] + [set(link).union(*touched)]
    return groups


def named_classes(model: Model) -> Iterator[tuple[str, str, str, list[Subset]]]:
    """For each class in each kind of cell: the cell, a name, some words, and its subsets."""
    for cell in model.cells:
        terms = model.terms_in(cell)
        for subsets in link_classes(model, cell):
            links = subsets[0]
            code = "+".join(f"{a}{b}" for a, b in links)
            kinds = " and ".join(sorted({f"{terms[link]}s" for link in links}))
            if len(links) == 2:
                words = f"two {'opposite' if len(connected_groups(links)) == 2 else 'adjacent'}"
            else:
                words = f"{len(links)}"
            yield cell, f"{cell}:{code}", f"{words} {kinds} of a {cell}", subsets
