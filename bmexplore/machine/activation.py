"""The probability that a unit is on, for a given weight W or for the W that meets a target.

Summing a unit out of Eq. (10) of Wang (2017) adds softplus(W·F + b) = log(1 + e^(W·F + b)) to
log p. That function of the cell's spins is a polynomial. To give a unit its share of some terms is
to choose W so that this polynomial has the right coefficients on them, as in Eqs. (5) and (7).

Every array here has one row for each kind of unit, and all kinds are solved at once.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array

#: The weights that are tried in turn, to bracket the smallest root.
_TRIAL_WEIGHTS = 2.0 ** np.arange(-12, 25, 0.5)
#: This many halvings narrow a bracket to the precision of a double.
_BISECTIONS = 56
#: A difference in F, or a coefficient, that is smaller than this is rounding error.
_ROUNDING = 1e-12


class Activation(NamedTuple):
    """The tables of some units, each shaped (kind, state).

    Attributes:
        on: P(h = 1).
        off: P(h = 0). It may be tiny, and then 1 − `on` would lose its digits.
        softplus: What summing the unit out adds to log p, up to a constant.
        energy: W·F, which an active unit adds to the remainder if it passes down.
    """

    on: Array
    off: Array
    softplus: Array
    energy: Array


def from_weights(values: Array, weights: Array, biases: Array) -> Activation:
    """Return the tables of units with the given F (kind, state), W (kind) and b (kind)."""
    energy = weights[:, None] * values
    if np.isposinf(biases).all():
        # The units are always on, and softplus(W·F + b) is W·F plus a constant.
        return Activation(
            on=np.ones_like(energy), off=np.zeros_like(energy), softplus=energy, energy=energy
        )
    log_odds = energy + biases[:, None]
    return Activation(
        on=expit(log_odds),
        off=expit(-log_odds),
        softplus=_softplus(energy, biases[:, None]),
        energy=energy,
    )


def from_targets(values: Array, projector: Array, targets: Array, biases: Array) -> Activation:
    """Return the tables of units whose W solves Σ_states projector · softplus(W·F + b) = target.

    If there is both a positive and a negative root, the positive root is taken.

    Args:
        values: F, shaped (kind, state). The largest magnitude in each row is 1.
        projector: Shaped (kind, state). Its product with a function of the state, summed over the
            states, gives the coefficients of that function that are to be matched.
        targets: The value that this sum must have, for each kind.
        biases: b, for each kind.

    Raises:
        NotApplicable: If some kind has no root.
    """
    if np.isneginf(biases).all():
        return _at_minus_infinity(values, projector, targets)
    if np.isposinf(biases).all():
        # Softplus is W·F here, so the equation is linear in W.
        weights = _solve_linear(slopes=(projector * values).sum(axis=1), targets=targets)
    else:
        weights = _smallest_positive_root(values, projector, targets, biases)
        # A negative root for F is a positive root for −F.
        unsolved = np.isnan(weights)
        weights[unsolved] = -_smallest_positive_root(
            -values[unsolved], projector[unsolved], targets[unsolved], biases[unsolved]
        )
    _require_solved(weights)
    return from_weights(values, weights, biases)


def _softplus(energy: Array, biases: Array) -> Array:
    """Return softplus(energy + b) − max(b, 0).

    The constant is left out because a large b would otherwise swallow the digits of W·F.
    """
    return np.logaddexp(-np.maximum(biases, 0), energy + np.minimum(biases, 0))


def _at_minus_infinity(values: Array, projector: Array, targets: Array) -> Activation:
    """Solve the limit b → −∞, in which max(W·F) + b stays finite.

    A unit can then be on only in the states with the largest W·F. Softplus has one height in those
    states and is 0 in all others, so the equation is linear in that height.
    """
    softplus = np.full(values.shape, np.nan)
    # W > 0 comes last, so that it replaces W < 0 wherever both signs give a solution.
    for sign_of_weight in (-1, 1):
        signed_values = sign_of_weight * values
        can_be_on = signed_values >= signed_values.max(axis=1, keepdims=True) - _ROUNDING
        heights = _solve_linear(slopes=(projector * can_be_on).sum(axis=1), targets=targets)
        is_solution = heights >= 0  # Softplus cannot be negative.
        softplus = np.where(is_solution[:, None], heights[:, None] * can_be_on, softplus)
    _require_solved(softplus)
    # The energy is never read, since a layer that passes down must have a finite bias.
    return Activation(
        on=-np.expm1(-softplus),
        off=np.exp(-softplus),
        softplus=softplus,
        energy=np.zeros_like(softplus),
    )


def _smallest_positive_root(
    values: Array, projector: Array, targets: Array, biases: Array
) -> Array:
    """Return the smallest W ≥ 0 that meets each target, or NaN where there is none."""

    def reaches_target(weights: Array) -> Array:
        softplus = _softplus(weights[:, None] * values, biases[:, None])
        excess = (projector * softplus).sum(axis=1) - targets
        return excess * np.sign(targets) >= 0

    # Bracket each root. `low` falls short of the target and `high` reaches it. `high` is NaN
    # until such a weight is found.
    low = np.zeros(len(targets))
    high = np.where(targets == 0, 0.0, np.nan)
    for trial_weight in _TRIAL_WEIGHTS:
        searching = np.isnan(high)
        if not searching.any():
            break
        reached = reaches_target(np.full(len(targets), trial_weight))
        low = np.where(searching & ~reached, trial_weight, low)
        high = np.where(searching & reached, trial_weight, high)

    # A kind that has no root gets an empty bracket, to keep NaN out of the bisection.
    has_no_root = np.isnan(high)
    high[has_no_root] = low[has_no_root]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        reached = reaches_target(middle)
        low = np.where(reached, low, middle)
        high = np.where(reached, middle, high)
    return np.where(has_no_root, np.nan, high)


def _solve_linear(slopes: Array, targets: Array) -> Array:
    """Solve slope · x = target. Where the slope is 0, x is 0 for a target of 0, and else NaN."""
    without_slope = np.where(targets == 0, 0.0, np.nan)
    return np.divide(targets, slopes, out=without_slope, where=np.abs(slopes) > _ROUNDING)


def _require_solved(solution: Array) -> None:
    if np.isnan(solution).any():
        raise NotApplicable("no weight W gives this share at this bias")
