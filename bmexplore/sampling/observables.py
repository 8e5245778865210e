"""What is measured on each state, and which series must decorrelate."""

from collections.abc import Mapping

import numpy as np

from bmexplore.engines.choice import polynomial_sums
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, negative_energy, opaque_energies
from bmexplore.model.terms import Polynomial, Terms

PAIRS = 8
Series = Mapping[str, Array]


class Observables:
    """`energy` and `magnetization` per spin, the squared `order` parameter, and `pairs`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.replicas = 2 if isinstance(model.order, str) else 1
        rows = model.order if isinstance(model.order, np.ndarray) else ()
        components = [Polynomial([Terms(np.argwhere(row), row[row != 0])]) for row in rows]
        self._polynomials, self._pairs = [negative_energy(model), *components], _fixed_pairs(model)
        self._sums = polynomial_sums(self._polynomials, model)

    def measure(self, states: Array) -> dict[str, Array]:
        """`states` is (replica, time, site). Time is the last axis of each result."""
        spins, n_spins = states[0], self._model.n_spins
        total, negative, *components = self._sums(spins)
        if self.replicas == 2:
            components = [(spins * states[1]).sum(axis=1, dtype=np.int32) / n_spins]
        return {
            "energy": (self._model.constant - negative + opaque_energies(self._model, spins))
            / n_spins,
            "magnetization": total / n_spins,
            "order": np.square(components or [total / n_spins]).sum(axis=0),
            "pairs": (spins[:, self._pairs[:, 0]] * spins[:, self._pairs[:, 1]]).T,
        }


def scored(series: Series, model: Model) -> dict[str, Array]:
    """The series whose slowest sets τ. A mere global flip decorrelates none of them."""
    energy = series["energy"]
    chosen = {
        "energy": energy,
        "energy_deviation": (energy - energy.mean()) ** 2,
        "m2": series["magnetization"] ** 2,
        "pairs": series["pairs"],
    }
    if model.order is not None:
        chosen["order"] = series["order"]
    if model.has_odd_terms:
        chosen["magnetization"] = series["magnetization"]
    return chosen


def _fixed_pairs(model: Model) -> Array:
    """The same pairs in every run of a model: half of them linked, the rest anywhere."""
    rng = np.random.default_rng(model.n_spins)
    first = rng.integers(model.n_spins, size=PAIRS)
    second = (first + rng.integers(1, max(model.n_spins, 2), size=PAIRS)) % model.n_spins
    pairs = np.stack([first, second], axis=1)
    for terms in negative_energy(model):
        if terms.order == 2 and len(terms.sites):
            pairs[: PAIRS // 2] = rng.choice(terms.sites, PAIRS // 2)
    return pairs
