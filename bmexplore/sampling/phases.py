"""Looking for a phase that all the chains of a many-valued run have missed.

At a first-order transition a chain can stay in one phase for good, and its series looks like that
of a chain that mixes. Dispersed starts show this only while the chains stay apart. They do not help
a single chain, chains that a user has started, or chains that fell into one phase during burn-in.
So scouts start in disorder, and in the order of each orbit of values. If they keep other averages
than the run's, the run cannot know how much their phase weighs.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, unbroken_orbits
from bmexplore.model.observables import Series
from bmexplore.model.starts import are_allowed, random_starts
from bmexplore.sampling.chains import PHASE_STREAM, Chains, side_seed
from bmexplore.sampling.scouts import Yardstick

#: A phase is missed if most of this many scouts stay in it. One scout may leave it by chance, and
#: one may be caught between domain walls.
_SCOUTS_PER_START = 3
#: This fraction of a scout's sites starts as in the run's last state. Where only the run's phase is
#: stable, the bias soon removes all domain walls. A phase that is stable too forgets the bias.
_BIAS = 0.15
#: A scout has this fraction of the length of a chain to join the run, as a chain has for burn-in.
_PATIENCE = 0.1
#: That time is doubled up to this many times for a scout whose domains are still growing.
_DOUBLINGS = 3


def find_missed_phase(chains: Chains, series: Series, tau: float) -> str | None:
    """Return a sentence on a start from which scouts stay unlike the run, or None.

    `series` is what the chains measured, and `tau` is its slowest τ in measurements.
    """
    model = chains.model
    # No phase has more entropy than ln q for each site to make up for a higher energy.
    yardstick = Yardstick(chains, series, tau, entropy=math.log(model.n_values))
    n_blocks = math.ceil(_PATIENCE * series["energy"].shape[-1] / yardstick.block_length)

    starts = {"at random": None, **_ordered_states(model, is_clamped=chains.clamp is not None)}
    for number, (words, ordered) in enumerate(starts.items()):
        seeds = side_seed(chains.seed, PHASE_STREAM, number).spawn(_SCOUTS_PER_START)
        mode = _majority(
            _lasting_difference(chains, ordered, seed, yardstick, n_blocks) for seed in seeds
        )
        if mode is not None:
            return f"test chains that start {words} stay at another {mode}"
    return None


def _ordered_states(model: Model, is_clamped: bool) -> dict[str, Array]:
    """Return a uniform state for each orbit, and in an antiferromagnet a staggered one too."""
    values, vectors = model.values, model.value_vectors
    assert values is not None and vectors is not None
    places = [orbit[0] for orbit in unbroken_orbits(model, is_clamped)]
    states = {
        f"with the value {values[place]}": np.full(model.n_spins, place, np.int8)
        for place in places
    }
    if isinstance(model.order, np.ndarray) and (model.order[0] < 0).any():
        for place in places:
            products = vectors @ vectors[place]
            opposite = int(products.argmin())
            if products[opposite] < 0:
                words = f"with the values {values[place]} and {values[opposite]} staggered"
                states[words] = np.where(model.order[0] < 0, opposite, place).astype(np.int8)
    return states


def _majority(differences: Iterator[str | None]) -> str | None:
    """Return what most scouts found, and send no more of them than it takes to know that."""
    first, second = itertools.islice(differences, 2)
    return first if (first is None) == (second is None) else next(differences)


def _lasting_difference(
    chains: Chains,
    ordered: Array | None,
    seed: np.random.SeedSequence,
    yardstick: Yardstick,
    n_blocks: int,
) -> str | None:
    """Send a scout from an `ordered` state, or from disorder if that is None."""
    start = _biased_start(chains, ordered, np.random.default_rng(seed))
    if start is None:
        return None
    blocks = chains.scout(seed, yardstick.block_length, start)
    return yardstick.lasting_difference(blocks, n_blocks, _DOUBLINGS)


def _biased_start(chains: Chains, ordered: Array | None, rng: np.random.Generator) -> Array | None:
    """Return the start, without its bias if that is forbidden, or None if it still is."""
    model = chains.model
    last_state = chains.spins[0, 0]
    if ordered is None:
        unbiased = random_starts(model, rng, 1, chains.held(0))[0]
    else:
        unbiased = ordered.copy()
    if chains.clamp is not None:
        unbiased[chains.clamp.sites] = last_state[chains.clamp.sites]
    biased = np.where(rng.random(model.n_spins) < _BIAS, last_state, unbiased)
    return next((each for each in (biased, unbiased) if are_allowed(model, each[None])[0]), None)
