"""A plugin whose rules look fast and are wrong."""

import numpy as np

from bmexplore import Move, UpdateRule, Work, hookimpl


class Independent(Move):
    """Draws each state afresh from a table, and claims that this takes next to no work."""

    def __init__(self, model, beta):
        bits = np.arange(2**model.n_spins)[:, None] >> np.arange(model.n_spins) & 1
        self.states = (1 - 2 * bits).astype(np.int8)
        terms = model.terms["link"]
        weights = np.exp(beta * self.states[:, terms.sites].prod(axis=2) @ terms.couplings)
        self.cumulative = np.cumsum(weights / weights.sum())

    def draw(self, rng):
        return self.states[self.cumulative.searchsorted(rng.random())]

    def advance(self, rng, spins, steps):
        spins[:] = self.draw(rng)
        return Work(steps / 100, steps, steps)


class Still(Move):
    def advance(self, rng, spins, steps):
        return Work(steps / 100, steps, steps)


class Flip(Move):
    def advance(self, rng, spins, steps):
        spins *= (-1) ** steps
        return Work(steps / 100, steps, steps)


class Confined(Independent):
    """Exact and fast, but it keeps the product of all spins."""

    def advance(self, rng, spins, steps):
        state = self.draw(rng)
        while state.prod() != spins.prod():
            state = self.draw(rng)
        spins[:] = state
        return Work(steps / 100, steps, steps)


class GlobalFlip(UpdateRule):
    name = "global-flip"

    def build(self, model):
        return Flip()


class NotErgodic(UpdateRule):
    name = "not-ergodic"

    def build(self, model):
        return Confined(model, model.beta)


class Frozen(UpdateRule):
    name = "frozen"

    def build(self, model):
        return Still()


class Raising(UpdateRule):
    name = "raising"

    def build(self, model):
        raise RuntimeError("out of order")


class Biased(UpdateRule):
    name = "biased"
    factor: float = 0.7

    def build(self, model):
        return Independent(model, model.beta * self.factor)


class SlightlyBiased(Biased):
    name = "slightly-biased"
    factor: float = 0.98


@hookimpl
def register_update_rules():
    return [Frozen, Raising, Biased, SlightlyBiased, GlobalFlip, NotErgodic]
