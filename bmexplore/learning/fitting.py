"""Fitting a machine's parameters θ, either to log π on samples or by maximum likelihood."""

import math
import time
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.learning.family import MachineFamily
from bmexplore.learning.samples import TrainingSet

Method = Literal["supervised", "unsupervised"]

_HELD_OUT_FRACTION = 0.2
#: A fit refuses fewer samples, or fewer distinct states, than these.
_FEWEST_SAMPLES = 25
_FEWEST_DISTINCT_STATES = 4
#: The range of the number of samples that a fit draws if the user names no number.
_FEWEST_DRAWN = 1000
_MOST_DRAWN = 50_000
#: A fit has diverged if the magnitude of a parameter passes this.
_LARGEST_PARAMETER = 100.0

# The settings of the unsupervised fit.
_ROUNDS = 60
_ITERATIONS_PER_ROUND = 15
_STEPS_PER_ROUND = 2
#: There are as many chains as have this many spins in all, within the two limits below.
_SPINS_IN_ALL_CHAINS = 2**19
_FEWEST_CHAINS = 64
_MOST_CHAINS = 2000
#: The loss has this times the variance of a round's change in log p. That keeps the change small
#: enough for the chains, which sample the old p, to be reweighted to the new p.
_VARIANCE_PENALTY = 0.5


@dataclass(frozen=True)
class FittedMachine:
    """The result of a fit.

    Attributes:
        theta: The fitted parameters.
        held_out_error: The standard deviation of log p − log π on the held-out samples.
        training_error: The same on the samples that were fitted.
        spread: The standard deviation of log π on the held-out samples. This is the error of a
            machine that has learned nothing.
        seconds: The CPU time that it took to get the samples and to fit them.
    """

    theta: Array
    held_out_error: float
    training_error: float
    spread: float
    seconds: float

    @property
    def note(self) -> str:
        """A remark on the fit, for a row of results."""
        return (
            f"trained in {self.seconds:.2g} s; on held-out samples, the error of the fitted "
            f"log-weight has a standard deviation of {self.held_out_error:.2g}"
        )


def default_sample_count(family: MachineFamily, method: Method) -> int:
    """Return the number of samples to draw for a fit, if the user names no number."""
    samples_per_parameter = 4 if method == "supervised" else 100
    wanted = samples_per_parameter * len(family.start)
    return min(max(wanted, _FEWEST_DRAWN), _MOST_DRAWN)


def fit_family(
    family: MachineFamily, training: TrainingSet, method: Method, seed: int
) -> FittedMachine:
    """Fit a machine of the family to the samples, and return it with its errors.

    The last fifth of the samples is held out. It is one block, because successive samples are
    correlated. Raise InputError if the samples are too few or the fit diverges.
    """
    start_time = time.process_time()
    states = training.states
    log_pi = training.log_pi
    _require_enough_samples(states, len(family.start), method)
    n_fitted = int(len(states) * (1 - _HELD_OUT_FRACTION))
    prepared = family.prepare(states[:n_fitted])

    # The optimiser may overflow on its way. What counts is its result, which is checked below.
    with np.errstate(all="ignore"):
        if method == "supervised":
            theta = _least_squares(family, prepared, log_pi[:n_fitted])
        else:
            rng = np.random.default_rng([seed, 1])
            theta = _maximum_likelihood(family, prepared, states[:n_fitted], rng)
    _require_bounded(theta)

    held_out = family.prepare(states[n_fitted:])
    training_residuals = family.evaluate(theta, prepared).log_p - log_pi[:n_fitted]
    held_out_residuals = family.evaluate(theta, held_out).log_p - log_pi[n_fitted:]
    return FittedMachine(
        theta=theta,
        held_out_error=float(held_out_residuals.std(ddof=1)),
        training_error=float(training_residuals.std(ddof=1)),
        spread=float(log_pi[n_fitted:].std(ddof=1)),
        seconds=training.seconds + time.process_time() - start_time,
    )


def _require_enough_samples(states: Array, n_parameters: int, method: Method) -> None:
    n_samples, n_spins = states.shape
    # A state tells a supervised fit one number, and an unsupervised fit a bit for each site.
    needed = 1.5 * n_parameters if method == "supervised" else 10 * n_parameters / n_spins
    fewest = max(math.ceil(needed), _FEWEST_SAMPLES)
    if n_samples < fewest:
        raise InputError(
            f"{n_samples:,} samples are too few to fit {n_parameters:,} parameters; "
            f"give at least {fewest:,}"
        )
    n_distinct = len({state.tobytes() for state in states})
    if n_distinct < min(_FEWEST_DISTINCT_STATES, 2**n_spins):
        raise InputError(
            f"the samples hold only {n_distinct} distinct states, so a fit would diverge; "
            "the model is frozen at this temperature, or its sampler is stuck"
        )


def _require_bounded(theta: Array) -> None:
    largest = np.abs(theta).max()
    if math.isnan(largest) or largest > _LARGEST_PARAMETER:
        raise InputError(
            f"the fit diverged: a parameter reached {largest:.3g}, past the limit of "
            f"{_LARGEST_PARAMETER:g}; raise T, give more varied samples, or choose other features"
        )


def _least_squares(family: MachineFamily, prepared: Any, log_pi: Array) -> Array:
    """Return the θ that gives log p − log π the least variance on the samples."""
    n_samples = len(log_pi)
    # In units of the variance of log π, the optimiser's tolerances suit every model.
    scale = max(log_pi.var(), 1e-12)

    def loss_and_gradient(theta: Array) -> tuple[float, Array]:
        machine = family.evaluate(theta, prepared)
        residuals = machine.log_p - log_pi
        residuals -= residuals.mean()  # Neither p nor π is normalised.
        loss = residuals @ residuals / n_samples + family.ridge * theta @ theta
        gradient = 2 * (machine.gradient(residuals) / n_samples + family.ridge * theta)
        return loss / scale, gradient / scale

    options = {"maxiter": 1000, "ftol": 1e-13, "gtol": 1e-9}
    return minimize(loss_and_gradient, family.start, jac=True, method="L-BFGS-B", options=options).x


def _maximum_likelihood(
    family: MachineFamily, prepared: Any, states: Array, rng: np.random.Generator
) -> Array:
    """Return the θ under which the samples are most likely.

    The method is persistent contrastive divergence (Tieleman, 2008). Many chains sample the machine
    as it changes. Each round advances the chains a little, and then climbs the likelihood as they
    estimate it. The later half of the rounds is averaged, to lessen the noise of the chains.
    """
    n_samples, n_spins = states.shape
    n_chains = min(max(_SPINS_IN_ALL_CHAINS // n_spins, _FEWEST_CHAINS), _MOST_CHAINS)
    chains = states[rng.integers(n_samples, size=n_chains)]

    theta = family.start
    history = []
    for _ in range(_ROUNDS):
        move = family.sampler(theta)
        move_state = move.start(rng.spawn(1)[0])
        for spins in chains:
            move.forget(move_state)
            move.advance(move_state, spins, _STEPS_PER_ROUND)
        theta = _climb_likelihood(family, theta, prepared, family.prepare(chains))
        _require_bounded(theta)
        history.append(theta)
    return np.mean(history[_ROUNDS // 2 :], axis=0)


def _climb_likelihood(family: MachineFamily, old_theta: Array, samples: Any, chains: Any) -> Array:
    """Return a more likely θ, given prepared samples and chains that sample the old machine.

    The likelihood needs the machine's normalisation Z. Reweighting the chains estimates
    Z(θ) / Z(old θ) as their mean of p(θ) / p(old θ) (Geyer and Thompson, 1992).
    """
    old_log_p = family.evaluate(old_theta, chains).log_p
    n_chains = len(old_log_p)

    def loss_and_gradient(theta: Array) -> tuple[float, Array]:
        on_samples = family.evaluate(theta, samples)
        on_chains = family.evaluate(theta, chains)
        change = on_chains.log_p - old_log_p
        minus_log_likelihood = logsumexp(change) - on_samples.log_p.mean()
        loss = minus_log_likelihood + _VARIANCE_PENALTY * change.var()

        # The factors are the derivatives of that loss with respect to each state's log p.
        n_samples = len(on_samples.log_p)
        sample_factors = np.full(n_samples, 1 / n_samples)
        penalty_factors = 2 * _VARIANCE_PENALTY * (change - change.mean()) / n_chains
        chain_factors = softmax(change) + penalty_factors
        gradient = on_chains.gradient(chain_factors) - on_samples.gradient(sample_factors)
        return loss + family.ridge * theta @ theta, gradient + 2 * family.ridge * theta

    options = {"maxiter": _ITERATIONS_PER_ROUND}
    return minimize(loss_and_gradient, old_theta, jac=True, method="L-BFGS-B", options=options).x
