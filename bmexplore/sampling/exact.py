"""Exact enumeration of a small model.

Bit i of a state's number is set where spin i is down. With q > 2 values, digit i of the number in
base q is the place of site i's value in the model's `values`.
"""

import dataclasses
import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, softmax

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, log_weights, negative_energy, site_values, table_energies
from bmexplore.model.starts import NoAllowedState, are_allowed

#: A model can be enumerated if it has no more states than this many spins have.
MAX_ENUMERATED = 20
#: A warm model has at least this part of the most entropy that is possible.
_WARM_ENTROPY = 0.75


class Enumeration:
    """Every state of a model, in the order of their numbers.

    Attributes:
        model: The model. An opaque weight is replaced by a table, so that moves on it are quick.
        spins: The states, shaped (state, site).
        energy: Each state's energy per spin. An opaque weight adds −log_weight/β to the energy.
            It is 0 for a forbidden state.
        is_allowed: Whether each state is allowed.
        probability: Each state's probability.
    """

    def __init__(self, model: Model) -> None:
        _require_enumerable(model)
        self.model = model
        self._unit_of_site = model.n_values ** np.arange(model.n_spins, dtype=np.int32)
        digits = np.indices([model.n_values] * model.n_spins, np.int8).reshape(model.n_spins, -1)
        places = np.ascontiguousarray(digits[::-1].T)
        self.spins = 1 - 2 * places if model.n_values == 2 else places

        by_site = np.ascontiguousarray(self.spins.T)
        polynomial_energy = model.constant - negative_energy(model).evaluate(by_site)
        log_pi = -model.beta * (polynomial_energy + table_energies(model, self.spins))
        if model.log_weight is not None:
            opaque_part = dataclasses.replace(model, terms={})
            self._opaque_log_weights = log_weights(opaque_part, self.spins)
            log_pi += self._opaque_log_weights
            self.model = self._model_at(model.beta)
        self.is_allowed = are_allowed(model, self.spins)
        if not self.is_allowed.any():
            raise NoAllowedState("the model has no allowed state: its tables contradict each other")
        self.energy = np.where(self.is_allowed, -log_pi / model.beta / model.n_spins, 0.0)
        self.probability = softmax(np.where(self.is_allowed, log_pi, -np.inf))

    def _model_at(self, beta: float) -> Model:
        """Return the model at another β. The logarithm of an opaque weight scales with β."""
        if self.model.log_weight is None:
            return dataclasses.replace(self.model, beta=beta)
        table = self._opaque_log_weights * (beta / self.model.beta)
        bit_of_site = self._unit_of_site

        def log_weight(spins: Array) -> float:
            return table[(spins < 0).dot(bit_of_site)]

        return dataclasses.replace(self.model, beta=beta, log_weight=log_weight, energy=None)

    def warmer(self) -> "Enumeration | None":
        """Return the model at three quarters of its full entropy, or None if it has that now."""
        energies = self.model.n_spins * self.energy[self.is_allowed]

        def excess_entropy(beta: float) -> float:
            return entr(softmax(-beta * energies)).sum() - _WARM_ENTROPY * np.log(len(energies))

        if excess_entropy(self.model.beta) >= 0:
            return None
        return Enumeration(self._model_at(brentq(excess_entropy, 0, self.model.beta)))

    def number(self, spins: Array) -> Array:
        """Return the number of each state in `spins`, whose last axis holds the sites."""
        return (spins < 0 if self.model.n_values == 2 else spins) @ self._unit_of_site

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return the numbers of `count` independent exact samples."""
        return rng.choice(len(self.spins), count, p=self.probability)

    def show(self, state: int) -> str:
        """Return the state with this number as text, such as "++-+" or "(0 2 1)"."""
        if self.model.n_values > 2:
            values = site_values(self.model).show(self.spins[state])
            return f"({' '.join(str(value) for value in values)})"
        return "".join("+" if spin > 0 else "-" for spin in self.spins[state])


def _require_enumerable(model: Model) -> None:
    if model.n_values == 2 and model.n_spins > MAX_ENUMERATED:
        raise NotApplicable(
            f"{model.n_spins} spins are too many to enumerate; the limit is {MAX_ENUMERATED}"
        )
    if model.n_spins * math.log2(model.n_values) > MAX_ENUMERATED:
        raise NotApplicable(
            f"{model.n_spins} sites of {model.n_values} values have too many states to enumerate; "
            f"the limit is {2**MAX_ENUMERATED:,} states"
        )
