"""The classes of fields and pairs that a pairwise model shares its couplings among."""

import numpy as np
from scipy import sparse

from bmexplore.errors import NotApplicable
from bmexplore.model.model import Model
from bmexplore.model.terms import Terms

MAX_REACH = 4
#: The class of a model that names no links. Its pairs are not alike.
ALL_PAIRS = "pair"
_MAX_UNLINKED, _MAX_PAIRS = 128, 2**23


def pair_classes(model: Model, reach: int) -> dict[str, Terms]:
    """Each class with the pattern that one coupling scales: the model's own, or else all ones.

    The class "d2p1" holds the pairs that are 2 links apart by 1 shortest path.
    """
    n_spins, classes = model.n_spins, {}
    for name, terms in model.terms.items():
        if terms.order <= 2 and len(terms.sites):
            size = np.abs(terms.couplings).mean()
            classes[name] = Terms(terms.sites, terms.couplings / size if size else 1.0)
    links = [terms.sites for terms in classes.values() if terms.order == 2]
    if model.has_odd_terms and all(terms.order == 2 for terms in classes.values()):
        classes["field"] = Terms(np.arange(n_spins)[:, None], 1.0)
    if not links:
        if not 1 < n_spins <= _MAX_UNLINKED:
            raise NotApplicable(
                f"a model with no links must have 2 to {_MAX_UNLINKED} spins; "
                "name its neighbours as terms with a coupling of 0"
            )
        return classes | {ALL_PAIRS: Terms(np.transpose(np.triu_indices(n_spins, 1)), 1.0)}
    ends = np.concatenate(links).T
    graph = sparse.csr_array((np.ones(ends.shape[1]), ends), (n_spins, n_spins))
    paths = graph = (graph + graph.T).sign()
    near = graph + sparse.eye_array(n_spins)
    for distance in range(2, reach + 1):
        if paths.nnz * graph.nnz / n_spins > _MAX_PAIRS:
            raise NotApplicable(f"a reach of {distance} gives too many pairs; lower it")
        paths = paths @ graph
        paths = paths - paths * near
        paths.eliminate_zeros()
        near, upper = near + paths.sign(), sparse.triu(paths)
        for count in np.unique(upper.data)[::-1]:
            sites = np.transpose(upper.coords)[upper.data == count]
            classes[f"d{distance}p{count:.0f}"] = Terms(sites, 1.0)
    return classes
