"""Classes of sites that a rule may update together, or hold fixed."""

import numpy as np
from scipy import sparse

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.kernels.packing import LAST_COLOUR, saturation_colours
from bmexplore.model.model import Model


def colour_classes(model: Model) -> list[Array]:
    """Split a model's sites into classes, so that no term holds two sites of one class.

    Given all the other spins, the spins of a class are independent. A bipartite model gets two
    classes, and a periodic triangular lattice whose size is a multiple of 3 gets three. For other
    models the number of classes is small, but may not be the least possible.

    Args:
        model: The model. The result depends only on the sites of its terms and tables.

    Returns:
        One ascending int64 array of sites for each class. Every site is in exactly one class.

    Raises:
        NotApplicable: The model has an opaque weight, which may couple any sites.
    """
    if model.log_weight is not None:
        raise NotApplicable(
            "the model's opaque weight (its log_weight) may couple any sites, so the sites "
            "cannot be coloured"
        )
    graph = _neighbours(model)
    sites = np.arange(model.n_spins, dtype=np.int64)
    classes = []
    while len(sites):
        colours = saturation_colours(graph.indptr, graph.indices)
        classes += [
            sites[colours == colour] for colour in np.unique(colours[colours < LAST_COLOUR])
        ]
        # In a dense model the colours run out. The sites that are left get another round.
        left = np.flatnonzero(colours == LAST_COLOUR)
        sites = sites[left]
        graph = graph[left][:, left]
    return classes


def _neighbours(model: Model) -> sparse.csr_array:
    """Return a matrix with an entry for each two sites that share a term."""
    graph = sparse.csr_array((model.n_spins, model.n_spins), dtype=bool)
    all_sites = [terms.sites for terms in model.terms.values()]
    all_sites += [tables.sites for tables in model.tables.values()]
    for sites in all_sites:
        n_terms, width = sites.shape
        term_of_entry = np.repeat(np.arange(n_terms), width)
        entries = (np.ones(sites.size, bool), (term_of_entry, sites.ravel()))
        incidence = sparse.csr_array(entries, shape=(n_terms, model.n_spins))
        graph = graph + incidence.T @ incidence
    graph.sort_indices()
    return graph
