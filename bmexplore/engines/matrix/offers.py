"""Whether the matrix engine can run a task, and at what price."""

import math
from functools import partial

from bmexplore.engines.matrix.layers import find_layers
from bmexplore.engines.matrix.local import MatrixLocalSweep
from bmexplore.engines.tasks import LocalSweepTask, Offer, Task

#: Roughly, the nanoseconds that the calls of NumPy take in each sweep, however small the model.
_CALLS_PRICE = 40_000.0
#: Roughly, the nanoseconds of a sweep for each site, and for each entry of the matrix.
_SITE_PRICE = 10.0
_ENTRY_PRICE = 0.5


def matrix_offer(task: Task, price_to_beat: float) -> Offer | None:
    """Return the matrix engine's offer, or None if it cannot run the task below that price."""
    if not isinstance(task, LocalSweepTask) or price_to_beat <= _CALLS_PRICE:
        return None
    layers = find_layers(task.model)
    if layers is None:
        return None
    price = _CALLS_PRICE + _SITE_PRICE * task.model.n_spins + _ENTRY_PRICE * math.prod(layers.shape)
    if price >= price_to_beat:
        return None
    return Offer("matrix", price, partial(MatrixLocalSweep, task, layers))
