"""Solving for the weight W that gives a layer its share, as in Eqs. (5) and (7) of Wang (2017)."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array

_BRACKETS = 2.0 ** np.arange(-12, 25, 0.5)
_BISECTIONS = 56


class Activation(NamedTuple):
    """A unit's tables, (kind, state). `off` is kept apart from `on`, as it may be tiny."""

    on: Array
    off: Array
    softplus: Array  # what summing h out adds to log p(s), up to a constant
    energy: Array  # W·F, which an active unit passes down


def from_weights(values: Array, weights: Array, biases: Array) -> Activation:
    energy = weights[:, None] * values
    if np.isposinf(biases).all():
        return Activation(np.ones_like(energy), np.zeros_like(energy), energy, energy)
    total = energy + biases[:, None]
    return Activation(expit(total), expit(-total), _softplus(energy, biases[:, None]), energy)


def from_shares(values: Array, probe: Array, targets: Array, biases: Array) -> Activation:
    """Choose W so that Σ probe · softplus(W·F + b) = target for each kind; of two roots, W > 0.

    The largest magnitude in each row of `values` is 1.
    """
    if np.isneginf(biases).all():
        return _at_minus_infinity(values, probe, targets)
    if np.isposinf(biases).all():
        weights = _ratio(targets, (probe * values).sum(axis=1))
    else:
        weights = _first_root(values, probe, targets, biases)
        missing = np.isnan(weights)
        weights[missing] = -_first_root(
            -values[missing], probe[missing], targets[missing], biases[missing]
        )
    return from_weights(values, _feasible(weights), biases)


def _softplus(energy: Array, biases: Array) -> Array:
    """Less max(b, 0), which would otherwise swallow the digits of W·F."""
    return np.logaddexp(-np.maximum(biases, 0), energy + np.minimum(biases, 0))


def _at_minus_infinity(values: Array, probe: Array, targets: Array) -> Activation:
    """Only the states of largest W·F can activate, and softplus is one height on them."""
    softplus = np.full(values.shape, np.nan)
    for signed in (-values, values):
        top = signed >= signed.max(axis=1, keepdims=True) - 1e-12
        heights = _ratio(targets, (probe * top).sum(axis=1))
        softplus = np.where(heights[:, None] >= 0, heights[:, None] * top, softplus)
    _feasible(softplus)
    return Activation(-np.expm1(-softplus), np.exp(-softplus), softplus, np.zeros_like(softplus))


def _first_root(values: Array, probe: Array, targets: Array, biases: Array) -> Array:
    """The smallest W ≥ 0 that meets each target, or NaN. All kinds are bisected at once."""

    def reached(weights: Array) -> Array:
        softplus = _softplus(weights[:, None] * values, biases[:, None])
        return ((probe * softplus).sum(axis=1) - targets) * np.sign(targets) >= 0

    low, high = np.zeros(len(targets)), np.where(targets == 0, 0.0, np.nan)
    for bracket in _BRACKETS:
        open_ = np.isnan(high)
        if not open_.any():
            break
        found = reached(np.full(len(targets), bracket))
        low = np.where(open_ & ~found, bracket, low)
        high = np.where(open_ & found, bracket, high)
    missing = np.isnan(high)
    high[missing] = low[missing]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        found = reached(middle)
        low, high = np.where(found, low, middle), np.where(found, middle, high)
    return np.where(missing, np.nan, high)


def _ratio(targets: Array, slopes: Array) -> Array:
    """target / slope; 0 for no target, and NaN for a target that no slope reaches."""
    out = np.where(targets == 0, 0.0, np.nan)
    return np.divide(targets, slopes, out=out, where=np.abs(slopes) > 1e-12)


def _feasible(solution: Array) -> Array:
    if np.isnan(solution).any():
        raise NotApplicable("no weight W gives this share at this bias")
    return solution
