from collections.abc import Iterator, Sequence
from functools import partial

from bmexplore import Cell, Feature, FeatureSet, Member, Model

Link = tuple[int, ...]
#: A dense graph has many, each of which would be compiled. The first are the fullest.
MAX_PACKINGS = 8


def energy(links: Sequence[Link], cell: Cell) -> float:
    """Eq. (B1) of Wang (2017): Σ J s s over the cell's links."""
    return sum(cell.coupling(*link) * cell.product(*link) for link in links)


def groups(links: Sequence[Link], cell: Cell) -> list[Sequence[Sequence[int]]]:
    """The finest ties that keep the energy of an evenly frustrated square or triangle."""
    satisfied = [link for link in links if cell.satisfied(*link)]
    broken = [link for link in links if link not in satisfied]
    even = len({abs(cell.coupling(*link)) for link in links}) == 1
    if even and len(cell) == len(links) == 3 and {len(satisfied), len(broken)} == {1, 2}:
        # One link differs from the other two. Tie either of those two.
        return [[link] for link in max(satisfied, broken, key=len)]
    if even and len(cell) == len(links) == 4 and {len(satisfied), len(broken)} == {1, 3}:
        # One link differs from the other three. Tie the two that touch it, each on its own.
        (odd,) = min(satisfied, broken, key=len)
        touching = [link for link in links if len({*link} & {*odd}) == 1]
        if len({*touching[0], *touching[-1]}) == 4:
            return [touching]
    return [[range(len(cell))]]


class CellEnergy(FeatureSet):
    """F is a cell's own energy, on cells that share no link: Appendix B of Wang (2017)."""

    name = "cell-energy"

    def members(self, model: Model) -> Iterator[Member]:
        for name in model.cells:
            links = [link for link in model.terms_in(name) if len(link) == 2]
            variants = [
                Feature(cells, partial(energy, links), partial(groups, links))
                for cells in model.packings(name)[:MAX_PACKINGS]
            ]
            if links:
                yield Member(name, variants, f"the energy of a {name}'s links", draw="lattice")
