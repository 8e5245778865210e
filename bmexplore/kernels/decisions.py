"""Random decisions that both engines make in the same way."""

from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array, inline
from bmexplore.kernels.random import ALWAYS, RandomStream, draw

#: A change in log π below this is rounding error in a sum that is really zero.
NEGLIGIBLE_GAIN = 1e-12

#: `decay` looks e^−x up at multiples of 1/_DECAY_STEPS, as far as x = _DECAY_END.
_DECAY_STEPS = 64
_DECAY_END = 32
_DECAY_TABLE: Array = np.exp(-np.arange(_DECAY_END * _DECAY_STEPS + 1) / _DECAY_STEPS)


@inline
def decay(x: float) -> float:
    """Return e^−x for x ≥ 0, within 1e-13, several times faster than the library's exponential.

    The result is never 0, so `draw < ALWAYS * decay(x)` stays possible at any temperature.
    """
    x = min(x, _DECAY_END)
    step = np.uint32(x * _DECAY_STEPS)
    y = x - step / _DECAY_STEPS
    taylor_series = 1 - y * (1 - y * (1 / 2 - y * (1 / 6 - y * (1 / 24 - y * (1 / 120)))))
    return _DECAY_TABLE[step] * taylor_series


@inline
def takes_flip(gain: float, heat_bath: bool, number: int) -> bool:
    """Decide a flip that adds `gain` to log π, by heat bath or by Metropolis.

    `number` is a random integer in [0, ALWAYS).
    """
    odds = decay(abs(gain))
    if heat_bath:
        picks_less_likely_state = number * (1 + odds) < ALWAYS * odds
        flip_is_less_likely = gain < 0
        return picks_less_likely_state == flip_is_less_likely
    # `|` works out both sides, whereas `or` would be a branch that the CPU cannot predict.
    return (gain >= 0) | (number < ALWAYS * odds)


@inline
def random_site(stream: RandomStream, n_sites: int) -> Any:
    """Return the site from which to grow a cluster.

    Any choice that ignores the spins is exact, so the slight unevenness does no harm.
    """
    return np.uint32((np.int64(draw(stream)) * n_sites) >> 31)


@inline
def cluster_count(stream: RandomStream, clusters_per_step: int, steps: int) -> int:
    """Return how many single clusters to grow in `steps` steps.

    If a step has more than one cluster, it grows one extra cluster with probability ½. Where all
    clusters are single sites, a fixed even count would never change the product of the spins.
    """
    count = steps * clusters_per_step
    if clusters_per_step > 1:
        for _ in range(steps):
            count += draw(stream) & 1
    return count
