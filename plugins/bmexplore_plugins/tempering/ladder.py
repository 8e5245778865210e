"""Choosing the temperatures, by short pilot runs of local sweeps with a fixed seed.

The ladder is chosen before any chain starts, and then stays as it is. So it can change how fast a
run mixes, but never what the run samples.
"""

import hashlib
import math
import pickle
from collections.abc import Sequence

import numpy as np
from scipy.special import erfcinv

from bmexplore import Model, NotApplicable
from bmexplore_plugins.tempering.kernels import Array, TermTables
from bmexplore_plugins.tempering.pilots import Pilot, pilot_of

MAX_TEMPERATURES = 1024
#: At the hottest temperature, the pilot's memory is at most this.
_MEMORY = 0.1
#: The hottest temperature is at least this multiple of the model's.
_LEAST_RANGE = 1.5
#: A frozen system would swap across any gap. So a gap counts as at least this many standard
#: deviations for each factor of e in temperature.
_LEAST_LENGTH = 2.0
#: Below the model's temperature, a pilot measures at this many temperatures.
_COLDER_PROBES = 4
#: A tuned temperature has few digits, so that a description can give it exactly.
_DIGITS = 6
#: A given temperature this near to the model's is the model's.
_ROUNDING = 1e-9
_MOST_REMEMBERED = 64

#: Tuned ladders, by a digest of all that their pilots read.
_remembered: dict[bytes, Array] = {}


def given_ladder(model: Model, temperatures: Sequence[float]) -> Array:
    """Return these temperatures and the model's own, each once, from cold to hot."""
    own = 1 / model.beta
    others = [each for each in temperatures if not math.isclose(each, own, rel_tol=_ROUNDING)]
    return np.unique([own, *others])


def tuned_ladder(
    model: Model, tables: TermTables, hottest: float | None, count: int | None, swap_rate: float
) -> Array:
    """Return temperatures between which swaps are about equally likely, the model's among them.

    `hottest` and `count` are chosen too, where they are None. The ladder begins at the model's own
    temperature, unless the pilot finds a first-order transition there.

    The last few ladders are remembered, because a search builds the same one for many trials.
    """
    if model.draw_start is not None:  # A function cannot be compared with an earlier one.
        return _tune(model, tables, hottest, count, swap_rate)
    entries = [(each.sites, each.energies, each.kinds) for each in model.tables.values()]
    inputs = (tables, entries, model.n_values, model.beta, hottest, count, swap_rate)
    key = hashlib.sha256(pickle.dumps(inputs)).digest()
    ladder = _remembered.get(key)
    if ladder is None:
        ladder = _tune(model, tables, hottest, count, swap_rate)
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = ladder
    return ladder.copy()


def _tune(
    model: Model, tables: TermTables, hottest: float | None, count: int | None, swap_rate: float
) -> Array:
    own = 1 / model.beta
    if count == 1:
        return np.array([own])
    if hottest is not None and hottest <= own:
        raise NotApplicable(f"hottest = {hottest:g} is not above the model's T = {own:g}")
    pilot = pilot_of(model, tables)
    hottest = hottest or _forgetful_temperature(pilot, own)
    coldest = own if count == 2 else pilot.coldest(own)

    colder = np.geomspace(coldest, own, _COLDER_PROBES if coldest < own else 0, endpoint=False)
    probes = np.append(colder, np.geomspace(own, hottest, pilot.n_probes))
    distances = _distances(probes, pilot.energies(probes))
    own_distance = distances[len(colder)]
    if count is None:
        # Between Gaussian energies d standard deviations apart, erfc(d/2) of the swaps succeed.
        spacing = 2 * erfcinv(swap_rate)
        n_colder = math.ceil(own_distance / spacing)
        count = n_colder + 1 + math.ceil((distances[-1] - own_distance) / spacing)
    else:
        n_colder = min(math.ceil((count - 1) * own_distance / distances[-1]), count - 2)
    if count > MAX_TEMPERATURES:
        raise NotApplicable(
            f"a ladder from T = {coldest:.4g} to {hottest:.4g} needs about {count:,} temperatures, "
            f"past the limit of {MAX_TEMPERATURES:,}; lower hottest or swap_rate"
        )
    places = np.append(
        np.linspace(0, own_distance, n_colder, endpoint=False),
        np.linspace(own_distance, distances[-1], count - n_colder)[1:],
    )
    temperatures = np.exp(np.interp(places, distances, np.log(probes)))
    return given_ladder(model, [float(f"{each:.{_DIGITS}g}") for each in temperatures])


def _forgetful_temperature(pilot: Pilot, own: float) -> float:
    """Return the lowest temperature from which on a few sweeps forget where they started."""
    # No model orders above the largest local field, and twice that is hot enough for one spin.
    lowest = _LEAST_RANGE * own
    highest = max(2 * pilot.largest_field, lowest)
    for _ in range(2):  # The second scan looks more closely.
        probes = np.geomspace(lowest, highest, pilot.n_probes)
        remembers = np.flatnonzero(pilot.memory(probes) > _MEMORY)
        if len(remembers) == 0:
            return lowest
        highest = probes[min(remembers[-1] + 1, len(probes) - 1)]
        lowest = max(lowest, probes[max(remembers[-1] - 2, 0)])
    return highest


def _distances(temperatures: Array, energies: Array) -> Array:
    """Return how far each temperature is from the first, in standard deviations of the energy."""
    # The energy rises with T. Sorting repairs the places where noise says otherwise.
    # The variance is −dE/dβ, so the distance Δβ·σ is the square root of −Δβ·ΔE.
    gaps = np.sqrt(-np.diff(1 / temperatures) * np.diff(np.sort(energies)))
    gaps = np.maximum(gaps, _LEAST_LENGTH * np.diff(np.log(temperatures)))
    return np.append(0, np.cumsum(gaps))
