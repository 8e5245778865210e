"""The feature set `cell-energy`, which gives the update of Kandel, Ben-Av and Domany (1990)."""

from collections.abc import Iterator, Sequence
from functools import partial

from bmexplore import Cell, Feature, FeatureSet, Member, Model
from bmexplore_plugins.features.subsets import Link, links_in

#: A packing is a set of cells that share no link. A dense graph has many packings, and each would
#: be compiled on its own, so only the first ones, which are the fullest, are used.
MAX_PACKINGS = 8


def energy(links: Sequence[Link], cell: Cell) -> float:
    """Return Σ J s s over the cell's links, as in Eq. (B1) of Wang (2017)."""
    return sum(cell.coupling(*link) * cell.product(*link) for link in links)


def choices_of_groups(links: Sequence[Link], cell: Cell) -> list[Sequence[Sequence[int]]]:
    """Return equally likely ways to tie a cell so that no flip changes its energy.

    On a frustrated triangle or square whose couplings have one magnitude, these are the finest
    such ties. Any other cell is tied as a whole.
    """
    tie_everything: list[Sequence[Sequence[int]]] = [[range(len(cell))]]
    magnitudes = {abs(cell.coupling(*link)) for link in links}
    if len(magnitudes) != 1 or len(links) != len(cell):
        return tie_everything

    # A frustrated cell has an odd one out: its only broken link, or its only satisfied link.
    satisfied = [link for link in links if cell.satisfied(*link)]
    broken = [link for link in links if link not in satisfied]
    minority, majority = sorted([satisfied, broken], key=len)
    if len(minority) != 1:
        return tie_everything

    if len(cell) == 3:
        # Tie either one of the other two links.
        return [[link] for link in majority]
    if len(cell) == 4:
        # Tie the two links that touch the odd one out, each link on its own. On a square, those
        # two links have no site in common.
        (odd_one_out,) = minority
        touching = [link for link in majority if not set(link).isdisjoint(odd_one_out)]
        if set(touching[0]).isdisjoint(touching[-1]):
            return [touching]
    return tie_everything


class CellEnergy(FeatureSet):
    """F is a cell's own energy, on cells that share no link: Appendix B of Wang (2017).

    There is one member for each of the model's named cells. Its variants are the packings, such as
    the black and the white squares of a checkerboard, and each step draws one of them.
    """

    name = "cell-energy"

    def members(self, model: Model) -> Iterator[Member]:
        for cell_name in model.cells:
            links = links_in(model, cell_name)
            if not links:
                continue
            variants = [
                Feature(cells, partial(energy, links), partial(choices_of_groups, links))
                for cells in model.packings(cell_name)[:MAX_PACKINGS]
            ]
            description = f"the energy of a {cell_name}'s links"
            yield Member(cell_name, variants, description, draw="lattice")
