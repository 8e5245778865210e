"""Cell graphs on the links that are left when only two colour classes are free.

A *cell* consists of the links whose terms hold one held site, such as the hexagon around a site of
the Baxter-Wu model. Only cells that share no link are used, and the other links get bonds. A
link's coupling depends on the held spins, so a cell has a table of graphs for each *case*: each way
in which its terms can be satisfied. A gauge does not change the cases, so it needs no more tables.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore import NotApplicable, graph_probabilities
from bmexplore_plugins.held.links import GHOST, Structure
from bmexplore_plugins.kernel_move import Array

#: The most free sites in a cell. The links around a site with more free neighbours get bonds.
MAX_WIDTH = 6
#: Cells are found in Python, which takes about ten seconds for this many sites.
MAX_SPINS = 2**16
#: The most cases in all the tables.
MAX_CASES = 4000


class Bundle(NamedTuple):
    """Terms of one link and one |J|. A case only has to say how many of them are satisfied."""

    #: The positions of the link's two ends in the cell.
    first: int
    second: int
    #: The |J| of each term.
    coupling: float
    n_terms: int


#: Cells with the same bundles are of one kind, and share their tables.
Kind = tuple[Bundle, ...]


class Cells(NamedTuple):
    """The cells of one turn after another. They do not depend on the temperature."""

    #: For each cell, the first case of its kind, its number of reads, and its nodes.
    cells: Array
    #: The reads of one cell after another: a term, and what it adds to the case if satisfied.
    reads: Array
    #: For each turn and for the end, the first row of `cells` and of `reads`.
    starts: Array
    #: For each link of the structure, whether cells take it. Otherwise it gets a bond.
    is_taken: Array


class Graphs(NamedTuple):
    """The graphs that can be drawn, for one case after another, and the likeliest first."""

    #: For each case and for the end, its first row in the other arrays.
    starts: Array
    #: The probability of this graph and of the case's earlier ones. A case ends with infinity.
    cumulative: Array
    #: For each position in the cell, the first position of the group to which it is tied.
    leaders: Array


#: The columns of `Cells.cells`.
FIRST_CASE, N_READS, FIRST_NODE = range(3)


class Packing(NamedTuple):
    """Cells that share no link, and their kinds in the order of their cases."""

    cells: Cells
    kinds: list[Kind]


def empty_packing(structure: Structure) -> Packing:
    """Return the packing of a move that gives every link a bond."""
    is_taken = np.zeros(len(structure.links), bool)
    return Packing(_as_arrays([], [], [[0, 0]] * len(structure.starts), is_taken), [])


def find_packing(structure: Structure, couplings: Array) -> Packing:
    """Return the cells of every turn, given the coupling of each term. Or raise NotApplicable."""
    if structure.nodes[:, 0].max() >= MAX_SPINS:
        raise NotApplicable(f"cell graphs take up to {MAX_SPINS:,} spins")
    ends = structure.links[:, :2].tolist()
    terms_of_link = np.split(structure.terms, np.cumsum(structure.links[:-1, 2], dtype=int))
    first_case_of: dict[Kind, int] = {}
    cells: list[list[int]] = []
    reads: list[list[int]] = []
    starts = [[0, 0]]
    is_taken = np.zeros(len(ends), bool)
    for turn in range(len(structure.starts) - 1):
        for links in _links_around_held_sites(structure, turn, terms_of_link):
            if len(links) < 2 or is_taken[links].any():
                continue
            nodes = _walk([ends[link] for link in links])
            if len(nodes) > MAX_WIDTH:
                continue
            is_taken[links] = True
            terms_by_bundle = defaultdict(list)
            for link in links:
                first, second = sorted(nodes.index(node) for node in ends[link])
                for term in terms_of_link[link]:
                    terms_by_bundle[first, second, abs(float(couplings[term]))].append(term)
            bundles = sorted(terms_by_bundle.items())
            kind = tuple(Bundle(*key, len(terms)) for key, terms in bundles)
            if kind not in first_case_of:
                first_case_of[kind] = _count_cases(list(first_case_of))
                if _count_cases(list(first_case_of)) > MAX_CASES:
                    raise NotApplicable(f"the couplings give more than {MAX_CASES:,} cases")
            new_reads = list(_reads([terms for _, terms in bundles]))
            padding = [GHOST] * (MAX_WIDTH - len(nodes))
            cells.append([first_case_of[kind], len(new_reads), *nodes, *padding])
            reads.extend(new_reads)
        starts.append([len(cells), len(reads)])
    if not cells:
        raise NotApplicable(f"no held site has several links on at most {MAX_WIDTH} free sites")
    return Packing(_as_arrays(cells, reads, starts, is_taken), list(first_case_of))


def _links_around_held_sites(
    structure: Structure, turn: int, terms_of_link: list[Array]
) -> list[list[int]]:
    """List the links of each held site. They come breadth first, so that cells pack densely."""
    start, end = structure.starts[turn : turn + 2]
    free_sites = set(structure.nodes[start[0] : end[0], 0].tolist())
    links_of_site = defaultdict(list)
    for link in range(start[1], end[1]):
        if structure.links[link, 0] != GHOST:
            for site in sorted(set(structure.term_sites[terms_of_link[link]].ravel().tolist())):
                if site >= 0 and site not in free_sites:
                    links_of_site[site].append(link)
    return list(links_of_site.values())


def _reads(terms_of_bundle: list[list[int]]) -> Iterator[list[int]]:
    """Yield each term of a cell, and how far it moves on in the rows of `cases_of`."""
    stride = 1
    for terms in reversed(terms_of_bundle):
        for term in terms:
            yield [term, stride]
        stride *= len(terms) + 1


def _as_arrays(
    cells: list[list[int]], reads: list[list[int]], starts: list[list[int]], is_taken: Array
) -> Cells:
    return Cells(
        np.array(cells, np.uint32).reshape(-1, FIRST_NODE + MAX_WIDTH),
        np.array(reads, np.uint32).reshape(-1, 2),
        np.array(starts),
        is_taken,
    )


def _walk(ends: list[list[int]]) -> list[int]:
    """Return the nodes of some links depth first, so that all rings or chains come out alike."""
    neighbours = defaultdict(list)
    for first, second in ends:
        neighbours[first].append(second)
        neighbours[second].append(first)
    nodes: list[int] = []
    waiting = sorted(neighbours, key=lambda node: (-len(neighbours[node]), node))
    while waiting:
        node = waiting.pop()
        if node not in nodes:
            nodes.append(node)
            waiting.extend(neighbours[node])
    return nodes


def _count_cases(kinds: list[Kind]) -> int:
    return sum(math.prod(bundle.n_terms + 1 for bundle in kind) for kind in kinds)


def width_of(kind: Kind) -> int:
    """Return the number of sites in a cell."""
    return 1 + max(bundle.second for bundle in kind)


def cases_of(kind: Kind) -> Array:
    """Return the number of satisfied terms in each bundle, shaped (case, bundle)."""
    return np.array(list(itertools.product(*(range(bundle.n_terms + 1) for bundle in kind))))


@functools.lru_cache(maxsize=32)
def solve(kind: Kind, beta: float, exponent: float) -> tuple[Array, Array]:
    """Return the graphs of a kind and their probabilities, as `graph_probabilities` does."""
    flips = np.arange(2 ** width_of(kind))
    log_weights = np.zeros((_count_cases([kind]), len(flips)))
    for bundle, n_satisfied in zip(kind, cases_of(kind).T, strict=True):
        is_broken = (flips >> bundle.first ^ flips >> bundle.second) & 1
        present = beta * bundle.coupling * (2 * n_satisfied - bundle.n_terms)
        log_weights += np.outer(present, 1 - 2 * is_broken)
    return graph_probabilities(log_weights, exponent)


def graphs_of(kinds: list[Kind], beta: float, exponent: float) -> Graphs:
    """Return the tables of all the kinds, one after another."""
    cumulative = [np.empty(0)]
    all_leaders = [np.empty((0, MAX_WIDTH), np.uint8)]
    for kind in kinds:
        leaders, probabilities = solve(kind, beta, exponent)
        # A position that the cell lacks is its own leader, which ties nothing.
        padded = np.tile(np.arange(MAX_WIDTH, dtype=np.uint8), (len(leaders), 1))
        padded[:, : leaders.shape[1]] = leaders
        for row in probabilities:
            used = np.argsort(-row, kind="stable")[: np.count_nonzero(row)]
            cumulative.append(np.append(np.cumsum(row[used[:-1]]), np.inf))
            all_leaders.append(padded[used])
    starts = np.cumsum([len(each) for each in cumulative])
    return Graphs(starts, np.concatenate(cumulative), np.concatenate(all_leaders))
