"""Evaluating polynomials on many states at once."""

from bmexplore.kernels.jit import Array, kernel


@kernel
def add_terms(sites: Array, weights: Array, spins: Array, products: Array, out: Array) -> None:
    """Add Σ weight · Π s to `out`. `spins` is (site, state), so the inner loops vectorise."""
    for term in range(len(sites)):
        first = spins[sites[term, 0]]
        for state in range(len(out)):
            products[state] = first[state]
        for j in range(1, sites.shape[1]):
            other = spins[sites[term, j]]
            for state in range(len(out)):
                products[state] *= other[state]
        weight = weights[term]
        for state in range(len(out)):
            out[state] += weight * products[state]
