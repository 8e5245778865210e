"""Whether the matrix engine should run a task, and at what price."""

import math
from functools import partial

from bmexplore.engines.matrix.layers import find_layers
from bmexplore.engines.matrix.local import MatrixLocalSweep
from bmexplore.engines.matrix.sums import MatrixSums
from bmexplore.engines.tasks import PRICED_CHAINS, LocalSweepTask, Offer, SumsTask, Task

#: With fewer links, the calls of NumPy take longer than the products.
_FEWEST_LINKS = 3500
#: Sums go by matrix products if at least this part of all pairs of sites are linked.
_LEAST_LINKED = 0.2

#: Roughly, the nanoseconds that the calls of NumPy take in each sweep of a batch.
_CALLS_PRICE = 12_000.0
#: Roughly, the nanoseconds of one chain's sweep for each site, and for each entry of the matrix.
_SITE_PRICE = 10.0
_ENTRY_PRICE = 0.33
#: Roughly, the nanoseconds for each link of a measured state.
_MEASURED_LINK_PRICE = 0.08


def matrix_offer(task: Task, is_preferred: bool) -> Offer | None:
    """Return the matrix engine's offer if the task is large and dense, and otherwise None.

    The offer should be taken whatever the other engines ask for a sweep. A machine that is being
    trained needs a new move at every step, and no other engine builds one nearly as fast.
    """
    if isinstance(task, LocalSweepTask):
        return _local_sweep_offer(task, is_preferred)
    if isinstance(task, SumsTask):
        return _sums_offer(task, is_preferred)
    return None


def _local_sweep_offer(task: LocalSweepTask, is_preferred: bool) -> Offer | None:
    if task.reads < 2 * _FEWEST_LINKS and not is_preferred:
        return None
    layers = find_layers(task.model)
    if layers is None:
        return None
    price = _SITE_PRICE * task.model.n_spins + _ENTRY_PRICE * math.prod(layers.shape)
    price += _CALLS_PRICE / PRICED_CHAINS
    return Offer("matrix", price, partial(MatrixLocalSweep, task, layers))


def _sums_offer(task: SumsTask, is_preferred: bool) -> Offer | None:
    all_terms = [terms for polynomial in task.polynomials for terms in polynomial]
    links = sum(len(terms.sites) for terms in all_terms if terms.order == 2)
    if links < _LEAST_LINKED * math.comb(task.n_spins, 2):
        return None
    if links < _FEWEST_LINKS and not is_preferred:
        return None
    build = partial(MatrixSums, task.polynomials, task.n_spins)
    return Offer("matrix", _MEASURED_LINK_PRICE * links, build)
