"""The estimators that the quantum models share. docs/quantum.md defines each of them.

Each model's H is a part that is diagonal in the z basis, plus terms −g X in which X flips spins.
Within one slice, such a term has the weight cosh(Δτ g) if it flips nothing, and sinh(Δτ g) if it
does flip. A flip is called a *kink*. The energy is −∂ ln Z/∂β of the Trotter product Z.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmexplore import Estimators, NotApplicable, Terms
from bmexplore_plugins.quantum.moments import moments_of, staggered_pattern, uniform_pattern
from bmexplore_plugins.quantum.trotter import OnSlices

Array = NDArray[Any]
Means = Mapping[str, float]

_NO_KINKS = "it depends on rare flips along imaginary time, and the run saw none"
#: A run that expects five pairs of kinks, and sees none, is then off by about one error.
_VARIANCE_THAT_COVERS = 10


class Counts(NamedTuple):
    """For each state, totals over all slices."""

    diagonal_energy: Array
    #: The number of places at which a term could flip, and does not.
    stays: Array
    kinks: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantumModel:
    """What the estimators need to know of one model."""

    #: The size of the measured operator on one site: 1 for σᶻ, and ½ for Sᶻ.
    spin: float
    #: The g of the terms −g X.
    amplitude: float
    order_is_staggered: bool
    #: The terms that the engines are to sum, and the function that makes the counts of those sums.
    sums: Mapping[str, Terms]
    counts: Callable[[Mapping[str, Array]], Counts]
    #: If Sᶻ is conserved, the terms whose sum is the winding number, for each axis by its name.
    windings: Mapping[str, Terms] = field(default_factory=dict)


def estimators_of(family: OnSlices, beta: float, quantum: QuantumModel) -> Estimators:
    """Return the estimators of a quantum model."""
    n_sites = family.grid().n_sites
    patterns = {"uniform": uniform_pattern(family)}
    series = ["energy", "energy_squared", "energy_slope", "kinks", "stays"]
    modes = []
    averages: dict[str, str | Callable[[Means], float]] = {
        "energy": _energy(quantum.amplitude, n_sites, family.n_slices()),
        "binder": _binder_ratio("uniform"),
        "specific_heat": _specific_heat(beta, n_sites),
        "susceptibility": "uniform_susceptibility",
    }

    staggered = staggered_pattern(family)
    if staggered is not None:
        patterns["staggered"] = staggered
        series.append("staggered_structure_factor")
        modes += ["staggered_m2", "staggered_susceptibility"]
        averages["staggered_structure_factor"] = "staggered_structure_factor"
    for name in patterns:
        series += [f"{name}_m2", f"{name}_m4", f"{name}_susceptibility"]
    order = "staggered" if quantum.order_is_staggered else "uniform"
    if order in patterns:
        averages["order"] = f"{order}_m2"
        averages["order_binder"] = _binder_ratio(order)
        averages["order_susceptibility"] = f"{order}_susceptibility"
    if quantum.windings:
        squares = [f"{name}2" for name in quantum.windings]
        series += [*squares, "spin_stiffness"]
        modes += squares
        averages["spin_stiffness"] = "spin_stiffness"

    def measure(states: Array, sums: Mapping[str, Array]) -> dict[str, Array]:
        values = _energies(quantum, quantum.counts(sums), beta, n_sites, family.n_slices())
        lines = states.reshape(len(states), n_sites, -1)
        unit = quantum.spin / n_sites
        for name, pattern in patterns.items():
            moments = moments_of(pattern, lines, family.spins_per_slice())
            values[f"{name}_m2"] = unit**2 * moments.second
            values[f"{name}_m4"] = unit**4 * moments.fourth
            values[f"{name}_susceptibility"] = beta * n_sites * unit**2 * moments.square_of_mean
        if staggered is not None:
            values["staggered_structure_factor"] = n_sites * values["staggered_m2"]
        if quantum.windings:
            squares = {f"{name}2": sums[name] ** 2 for name in quantum.windings}
            mean_square = np.mean(list(squares.values()), axis=0)
            values |= squares | {"spin_stiffness": family.L**2 * mean_square / (beta * n_sites)}
        return values

    return Estimators(
        n_sites=n_sites,
        series=series,
        measure=measure,
        sums={**quantum.sums, **quantum.windings},
        averages=averages,
        modes=modes,
        slices=family.n_slices(),
    )


def _energies(
    quantum: QuantumModel, counts: Counts, beta: float, n_sites: int, n_slices: int
) -> dict[str, Array]:
    """Return E = −∂ ln(weight)/∂β and ∂E/∂β, both per site, and what else the heat needs."""
    amplitude = quantum.amplitude
    tanh = math.tanh(amplitude * beta / n_slices)
    flipping_energy = -amplitude * (counts.stays * tanh + counts.kinks / tanh)
    energy = (counts.diagonal_energy + flipping_energy) / (n_slices * n_sites)
    slope = (amplitude / n_slices) ** 2 * (1 - tanh**2) * (counts.kinks / tanh**2 - counts.stays)
    return {
        "energy": energy,
        "energy_squared": energy**2,
        "energy_slope": slope / n_sites,
        "kinks": counts.kinks,
        "stays": counts.stays,
    }


def _energy(amplitude: float, n_sites: int, n_slices: int) -> Callable[[Means], float]:
    """Return the function for ⟨H⟩ per site, which refuses a run that may have missed much of it.

    At high T or small g, kinks are rare, yet each adds much. Their part E of ⟨H⟩ is at most βg²
    for each term that could flip, and comes from about one state in 2/(βE). A run that is
    short enough to miss them all has an error that covers E, if the rest of H varies enough.
    """

    def of_means(mean: Means) -> float:
        variance = n_sites**2 * (mean["energy_squared"] - mean["energy"] ** 2)
        missable = _VARIANCE_THAT_COVERS * amplitude**2 * mean["stays"] / n_slices
        if mean["kinks"] == 0 and missable > max(variance, 0):
            raise NotApplicable(_NO_KINKS)
        return mean["energy"]

    return of_means


def _specific_heat(beta: float, n_sites: int) -> Callable[[Means], float]:
    """Return the function for β² ∂² ln Z/∂β² per site."""

    def of_means(mean: Means) -> float:
        if mean["kinks"] == 0 and mean["stays"] > 0:
            raise NotApplicable(_NO_KINKS)
        variance = mean["energy_squared"] - mean["energy"] ** 2
        return beta**2 * (n_sites * variance - mean["energy_slope"])

    return of_means


def _binder_ratio(name: str) -> Callable[[Means], float]:
    return lambda mean: mean[f"{name}_m4"] / mean[f"{name}_m2"] ** 2
