"""What both engines' single-cluster moves share: the number of clusters in a step, and burn-in.

A pilot run fixes the number of clusters in a step beforehand. To end a step once enough spins have
flipped would favour the states that follow large clusters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore.engines.compiled import CompiledMove, KernelState
from bmexplore.kernels.jit import Array
from bmexplore.moves import Move, Work

#: A step is about this many sweeps, so that it resolves a τ of one sweep.
_SWEEPS_PER_STEP = 0.5
#: The first round of a pilot run grows this many clusters, and each later round twice as many.
_FIRST_ROUND_CLUSTERS = 8
#: A round of fewer clusters says too little about their size, unless it is the last.
_TELLING_ROUND_CLUSTERS = 32
#: A pilot run ends with the first round that reaches this many sweeps or this many grown sites.
_PILOT_SWEEPS = 10
_PILOT_SITES = 2**21
#: Ctrl-C waits for a kernel, so a round takes one more call for each this many spins of the model.
_SPINS_PER_PIECE = 2**16


class StepSize(NamedTuple):
    """The number of clusters in a step, and the sweeps that they usually come to."""

    clusters: int
    usual_sweeps: float


#: The step of the move that makes a pilot run.
ONE_CLUSTER = StepSize(clusters=1, usual_sweeps=0.0)


class PilotRound(NamedTuple):
    """The number of clusters that a round of a pilot run grew, and the sweeps that they came to."""

    clusters: int
    sweeps: float

    def step_size(self) -> StepSize:
        """Return the size of a step that comes to about half a sweep."""
        clusters = max(1, int(_SWEEPS_PER_STEP * self.clusters / self.sweeps))
        return StepSize(clusters, usual_sweeps=clusters * self.sweeps / self.clusters)


def pilot_rounds(move: Move, spins: Array) -> Iterator[PilotRound]:
    """Run rounds of doubling length, and yield those that tell the size of a cluster.

    A step of `move` must be one cluster. `spins` are advanced in place. The last round is the most
    precise, and is always yielded.
    """
    state = move.start(np.random.default_rng(0))
    enough_sweeps = min(_PILOT_SWEEPS, _PILOT_SITES / len(spins))
    pieces = 1 + len(spins) // _SPINS_PER_PIECE
    clusters = _FIRST_ROUND_CLUSTERS
    is_last = False
    while not is_last:
        clusters_per_piece = max(1, clusters // pieces)
        sweeps = 0.0
        for done in range(0, clusters, clusters_per_piece):
            sweeps += move.advance(state, spins, min(clusters_per_piece, clusters - done)).sweeps
        is_last = sweeps >= enough_sweeps
        if is_last or clusters >= _TELLING_ROUND_CLUSTERS:
            yield PilotRound(clusters, sweeps)
        clusters *= 2


class SingleClusterMove(CompiledMove):
    """The base of both engines' single-cluster moves.

    The kernel returns the numbers of sites grown, of clusters grown and of clusters flipped.
    """

    needs_own_burn = True

    def __init__(self, n_spins: int, cost: float, step_size: StepSize) -> None:
        super().__init__(n_spins, cost)
        self.step_size = step_size
        self.sweeps_per_step = step_size.usual_sweeps

    def _work(self, counts: tuple[int, int, int], steps: int) -> Work:
        sites, clusters, flipped = counts
        return Work(sites / self.n_spins, steps, steps * flipped / max(clusters, 1))

    def burn(self, state: KernelState, spins: Array, steps: int) -> None:
        """Go on until half the usual work is done, as clusters are tiny in a disordered start."""
        sweeps = self.advance(state, spins, steps).sweeps
        while sweeps < steps * self.step_size.usual_sweeps / 2:
            sweeps += self.advance(state, spins, steps).sweeps
