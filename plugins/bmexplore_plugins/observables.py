"""The built-in observables that a run measures on request.

They are all in spins s = ±1. With more than two values, each value's vector stands for the spin,
and a product of two spins is their scalar product.
"""

import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import fft

from bmexplore import Model, NotApplicable, Observable, Terms

Array = NDArray[Any]
StateFunction = Callable[[Array], Array]


def require_classical(model: Model) -> None:
    """Refuse a model whose spins only stand for another system, such as a quantum model."""
    if model.estimators is not None:
        raise NotApplicable(
            "it is defined for classical spins, and has no meaning for the system that this "
            "model's spins stand for"
        )


def spin_components(states: Array, model: Model) -> Iterator[Array]:
    """Yield each component of the spins of states that are in the model's own values."""
    if model.values is None or model.value_vectors is None:
        yield 2 * states - 1 if model.vartype == "binary" else states
        return
    for of_values in model.value_vectors.T:
        # A value fits in a byte. A negative one counts from the end of this table.
        table = np.zeros(256)
        table[list(model.values)] = of_values
        yield table[states]


def local_overlaps(replicas: Array, model: Model) -> Array:
    """Return s_i s'_i for each site of each pair of states."""
    return np.asarray(sum(spins[0] * spins[1] for spins in spin_components(replicas, model)))


def has_mean_order(model: Model) -> bool:
    """Return whether the mean spin can differ from zero, as it does in a field."""
    if model.value_vectors is None:
        return model.has_odd_terms and model.log_weight is None
    means = [model.value_vectors[orbit].mean(axis=0) for orbit in model.value_orbits]
    return bool(np.abs(means).max() > 1e-9 * np.abs(model.value_vectors).max())


def sites_of_terms(model: Model) -> list[Array]:
    """Return the rows of sites of each group of the model's terms and tables."""
    of_terms = [terms.sites for terms in model.terms.values()]
    return of_terms + [tables.sites for tables in model.tables.values()]


def periodic_shape(model: Model) -> tuple[int, ...]:
    """Return the model's `shape`, if a step along each of its axes maps the terms onto terms."""
    require_classical(model)
    if model.shape is None or math.prod(model.shape) != model.n_spins:
        raise NotApplicable("it needs a lattice, and this model has no shape")
    grid = np.arange(model.n_spins).reshape(model.shape)
    for sites in sites_of_terms(model):
        if sites.shape[1] == 1:
            continue
        # The couplings may vary, as in a glass, so these terms are all given the coupling 1.
        pattern = Model(model.n_spins, 1.0, {"any": Terms(sites, 1.0)})
        for axis in range(grid.ndim):
            neighbour = np.roll(grid, -1, axis).ravel()
            if not pattern.couplings(neighbour[sites]).all():
                raise NotApplicable("it needs a periodic lattice with one site in each unit cell")
    return model.shape


def half_structure_factor(model: Model) -> StateFunction:
    """Return a function for |Σ s_r e^(−ik·r)|² / N at half of all k. The other half mirrors it."""
    shape = periodic_shape(model)
    axes = range(1, len(shape) + 1)

    def measure(states: Array) -> Array:
        power = np.zeros(())
        for spins in spin_components(states, model):
            amplitudes = fft.rfftn(spins.reshape(-1, *shape), axes=axes)
            power = power + amplitudes.real**2 + amplitudes.imag**2
        return power / model.n_spins

    return measure


class AbsMagnetization(Observable):
    """⟨|m|⟩, the mean size of the magnetisation per spin."""

    name = "abs_magnetization"

    def build(self, model: Model) -> StateFunction:
        """Return the function that gives |m| for each state of `model`."""
        require_classical(model)

        def measure(states: Array) -> Array:
            components = [spins.mean(axis=1) for spins in spin_components(states, model)]
            return np.linalg.norm(components, axis=0)

        return measure


class Correlation(Observable):
    """The correlation function ⟨s_0 s_r⟩, averaged over origins, as an array over r."""

    name = "correlation"

    def build(self, model: Model) -> StateFunction:
        """Return the function that gives each state's structure factor on `model`."""
        return half_structure_factor(model)

    def combine(self, model: Model, mean: Array) -> Array:
        """Return the correlation function, which is the Fourier transform of that `mean`."""
        return fft.irfftn(mean, model.shape)


class StructureFactor(Observable):
    """S(k) = ⟨|Σ s_r exp(−ik·r)|²⟩/N, as an array over k = 2πn/L."""

    name = "structure_factor"

    def build(self, model: Model) -> StateFunction:
        """Return the function that gives each state's structure factor on `model`, at half of k."""
        return half_structure_factor(model)

    def combine(self, model: Model, mean: Array) -> Array:
        """Return `mean` at all k, by S(−k) = S(k)."""
        assert model.shape is not None
        length = model.shape[-1]
        # Along the last axis, the missing n > L/2 take the values at L − n.
        missing = mean[..., length - np.arange(mean.shape[-1], length)]
        for axis in range(mean.ndim - 1):
            negated = -np.arange(model.shape[axis])
            missing = missing.take(negated, axis)
        return np.concatenate([mean, missing], axis=-1)


class XiOverL(Observable):
    """ξ/L, from the second moment of the order parameter's correlations."""

    name = "xi_over_L"
    allows_clamp = False  # clamped sites act as a field

    def replicas(self, model: Model) -> int:
        """Return 2 if the order parameter of `model` is the overlap, and otherwise 1."""
        return 2 if isinstance(model.order, str) else 1

    def build(self, model: Model) -> StateFunction:
        """Return the function that gives χ(0) and χ(k) at the smallest k, for each state.

        χ(k) is |Σ q_r e^(−ik·r)|²/N, where q_r is site r's part of the order parameter.
        """
        shape = periodic_shape(model)
        if len(set(shape)) > 1:
            raise NotApplicable(f"it needs equal sides, and this lattice is shaped {shape}")
        if has_mean_order(model):
            raise NotApplicable(
                "with a field, χ(0) holds the mean order as well as its fluctuations"
            )
        signs = np.ones(model.n_spins)
        if isinstance(model.order, np.ndarray):
            if len(model.order) > 1:
                raise NotApplicable("it needs an order parameter with one component")
            signs = np.sign(model.order[0])
        phases = np.exp(2j * np.pi * np.arange(shape[0]) / shape[0])

        def susceptibilities(local_order: Array) -> Array:
            local_order = local_order.reshape(-1, *shape)
            lattice_axes = range(1, local_order.ndim)
            at_smallest_k = np.zeros(len(local_order))
            for axis in lattice_axes:
                profile = local_order.sum(axis=tuple(set(lattice_axes) - {axis}))
                at_smallest_k += np.abs((profile * phases).sum(axis=1)) ** 2 / len(shape)
            at_zero = profile.sum(axis=1) ** 2
            return np.stack([at_zero, at_smallest_k], axis=1) / model.n_spins

        def measure(states: Array) -> Array:
            if self.replicas(model) == 2:
                return susceptibilities(local_overlaps(states, model))
            parts = [susceptibilities(spins * signs) for spins in spin_components(states, model)]
            return np.sum(parts, axis=0)

        return measure

    def combine(self, model: Model, mean: Array) -> float:
        """Return √(χ(0)/χ(k) − 1) / (k̂ L), given the `mean` of χ(0) and χ(k) on `model`."""
        assert model.shape is not None
        at_zero, at_smallest_k = mean
        return np.sqrt(at_zero / at_smallest_k - 1) / (_lattice_momentum(model) * model.shape[0])


def _lattice_momentum(model: Model) -> float:
    """Return k̂ for the smallest k, in units of the length of a link.

    k̂² is d times the mean of 4 sin²(k·e/2) over the links e of a site. On a square or a cubic
    lattice that is the familiar 4 sin²(π/L). On the triangular lattice it is larger by 4/3.
    """
    assert model.shape is not None
    size, dimensions = model.shape[0], len(model.shape)
    links = next((sites for sites in sites_of_terms(model) if sites.shape[1] == 2), None)
    if links is None:
        return 2 * math.sin(math.pi / size)
    own_links = links[(links == 0).any(axis=1)]
    offsets = np.array(np.unravel_index(own_links.max(axis=1), model.shape))
    return math.sqrt(dimensions * np.mean(4 * np.sin(np.pi * offsets / size) ** 2))


class SignedOverlap(Observable):
    """⟨q⟩, the signed overlap of two replicas. Its series is in the table of series."""

    name = "signed_overlap"

    def replicas(self, model: Model) -> int:
        """Return 2, for any `model`."""
        return 2

    def build(self, model: Model) -> StateFunction:
        """Return the function that gives q for each pair of states of `model`."""
        require_classical(model)
        return lambda replicas: local_overlaps(replicas, model).mean(axis=1)


class OverlapHistogram(Observable):
    """The probability of each signed overlap q = −1, −1 + 2/N, ..., 1, as an array.

    Args:
        bins: The number of equal bins between −1 and 1. By default each value of q has a bin.
    """

    name = "overlap_histogram"
    bins: Annotated[int, Field(ge=1, le=2**20)] | None = None

    def replicas(self, model: Model) -> int:
        """Return 2, for any `model`."""
        return 2

    def build(self, model: Model) -> StateFunction:
        """Return the function that marks the bin of each pair of states of `model`."""
        require_classical(model)
        if model.n_values > 2:
            raise NotApplicable(f"its bins are for two values, and sites take {model.n_values}")
        n_values = model.n_spins + 1
        n_bins = n_values if self.bins is None else self.bins
        if n_bins > n_values:
            raise NotApplicable(f"the overlap has only {n_values} values for {n_bins} bins")

        def measure(replicas: Array) -> Array:
            equal_sites = (replicas[0] == replicas[1]).sum(axis=-1)
            # The middle of each value's interval decides, which keeps the bins symmetric about 0.
            chosen_bins = (2 * equal_sites + 1) * n_bins // (2 * n_values)
            return chosen_bins[:, None] == np.arange(n_bins)

        return measure
