"""The classes of fields and pairs, among which a pairwise machine shares its couplings."""

import re

import numpy as np
from scipy import sparse

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.terms import Terms

#: The sites of a fitted pair are at most this many links apart.
MAX_REACH = 4
#: The class that holds every pair of a model with no links. These pairs are not alike, so they
#: never share a coupling.
ALL_PAIRS = "pair"
_MAX_SPINS_WITHOUT_LINKS = 128
_MAX_PAIRS = 2**23


def pair_classes(model: Model, reach: int) -> dict[str, Terms]:
    """Return the classes of fields, and of pairs up to `reach` links apart, by their names.

    Each of the model's own named terms of order 1 or 2 is a class. Pairs that are further apart
    form classes such as "d2p1", which holds the pairs that are 2 links apart by 1 shortest path.

    The couplings of a class are the pattern that its one fitted number multiplies. The pattern is
    the model's own, scaled to a mean magnitude of 1, or all ones where the model has none.
    """
    n_spins = model.n_spins
    classes = {}
    for name, terms in model.terms.items():
        if terms.order <= 2 and len(terms.sites) > 0:
            magnitude = np.abs(terms.couplings).mean()
            pattern = terms.couplings / magnitude if magnitude > 0 else 1.0
            classes[name] = Terms(terms.sites, pattern)

    has_field = any(terms.order == 1 for terms in classes.values())
    if model.has_odd_terms and not has_field:
        classes["field"] = Terms(np.arange(n_spins)[:, None], 1.0)

    links = [terms.sites for terms in classes.values() if terms.order == 2]
    if links:
        classes.update(_distant_pairs(np.concatenate(links), n_spins, reach))
    else:
        classes[ALL_PAIRS] = _all_pairs(n_spins)
    return classes


def distance_of_class(name: str) -> int | None:
    """Return the distance in a name such as "d2p1", or None for a name of another form."""
    match = re.fullmatch(f"d([2-{MAX_REACH}])p[0-9]+", name)
    return int(match[1]) if match else None


def _all_pairs(n_spins: int) -> Terms:
    if not 2 <= n_spins <= _MAX_SPINS_WITHOUT_LINKS:
        raise NotApplicable(
            f"a model with no links must have 2 to {_MAX_SPINS_WITHOUT_LINKS} spins; "
            "name its neighbours as terms with a coupling of 0"
        )
    return Terms(np.transpose(np.triu_indices(n_spins, k=1)), 1.0)


def _distant_pairs(links: Array, n_spins: int, reach: int) -> dict[str, Terms]:
    """Return the classes of the pairs that are from 2 to `reach` links apart."""
    one_way = sparse.csr_array((np.ones(len(links)), links.T), shape=(n_spins, n_spins))
    adjacency = (one_way + one_way.T).sign()

    # `paths` counts the shortest paths between the sites at the present distance. `reached` is 1
    # for the pairs at that distance or nearer.
    paths = adjacency
    reached = adjacency + sparse.eye_array(n_spins)
    classes = {}
    for distance in range(2, reach + 1):
        if paths.nnz * adjacency.nnz / n_spins > _MAX_PAIRS:
            raise NotApplicable(f"a reach of {distance} gives too many pairs; lower it")
        walks = paths @ adjacency
        paths = walks - walks * reached
        paths.eliminate_zeros()
        reached = reached + paths.sign()

        each_pair_once = sparse.triu(paths)
        pairs = np.transpose(each_pair_once.coords)
        path_counts = each_pair_once.data
        for count in reversed(np.unique(path_counts)):
            classes[f"d{distance}p{count:.0f}"] = Terms(pairs[path_counts == count], 1.0)
    return classes
