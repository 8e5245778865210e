"""Evaluating polynomials on many states at once."""

from bmexplore.kernels.jit import Array, kernel


@kernel
def add_terms(sites: Array, weights: Array, spins: Array, products: Array, out: Array) -> None:
    """Add Σ weight · Π s to `out`, which has an element per state.

    `sites` has a row per term. `spins` is shaped (site, state), so that the loops over states
    vectorise. `products` is int8 scratch space with an element per state.
    """
    for term in range(len(sites)):
        first = spins[sites[term, 0]]
        for state in range(len(out)):
            products[state] = first[state]
        for position in range(1, sites.shape[1]):
            other = spins[sites[term, position]]
            for state in range(len(out)):
                products[state] *= other[state]
        weight = weights[term]
        for state in range(len(out)):
            out[state] += weight * products[state]
