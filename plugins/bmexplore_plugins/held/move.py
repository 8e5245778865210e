"""The move of the rule `held-clusters`."""

import functools

import numpy as np

from bmexplore import Model, NotApplicable
from bmexplore_plugins.held.cells import Packing, empty_packing, find_packing, graphs_of
from bmexplore_plugins.held.kernel import take_turns
from bmexplore_plugins.held.links import (
    SitesKey,
    active_couplings,
    sites_key,
    structure_of,
    structure_on,
)
from bmexplore_plugins.kernel_move import KernelMove

#: Nanoseconds for a free site, for a link, and for each site that the terms of a link read. A link
#: costs about the same whether it gets a bond or a cell takes it.
_NODE_PRICE = 9.0
_LINK_PRICE = 9.0
_READ_PRICE = 1.5


class HeldMove(KernelMove):
    """A step frees each pair of classes once. With C classes, that is C − 1 sweeps."""

    def __init__(self, model: Model, contrary: float, uses_graphs: bool, exponent: float) -> None:
        self.structure = structure = structure_of(model)
        self.packing = empty_packing(structure)
        graphs = graphs_of([], model.beta, exponent)
        if uses_graphs:
            try:
                packing = _packing_of(model)
                graphs = graphs_of(packing.kinds, model.beta, exponent)
                self.packing = packing
            except NotApplicable as reason:
                self.note = f"bonds are used instead of cell graphs, since {reason}"
        strengths = 2 * model.beta * active_couplings(model)
        tables = (structure, self.packing.cells, graphs, strengths, float(contrary))
        super().__init__(model.n_spins, take_turns, tables, scratch_size=model.n_spins + 1)

        n_nodes = len(structure.nodes)
        n_reads = int((structure.term_sites >= 0).sum(axis=1)[structure.terms].sum())
        price = _NODE_PRICE * n_nodes + _LINK_PRICE * len(structure.links) + _READ_PRICE * n_reads
        self.sweeps_per_step = n_nodes / model.n_spins
        self.sweep_price = price / self.sweeps_per_step
        self.cost = n_reads / n_nodes


def has_cells(model: Model) -> bool:
    """Return whether cell graphs can take any of the model's links."""
    try:
        _packing_of(model)
    except NotApplicable:
        return False
    return True


def _packing_of(model: Model) -> Packing:
    key = sites_key(model)
    sizes = np.abs(active_couplings(model)).astype(np.float64)
    return _remembered_packing(model.n_spins, key, sizes.tobytes())


@functools.lru_cache(maxsize=4)
def _remembered_packing(n_spins: int, key: SitesKey, sizes: bytes) -> Packing:
    """All temperatures and gauges of a model share a packing."""
    return find_packing(structure_on(n_spins, key), np.frombuffer(sizes))
