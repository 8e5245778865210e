"""Moves that must evaluate the whole weight: Eq. (1) of Wang (2017), and opaque local sweeps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN
from bmexplore.kernels.jit import Array
from bmexplore.kernels.spins import NOT_PLUS_OR_MINUS_ONE
from bmexplore.model.model import Model, log_weights
from bmexplore.moves.move import Move, Work
from bmexplore.moves.spin_arrays import require_spin_array

#: The probability of trying to flip one site before a step. Without these flips, a state that the
#: proposal underrates would hold a chain for good.
_SITE_TRIAL_PROBABILITY = 1 / 8
_BURN_SWEEPS = 20
CORRECTION = "accept by the true weight (one step in eight first tries to flip a single site)"


@dataclass(eq=False)
class WeightState:
    """One chain's state under a move that evaluates the whole weight."""

    rng: np.random.Generator
    #: The chain's state under the move that proposes, if there is one.
    proposal: Any = None
    #: The bytes of the spins that the last call left. They are empty before the first call.
    last_spins: bytes = b""
    #: log π of those spins. It is kept because an evaluation may be very expensive.
    log_pi: float = 0.0


class _WeightMove(Move):
    """The base of the moves that evaluate the model's whole weight, in Python."""

    has_slow_steps = True

    def __init__(self, model: Model) -> None:
        self._model = model

    def _log_pi(self, spins: Array) -> float:
        return float(log_weights(self._model, spins[None])[0])

    def _catch_up(self, state: WeightState, spins: Array) -> int:
        """Make `state.log_pi` that of `spins`. Return the number of evaluations that this took."""
        require_spin_array(spins, self._model.n_spins)
        spin_bytes = spins.tobytes()
        if spin_bytes == state.last_spins:
            return 0
        # On a small model, counting bytes takes a fraction of the time of any numpy call.
        if spin_bytes.count(b"\x01") + spin_bytes.count(b"\xff") != len(spins):
            raise InputError(NOT_PLUS_OR_MINUS_ONE)
        state.log_pi = self._log_pi(spins)
        return 1

    def _try_site(self, state: WeightState, spins: Array, site: int, heat_bath: bool) -> bool:
        """Try to flip one site, at the price of one evaluation. Return whether it flipped."""
        spins[site] *= -1
        new_log_pi = self._log_pi(spins)
        if state.rng.random() < _flip_probability(new_log_pi - state.log_pi, heat_bath):
            state.log_pi = new_log_pi
            return True
        spins[site] *= -1
        return False


def _flip_probability(gain: float, heat_bath: bool) -> float:
    """Return the probability of a flip that adds `gain` to log π. A free flip is a coin toss."""
    if abs(gain) < NEGLIGIBLE_GAIN:
        return 0.5
    metropolis = math.exp(min(gain, 0))
    if heat_bath:
        return metropolis / (1 + math.exp(-abs(gain)))
    return metropolis


class OpaqueSweep(_WeightMove):
    """Update each site in turn, at one evaluation of the weight each."""

    engine = "python"

    def __init__(self, model: Model, heat_bath: bool) -> None:
        super().__init__(model)
        self._heat_bath = heat_bath

    def start(self, rng: np.random.Generator) -> WeightState:
        return WeightState(rng)

    def advance(self, state: WeightState, spins: Array, steps: int) -> Work:
        evaluations = self._catch_up(state, spins)
        n_spins = len(spins)
        flips = 0
        for _ in range(steps):
            for site in range(n_spins):
                flips += self._try_site(state, spins, site, self._heat_bath)
            evaluations += n_spins
        state.last_spins = spins.tobytes()
        accepted = steps if self._heat_bath else flips / n_spins
        return Work(evaluations / n_spins, steps, accepted)


class CorrectedProposal(_WeightMove):
    """Propose by some steps of a move that is reversible for p, and accept by π/p.

    On an opaque model a sweep is N evaluations of the weight, beside which a proposal is free.

    Args:
        model: The model whose weight is π.
        proposal: The move that is reversible for p.
        steps: The number of steps of `proposal` that make one proposed state.
        log_p: A function of the spins that gives log p, up to a constant.
        local: A local sweep of `model`, with which burn-in begins.
    """

    def __init__(
        self, model: Model, proposal: Move, steps: int, log_p: Callable[[Array], float], local: Move
    ) -> None:
        super().__init__(model)
        self._proposal = proposal
        self._proposal_steps = steps
        self._log_p = log_p
        self._local = local
        self.cost = proposal.cost * steps
        self.engine = proposal.engine

    def start(self, rng: np.random.Generator) -> WeightState:
        return WeightState(rng, proposal=self._proposal.start(rng.spawn(1)[0]))

    def advance(self, state: WeightState, spins: Array, steps: int) -> Work:
        evaluations = self._catch_up(state, spins)
        proposal_sweeps = 0.0
        accepted = 0
        for _ in range(steps):
            if state.rng.random() < _SITE_TRIAL_PROBABILITY:
                site = int(state.rng.random() * len(spins))
                self._try_site(state, spins, site, heat_bath=False)
                evaluations += 1
            proposed = spins.copy()
            self._proposal.forget(state.proposal)
            work = self._proposal.advance(state.proposal, proposed, self._proposal_steps)
            proposal_sweeps += work.sweeps
            accepted += self._try_proposed(state, spins, proposed)
            evaluations += 1
        state.last_spins = spins.tobytes()
        if self._model.log_weight is None:
            return Work(proposal_sweeps, steps, accepted)
        return Work(evaluations / len(spins), steps, accepted)

    def _try_proposed(self, state: WeightState, spins: Array, proposed: Array) -> bool:
        """Accept the proposed spins by Eq. (1), at one evaluation. Return whether it accepted."""
        new_log_pi = self._log_pi(proposed)
        gain = new_log_pi - self._log_p(proposed) - state.log_pi + self._log_p(spins)
        if state.rng.random() < math.exp(min(gain, 0)):
            spins[:] = proposed
            state.log_pi = new_log_pi
            return True
        return False

    def burn(self, state: WeightState, spins: Array, steps: int) -> None:
        """Begin with local sweeps, as a proposal knows nothing of states far from equilibrium."""
        is_first_call = not state.last_spins
        if is_first_call:
            self._local.advance(self._local.start(state.rng), spins, _BURN_SWEEPS)
        self.advance(state, spins, steps)
