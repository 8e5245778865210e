"""The values that a site takes, inside bmexplore and as the user sees them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array

Vartype = Literal["spin", "binary"]

#: The most values that a site may take.
MAX_VALUES = 16


@dataclass(frozen=True)
class SiteValues:
    """Chains hold the `internal` values, as int8. The user sees `shown[i]` for `internal[i]`."""

    internal: tuple[int, ...]
    shown: tuple[int, ...]

    @property
    def in_words(self) -> str:
        """The user's values for a message, such as "0 or 1"."""
        *others, last = sorted(self.shown)
        return f"{', '.join(str(value) for value in others)} or {last}"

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

    def table_indices(self, states: Array) -> Array:
        """Return the place of each internal value on the axes of a table."""
        if len(self.internal) > 2:
            return states
        return (states + 1) // 2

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


def checked_values(values: object) -> tuple[int, ...]:
    """Return a model's `values` as a tuple. Raise an InputError if a site cannot take them."""
    numbers = np.asarray(values)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        raise InputError(f"values must list integers, such as (0, 1, 2), not {values!r:.80}")
    if not 2 <= len(numbers) <= MAX_VALUES:
        raise InputError(f"a site takes 2 to {MAX_VALUES} values, not {len(numbers)}")
    result = tuple(numbers.tolist())
    if len(set(result)) < len(result) or min(result) < -128 or max(result) > 127:
        raise InputError(f"values must be distinct integers from -128 to 127, not {result}")
    if len(result) == 2 and result not in ((-1, 1), (0, 1)):
        raise InputError(f"two values must be (-1, 1) or (0, 1), not {result}")
    return result


def _translated(states: Array, old_values: tuple[int, ...], new_values: tuple[int, ...]) -> Array:
    # A sum over the values is several times faster than assignment through a mask.
    result = np.zeros(states.shape, np.int8)
    for old, new in zip(old_values, new_values, strict=True):
        result += (states == old) * np.int8(new)
    return result
