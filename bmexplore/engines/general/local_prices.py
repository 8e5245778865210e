"""Which of the general engine's local sweeps suits a model, judged by counting operations.

The prices are in nanoseconds. `studies/benchmarks/glasses.py` shows them beside the clock.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bmexplore.engines.general.kernel_flips import BLOCK
from bmexplore.engines.general.kernel_local_blocks import MOST_CHAINS
from bmexplore.engines.general.local import BlockSweep, SiteSweep
from bmexplore.engines.tasks import PRICED_CHAINS, LocalSweepTask
from bmexplore.model.model import negative_energy
from bmexplore.moves import Move

# The prices of a `SiteSweep`. A flip is dear because the CPU cannot predict it.
_VISIT = 3.5
_FLIP = 19.0
_LINK_IN_LIST = 0.8
_ENTRY_OF_MATRIX = 0.13
_READ_OF_HIGHER_TERM = 1.8


class _BlockPrices(NamedTuple):
    """The prices of the parts of a `BlockSweep`."""

    site: float
    term: float
    read: float
    row: float
    block: float


_FOR_EACH_CHAIN = _BlockPrices(site=1.8, term=0.2, read=0.0, row=5.0, block=30.0)
_FOR_WHOLE_BATCH = _BlockPrices(site=0.5, term=0.0, read=0.5, row=8.0, block=40.0)


class _Counts(NamedTuple):
    """What the sites of a model have on average."""

    n_spins: int
    links: float
    terms: float  # links and terms of higher order
    reads: float  # the other spins of all those terms
    variance: float  # Σ (βJ)², with the site's field among the couplings


def cheapest_local_sweep(task: LocalSweepTask) -> tuple[float, Callable[[], Move]]:
    """Return the price of the sweep that suits the task, and a function that builds that sweep."""
    counts = _count(task)
    # This rule of thumb for the fraction of the spins that flip was fitted to Gaussian glasses.
    flip_rate = 1 / ((2 if task.heat_bath else 1) + 2 * counts.variance)
    site_price = _site_price(counts, flip_rate)
    wins_in_batches = _block_price(counts, MOST_CHAINS) < site_price
    # A chain that runs alone, as in a schedule, must not lose much by the choice.
    is_tolerable_alone = _block_price(counts, 1) < _site_price(counts, flip_rate=0.5)
    if wins_in_batches and is_tolerable_alone:
        return _block_price(counts, PRICED_CHAINS), partial(BlockSweep, task)
    as_matrix = _ENTRY_OF_MATRIX * counts.n_spins < _LINK_IN_LIST * counts.links
    return site_price, partial(SiteSweep, task, as_matrix)


def _count(task: LocalSweepTask) -> _Counts:
    model = task.model
    links = terms_seen = variance = 0.0
    for terms in negative_energy(model):
        share = terms.order / model.n_spins
        seen = share * int(np.count_nonzero(terms.couplings != 0))
        links += seen if terms.order == 2 else 0
        terms_seen += seen if terms.order > 1 else 0
        with np.errstate(over="ignore"):  # An infinite variance just means that nothing flips.
            variance += share * float(np.square(model.beta * terms.couplings).sum())
    return _Counts(model.n_spins, links, terms_seen, task.reads / model.n_spins, variance)


def _site_price(counts: _Counts, flip_rate: float) -> float:
    flip = _FLIP + min(_ENTRY_OF_MATRIX * counts.n_spins, _LINK_IN_LIST * counts.links)
    visit = _VISIT + _READ_OF_HIGHER_TERM * (counts.reads - counts.links)
    return counts.n_spins * (visit + flip_rate * flip)


def _block_price(counts: _Counts, chains: int) -> float:
    """Return the price of one chain's sweep in a batch of this many chains."""
    # To colour the model would take too long for an offer, so the number of colours is a guess.
    colours = min(counts.n_spins, 1.5 + counts.reads / 2.5)
    blocks = max(colours, counts.n_spins / BLOCK)

    def total(prices: _BlockPrices) -> float:
        per_site = prices.site + prices.term * counts.terms + prices.read * counts.reads
        return counts.n_spins * per_site + blocks * (prices.block + prices.row * counts.terms)

    return total(_FOR_EACH_CHAIN) + total(_FOR_WHOLE_BATCH) / chains
