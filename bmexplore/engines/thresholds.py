"""Probabilities as integer thresholds."""

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS


def thresholds(probabilities: Array) -> Array:
    """Return cumulative integer thresholds for the outcomes along the last axis.

    A draw in [0, ALWAYS) picks the outcome whose number is the count of thresholds that the draw
    reaches. The last threshold would be ALWAYS, and is left out. A possible outcome stays possible
    however small its probability, and an impossible one stays impossible.
    """
    is_possible = probabilities > 0
    widths = np.maximum(np.rint(probabilities * ALWAYS), is_possible).astype(np.int64)
    # The likeliest outcome takes up the rounding errors of all the others.
    is_likeliest = np.arange(widths.shape[-1]) == widths.argmax(axis=-1, keepdims=True)
    shortfall = ALWAYS - widths.sum(axis=-1, keepdims=True)
    widths += np.where(is_likeliest, shortfall, 0)
    return widths.cumsum(axis=-1)[..., :-1].astype(np.uint32)
