"""Planes of ties, which a circuit draws and the two cluster kernels read.

There is one plane for each distance. Its bit i ties site i to site i − distance, or to the ghost if
the distance is 0. The first plane always has distance 1.
"""

from typing import Any

import numpy as np

from bmexplore.engines.lattice.kernel_bits import ZERO
from bmexplore.engines.lattice.kernel_circuit import CircuitScratch, CircuitTables, run_circuit
from bmexplore.kernels.jit import Array, helper
from bmexplore.kernels.random import RandomStream

TIE_PLANE = np.dtype(
    [
        ("plane", np.int64),
        ("distance", np.int64),
        # The words that can hold a tie, counted without the plane's padding.
        ("first_word", np.int64),
        ("end_word", np.int64),
        # Whether many sites can have such a tie, unlike those where a lattice wraps around.
        ("is_common", np.int64),
    ]
)


@helper
def draw_ties(
    circuit: CircuitTables, ties: Array, stream: RandomStream, scratch: CircuitScratch, variant: Any
) -> None:
    """Draw all the hidden units, keeping P(hidden units | spins), and fill the planes of `ties`."""
    for tie in ties:
        words = scratch.planes[tie.plane, 1 + tie.first_word : 1 + tie.end_word]
        for word in range(len(words)):
            words[word] = ZERO
    run_circuit(circuit, stream, scratch, variant)
