"""Looking for states that all the chains of a cold run have missed.

A cold system stays among its ground states, and an update may be unable to pass between all of
them. Single flips on the fully frustrated model, for example, keep a winding number. If every
chain happens to start with the same winding number, the chains agree with each other and are all
wrong. So many short chains, the scouts, are started at random. A scout that settles at about the
run's energy or below it, with other averages than the run's, shows that the update does not mix.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.observables import Series, sampled_energy
from bmexplore.sampling.chains import SCOUT_STREAM, Chains, side_seed
from bmexplore.sampling.tau import ROUNDING, batch_means

#: A sector that attracts a tenth of all random starts escapes these scouts once in 850 runs.
_SCOUTS = 64
#: A run is cold if at least this fraction of its measurements has its lowest energy.
_COLD_FRACTION = 0.25
#: A scout is compared with the run in blocks of this many τ, and of at least so many measurements.
_BLOCK_TAUS = 20
_SHORTEST_BLOCK = 20
#: A scout counts only if this many blocks in a row are all unlike the run's.
_BLOCKS = 5
#: A block is like the run's if its mean is within this many standard deviations of theirs.
_USUAL_DEVIATIONS = 4
#: A state hardly counts if its energy is higher than the run's by this many times T.
_NEGLIGIBLE_EXCITATION = 5


@dataclass(frozen=True)
class _Range:
    """The values between which the mean of a block usually lies."""

    low: float
    high: float


def is_cold(series: Series) -> bool:
    """Return whether the run spent much of its time at the lowest energy that it found."""
    energy = series[sampled_energy(series)]
    tolerance = ROUNDING * np.abs(energy).max()
    return bool(np.mean(energy <= energy.min() + tolerance) >= _COLD_FRACTION)


def find_missed_sector(chains: Chains, series: Series, tau: float) -> str | None:
    """Return the name of a mode in which some scout differs from the run for good, or None.

    `series` is what the chains measured, and `tau` is its slowest τ in measurements.
    """
    length = series["energy"].shape[-1]
    block_length = min(length, max(math.ceil(_BLOCK_TAUS * tau), _SHORTEST_BLOCK))
    observables = chains.observables
    usual = {}
    for name, values in observables.modes(series).items():
        # A mode with components can tell apart sectors that are mere symmetric copies.
        if values.ndim == 2:
            block_means = batch_means(values, length // block_length)
            usual[name] = _usual_range(block_means, observables.definitions.scale_of(name))

    model = chains.model
    excitation = _NEGLIGIBLE_EXCITATION / (model.beta * model.n_spins)
    highest_energy = usual[sampled_energy(series)].high + excitation

    for own_seed in side_seed(chains.seed, SCOUT_STREAM).spawn(_SCOUTS):
        blocks = (
            observables.modes(observables.without_rounding_noise(block))
            for block in chains.scout(own_seed, block_length)
        )
        unusual_mode = _lasting_difference(blocks, usual, highest_energy)
        if unusual_mode is not None:
            return unusual_mode
    return None


def _usual_range(block_means: Array, scale: float) -> _Range:
    rounding = ROUNDING * max(scale, np.abs(block_means).max())
    margin = _USUAL_DEVIATIONS * block_means.std() + rounding
    return _Range(block_means.mean() - margin, block_means.mean() + margin)


def _lasting_difference(
    blocks: Iterator[Series], usual: Mapping[str, _Range], highest_energy: float
) -> str | None:
    """Return a mode that is unusual in every block of one scout, or None."""
    unusual_modes = list(usual)
    for block in itertools.islice(blocks, _BLOCKS):
        unusual_modes = [
            name
            for name in unusual_modes
            if not usual[name].low <= block[name].mean() <= usual[name].high
        ]
        if not unusual_modes:
            return None
    # A scout that is caught at a much higher energy, such as a ferromagnet with two domain walls,
    # has found states that hardly count at this temperature.
    if block[sampled_energy(block)].mean() > highest_energy:
        return None
    return unusual_modes[0]
