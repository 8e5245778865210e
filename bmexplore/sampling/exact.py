"""Exact enumeration of a small model. Bit i of a state's number is set where spin i is down."""

import dataclasses

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, softmax

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, log_weights, negative_energy

MAX_ENUMERATED = 20
#: A warm model has at least this entropy per spin, three quarters of the most possible.
_WARM_ENTROPY = 0.75 * np.log(2)


class Enumeration:
    """Every state of a model, in the order of their numbers.

    Attributes:
        model: The model. An opaque weight is replaced by a table, so that moves on it are quick.
        spins: The states, shaped (state, site).
        energy: Each state's energy per spin. An opaque weight adds −log_weight/β to the energy.
        probability: Each state's probability.
    """

    def __init__(self, model: Model) -> None:
        if model.n_spins > MAX_ENUMERATED:
            raise NotApplicable(
                f"{model.n_spins} spins are too many to enumerate; the limit is {MAX_ENUMERATED}"
            )
        self.model = model
        self._bit_of_site = 1 << np.arange(model.n_spins, dtype=np.int32)
        numbers = np.arange(2**model.n_spins, dtype=np.int32)
        is_down = numbers[:, None] & self._bit_of_site
        self.spins = np.where(is_down, np.int8(-1), np.int8(1))

        by_site = np.ascontiguousarray(self.spins.T)
        polynomial_energy = model.constant - negative_energy(model).evaluate(by_site)
        log_pi = -model.beta * polynomial_energy
        if model.log_weight is not None:
            opaque_part = dataclasses.replace(model, terms={})
            self._opaque_log_weights = log_weights(opaque_part, self.spins)
            log_pi += self._opaque_log_weights
            self.model = self._model_at(model.beta)
        self.energy = -log_pi / model.beta / model.n_spins
        self.probability = softmax(log_pi)

    def _model_at(self, beta: float) -> Model:
        """Return the model at another β. The logarithm of an opaque weight scales with β."""
        if self.model.log_weight is None:
            return dataclasses.replace(self.model, beta=beta)
        table = self._opaque_log_weights * (beta / self.model.beta)
        bit_of_site = self._bit_of_site

        def log_weight(spins: Array) -> float:
            return table[(spins < 0).dot(bit_of_site)]

        return dataclasses.replace(self.model, beta=beta, log_weight=log_weight, energy=None)

    def warmer(self) -> "Enumeration | None":
        """Return the model at three quarters of its full entropy, or None if it has that now."""
        n_spins = self.model.n_spins

        def excess_entropy(beta: float) -> float:
            probability = softmax(-beta * n_spins * self.energy)
            return entr(probability).sum() / n_spins - _WARM_ENTROPY

        if excess_entropy(self.model.beta) >= 0:
            return None
        return Enumeration(self._model_at(brentq(excess_entropy, 0, self.model.beta)))

    def number(self, spins: Array) -> Array:
        """Return the number of each state in `spins`, whose last axis holds the sites."""
        return (spins < 0) @ self._bit_of_site

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return the numbers of `count` independent exact samples."""
        return rng.choice(len(self.spins), count, p=self.probability)

    def show(self, state: int) -> str:
        """Return the state with this number as text, such as "++-+"."""
        return "".join("+" if spin > 0 else "-" for spin in self.spins[state])
