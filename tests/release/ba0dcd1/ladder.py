"""A plugin as a user of commit ba0dcd1 wrote it. Every later release must run it unchanged."""

import math
from typing import Annotated

import numpy as np

import bmexplore as bm
from bmexplore_plugins.rules import MultiCluster


class Ladder(bm.ModelFamily):
    """Two periodic chains joined by rungs."""

    name = "ladder"
    L: int = 4
    J: float = 1.0

    def build(self, beta):
        lower = np.arange(self.L)
        after = np.roll(lower, -1)
        squares = np.stack([lower, after, after + self.L, lower + self.L], axis=1)
        links = np.concatenate([squares[:, pair] for pair in [(0, 1), (2, 3), (0, 3)]])
        return bm.Model(2 * self.L, beta, {"link": bm.Terms(links, self.J)}, {"square": squares})

    def smaller(self):
        return self.model_copy(update={"L": 4})


class Aligned(bm.FeatureSet):
    """F is 1 where all the spins of a cell agree."""

    name = "aligned"

    def members(self, model):
        for name, cells in model.cells.items():
            yield bm.Member(name, [bm.Feature(cells, lambda cell: len(set(cell)) == 1)])


class RungFlips(bm.UpdateRule):
    """Make a local sweep, and then try to flip both spins of random rungs."""

    name = "rung-flips"
    tries: Annotated[int, bm.Search(1, 4, exact=(1,))] = 1

    def build(self, model):
        if "square" not in model.cells:
            raise bm.NotApplicable("it needs a ladder")
        return RungMove(model, bm.local_sweep(model, heat_bath=True), self.tries)


class RungMove(bm.Move):
    """It wraps a built-in move, and its state holds a closure, which cannot be pickled."""

    def __init__(self, model, sweep, tries):
        self.model, self.sweep, self.tries = model, sweep, tries

    def start(self, rng):
        return self.sweep.start(rng), lambda: rng.random()

    def forget(self, state):
        self.sweep.forget(state[0])

    def advance(self, state, spins, steps):
        inner, uniform = state
        length, coupling = len(spins) // 2, self.model.terms["link"].couplings[0]
        work = bm.Work()
        for _ in range(steps):
            work += self.sweep.advance(inner, spins, 1)
            legs = spins.reshape(2, length)
            for _ in range(self.tries):
                x = int(uniform() * length)
                along = int(legs[:, x] @ (legs[:, x - 1] + legs[:, (x + 1) % length]))
                if uniform() < 1 / (1 + math.exp(2 * self.model.beta * coupling * along)):
                    legs[:, x] *= -1
        return work


class AlignedBonds(bm.NamedAlgorithm):
    """Aligned squares take a fifth of the links, and bonds take the rest."""

    name = "aligned-bonds"

    def moves(self, model):
        return [MultiCluster(layers=[bm.Layer(features=Aligned(), share=0.2)]), RungFlips()]


@bm.hookimpl
def register_models():
    return [Ladder]


@bm.hookimpl
def register_feature_sets():
    return [Aligned]


@bm.hookimpl
def register_update_rules():
    return [RungFlips]


@bm.hookimpl
def register_algorithms():
    return [AlignedBonds]
