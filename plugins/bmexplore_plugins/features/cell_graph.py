"""The feature set `cell-graph`: graphs on a model's cells, and on pairs of adjacent cells."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bmexplore import CellGraphs, FeatureSet, Member, Model
from bmexplore_plugins.features.cell_energy import MAX_PACKINGS

#: The most sites that a cell graph may have.
MAX_SITES = 6
#: If a cell has more neighbours than this on average, its pairs cost more than they can gain.
MAX_NEIGHBOURS = 12
#: If a site lies in more cells than this, even finding the neighbours would cost too much.
MAX_CELLS_PER_SITE = 4 * MAX_NEIGHBOURS
#: The members of a model with at most this many cells are kept for the next model like it.
MAX_KEPT_CELLS = 2**18

#: The members that were last found, under the digest of their model's geometry. To find pairs and
#: packings takes longer than a short run, and every trial of a search asks for them.
_last_members: dict[bytes, list[Member]] = {}


def geometry_digest(model: Model) -> bytes:
    """Return a hash of all that the members depend on: the cells, and the model's terms."""
    digest = hashlib.sha256(repr((model.n_spins, list(model.cells))).encode())
    tables = list(model.cells.values())
    for terms in model.terms.values():
        tables += [terms.sites, terms.couplings]
    for table in tables:
        digest.update(repr(table.shape).encode() + table.tobytes())
    return digest.digest()


def adjacent_pairs(cells: NDArray[Any], n_spins: int) -> NDArray[Any] | None:
    """Return the unions of two cells that have exactly two sites in common, one union per row.

    A row holds the sites of the first cell, and then the other sites of the second cell. The
    result is None if there are no such pairs, if they are too many, or if they are too wide.
    """
    n_cells, width = cells.shape
    pair_width = 2 * width - 2
    if width < 3 or pair_width > MAX_SITES:
        return None
    if np.bincount(cells.ravel()).max() > MAX_CELLS_PER_SITE:
        return None

    cell_of_entry = np.repeat(np.arange(n_cells), width)
    has_site = sparse.csr_array(
        (np.ones(cells.size), (cell_of_entry, cells.ravel())), shape=(n_cells, n_spins)
    )
    sites_in_common = has_site @ has_site.T
    first_rows, second_rows = sparse.triu(sites_in_common == 2).nonzero()
    n_pairs = len(first_rows)
    if n_pairs == 0 or 2 * n_pairs > MAX_NEIGHBOURS * n_cells:
        return None

    first_cells = cells[first_rows]
    second_cells = cells[second_rows]
    is_new_site = (second_cells[:, :, None] != first_cells[:, None, :]).all(axis=2)
    new_sites = second_cells[is_new_site].reshape(n_pairs, width - 2)
    unions = np.hstack([first_cells, new_sites])

    # Several pairs may cover the same sites. Keep the first of them, in the original order.
    _, distinct_rows = np.unique(np.sort(unions), axis=0, return_index=True)
    return unions[np.sort(distinct_rows)]


class CellGraph(FeatureSet):
    """A many-valued unit whose value is a graph on a cell, weighted by a linear programme.

    Each of the model's named cells gives a member NAME, and its pairs of adjacent cells give a
    member NAME-pair. These members put a unit on every cell. With the ending ":packed", a step
    uses only one random packing, which is a set of cells that share no link.
    """

    name = "cell-graph"

    def members(self, model: Model) -> Iterator[Member]:
        if sum(len(cells) for cells in model.cells.values()) > MAX_KEPT_CELLS:
            return self._find_members(model)
        key = geometry_digest(model)
        members = _last_members.get(key)
        if members is None:
            members = list(self._find_members(model))
            _last_members.clear()
            _last_members[key] = members
        return iter(members)

    @staticmethod
    def _find_members(model: Model) -> Iterator[Member]:
        single_cells = {
            name: cells
            for name, cells in model.cells.items()
            if len(cells) > 0 and cells.shape[1] <= MAX_SITES
        }
        for name, cells in single_cells.items():
            yield from _members_on(model, name, cells, noun=name)
        for name, cells in single_cells.items():
            pairs = adjacent_pairs(cells, model.n_spins)
            if pairs is not None and f"{name}-pair" not in single_cells:
                # A model finds packings only for cells that it names.
                with_pairs = dataclasses.replace(model, cells={f"{name}-pair": pairs})
                noun = f"pair of adjacent {name}s"
                yield from _members_on(with_pairs, f"{name}-pair", pairs, noun)


def _members_on(model: Model, name: str, cells: NDArray[Any], noun: str) -> Iterator[Member]:
    """Yield the member on all the cells of one name, and the member on their packings."""
    description = f"a graph on each {noun}"
    yield Member(name, [CellGraphs(cells)], description)
    packings = model.packings(name)[:MAX_PACKINGS]
    if len(packings) > 1:
        yield Member(
            f"{name}:packed",
            [CellGraphs(packing) for packing in packings],
            f"{description} of a packing in which none share a link",
            draw="lattice",
        )
