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
from bmexplore.kernels.jit import Array
from bmexplore.model.model import negative_energy
from bmexplore.model.reuse import reusable
from bmexplore.model.terms import selected
from bmexplore.moves import Move

# The prices of a `SiteSweep`. A flip is slow because the CPU cannot predict it.
_SWEEP = 60.0
_VISIT = 3.2
_FLIP = 22.0
_LINK_IN_LIST = 0.95
_ENTRY_OF_MATRIX = 0.15
_READ_OF_HIGHER_TERM = 1.8


class _BlockPrices(NamedTuple):
    """The prices of the parts of a `BlockSweep`."""

    site: float
    term: float
    read: float
    row: float
    block: float


_FOR_EACH_CHAIN = _BlockPrices(site=1.25, term=0.22, read=0.0, row=6.0, block=30.0)
_FOR_WHOLE_BATCH = _BlockPrices(site=0.5, term=0.0, read=0.5, row=8.0, block=40.0)


class _Counts(NamedTuple):
    """What a site of a model has, on average."""

    n_spins: int
    links: float
    terms: float  # links and terms of higher order
    most_terms: int  # at any one site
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
    terms_of_site = np.zeros(model.n_spins, np.int64)
    links = variance = 0.0
    for terms in negative_energy(model):
        sites = selected(terms, terms.couplings != 0).sites
        if terms.order > 1:
            terms_of_site += _rows_per_site(sites, model.n_spins)
        if terms.order == 2:
            links = sites.size
        variance += terms.order * float(np.square(model.beta * terms.couplings).sum())
    return _Counts(
        n_spins=model.n_spins,
        links=links / model.n_spins,
        terms=float(terms_of_site.mean()),
        most_terms=int(terms_of_site.max()),
        reads=task.reads / model.n_spins,
        variance=variance / model.n_spins,
    )


@reusable
def _rows_per_site(sites: Array, n_spins: int) -> Array:
    return np.bincount(sites.ravel(), minlength=n_spins)


def _site_price(counts: _Counts, flip_rate: float) -> float:
    flip = _FLIP + min(_ENTRY_OF_MATRIX * counts.n_spins, _LINK_IN_LIST * counts.links)
    visit = _VISIT + _READ_OF_HIGHER_TERM * (counts.reads - counts.links)
    return _SWEEP + counts.n_spins * (visit + flip_rate * flip)


def _block_price(counts: _Counts, chains: int) -> float:
    """Return the price of one chain's sweep in a batch of this many chains."""
    # To colour the model would take too long for an offer, so the number of colours is a guess.
    colours = min(counts.n_spins, 1.5 + counts.reads / 2.5)
    full_blocks = counts.n_spins // BLOCK
    # Most colours also end in a block that is not full.
    other_blocks = 0.8 * colours
    blocks = full_blocks + other_blocks
    rows = full_blocks * counts.terms + other_blocks * counts.most_terms

    def total(prices: _BlockPrices) -> float:
        per_site = prices.site + prices.term * counts.terms + prices.read * counts.reads
        return counts.n_spins * per_site + blocks * prices.block + rows * prices.row

    return total(_FOR_EACH_CHAIN) + total(_FOR_WHOLE_BATCH) / chains
