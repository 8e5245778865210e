"""A step of held clusters in words and tables, from which a reader can write it anew."""

import itertools
from collections.abc import Iterator

import numpy as np

from bmexplore import Model
from bmexplore_plugins.held.cells import FIRST_CASE, FIRST_NODE, Kind, cases_of, solve, width_of
from bmexplore_plugins.held.move import HeldMove
from bmexplore_plugins.kernel_move import Array
from bmexplore_plugins.wording import MOST_KINDS_SHOWN, name_sites, numbered

_MOST_SITES_SHOWN = 24
_LEAST_PROBABILITY_SHOWN = 1e-9


def held_recipe(move: HeldMove, model: Model, contrary: float, exponent: float) -> Iterator[str]:
    """Yield the classes, the steps and the tables of the cells."""
    classes = move.structure.classes
    yield "  The sites fall into these classes, and no term holds two sites of one class:"
    for number in np.unique(classes):
        sites = np.flatnonzero(classes == number)
        listed = name_sites(sites, model, _MOST_SITES_SHOWN)
        yield f"    class {number}, {len(sites):,} sites: {listed}"
    yield "  A step frees each pair of classes once, in the order 01, 02, ..., 12, ..., as follows."
    yield from numbered(_steps(move, contrary))
    if move.packing.kinds:
        yield from _tables(move, model, exponent)


def _steps(move: HeldMove, contrary: float) -> Iterator[str]:
    yield (
        "Make one link of all the terms that have the same free sites. If they have only one, the "
        "link's other end is the ghost."
    )
    links = "each link"
    if move.packing.kinds:
        links = "each link that is in no cell"
        yield (
            "A cell consists of the links between free sites whose terms hold one held site. Use a "
            "fixed set of cells that share no link, to which no cell could be added; here they "
            f"take {move.packing.cells.is_taken.mean():.0%} of the links. On each, draw a graph "
            "from the tables below, and tie its groups."
        )
    yield f"Tie {links} with probability 1 − exp(−2β Σ J Π s) over its terms, if that is positive."
    yield (
        "Ties join sites into clusters, of which the ghost's never flips. Go through the free "
        "sites breadth first along the links. At the first site of each other cluster, decide "
        f"whether that cluster flips: with probability {contrary:.6g} take the opposite decision "
        "to the site from which this site was reached, and otherwise the same. A site that was "
        "reached from no other tosses a coin."
    )


def _tables(move: HeldMove, model: Model, exponent: float) -> Iterator[str]:
    yield (
        "  In the tables, [2 1 0] gives the number of terms with J Π s > 0 in each of a cell's "
        "sets of terms, and (01)(23)=0.4 means that with probability 0.4 position 0 is tied to 1, "
        "and 2 to 3. What is not listed ties nothing. A case is left out if a symmetry of the cell "
        "turns it into an earlier one. The probabilities are those with the least mean of "
        f"Σ (size − 1)^{exponent:.6g} over the groups, among all for which the flip of a group "
        "keeps the product of the cell's weight and the graph's probability."
    )
    cells, kinds = move.packing
    _, examples, counts = np.unique(cells.cells[:, FIRST_CASE], True, return_counts=True)
    for number in np.argsort(-counts, kind="stable")[:MOST_KINDS_SHOWN]:
        kind, cell = kinds[number], examples[number]
        turn = np.searchsorted(cells.starts[:, 0], cell, side="right") - 1
        nodes = cells.cells[cell, FIRST_NODE:][: width_of(kind)]
        sites = move.structure.nodes[move.structure.starts[turn, 0] + nodes - 1, 0]
        sets = [
            f"{each.n_terms} of |J| = {each.coupling:.6g} on {each.first}{each.second}"
            for each in kind
        ]
        yield (
            f"  {counts[number]:,} cells in a step, such as the sites {name_sites(sites, model)}, "
            f"with the sets of terms {', '.join(sets)}:"
        )
        yield from _case_lines(kind, *solve(kind, model.beta, exponent))
    if len(kinds) > MOST_KINDS_SHOWN:
        yield f"  Likewise on {len(kinds) - MOST_KINDS_SHOWN:,} more kinds of cell."


def _case_lines(kind: Kind, leaders: Array, probabilities: Array) -> Iterator[str]:
    symmetries = list(_symmetries(kind))
    for case, row in zip(cases_of(kind), probabilities, strict=True):
        if any(case[order].tolist() < case.tolist() for order in symmetries):
            continue
        # The first graph ties nothing.
        graphs = 1 + np.flatnonzero(row[1:] > _LEAST_PROBABILITY_SHOWN)
        entries = [f"{_groups(leaders[graph])}={row[graph]:.6g}" for graph in graphs]
        yield f"    [{' '.join(map(str, case))}]: {', '.join(entries) or 'nothing'}"


def _symmetries(kind: Kind) -> Iterator[list[int]]:
    """Yield the order of the bundles under each permutation of the positions that keeps them."""
    for new in itertools.permutations(range(width_of(kind))):
        moved = []
        for bundle in kind:
            first, second = sorted([new[bundle.first], new[bundle.second]])
            moved.append(bundle._replace(first=first, second=second))
        if set(moved) == set(kind):
            yield [kind.index(bundle) for bundle in moved]


def _groups(leaders: Array) -> str:
    groups = [np.flatnonzero(leaders == leader) for leader in np.unique(leaders)]
    return "".join(f"({''.join(map(str, group))})" for group in groups if len(group) > 1)
