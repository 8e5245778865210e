"""Moves that must evaluate the whole weight: Eq. (1) of Wang (2017), and opaque local sweeps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.local import TIE
from bmexplore.model.model import Model, log_weights
from bmexplore.moves import Move, Work

#: A state that the proposal underrates would hold a chain for good, but for these single flips.
_SITE_TRIALS = 1 / 8
_BURN_SWEEPS = 20
CORRECTION = "accept by the true weight (before one step in eight, try to flip one site)"


@dataclass
class _Walker:
    """A chain's generator, and log π of the state that it saw last."""

    model: Model
    rng: np.random.Generator
    inner: Any = None
    seen: bytes = b""
    value: float = 0.0
    evaluations: int = 0

    def log_pi(self, spins: Array) -> float:
        self.evaluations += 1
        return float(log_weights(self.model, spins[None])[0])

    def begin(self, spins: Array) -> None:
        self.evaluations = 0
        if spins.tobytes() != self.seen:
            self.value = self.log_pi(spins)

    def try_site(self, spins: Array, site: int, heat_bath: bool) -> bool:
        spins[site] *= -1
        new = self.log_pi(spins)
        gain = new - self.value
        odds = math.exp(min(gain, 0))
        if heat_bath:
            odds /= 1 + math.exp(-abs(gain))
        if taken := self.rng.random() < (0.5 if abs(gain) < TIE else odds):
            self.value = new
        else:
            spins[site] *= -1
        return taken


class OpaqueSweep(Move):
    """Update each site in turn, at one evaluation of the weight each."""

    def __init__(self, model: Model, heat_bath: bool) -> None:
        self._model, self._heat_bath = model, heat_bath

    def start(self, rng: np.random.Generator) -> Any:
        return _Walker(self._model, rng)

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        state.begin(spins)
        sites = [*range(len(spins))] * steps
        flips = sum(state.try_site(spins, site, self._heat_bath) for site in sites)
        state.seen = spins.tobytes()
        accepted = steps if self._heat_bath else flips / len(spins)
        return Work(state.evaluations / len(spins), steps, accepted)


class CorrectedProposal(Move):
    """Propose by some steps of a move that is reversible for p, and accept by π/p.

    On an opaque model a sweep is N evaluations of the weight, beside which a proposal is free.
    """

    def __init__(
        self, model: Model, proposal: Move, steps: int, log_p: Callable[[Array], float], local: Move
    ) -> None:
        self._model, self._proposal, self._steps, self._log_p = model, proposal, steps, log_p
        self._local, self.cost = local, proposal.cost * steps

    def start(self, rng: np.random.Generator) -> Any:
        return _Walker(self._model, rng, self._proposal.start(rng.spawn(1)[0]))

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        state.begin(spins)
        inner, accepted, rng = 0.0, 0, state.rng
        for _ in range(steps):
            if rng.random() < _SITE_TRIALS:
                state.try_site(spins, int(rng.random() * len(spins)), heat_bath=False)
            proposed = spins.copy()
            self._proposal.forget(state.inner)
            inner += self._proposal.advance(state.inner, proposed, self._steps).sweeps
            new = state.log_pi(proposed)
            gain = new - self._log_p(proposed) - state.value + self._log_p(spins)
            if rng.random() < math.exp(min(gain, 0)):
                spins[:], state.value, accepted = proposed, new, accepted + 1
        state.seen = spins.tobytes()
        opaque = self._model.log_weight is not None
        return Work(state.evaluations / len(spins) if opaque else inner, steps, accepted)

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        """A proposal knows nothing of states far from equilibrium, so local sweeps go first."""
        if not state.seen:
            self._local.advance(self._local.start(state.rng), spins, _BURN_SWEEPS)
        self.advance(state, spins, steps)
