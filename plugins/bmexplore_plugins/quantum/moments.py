"""The moments of a magnetisation, such as the staggered one, along imaginary time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmexplore_plugins.compiling import kernel
from bmexplore_plugins.models.lattices import OnLattice

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Pattern:
    """A magnetisation M with M² = Σ_c scales[c] (Σ_i weights[c, i] s_i)².

    The weights are small integers, so that the sums over sites are fast and have no rounding error.
    """

    weights: Array  # int8, shaped (component, site)
    scales: Array


class Moments(NamedTuple):
    """For each state: the means over slices of M² and of M⁴, and the square of the mean of M."""

    second: Array
    fourth: Array
    square_of_mean: Array


def uniform_pattern(family: OnLattice) -> Pattern:
    """Return the pattern of M = Σ s_i."""
    return Pattern(np.ones((1, family.grid().n_sites), np.int8), np.ones(1))


def staggered_pattern(family: OnLattice) -> Pattern | None:
    """Return the pattern of M = Σ e^(iQ·r) s_r, or None if L does not fit the wave vector Q.

    The phase is ±1 on a bipartite lattice, and a cube root of 1 on the triangular lattice.
    """
    if "triangle" in family.geometry().cells:
        x, y, _ = family.grid().coordinates()
        # Twice the real part of the three phases, and 2/√3 times their imaginary part.
        weights = np.array([[2, -1, -1], [0, 1, -1]], np.int8).take((x + y) % 3, axis=1)
        pattern = Pattern(weights, np.array([0.25, 0.75]))
    else:
        pattern = Pattern(np.sign(family.staggered()).astype(np.int8), np.ones(1))
    first, second = family.links().T
    is_frustrated = (pattern.weights[:, first] == pattern.weights[:, second]).all(axis=0)
    return None if is_frustrated.any() else pattern


def moments_of(pattern: Pattern, lines: Array, spins_per_slice: int) -> Moments:
    """Return the moments of states shaped (state, site, time), at the start of each slice."""
    totals = np.empty((len(pattern.weights), lines.shape[2]), np.int32)
    out = np.zeros((3, len(lines)))
    _add_moments(lines, pattern.weights, pattern.scales, spins_per_slice, totals, out)
    n_slices = lines.shape[2] // spins_per_slice
    return Moments(out[0] / n_slices, out[1] / n_slices, out[2] / n_slices**2)


@kernel
def _add_moments(
    lines: Array, weights: Array, scales: Array, stride: int, totals: Array, out: Array
) -> None:
    """Add Σ M², Σ M⁴ and (Σ M)² over the slices to the rows of `out`. `totals` is scratch."""
    n_states, n_sites, length = lines.shape
    for state in range(n_states):
        for component in range(len(weights)):
            # Only every `stride`th total is needed, but a loop over all of them is vectorised.
            total = totals[component]
            for time in range(length):
                total[time] = 0
            for site in range(n_sites):
                weight = weights[component, site]
                line = lines[state, site]
                for time in range(length):
                    total[time] += weight * line[time]
            over_slices = 0.0
            for time in range(0, length, stride):
                over_slices += total[time]
            out[2, state] += scales[component] * over_slices**2

        for time in range(0, length, stride):
            square = 0.0
            for component in range(len(weights)):
                square += scales[component] * float(totals[component, time]) ** 2
            out[0, state] += square
            out[1, state] += square * square
