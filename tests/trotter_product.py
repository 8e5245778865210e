"""The exact averages of a small quantum spin model's Trotter product, from dense matrices.

Nothing here comes from bmexplore. Derivatives of ln Z are taken numerically.
"""

import itertools
from functools import reduce

import numpy as np

_STEP = 1e-3


def z_spins(n_sites):
    """σᶻ of each site in each basis state, shaped (state, site)."""
    return 1 - 2 * ((np.arange(2**n_sites)[:, None] >> np.arange(n_sites)) & 1)


def links_in_order(size, dimensions):
    """The links (axis, site, neighbour): even, odd and closing ones along x, and then along y."""
    links = []
    for axis in range(dimensions):
        for x in [*range(0, size - 1, 2), *range(1, size - 1, 2), size - 1]:
            for across in range(size ** (dimensions - 1)):
                ends = [(each, across)[:: 1 - 2 * axis] for each in (x, (x + 1) % size)]
                links.append((axis, *(a + size * b for a, b in ends)))
    return links


def xxz_slice(size, dimensions, coupling, delta, time_step, twist=(0, 0)):
    """The product over links of e^(−Δτ H_link). A hop along an axis has the phase of its twist."""
    spins = z_spins(size**dimensions)
    states = np.arange(len(spins))
    product = np.eye(len(spins), dtype=complex)
    for axis, i, j in links_in_order(size, dimensions):
        differ = spins[:, i] != spins[:, j]
        diagonal = np.exp(-time_step * coupling * delta / 4 * spins[:, i] * spins[:, j])
        stay = np.where(differ, np.cosh(time_step * coupling / 2), 1)
        hop = -np.sinh(time_step * coupling / 2) * differ * np.exp(1j * twist[axis] * spins[:, i])
        swapped = product[states ^ (1 << i) ^ (1 << j)]
        product = diagonal[:, None] * (stay[:, None] * product + hop[:, None] * swapped)
    return product


def ising_slice(n_sites, links, coupling, field, time_step):
    """e^(−Δτ H_links) e^(−Δτ H_field)."""
    spins = z_spins(n_sites)
    diagonal = np.exp(time_step * coupling * sum(spins[:, i] * spins[:, j] for i, j in links))
    cosh, sinh = np.cosh(time_step * field), np.sinh(time_step * field)
    return diagonal[:, None] * reduce(np.kron, [np.array([[cosh, sinh], [sinh, cosh]])] * n_sites)


def log_z(one_slice, slices):
    return np.log(np.trace(np.linalg.matrix_power(one_slice, slices)).real)


def thermodynamics(slice_at, beta, slices, n_sites):
    """The energy and the specific heat, given the matrix of one slice as a function of Δτ."""
    step = _STEP * beta
    below, here, above = (log_z(slice_at((beta + k * step) / slices), slices) for k in (-1, 0, 1))
    return {
        "energy": (below - above) / (2 * step * n_sites),
        "specific_heat": beta**2 * (below - 2 * here + above) / (step**2 * n_sites),
    }


def magnetic_averages(one_slice, beta, slices, weights):
    """⟨|m|²⟩, the Binder ratio and the Kubo susceptibility of m = Σ weights · σᶻ / N."""
    n_sites = len(weights)
    m = z_spins(n_sites) @ weights / n_sites
    powers = list(itertools.accumulate([one_slice] * slices, np.matmul, initial=np.eye(len(m))))
    z = np.trace(powers[-1]).real
    second, fourth = ((np.diag(powers[-1]).real @ np.abs(m) ** k) / z for k in (2, 4))
    in_time = [m @ (powers[t] * powers[slices - t].T) @ m.conj() for t in range(slices)]
    return second, fourth / second**2, beta * n_sites * np.mean(in_time).real / z


def averages(slice_at, beta, slices, uniform, staggered, order_is_staggered):
    """All the columns that both models have. `staggered` is None if L does not fit it."""
    one_slice = slice_at(beta / slices)
    exact = thermodynamics(slice_at, beta, slices, len(uniform))
    of_order = of_uniform = magnetic_averages(one_slice, beta, slices, uniform)
    exact["binder"], exact["susceptibility"] = of_uniform[1:]
    if staggered is not None:
        of_staggered = magnetic_averages(one_slice, beta, slices, staggered)
        exact["staggered_structure_factor"] = len(uniform) * of_staggered[0]
        of_order = of_staggered if order_is_staggered else of_uniform
    if staggered is not None or not order_is_staggered:
        exact["order"], exact["order_binder"], exact["order_susceptibility"] = of_order
    return exact


def xxz_averages(L, lattice, J, Delta, beta, slices):
    dimensions = {"chain": 1, "square": 2}[lattice]
    sites = np.arange(L**dimensions)
    staggered = (-1.0) ** (sites % L + sites // L) / 2 if L % 2 == 0 else None

    def slice_at(time_step, twist=(0, 0)):
        return xxz_slice(L, dimensions, J, Delta, time_step, twist)

    exact = averages(slice_at, beta, slices, np.full(len(sites), 0.5), staggered, J * Delta >= 0)
    twists = [(0, 0), *(_STEP * np.eye(2))[:dimensions]]
    untwisted, *twisted = (log_z(slice_at(beta / slices, twist), slices) for twist in twists)
    exact["spin_stiffness"] = 2 * (untwisted - np.mean(twisted)) / (_STEP**2 * beta * len(sites))
    return exact


def ising_averages(L, lattice, J, Gamma, beta, slices):
    steps = {"chain": [(1, 0)], "square": [(1, 0), (0, 1)], "triangular": [(1, 0), (0, 1), (1, 1)]}
    y, x = np.divmod(np.arange(L if lattice == "chain" else L * L), L)
    links = []
    for dx, dy in steps[lattice]:
        links += zip(x + L * y, (x + dx) % L + L * ((y + dy) % L), strict=True)
    period = 3 if lattice == "triangular" else 2
    staggered = np.exp(2j * np.pi * (x + y) / period) if L % period == 0 else None

    def slice_at(time_step):
        return ising_slice(len(x), links, J, Gamma, time_step)

    return averages(slice_at, beta, slices, np.ones(len(x)), staggered, J < 0)
