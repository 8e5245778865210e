"""Exact enumeration of a small model. Bit i of a state's number is set where spin i is down."""

import dataclasses
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, softmax

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, log_weights, negative_energy

MAX_ENUMERATED = 20
_WARM_ENTROPY = 0.75 * np.log(2)  # per spin


class Enumeration:
    """Every state of a model, with its energy per spin and its probability."""

    def __init__(self, model: Model) -> None:
        if model.n_spins > MAX_ENUMERATED:
            raise NotApplicable(
                f"{model.n_spins} spins are too many to enumerate; the limit is {MAX_ENUMERATED}"
            )
        self.model = model
        self._bits = 1 << np.arange(model.n_spins, dtype=np.int32)
        down = np.arange(2**model.n_spins, dtype=np.int32)[:, None] & self._bits
        self.spins = np.where(down, np.int8(-1), np.int8(1))
        total = model.constant - negative_energy(model).evaluate(np.ascontiguousarray(self.spins.T))
        self._log_pi = -model.beta * total
        if model.log_weight is not None:
            # Moves on this model look the weight up. Its part of `energy` is −log_weight/β.
            opaque = log_weights(dataclasses.replace(model, terms={}), self.spins)
            self._log_pi += opaque
            self.model = self._with_table(model.beta, opaque)
        self.energy = -self._log_pi / model.beta / model.n_spins
        self.probability = softmax(self._log_pi)

    def _with_table(self, beta: float, opaque: Array) -> Model:
        self._opaque, table, bits = opaque, opaque * (beta / self.model.beta), self._bits
        changes: dict[str, Any] = {"log_weight": lambda s: table[(s < 0).dot(bits)], "energy": None}
        return dataclasses.replace(self.model, beta=beta, **changes)

    def warmer(self) -> "Enumeration | None":
        """The model where it has three quarters of its full entropy, if it has less now."""

        def excess(beta: float) -> float:
            n_spins = self.model.n_spins
            return entr(softmax(-beta * n_spins * self.energy)).sum() / n_spins - _WARM_ENTROPY

        if excess(self.model.beta) >= 0:
            return None
        beta = brentq(excess, 0, self.model.beta)
        if self.model.log_weight is not None:
            return Enumeration(self._with_table(beta, self._opaque))
        return Enumeration(dataclasses.replace(self.model, beta=beta))

    def number(self, spins: Array) -> Array:
        return (spins < 0) @ self._bits

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """The numbers of independent exact samples."""
        return rng.choice(len(self.spins), count, p=self.probability)

    def show(self, state: int) -> str:
        return "".join("+" if spin > 0 else "-" for spin in self.spins[state])
