"""Checking that an update connects the allowed states of a model with forbidden ones.

Forbidden states can split the others into sectors between which an update never passes, at any
temperature. Chains that start in one sector agree with each other, and are all wrong. So scouts
start from dispersed states, and each must come to look like a reference chain, which goes on from
the run's first chain. If the model is small, its allowed states are also tried one by one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, log_weights, site_values
from bmexplore.model.starts import NoStartFound, all_allowed_states, random_starts, searched_start
from bmexplore.sampling.chains import CONNECTIVITY_STREAM, Chains, side_seed
from bmexplore.sampling.invariants import (
    MOST_PARITY_BITS,
    ConservedCounts,
    ConservedParities,
    LocalFrequencies,
    Signature,
    bits_of_sites,
)

#: A sector that holds a tenth of all dispersed starts escapes these scouts once in 850 runs.
_SCOUTS = 64
#: A large model gets fewer scouts, which have this many sites in all, but at least so many scouts.
_SITES_OF_ALL_SCOUTS = 2**18
_FEWEST_SCOUTS = 16
#: A block holds this many states, one τ apart. The reference has this many blocks, and so has a
#: scout that stays unlike the reference.
_BLOCK = 20
_BLOCKS = 20
#: A model's `draw_start` may miss sectors, so every other scout gets a start of our own if one is
#: found with this part of the usual effort.
_EFFORT_BESIDE_DRAW_START = 0.02
#: The allowed states are listed if there are at most this many, and this many of them are tried.
_MOST_LISTED = 2**16
_MOST_TRIED = 2**12
#: The reference then takes at most this many times τ to mark the states that it reaches.
_MOST_MARKING_TAUS = 2**14


def find_disconnection(chains: Chains, tau: float, length: int) -> str | None:
    """Return in words why the update may not connect the allowed states, or None if it seems to.

    `tau` is the run's slowest τ and `length` is its length, both in measurements.
    """
    # An odd stride cannot hide the changes of a chain that has period two.
    stride = math.ceil(tau * chains.thin) | 1
    seeds = side_seed(chains.seed, CONNECTIVITY_STREAM).spawn(2)
    try:
        reason = _unlike_scout(chains, stride, np.random.default_rng(seeds[0]))
    except NoStartFound:
        return (
            "no other allowed state was found to start a test chain from, so this update may not "
            "connect the allowed states"
        )
    if reason is None and not chains.moves[0].has_slow_steps:
        patience = max(length * chains.thin * len(chains), _BLOCKS * _BLOCK * stride)
        reason = _unconnected_state(chains, stride, patience, np.random.default_rng(seeds[1]))
    return reason and f"{reason}, so this update does not connect the allowed states"


def _unlike_scout(chains: Chains, stride: int, rng: np.random.Generator) -> str | None:
    model = chains.model

    def blocks_from(start: Array) -> Iterator[Array]:
        blocks = chains.walk(start, rng.spawn(1)[0], stride, _BLOCK)
        return map(site_values(model).table_indices, blocks)

    reference = blocks_from(chains.spins[0, 0])
    first_blocks = list(itertools.islice(reference, _BLOCKS))
    conserved_counts = ConservedCounts(model, first_blocks)
    signatures: list[Signature] = [
        conserved_counts,
        LocalFrequencies(model, first_blocks),
        # On a lattice of odd size, an update may keep the parity of the world lines' hops.
        ConservedParities(lambda block: conserved_counts.counts(block) % 2, first_blocks),
    ]
    if model.n_spins * (model.n_values - 1) <= MOST_PARITY_BITS:
        bits_of = partial(bits_of_sites, model.n_values)
        signatures.append(ConservedParities(bits_of, itertools.chain(first_blocks, reference)))

    count = min(_SCOUTS, max(_FEWEST_SCOUTS, _SITES_OF_ALL_SCOUTS // model.n_spins))
    for start in itertools.islice(_dispersed_starts(chains, rng), count):
        signature = _lasting_difference(blocks_from(start), signatures)
        if signature is not None:
            return f"a test chain from a different starting state keeps {signature.what}"
    return None


def _dispersed_starts(chains: Chains, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the states of the next few chains, and then new starts without end."""
    model, held = chains.model, chains.held(0)
    yield from chains.spins[1:4, 0]
    searches_too = model.draw_start is not None
    while True:
        yield random_starts(model, rng, 1, held)[0]
        if searches_too:
            try:
                yield searched_start(model, rng, held, _EFFORT_BESIDE_DRAW_START)
            except NoStartFound:
                searches_too = False


def _lasting_difference(
    blocks: Iterator[Array], signatures: Sequence[Signature]
) -> Signature | None:
    """Return a signature with a property that is unusual in every block of one scout, or None."""
    always_unusual: dict[Signature, Array] = dict.fromkeys(signatures, np.array(True))
    for block in itertools.islice(blocks, _BLOCKS):
        so_far = {each: mask & each.unusual(block) for each, mask in always_unusual.items()}
        always_unusual = {each: mask for each, mask in so_far.items() if mask.any()}
        if not always_unusual:
            return None
    return next(iter(always_unusual))


def _unconnected_state(
    chains: Chains, stride: int, patience: int, rng: np.random.Generator
) -> str | None:
    """Look for an allowed state from which `patience` steps do not lead to the reference."""
    model, move = chains.model, chains.moves[0]
    allowed = all_allowed_states(model, chains.held(0), _MOST_LISTED)
    if allowed is None:
        return None
    n_marks = min(4 * len(allowed), _MOST_MARKING_TAUS)
    marked = next(chains.walk(chains.spins[0, 0], rng.spawn(1)[0], stride, n_marks, burn=0))
    connected = set(_keys(marked))

    state = move.start(rng.spawn(1)[0])
    for start in _states_to_try(model, allowed, rng):
        path = [start.tobytes()]
        if path[0] in connected:
            continue
        spins = start.copy()
        move.forget(state)
        # Each piece is as long as all the path so far.
        while connected.isdisjoint(path):
            if len(path) * stride > patience:
                shown = site_values(model).show(start).tolist()
                return (
                    f"in {patience:,} steps, a test chain from the state {shown} never met the "
                    "run's states"
                )
            piece = np.empty((len(path) + 3, model.n_spins), np.int8)
            move.record(state, spins, stride, piece)
            path += _keys(piece)
        connected.update(path)
    return None


def _keys(states: Array) -> list[bytes]:
    return [state.tobytes() for state in states]


def _states_to_try(model: Model, allowed: Array, rng: np.random.Generator) -> Array:
    """Return all the states or, if they are too many, the likeliest ones and some at random."""
    if len(allowed) <= _MOST_TRIED:
        return allowed
    likeliest_first = allowed[np.argsort(-log_weights(model, allowed))]
    half = _MOST_TRIED // 2
    others = rng.choice(likeliest_first[half:], half, replace=False)
    return np.concatenate([likeliest_first[:half], others])
