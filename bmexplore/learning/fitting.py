"""Fitting a machine's parameters θ: to log π on samples, or by maximum likelihood."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.learning.samples import Training
from bmexplore.moves import Move

Method = Literal["supervised", "unsupervised"]

_HELD_OUT = 0.2
_FEWEST, _FEWEST_DISTINCT, _DEFAULT_SAMPLES, _MOST_SAMPLES = 25, 4, 1000, 50_000
_LARGEST = 100.0
_ROUNDS, _ITERATIONS, _MOST_CHAINS, _CHAIN_SPINS = 60, 15, 2000, 2**19
#: The price of a unit of variance in the change of log p, which keeps reweighting sound.
_CAUTION = 0.5


class Family(ABC):
    """Machines with a marginal log p(s; θ), up to a constant. `start` is the first θ."""

    start: Array
    ridge: float = 0.0

    @abstractmethod
    def read(self, states: Array) -> Any:
        """What `evaluate` needs of these states."""

    @abstractmethod
    def evaluate(self, theta: Array, data: Any) -> tuple[Array, Callable[[Array], Array]]:
        """log p of each state, and the gradient of Σ w log p as a function of w."""

    @abstractmethod
    def values(self, theta: Array) -> dict[str, Any]:
        """The fields of the rule that holds this machine."""

    @abstractmethod
    def sampler(self, theta: Array) -> Move:
        """A move that keeps p."""

    def enough(self, method: Method) -> int:
        """The number of samples to draw where none is given."""
        wanted = (4 if method == "supervised" else 100) * len(self.start)
        return min(max(wanted, _DEFAULT_SAMPLES), _MOST_SAMPLES)


@dataclass(frozen=True)
class Fitted:
    """Errors are the spread of log p − log π; `spread` is that of log π alone."""

    theta: Array
    held_out_error: float
    training_error: float
    spread: float
    seconds: float

    @property
    def note(self) -> str:
        return (
            f"trained in {self.seconds:.2g} s; on held-out samples, log p − log π has a spread "
            f"of {self.held_out_error:.2g}"
        )


def fit_family(family: Family, training: Training, method: Method, seed: int) -> Fitted:
    """The last fifth of the samples is held out, in one piece since neighbours are correlated."""
    start, (states, log_pi, _) = time.process_time(), training
    _require_enough(states, len(family.start), method)
    cut = int(len(states) * (1 - _HELD_OUT))
    data = family.read(states[:cut])
    with np.errstate(all="ignore"):
        if method == "supervised":
            theta = _least_squares(family, data, log_pi[:cut])
        else:
            theta = _most_likely(family, data, states[:cut], np.random.default_rng([seed, 1]))
    own = family.evaluate(_bounded(theta), data)[0] - log_pi[:cut]
    other = family.evaluate(theta, family.read(states[cut:]))[0] - log_pi[cut:]
    seconds = training.seconds + time.process_time() - start
    return Fitted(theta, other.std(ddof=1), own.std(ddof=1), log_pi[cut:].std(ddof=1), seconds)


def _require_enough(states: Array, size: int, method: Method) -> None:
    # A state tells a supervised fit one number, and an unsupervised one a bit for each site.
    needed = 1.5 * size if method == "supervised" else 10 * size / states.shape[1]
    if len(states) < (fewest := max(math.ceil(needed), _FEWEST)):
        raise InputError(
            f"{len(states):,} samples are too few to fit {size:,} parameters; "
            f"give at least {fewest:,}"
        )
    distinct = len({state.tobytes() for state in states})
    if distinct < min(_FEWEST_DISTINCT, 2 ** states.shape[1]):
        raise InputError(
            f"the samples hold only {distinct} distinct states, so a fit would diverge; "
            "the model is frozen at this temperature, or its sampler is stuck"
        )


def _bounded(theta: Array) -> Array:
    if not np.abs(theta).max() <= _LARGEST:
        raise InputError(
            f"the fit diverged: a parameter reached {np.abs(theta).max():.3g}, past the limit of "
            f"{_LARGEST:g}; raise T, give more varied samples, or choose other features"
        )
    return theta


def _least_squares(family: Family, data: Any, log_pi: Array) -> Array:
    scale = max(log_pi.var(), 1e-12)

    def loss(theta: Array) -> tuple[float, Array]:
        log_p, gradient = family.evaluate(theta, data)
        residual = log_p - log_pi
        residual -= residual.mean()
        value = residual @ residual / len(residual) + family.ridge * theta @ theta
        slope = 2 * (gradient(residual) / len(residual) + family.ridge * theta)
        return value / scale, slope / scale

    options = {"maxiter": 1000, "ftol": 1e-13, "gtol": 1e-9}
    return minimize(loss, family.start, jac=True, method="L-BFGS-B", options=options).x


def _most_likely(family: Family, data: Any, states: Array, rng: np.random.Generator) -> Array:
    """Persistent contrastive divergence (Tieleman, 2008), with the later rounds averaged.

    Each round climbs the likelihood as the chains estimate it (Geyer and Thompson, 1992).
    """
    count = min(_MOST_CHAINS, max(_CHAIN_SPINS // states.shape[1], 64))
    chains, theta, history = states[rng.integers(len(states), size=count)], family.start, []
    even = np.full(len(states), 1 / len(states))

    def loss(new: Array, fantasy: Any, before: Array) -> tuple[float, Array]:
        real, real_gradient = family.evaluate(new, data)
        log_p, gradient = family.evaluate(new, fantasy)
        change = log_p - before
        value = logsumexp(change) - real.mean() + _CAUTION * change.var()
        weights = softmax(change) + 2 * _CAUTION * (change - change.mean()) / count
        slope = gradient(weights) - real_gradient(even)
        return value + family.ridge * new @ new, slope + 2 * family.ridge * new

    for _ in range(_ROUNDS):
        move = family.sampler(theta)
        state = move.start(rng.spawn(1)[0])
        for chain in chains:
            move.forget(state)
            move.advance(state, chain, 2)
        fantasy = family.read(chains)
        given, options = (fantasy, family.evaluate(theta, fantasy)[0]), {"maxiter": _ITERATIONS}
        theta = _bounded(minimize(loss, theta, given, "L-BFGS-B", True, options=options).x)
        history.append(theta)
    return np.mean(history[_ROUNDS // 2 :], axis=0)
