"""The states to which a machine is fitted: drawn from the model, or given by the user."""

import math
import os
import time
from dataclasses import dataclass

import numpy as np

from bmexplore.engines.choice import all_clusters, local_sweep
from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine, Remainder
from bmexplore.model.model import Model, log_weights, site_values
from bmexplore.moves import Move, Schedule
from bmexplore.sampling.chains import Chains

#: The most spins in all the samples of one fit.
MAX_SPINS_IN_ALL = 2**27
_CHAINS = 4
_BURN_STEPS = 200
#: A step on an opaque weight is costly, so its burn-in is shorter.
_OPAQUE_BURN_STEPS = 50
_MOST_CACHED = 4


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The samples of a fit.

    Attributes:
        states: The spins, ±1, shaped (sample, site).
        log_pi: log π of each state, up to a constant.
        seconds: The CPU time that it took to get them.
    """

    states: Array
    log_pi: Array
    seconds: float


#: The training sets that were drawn last, from the oldest to the newest.
_cache: dict[object, TrainingSet] = {}


def draw_training_set(model: Model, count: int, seed: int) -> TrainingSet:
    """Return `count` states that are drawn from the model.

    The last few sets are cached, because a search fits many machines to one model.
    """
    _require_room(count, model)
    # Each trial builds its model anew, so the cache knows a model by the weights of some states.
    # The engine is part of the key, because the engines draw different states from one seed.
    fingerprint = log_weights(model, probe_states(model.n_spins)).tobytes()
    key = (model.n_spins, fingerprint, model.preferred_engine, count, seed)
    if key not in _cache:
        _cache[key] = _run_chains(model, count, seed)
    if len(_cache) > _MOST_CACHED:
        oldest = next(iter(_cache))
        del _cache[oldest]
    return _cache[key]


def probe_states(n_spins: int) -> Array:
    """Return eight random states, shaped (state, site), which are the same in every call."""
    bits = np.random.default_rng(0).integers(2, size=(8, n_spins), dtype=np.int8)
    return 1 - 2 * bits


def plain_cluster_move(machine: CompiledMachine) -> Move:
    """Return the move that draws a machine's units afresh, and flips each cluster at random."""
    return all_clusters(machine, accept=False, antithetic=0.0, contrary=0.5)


def _run_chains(model: Model, count: int, seed: int) -> TrainingSet:
    move = _general_purpose_move(model)
    seeds = np.random.SeedSequence(seed)
    chains = Chains(model, move, seeds, _CHAINS, thin=1, threads=1, keep_states=True)

    start_time = time.process_time()
    chains.burn(_BURN_STEPS if model.log_weight is None else _OPAQUE_BURN_STEPS)
    chains.extend(math.ceil(count / _CHAINS))
    by_site = chains.series()["states"]  # (site, chain, measurement)
    states = np.moveaxis(by_site, 0, -1).reshape(-1, model.n_spins)[:count]
    log_pi = log_weights(model, states)
    return TrainingSet(states, log_pi, time.process_time() - start_time)


def _general_purpose_move(model: Model) -> Move:
    """Return a local sweep, which follows a Swendsen-Wang step unless the weight is opaque."""
    if model.log_weight is not None:
        return local_sweep(model)
    bonds_alone = Remainder.of(model).close(bonds=1.0, ghost=True)
    return Schedule([plain_cluster_move(bonds_alone), local_sweep(model)])


def read_training_set(model: Model, given: object) -> TrainingSet:
    """Return the states in an array or in a .npy file, whose last axis holds the sites.

    The states are in the model's own values: ±1, or 0 and 1 for a binary model.
    """
    values = _as_array(given)
    if values.ndim < 2 or values.shape[-1] != model.n_spins:
        raise InputError(f"states must be shaped (..., {model.n_spins}), not {values.shape}")
    _require_room(values.size // model.n_spins, model)

    allowed = site_values(model)
    expected = f"the states of this model hold {min(allowed.shown)} and {max(allowed.shown)}"
    holds_real_numbers = values.dtype.kind in "biuf"
    if not holds_real_numbers:
        raise InputError(f"{expected}, not {values.dtype}")
    is_valid = np.isin(values, allowed.shown)
    if not is_valid.all():
        raise InputError(f"{expected}, not {values[~is_valid][0]}")

    states = allowed.to_internal(values).reshape(-1, model.n_spins)
    start_time = time.process_time()
    log_pi = log_weights(model, states)
    return TrainingSet(states, log_pi, time.process_time() - start_time)


def _as_array(given: object) -> Array:
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    try:
        if path:
            # Mapping the file lets the caller refuse one that is too large, before it is read.
            return np.lib.format.open_memmap(path, "r")
        return np.asarray(given)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read {path or 'the states'} as a NumPy array: {error}") from None


def _require_room(count: int, model: Model) -> None:
    if count * model.n_spins > MAX_SPINS_IN_ALL:
        raise InputError(
            f"{count:,} samples are past the limit of {MAX_SPINS_IN_ALL // model.n_spins:,} "
            "for a model of this size"
        )
