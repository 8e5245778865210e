"""Choosing the temperatures, by short pilot runs of local sweeps with a fixed seed.

The ladder is chosen before any chain starts, and then stays as it is. So it can change how fast a
run mixes, but never what the run samples.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import erfcinv

from bmexplore import Model, NotApplicable
from bmexplore_plugins.tempering import kernels
from bmexplore_plugins.tempering.kernels import Array, TermTables
from bmexplore_plugins.tempering.tables import term_tables
from bmexplore_plugins.tempering.traffic import new_traffic

MAX_TEMPERATURES = 1024
_PILOT_LANES = 32
#: A pilot makes this many sweeps in each stage. A large model averages over its sites instead, and
#: gets fewer.
_MOST_SWEEPS, _FEWEST_SWEEPS, _SITES_TIMES_SWEEPS = 400, 20, 2**17
#: At the hottest temperature, this many sweeps leave at most this overlap with the start.
_FORGETTING_SWEEPS, _MEMORY = 10, 0.1
#: The hottest temperature is at least this multiple of the model's.
_LEAST_RANGE = 1.5
#: A frozen system would swap across any gap. So a gap counts as at least this many standard
#: deviations for each factor of e in temperature.
_LEAST_LENGTH = 2.0
#: A tuned temperature has few digits, so that a description can give it exactly.
_DIGITS = 6
#: A given temperature this near to the model's is the model's.
_ROUNDING = 1e-9


def given_ladder(model: Model, temperatures: Sequence[float]) -> Array:
    """Return these temperatures and the model's own, each once, from cold to hot."""
    own = 1 / model.beta
    others = [each for each in temperatures if not math.isclose(each, own, rel_tol=_ROUNDING)]
    return np.unique([own, *others])


def tuned_ladder(
    model: Model, tables: TermTables, hottest: float | None, count: int | None, swap_rate: float
) -> Array:
    """Return temperatures from the model's own up, between which swaps are about equally likely.

    `hottest` and `count` are chosen too, where they are None.
    """
    own = 1 / model.beta
    if count == 1:
        return np.array([own])
    if hottest is None:
        hottest = _forgetful_temperature(tables, own)
    elif hottest <= own:
        raise NotApplicable(f"hottest = {hottest:g} is not above the model's T = {own:g}")

    probes = np.geomspace(own, hottest, _PILOT_LANES)
    distances = _distances(tables, probes)
    if count is None:
        # Between Gaussian energies d standard deviations apart, erfc(d/2) of the swaps succeed.
        count = 1 + math.ceil(distances[-1] / (2 * erfcinv(swap_rate)))
    if count > MAX_TEMPERATURES:
        raise NotApplicable(
            f"a ladder from T = {own:.4g} to {hottest:.4g} needs about {count:,} temperatures, "
            f"past the limit of {MAX_TEMPERATURES:,}; lower hottest or swap_rate"
        )
    places = np.linspace(0, distances[-1], count)
    temperatures = np.exp(np.interp(places, distances, np.log(probes)))
    return given_ladder(model, [float(f"{each:.{_DIGITS}g}") for each in temperatures[1:]])


class _Pilot:
    """Metropolis sweeps at some temperatures, from random spins."""

    def __init__(self, tables: TermTables, temperatures: Array) -> None:
        rng = np.random.default_rng(0)
        n_sites = len(tables.visits)
        self.tables = tables
        self.betas = 1 / temperatures
        self.traffic = new_traffic(rng, 1, len(temperatures))
        self.words = random_words(rng, 1, n_sites)[0]
        self.sweeps = min(max(_SITES_TIMES_SWEEPS // n_sites, _FEWEST_SWEEPS), _MOST_SWEEPS)

    def sweep(self, words: Array, betas: Array) -> Array:
        """Sweep these words, and return the energy in each lane."""
        return kernels.sweep(self.tables, betas, False, self.traffic.random, words)

    def anneal(self) -> None:
        """Cool every lane slowly from the hottest temperature to its own."""
        for fraction in np.linspace(0, 1, self.sweeps):
            self.sweep(self.words, self.betas**fraction * self.betas[-1] ** (1 - fraction))

    def temper(self) -> Array:
        """Make rounds of sweeps and swaps, and return the mean energy in each lane."""
        total = np.zeros(len(self.betas))
        for _ in range(self.sweeps):
            energies = self.sweep(self.words, self.betas)
            swaps = kernels.choose_swaps(self.betas, energies, self.traffic, 0)
            kernels.swap_lanes(self.words, swaps)
            self.traffic.parity[0] ^= 1
            total += energies
        return total / self.sweeps


def compile_pilot() -> None:
    """Compile the kernels that tuning uses, so that the wait for them is not timed as tuning."""
    pilot = _Pilot(term_tables(Model(1, 1.0, {})), np.array([1.0, 2.0]))
    pilot.sweeps = 1
    pilot.temper()


def random_words(rng: np.random.Generator, n_ladders: int, n_sites: int) -> Array:
    """Return ladders with random spins in every lane, in the form that the kernels take."""
    words = rng.integers(-(2**63), 2**63, (n_ladders, n_sites + 1))
    words[:, n_sites] = 0
    return words


def _forgetful_temperature(tables: TermTables, own: float) -> float:
    """Return the lowest temperature from which on a few sweeps forget where they started."""
    # No model orders above the largest local field, and twice that is hot enough for one spin.
    largest_field = np.add.reduceat(np.abs(tables.coupling), tables.start[:-1]).max()
    lowest = _LEAST_RANGE * own
    highest = max(2 * largest_field, lowest)
    for _ in range(2):  # The second scan looks more closely.
        probes = np.geomspace(lowest, highest, _PILOT_LANES)
        remembers = np.flatnonzero(_memory(_Pilot(tables, probes)) > _MEMORY)
        if len(remembers) == 0:
            return lowest
        highest = probes[min(remembers[-1] + 1, _PILOT_LANES - 1)]
        lowest = max(lowest, probes[max(remembers[-1] - 2, 0)])
    return highest


def _memory(pilot: _Pilot) -> Array:
    """Return, for each lane, how much the spins after a few sweeps depend on their start.

    One copy starts from some spins and another from their reverse. Half the difference of their
    overlaps with those spins falls from 1 to 0, with or without a field.
    """
    pilot.anneal()
    words = pilot.words
    lanes = np.arange(len(pilot.betas))
    memories = []
    for _ in range(pilot.sweeps // _FORGETTING_SWEEPS):
        start = words.copy()
        reverse = np.append(~words[:-1], 0)
        for _ in range(_FORGETTING_SWEEPS):
            pilot.sweep(words, pilot.betas)
            pilot.sweep(reverse, pilot.betas)
        changed, changed_in_reverse = (
            (((copy ^ start)[:-1, None] >> lanes) & 1).mean(axis=0) for copy in (words, reverse)
        )
        memories.append(changed_in_reverse - changed)
    return np.mean(memories, axis=0)


def _distances(tables: TermTables, temperatures: Array) -> Array:
    """Return how far each temperature is from the first, in standard deviations of the energy."""
    pilot = _Pilot(tables, temperatures)
    pilot.anneal()
    pilot.temper()  # Swaps sort the cold lanes, which have frozen at random energies.
    # The energy rises with T. Sorting repairs the places where noise says otherwise.
    energies = np.sort(pilot.temper())
    # The variance is −dE/dβ, so the distance Δβ·σ is the square root of −Δβ·ΔE.
    gaps = np.sqrt(-np.diff(pilot.betas) * np.diff(energies))
    gaps = np.maximum(gaps, _LEAST_LENGTH * np.diff(np.log(temperatures)))
    return np.append(0, np.cumsum(gaps))
