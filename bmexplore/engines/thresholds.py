"""Probabilities as integer thresholds."""

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS


def thresholds(probabilities: Array) -> Array:
    """Cumulative integer thresholds. What is possible stays possible, and the reverse."""
    counts = np.maximum(np.rint(probabilities * ALWAYS), probabilities > 0).astype(np.int64)
    largest = np.arange(counts.shape[-1]) == counts.argmax(axis=-1)[..., None]
    counts += largest * (ALWAYS - counts.sum(axis=-1, keepdims=True))
    return counts.cumsum(axis=-1)[..., :-1].astype(np.uint32)
