"""Looking for states that all the chains of a cold run have missed.

A cold system stays among its ground states, and an update may be unable to pass between all of
them. Single flips on the fully frustrated model, for example, keep a winding number. If every
chain happens to start with the same winding number, the chains agree with each other and are all
wrong. So many short chains, the scouts, are started at random. A scout that settles at about the
run's energy or below it, with other averages than the run's, shows that the update does not mix.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.observables import RANKED_FRACTIONS, Series, sampled_energy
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
_BLOCKS = 6
#: A block is like the run's if its mean is within this many standard deviations of theirs.
_USUAL_DEVIATIONS = 4
#: A state hardly counts if its energy is higher than the run's by this many times T.
_NEGLIGIBLE_EXCITATION = 5
#: A scout approaches the run if its distance shrinks by this factor while its age doubles. The
#: energy of coarsening domains shrinks by about 0.7.
_APPROACH = 0.85


@dataclass(frozen=True)
class _Range:
    """The values between which the mean of a block usually lies."""

    low: float
    high: float

    def holds(self, mean: float) -> bool:
        return self.low <= mean <= self.high


class _Key(NamedTuple):
    """The name of one series that scouts are compared by."""

    mode: str
    component: int


def is_cold(series: Series) -> bool:
    """Return whether the run spent much of its time at the lowest energy that it found."""
    energy = series[sampled_energy(series)]
    tolerance = ROUNDING * np.abs(energy).max()
    return bool(np.mean(energy <= energy.min() + tolerance) >= _COLD_FRACTION)


def find_missed_sector(chains: Chains, series: Series, tau: float) -> str | None:
    """Return the name of a mode in which some scout differs from the run for good, or None.

    `series` is what the chains measured, and `tau` is its slowest τ in measurements.
    """
    yardstick = Yardstick(chains, series, tau)
    for own_seed in side_seed(chains.seed, SCOUT_STREAM).spawn(_SCOUTS):
        unusual_mode = yardstick.lasting_difference(chains.scout(own_seed, yardstick.block_length))
        if unusual_mode is not None:
            return unusual_mode
    return None


class Yardstick:
    """What a block of a run's measurements usually looks like, to compare scouts with.

    Args:
        chains: The chains of the run.
        series: What they measured.
        tau: The slowest τ of the run, in measurements.
        entropy: The most entropy per site that the states of a scout can have above the run's.
    """

    def __init__(self, chains: Chains, series: Series, tau: float, entropy: float = 0.0) -> None:
        length = series["energy"].shape[-1]
        self.block_length = min(length, max(math.ceil(_BLOCK_TAUS * tau), _SHORTEST_BLOCK))
        self._observables = chains.observables
        self._usual = {}
        for key, values in self._compared(series, ndim=2).items():
            block_means = batch_means(values, length // self.block_length)
            self._usual[key] = _usual_range(
                block_means, self._observables.definitions.scale_of(key.mode)
            )
        self._energy = _Key(sampled_energy(series), 0)
        model = chains.model
        excitation = (entropy + _NEGLIGIBLE_EXCITATION / model.n_spins) / model.beta
        self._highest_energy = self._usual[self._energy].high + excitation

    def lasting_difference(
        self, blocks: Iterator[Series], n_blocks: int = 0, doublings: int = 0
    ) -> str | None:
        """Return a mode that is unusual in each of a scout's first few `blocks`, or None.

        While the scout's energy still approaches the run's, the number of blocks is doubled, up to
        `doublings` times.
        """
        n_blocks = max(n_blocks, _BLOCKS)
        unusual = list(self._usual)
        energies = []
        for block in itertools.islice(blocks, n_blocks * 2**doublings):
            compared = self._compared(self._observables.without_rounding_noise(block), ndim=1)
            means = {key: values.mean() for key, values in compared.items()}
            unusual = [key for key in unusual if not self._usual[key].holds(means[key])]
            if not unusual:
                return None
            energies.append(means[self._energy])
            if len(energies) == n_blocks:
                if not self._is_approaching(energies):
                    break
                n_blocks *= 2
        # A scout that is caught at a much higher energy, such as a ferromagnet with two domain
        # walls, has found states that hardly count at this temperature. If it came down only in its
        # last block, that block is unusual for no other reason.
        return None if max(energies[-2:]) > self._highest_energy else unusual[0].mode

    def _is_approaching(self, energies: list[float]) -> bool:
        """Return whether a scout is clearly nearer the run's energy than at half its age."""
        usual = self._usual[self._energy]
        distances = np.abs(np.array(energies) - (usual.low + usual.high) / 2)
        count = len(distances)
        earlier, later = distances[count // 4 : count // 2], distances[count // 2 :]
        return bool(later.mean() < _APPROACH * earlier.mean())

    def _compared(self, series: Series, ndim: int) -> dict[_Key, Array]:
        """Return the series that are compared. A mode without components has `ndim` axes."""
        compared = {}
        for name, values in self._observables.modes(series).items():
            if values.ndim == ndim:
                compared[_Key(name, 0)] = values
            elif name == RANKED_FRACTIONS:
                # The components of other modes can tell apart sectors that are symmetric copies.
                compared |= {_Key(name, index): each for index, each in enumerate(values)}
        return compared


def _usual_range(block_means: Array, scale: float) -> _Range:
    rounding = ROUNDING * max(scale, np.abs(block_means).max())
    margin = _USUAL_DEVIATIONS * block_means.std() + rounding
    return _Range(block_means.mean() - margin, block_means.mean() + margin)
