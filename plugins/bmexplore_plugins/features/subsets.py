"""Subsets of a cell's links, sorted into classes that the cell's symmetries map onto each other."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from bmexplore import Model

#: The two positions in a cell that a two-spin term joins.
Link = tuple[int, ...]
Subset = tuple[Link, ...]
#: A cell with more links than this has too many subsets to try.
MAX_LINKS = 8


@dataclass(frozen=True)
class SubsetClass:
    """Subsets of a cell's links that are images of each other.

    Attributes:
        cell_name: The name of the model's table of cells, such as "plaquette".
        name: A name made from the first subset, such as "plaquette:01+23".
        description: The class in words, such as "two opposite links of a plaquette".
        subsets: The subsets, each of which becomes a variant of a feature.
    """

    cell_name: str
    name: str
    description: str
    subsets: tuple[Subset, ...]


def links_in(model: Model, cell_name: str) -> list[Link]:
    """Return the links inside the cells of this name."""
    return [positions for positions in model.terms_in(cell_name) if len(positions) == 2]


def subset_classes(model: Model) -> Iterator[SubsetClass]:
    """Yield the classes of subsets of two or more links, for each of the model's named cells."""
    for cell_name, cells in model.cells.items():
        term_names = model.terms_in(cell_name)
        named_links = tuple((link, term_names[link]) for link in links_in(model, cell_name))
        if len(named_links) > MAX_LINKS:
            continue
        for subsets in _classes(named_links, width=cells.shape[1]):
            example = subsets[0]
            code = "+".join(f"{first}{second}" for first, second in example)
            plurals = sorted({f"{term_names[link]}s" for link in example})
            description = f"{_count_in_words(example)} {' and '.join(plurals)} of a {cell_name}"
            yield SubsetClass(cell_name, f"{cell_name}:{code}", description, subsets)


def connected_groups(links: Subset) -> list[set[int]]:
    """Return the sets of positions that the links connect."""
    groups: list[set[int]] = []
    for link in links:
        merged = set(link)
        untouched = []
        for group in groups:
            if group.isdisjoint(link):
                untouched.append(group)
            else:
                merged |= group
        groups = [*untouched, merged]
    return groups


def are_two_opposite_links(links: Subset) -> bool:
    """Return whether these are exactly two links, with no site in common."""
    return len(links) == 2 and set(links[0]).isdisjoint(links[1])


def _count_in_words(links: Subset) -> str:
    if are_two_opposite_links(links):
        return "two opposite"
    if len(links) == 2:
        return "two adjacent"
    return str(len(links))


@cache
def _classes(named_links: tuple[tuple[Link, str], ...], width: int) -> list[tuple[Subset, ...]]:
    """Return the classes of subsets, from those with the fewest links to those with the most."""
    term_names = dict(named_links)
    # A symmetry is a permutation of the positions that takes each link to one of the same term.
    symmetries = []
    for permutation in itertools.permutations(range(width)):
        if all(term_names.get(_moved(link, permutation)) == name for link, name in named_links):
            symmetries.append(permutation)

    classes = []
    for size in range(2, len(term_names) + 1):
        classes_of_size = set()
        for subset in itertools.combinations(term_names, size):
            images = {_moved_subset(subset, permutation) for permutation in symmetries}
            classes_of_size.add(tuple(sorted(images)))
        classes.extend(sorted(classes_of_size))
    return classes


def _moved(link: Link, permutation: tuple[int, ...]) -> Link:
    return tuple(sorted(permutation[position] for position in link))


def _moved_subset(links: Iterable[Link], permutation: tuple[int, ...]) -> Subset:
    return tuple(sorted(_moved(link, permutation) for link in links))
