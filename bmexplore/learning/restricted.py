"""Restricted Boltzmann machines, in ±1 units: log p = a·s + Σ log cosh(c + s·W)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.learning.fitting import Family
from bmexplore.model.model import Model, log_weights
from bmexplore.moves import Move, Work

#: So that its algorithm file stays within the limit on files.
MAX_WEIGHTS = 2**18


@dataclass(eq=False)
class BlockGibbs(Move):
    """Draw all hidden units, then all spins. It is reversible for p."""

    weights: Array  # (site, hidden unit)
    visible: Array
    hidden: Array

    def log_p(self, spins: Array) -> Any:
        inputs = spins @ self.weights + self.hidden
        return spins @ self.visible + np.logaddexp(inputs, -inputs).sum(axis=-1)

    def advance(self, rng: Any, spins: Array, steps: int) -> Work:
        # σ(2x) is the chance that x plus half a logistic variate is positive.
        noise = rng.logistic(scale=0.5, size=(steps, len(self.hidden) + len(spins)))
        noise += np.concatenate([self.hidden, self.visible])
        now, count = spins.astype(float), len(self.hidden)
        for row in noise:
            units = np.copysign(1.0, now @ self.weights + row[:count])
            now = np.copysign(1.0, self.weights @ units + row[count:])
        spins[:] = now
        return Work(steps, steps, steps)


class RestrictedFamily(Family):
    """θ is W, then a, then c. If `shared`, units that a translation maps together are one."""

    ridge = 1e-4

    def __init__(self, model: Model, hidden: int | None, shared: bool, seed: int) -> None:
        n_spins, hidden = model.n_spins, hidden or model.n_spins
        _require_few(n_spins, hidden)
        moves = _translations(model) if shared else np.arange(n_spins)[None]
        filters = -(-hidden // len(moves))
        _require_few(n_spins, filters * len(moves))
        by_filter = np.arange(filters)[:, None, None] * n_spins + moves
        orbits = np.unique(moves.min(axis=0), return_inverse=True)[1]
        biases = filters * n_spins + orbits.max() + 1 + np.repeat(np.arange(filters), len(moves))
        self._places = [by_filter.reshape(-1, n_spins).T, filters * n_spins + orbits, biases]
        self.start = np.zeros(biases.max() + 1)
        rng = np.random.default_rng([seed, 2])
        self.start[: filters * n_spins] = rng.normal(0, 0.3 / math.sqrt(n_spins), filters * n_spins)

    def read(self, states: Array) -> Any:
        return states.astype(float)

    def evaluate(self, theta: Array, data: Any) -> tuple[Array, Callable[[Array], Array]]:
        machine = self.sampler(theta)

        def gradient(w: Array) -> Array:
            units = w[:, None] * np.tanh(data @ machine.weights + machine.hidden)
            slopes = data.T @ units, w @ data, units.sum(axis=0)
            parts = zip(self._places, slopes, strict=True)
            return np.sum([np.bincount(p.ravel(), s.ravel(), len(theta)) for p, s in parts], axis=0)

        return machine.log_p(data), gradient

    def values(self, theta: Array) -> dict[str, Any]:
        keys = ("weights", "visible_biases", "hidden_biases")
        arrays = {key: theta[places] for key, places in zip(keys, self._places, strict=True)}
        return arrays | {"vartype": "spin"}

    def sampler(self, theta: Array) -> BlockGibbs:
        return BlockGibbs(*(theta[places] for places in self._places))


def _require_few(n_spins: int, hidden: int) -> None:
    if n_spins * hidden > MAX_WEIGHTS:
        raise NotApplicable(f"{n_spins * hidden:,} weights are past the limit of {MAX_WEIGHTS:,}")


def _translations(model: Model) -> Array:
    """The shifts of the model's layout that keep the weight of some random states, as site maps."""
    sites = np.arange(model.n_spins).reshape(model.shape or -1)
    moves = np.array(
        [np.roll(sites, shift, range(sites.ndim)).ravel() for shift in np.ndindex(sites.shape)]
    )
    probes = 1 - 2 * np.random.default_rng(0).integers(2, size=(8, model.n_spins), dtype=np.int8)
    for probe in probes:
        weights = log_weights(model, probe[moves])
        moves = moves[np.isclose(weights, weights[0], rtol=1e-10, atol=1e-10)]
    return moves
