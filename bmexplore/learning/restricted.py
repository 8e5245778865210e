"""Restricted Boltzmann machines, whose visible and hidden units are all ±1.

The weight is exp(s·W·h + a·s + c·h), and so the marginal is log p = a·s + Σ log 2cosh(c + s·W).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.learning.family import Evaluation, MachineFamily
from bmexplore.learning.samples import probe_states
from bmexplore.model.model import Model, log_weights
from bmexplore.moves import Move, Work

#: With more weights, a machine's algorithm file would pass the limit on the size of files.
MAX_WEIGHTS = 2**18


@dataclass(eq=False)
class BlockGibbs(Move):
    """The move that draws all hidden units, and then all spins. It is reversible for p.

    The hidden units are not kept between steps, so a chain's state is just its random generator.

    Attributes:
        weights: W, shaped (site, hidden unit).
        visible_biases: a, for each site.
        hidden_biases: c, for each hidden unit.
    """

    weights: Array
    visible_biases: Array
    hidden_biases: Array

    engine = "numpy"

    def log_p(self, spins: Array) -> Any:
        """Return log p, up to a constant, of one state or of each row of `spins`."""
        fields = spins @ self.weights + self.hidden_biases
        return spins @ self.visible_biases + np.logaddexp(fields, -fields).sum(axis=-1)

    def advance(self, state: np.random.Generator, spins: Array, steps: int) -> Work:
        # A unit in the field x is up with probability σ(2x). That is the probability that x plus a
        # logistic variate of scale ½ is positive, so one draw of noise serves a whole step.
        n_hidden = len(self.hidden_biases)
        noisy_biases = state.logistic(scale=0.5, size=(steps, n_hidden + len(spins)))
        noisy_biases += np.concatenate([self.hidden_biases, self.visible_biases])

        visible = spins.astype(float)
        for biases in noisy_biases:
            hidden = np.copysign(1.0, visible @ self.weights + biases[:n_hidden])
            visible = np.copysign(1.0, self.weights @ hidden + biases[n_hidden:])
        spins[:] = visible
        return Work(sweeps=steps, proposed=steps, accepted=steps)


class RestrictedFamily(MachineFamily):
    """Restricted Boltzmann machines on the sites of a model.

    A *filter* is one set of weights from all sites to a hidden unit. Each translation of a filter
    is a hidden unit, and these units share a bias. Sites that translations map onto each other
    share a bias too. θ holds the filters, then the visible biases, and then the hidden biases.

    Args:
        model: The model that supplies the sites and their symmetries.
        hidden: The least number of hidden units. It is rounded up to a whole number of filters,
            and the default is the number of spins.
        shared: Whether to use the translations that keep π. If false, nothing is shared.
        seed: The seed of the random weights from which a fit starts.
    """

    ridge = 1e-4

    def __init__(self, model: Model, hidden: int | None, shared: bool, seed: int) -> None:
        n_spins = model.n_spins
        n_hidden = hidden or n_spins
        # The first check comes before the translations, which take N² entries.
        _require_few_weights(n_spins * n_hidden)
        only_identity = np.arange(n_spins)[None]
        translations = _translations(model) if shared else only_identity
        n_filters = math.ceil(n_hidden / len(translations))
        _require_few_weights(n_spins * n_filters * len(translations))

        # The three tables below give the index in θ of each weight and each bias.
        n_weights = n_filters * n_spins
        filter_starts = np.arange(n_filters) * n_spins
        by_filter = filter_starts[:, None, None] + translations  # (filter, translation, site)
        self._weight_indices = by_filter.reshape(-1, n_spins).T  # (site, hidden unit)

        # A site's orbit is known by the lowest site that a translation takes it to.
        lowest_sites, orbits = np.unique(translations.min(axis=0), return_inverse=True)
        self._visible_indices = n_weights + orbits

        first_hidden_bias = n_weights + len(lowest_sites)
        filter_of_unit = np.repeat(np.arange(n_filters), len(translations))
        self._hidden_indices = first_hidden_bias + filter_of_unit

        rng = np.random.default_rng([seed, 2])
        self.start = np.zeros(first_hidden_bias + n_filters)
        self.start[:n_weights] = rng.normal(0, 0.3 / math.sqrt(n_spins), n_weights)

    def prepare(self, states: Array) -> Array:
        return states.astype(float)

    def evaluate(self, theta: Array, prepared: Array) -> Evaluation:
        machine = self.sampler(theta)
        spins = prepared

        def add_up(indices: Array, derivatives: Array) -> Array:
            """Return, for each entry of θ, the sum of the derivatives of all that share it."""
            return np.bincount(indices.ravel(), weights=derivatives.ravel(), minlength=len(theta))

        def gradient(factors: Array) -> Array:
            mean_hidden = np.tanh(spins @ machine.weights + machine.hidden_biases)
            weighted_hidden = factors[:, None] * mean_hidden
            return (
                add_up(self._weight_indices, spins.T @ weighted_hidden)
                + add_up(self._visible_indices, factors @ spins)
                + add_up(self._hidden_indices, weighted_hidden.sum(axis=0))
            )

        return Evaluation(machine.log_p(spins), gradient)

    def rule_fields(self, theta: Array) -> dict[str, Any]:
        machine = self.sampler(theta)
        return {
            "weights": machine.weights,
            "visible_biases": machine.visible_biases,
            "hidden_biases": machine.hidden_biases,
            "vartype": "spin",
        }

    def sampler(self, theta: Array) -> BlockGibbs:
        return BlockGibbs(
            weights=theta[self._weight_indices],
            visible_biases=theta[self._visible_indices],
            hidden_biases=theta[self._hidden_indices],
        )


def _require_few_weights(n_weights: int) -> None:
    if n_weights > MAX_WEIGHTS:
        raise NotApplicable(f"{n_weights:,} weights are past the limit of {MAX_WEIGHTS:,}")


def _translations(model: Model) -> Array:
    """Return the cyclic shifts of the model's layout that keep π, shaped (translation, site).

    A shift counts as a symmetry if it keeps the weights of some random states. The first shift is
    the identity.
    """
    layout = np.arange(model.n_spins).reshape(model.shape or model.n_spins)
    axes = tuple(range(layout.ndim))
    shifted_layouts = [np.roll(layout, shift, axes).ravel() for shift in np.ndindex(layout.shape)]
    translations = np.array(shifted_layouts)
    for state in probe_states(model.n_spins):
        log_pi = log_weights(model, state[translations])
        keeps_weight = np.isclose(log_pi, log_pi[0], rtol=1e-10, atol=1e-10)
        translations = translations[keeps_weight]
    return translations
