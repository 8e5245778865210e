"""Union-find: joining sites into clusters.

The clusters are a forest in an integer array `parent`, which starts as `np.arange(n_sites)`. A root
is its own parent. Both functions keep parent[i] ≤ i, so a root is its cluster's first site.
"""

from typing import Any

from bmexplore.kernels.jit import Array, building_block


@building_block
def join_clusters(parent: Array, first: Any, second: Any) -> None:
    """Merge the clusters of two sites, from Python or from a `numba.njit` function.

    Args:
        parent: The forest, which starts as `np.arange(n_sites)` and is changed in place.
        first: A site of one cluster. As in all numba code, its range is not checked.
        second: A site of the other cluster, which may be the same cluster.
    """
    # Trees are shallow, so two unconditional hops are cheaper than a mispredicted loop.
    a = parent[parent[first]]
    b = parent[parent[second]]
    while (parent[a] != a) | (parent[b] != b):
        parent[a], parent[b] = parent[parent[a]], parent[parent[b]]
        a, b = parent[a], parent[b]
    root = min(a, b)
    parent[max(a, b)] = root
    parent[first] = root
    parent[second] = root


@building_block
def find_root(parent: Array, site: Any) -> Any:
    """Find the label of a site's cluster, from Python or from a `numba.njit` function.

    Args:
        parent: The forest that `join_clusters` has built. Its paths are shortened in place.
        site: A site. As in all numba code, its range is not checked.

    Returns:
        The first site of the cluster.
    """
    ancestor = parent[site]
    while parent[ancestor] != ancestor:
        parent[ancestor] = parent[parent[ancestor]]
        ancestor = parent[ancestor]
    parent[site] = ancestor
    return ancestor
