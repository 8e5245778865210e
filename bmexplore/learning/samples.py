"""The states that a machine is fitted to."""

import os
import time
from typing import NamedTuple

import numpy as np

from bmexplore.engines.choice import all_clusters, local_sweep
from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import Remainder
from bmexplore.model.model import Model, log_weights
from bmexplore.moves import Move, Schedule
from bmexplore.sampling.chains import Chains

MAX_SPINS_IN_ALL = 2**27
_CHAINS, _BURN = 4, 50
_KEPT = 4


class Training(NamedTuple):
    """States, ±1, with their log π, and the CPU time that it took to get them."""

    states: Array
    log_pi: Array
    seconds: float


_drawn: dict[object, Training] = {}


def draw_training(model: Model, count: int, seed: int) -> Training:
    """The last few are kept, since a search fits many machines to one model."""
    _require_room(count, model)
    probes = 1 - 2 * np.random.default_rng(0).integers(2, size=(8, model.n_spins), dtype=np.int8)
    key = (model.n_spins, log_weights(model, probes).tobytes(), count, seed)
    if key not in _drawn:
        chains = Chains(model, sampler(model), np.random.SeedSequence(seed), _CHAINS, 1, 1, True)
        start = time.process_time()
        chains.burn(_BURN if model.log_weight else 4 * _BURN)
        chains.extend(-(-count // _CHAINS))
        states = np.moveaxis(chains.series()["states"], 0, -1).reshape(-1, model.n_spins)[:count]
        _drawn[key] = Training(states, log_weights(model, states), time.process_time() - start)
        for old in list(_drawn)[:-_KEPT]:
            del _drawn[old]
    return _drawn[key]


def sampler(model: Model) -> Move:
    """A move that needs no choice: a local sweep, after Swendsen-Wang where that is possible."""
    if model.log_weight is not None:
        return local_sweep(model)
    bonds = all_clusters(Remainder.of(model).close(1.0, True), False, 0.0, 0.5)
    return Schedule([bonds, local_sweep(model)])


def given_training(model: Model, given: object) -> Training:
    """From an array or a .npy file, whose last axis holds the sites."""
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    try:
        values = np.lib.format.open_memmap(name, "r") if name else np.asarray(given)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read {name or 'the states'} as a NumPy array: {error}") from None
    if values.ndim < 2 or values.shape[-1] != model.n_spins:
        raise InputError(f"states must be shaped (..., {model.n_spins}), not {values.shape}")
    _require_room(values.size // model.n_spins, model)
    low = 0 if model.vartype == "binary" else -1
    if values.dtype.kind not in "biuf" or not (valid := np.isin(values, (low, 1))).all():
        found = values[~valid][0] if values.dtype.kind in "biuf" else values.dtype
        raise InputError(f"the states of this model hold {low} and 1, not {found}")
    states = np.where(values == 1, np.int8(1), np.int8(-1)).reshape(-1, model.n_spins)
    start = time.process_time()
    return Training(states, log_weights(model, states), time.process_time() - start)


def _require_room(count: int, model: Model) -> None:
    if count * model.n_spins > MAX_SPINS_IN_ALL:
        raise InputError(
            f"{count:,} samples are past the limit of {MAX_SPINS_IN_ALL // model.n_spins:,} "
            "for a model of this size"
        )
