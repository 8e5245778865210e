"""The values that a site takes, inside bmexplore and as the user sees them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bmexplore.kernels.jit import Array

Vartype = Literal["spin", "binary"]


@dataclass(frozen=True)
class SiteValues:
    """Chains hold the `internal` values, as int8. The user sees `shown[i]` for `internal[i]`."""

    internal: tuple[int, ...]
    shown: tuple[int, ...]

    @property
    def in_words(self) -> str:
        """The user's values for a message, such as "0 or 1"."""
        return " or ".join(str(value) for value in sorted(self.shown))

    def random_states(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return internal values that are drawn uniformly and independently."""
        choices = rng.integers(len(self.internal), size=shape, dtype=np.int8)
        return np.array(self.internal, np.int8)[choices]

    def ordered_state(self, n_sites: int) -> Array:
        """Return the state in which every site has the first value, which is spin up."""
        return np.full(n_sites, self.internal[0], np.int8)

    def opposite(self, states: Array) -> Array:
        """Return the states with every site reversed, so that spin up becomes spin down."""
        return _translated(states, self.internal, self.internal[::-1])

    def show(self, states: Array) -> Array:
        """Return internal states in the user's values."""
        return _translated(states, self.internal, self.shown)

    def are_shown_values(self, states: Array) -> bool:
        """Return whether the states hold nothing but the user's values."""
        return bool(np.isin(states, self.shown).all())

    def to_internal(self, states: Array) -> Array:
        """Return the internal form of states that hold nothing but the user's values."""
        return _translated(states, self.shown, self.internal)

    def packed(self, states: Array) -> Array:
        """Return internal states with one bit for each site, as bytes along the last axis."""
        return np.packbits(states != self.internal[0], axis=-1)

    def unpacked(self, packed_states: Array, n_sites: int) -> Array:
        """Return the internal states that `packed` was given."""
        return _translated(
            np.unpackbits(packed_states, axis=-1, count=n_sites), (0, 1), self.internal
        )


SITE_VALUES: dict[Vartype, SiteValues] = {
    "spin": SiteValues(internal=(1, -1), shown=(1, -1)),
    "binary": SiteValues(internal=(1, -1), shown=(1, 0)),
}


def _translated(states: Array, old_values: tuple[int, ...], new_values: tuple[int, ...]) -> Array:
    # A sum over the values is several times faster than assignment through a mask.
    result = np.zeros(states.shape, np.int8)
    for old, new in zip(old_values, new_values, strict=True):
        result += (states == old) * np.int8(new)
    return result
